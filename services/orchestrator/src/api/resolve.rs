//! ResolveTransaction, and the status for an action or a cancel that was refused.

use pubtx_contract::is_usable_id;
use pubtx_engine::{InterventionError, Record};
use pubtx_machine::{Action, Observation, Refusal, allowed_actions};
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use super::errors::{ErrorReason, invalid, not_found, unavailable};
use super::{Api, check, require_actor, require_actor_at};
use crate::callers::Caller;

pub(super) fn action(number: i32, resource_id: &str) -> Result<Action, Status> {
    let action = match WireAction::try_from(number).unwrap_or_default() {
        WireAction::Unspecified => return Err(invalid("action", "is required")),
        WireAction::Retry => Action::Retry,
        WireAction::Recheck => Action::Recheck,
        WireAction::ConfirmAbsent => Action::ConfirmAbsent,
        WireAction::Close => Action::Close,
        WireAction::Accept => Action::Accept,
        WireAction::Approve => Action::Approve,
        WireAction::Bind => {
            check::required("provider_resource_id", resource_id)?;
            if !is_usable_id(resource_id) {
                return Err(invalid(
                    "provider_resource_id",
                    "cannot be \".\" or \"..\", or hold a control character",
                ));
            }
            return Ok(Action::Bind { resource_id: resource_id.to_owned() });
        }
    };
    if resource_id.is_empty() { Ok(action) } else { Err(invalid("provider_resource_id", "is for BIND only")) }
}

impl Api {
    pub async fn resolve(
        &self,
        caller: &Caller,
        request: pb::ResolveTransactionRequest,
    ) -> Result<pb::ResolveTransactionResponse, Status> {
        require_actor(caller)?;
        let action = action(request.action, &request.provider_resource_id)?;
        check::note(&request.note)?;
        let (seen, expected) =
            (self.visible(caller, &request.publish_transaction_id).await?, request.expected_version);
        require_actor_at(caller, &seen.head.intent.provider)?;
        if action == Action::Approve {
            self.require_second_person(caller, &seen)?;
        }
        let observation = Observation::Resolve { action, by: caller.name.clone(), note: request.note };
        let record = self.engine.intervene(seen.id, &observation, (expected != 0).then_some(expected)).await;
        Ok(pb::ResolveTransactionResponse {
            transaction: Some(self.view_for(caller, &*record.map_err(|error| self.not_done(error))?)),
        })
    }

    pub(super) fn not_done(&self, error: InterventionError) -> Status {
        match error {
            InterventionError::NotFound => not_found(),
            InterventionError::Unavailable(error) => unavailable(error),
            InterventionError::Changed(ref record) => ErrorReason::VersionChanged.status(
                format!("{error}, so nothing was done; look at it again"),
                [("version", record.version.to_string())],
            ),
            InterventionError::Refused(refusal, record) => {
                let is_open =
                    |action: &WireAction| refusal != Refusal::OwnIntent || *action != WireAction::Approve;
                let allowed =
                    Vec::from_iter(self.allowed(&record).filter(is_open).map(WireAction::name)).join(", ");
                let instead = if allowed.is_empty() {
                    "no action is allowed now".into()
                } else {
                    format!("allowed now: {allowed}")
                };
                let metadata =
                    [("state", record.transaction.state().name().into()), ("allowed_actions", allowed)];
                ErrorReason::ActionNotAllowed.status(format!("not allowed: {refusal}; {instead}"), metadata)
            }
        }
    }

    pub(super) fn allowed(&self, record: &Record) -> impl Iterator<Item = WireAction> {
        allowed_actions(&record.transaction, self.engine.now())
            .into_iter()
            .filter_map(|action| WireAction::from_name(action.name()))
    }
}
