//! The operators' calls: resolve, history and restore mode.

use std::collections::BTreeMap;

use pubtx_contract::is_usable_id;
use pubtx_engine::{InterventionError, LaneId, Record};
use pubtx_machine::{Action, Observation, Reason, State, allowed_actions};
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use super::errors::{ErrorReason, invalid, not_found, unavailable};
use super::{
    Api, check, page_token, require_actor, require_actor_at, require_actor_everywhere, require_operator,
    timeline,
};
use crate::callers::Caller;

/// History rows, each of a few entries.
const HISTORY_PAGE: i64 = 500;

/// Transactions counted by account, state and reason.
#[derive(Default)]
pub(super) struct Counts(BTreeMap<(LaneId, State, Reason), i64>);

impl Counts {
    pub fn add(&mut self, lane: LaneId, state: State, reason: Reason, count: i64) {
        *self.0.entry((lane, state, reason)).or_default() += count;
    }

    pub fn view(&self) -> Vec<pb::TransactionCount> {
        let view = |((lane, state, reason), count): (&(LaneId, State, Reason), &i64)| pb::TransactionCount {
            provider: lane.provider.clone(),
            target_account: lane.account.clone(),
            state: *state as i32,
            reason: *reason as i32,
            phase: state.phase() as i32,
            count: *count,
        };
        self.0.iter().map(view).collect()
    }
}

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
                let allowed = self.allowed(&record).map(WireAction::name).collect::<Vec<_>>().join(", ");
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

    fn allowed(&self, record: &Record) -> impl Iterator<Item = WireAction> {
        allowed_actions(&record.transaction, self.engine.now())
            .into_iter()
            .filter_map(|action| WireAction::from_name(action.name()))
    }

    pub async fn history(
        &self,
        caller: &Caller,
        request: pb::GetHistoryRequest,
    ) -> Result<pb::GetHistoryResponse, Status> {
        require_operator(caller)?;
        let record = self.visible(caller, &request.publish_transaction_id).await?;
        let list = record.id.to_string();
        let skip = match request.page_token.as_str() {
            "" => 0,
            token => page_token::decode(token, &list)
                .filter(|skip| *skip > 0)
                .ok_or_else(|| invalid("page_token", "is not from this history"))?,
        };
        let rows = self.ledger.history(record.id, skip, HISTORY_PAGE).await.map_err(unavailable)?;
        let is_full = rows.len() as i64 == HISTORY_PAGE;
        Ok(pb::GetHistoryResponse {
            entries: rows
                .iter()
                .flat_map(|row| timeline::entries(row, caller.is_veiled_from(&record.head.caller)))
                .collect(),
            next_page_token: if is_full {
                page_token::encode(skip + HISTORY_PAGE, &list)
            } else {
                String::new()
            },
            allowed_actions: self
                .allowed(&record)
                .filter(|_| caller.may_act_at(&record.head.intent.provider))
                .filter(|action| {
                    *action != WireAction::Approve || self.require_second_person(caller, &record).is_ok()
                })
                .map(i32::from)
                .collect(),
            trace_url: self
                .config()
                .trace_url
                .as_ref()
                .map(|url| url.replace("{trace_id}", &record.head.trace.trace_id))
                .unwrap_or_default(),
            transaction: Some(self.view_for(caller, &record)),
        })
    }

    pub async fn end_restore_mode(
        &self,
        caller: &Caller,
        request: pb::EndRestoreModeRequest,
    ) -> Result<pb::EndRestoreModeResponse, Status> {
        require_actor_everywhere(caller)?;
        check::note(&request.note)?;
        let was_on = self.ledger.end_restore(&caller.name, &request.note).await.map_err(unavailable)?;
        self.engine.refresh().await.map_err(unavailable)?;
        Ok(pb::EndRestoreModeResponse { was_on })
    }
}
