//! ResolveTransaction and RenewTransaction, and the status for an action or a cancel that was refused.

use futures_util::future::join_all;
use pubtx_contract::is_usable_id;
use pubtx_engine::{InterventionError, Record, TxId};
use pubtx_machine::{Action, Actor, Authority, Event, HoldKind, Observation, Refusal};
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use crate::api::errors::{ErrorReason, invalid, not_found, unavailable, version_changed};
use crate::api::{Api, check, require_actor, require_actor_at, require_owner_or_actor};
use crate::callers::Caller;

pub(in crate::api) fn action(number: i32, resource_id: &str) -> Result<Action, Status> {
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
        let seen = self.visible(caller, &request.publish_transaction_id).await?;
        require_actor_at(caller, &seen.head.intent.provider)?;
        let by = self.actor(caller, Authority::ById);
        let observation = Observation::Resolve { action, by, note: request.note };
        let transaction = self.act(caller, seen.id, &observation, request.expected_version).await?;
        Ok(pb::ResolveTransactionResponse { transaction: Some(transaction) })
    }

    pub async fn renew(
        &self,
        caller: &Caller,
        request: pb::RenewTransactionRequest,
    ) -> Result<pb::RenewTransactionResponse, Status> {
        let seen = self.visible(caller, &request.publish_transaction_id).await?;
        require_owner_or_actor(caller, &seen.head.intent)?;
        let transaction = self.act(caller, seen.id, &self.renewal(caller), request.expected_version).await?;
        Ok(pb::RenewTransactionResponse { transaction: Some(transaction) })
    }

    fn renewal(&self, caller: &Caller) -> Observation {
        let by = self.actor(caller, Authority::Owner);
        Observation::Resolve { action: Action::Retry, by, note: "it was asked for again".into() }
    }

    pub(in crate::api) fn is_spent(&self, record: &Record) -> bool {
        let holds = record.transaction.holds(self.engine.now());
        !holds.is_empty() && holds.iter().all(|hold| hold.cause.kind() == HoldKind::Spent)
    }

    /// Renews those that are spent. One that cannot be renewed stays held, and is shown so.
    pub(in crate::api) async fn renew_spent(&self, caller: &Caller, records: &[&Record]) {
        const AT_ONCE: usize = 64;
        let renewal = self.renewal(caller);
        for group in Vec::from_iter(records.iter().filter(|record| self.is_spent(record))).chunks(AT_ONCE) {
            join_all(group.iter().map(|one| self.engine.intervene(one.id, &renewal, Some(one.version))))
                .await;
        }
    }

    /// `expected` is the version that the caller has seen, or 0.
    async fn act(
        &self,
        caller: &Caller,
        id: TxId,
        observation: &Observation,
        expected: i64,
    ) -> Result<pb::Transaction, Status> {
        let record = match self.engine.intervene(id, observation, (expected != 0).then_some(expected)).await {
            Ok(record) => record,
            Err(InterventionError::Changed(record))
                if self.was_done(caller, observation, &record, expected).await? =>
            {
                record.into()
            }
            Err(error) => return Err(self.not_done(caller, error)),
        };
        self.shown(caller, &record).await
    }

    /// Whether this same action is what followed the version that the caller saw, as after a double click.
    async fn was_done(
        &self,
        caller: &Caller,
        observation: &Observation,
        record: &Record,
        seen: i64,
    ) -> Result<bool, Status> {
        let Observation::Resolve { action, .. } = observation else { return Ok(false) };
        let events = self.ledger.events_of(record.id, seen.saturating_add(1)).await.map_err(unavailable)?;
        let is_same = |event: &Event| matches!(event, Event::Resolved { action: done, by, .. } if done == action && *by == caller.name);
        Ok(events.iter().any(is_same))
    }

    pub(in crate::api) fn actor(&self, caller: &Caller, authority: Authority) -> Actor {
        self.config().callers.actor(caller, authority)
    }

    pub(in crate::api) fn not_done(&self, caller: &Caller, error: InterventionError) -> Status {
        match error {
            InterventionError::NotFound => not_found(),
            InterventionError::Unavailable(error) => unavailable(error),
            InterventionError::Changed(record) => version_changed("the transaction", record.version),
            InterventionError::Refused(refusal, record) => self.not_allowed(caller, &record, |allowed| {
                let instead = match refusal {
                    Refusal::NotMovable => "ApplyPlan replaces one that has had no effect".into(),
                    Refusal::ResourceTaken => "find the id of its own, or close it".into(),
                    _ if allowed.is_empty() => "no action is allowed now".into(),
                    _ => format!("allowed now: {allowed}"),
                };
                format!("not allowed: {refusal}; {instead}")
            }),
        }
    }

    /// `message` is given the actions that are allowed instead.
    pub(super) fn not_allowed(
        &self,
        caller: &Caller,
        record: &Record,
        message: impl FnOnce(&str) -> String,
    ) -> Status {
        let allowed =
            Vec::from_iter(self.allowed(caller, record).into_iter().map(WireAction::name)).join(", ");
        let state = record.transaction.state().name().to_owned();
        ErrorReason::ActionNotAllowed
            .status(message(&allowed), [("state", state), ("allowed_actions", allowed)])
    }

    /// What ResolveTransaction would take from this caller now.
    pub(in crate::api) fn allowed(&self, caller: &Caller, record: &Record) -> Vec<WireAction> {
        let (by, now) = (self.actor(caller, Authority::ById), self.engine.now());
        let is_allowed = |action: &Action| {
            caller.may_act_at(&record.head.intent.provider)
                && record.transaction.permits(action, &by, record.head.submitter(), now).is_ok()
        };
        Action::all()
            .into_iter()
            .filter(is_allowed)
            .filter_map(|action| WireAction::from_name(action.name()))
            .collect()
    }
}
