//! The calls on one recorded transaction.

use std::sync::Arc;

use pubtx_engine::{Interest, Record, Store};
use pubtx_machine::{Effect, Observation, Phase, State};
use pubtx_proto as pb;
use pubtx_proto::cancel_transaction_response::Outcome;
use pubtx_proto::get_transaction_request::Key;
use tonic::Status;

use crate::api::errors::{invalid, not_found, shutting_down, unavailable};
use crate::api::publishing::submission::schedule;
use crate::api::{Api, Stream, check, require_owner_or_actor};
use crate::callers::Caller;

impl Api {
    pub async fn get(
        &self,
        caller: &Caller,
        request: pb::GetTransactionRequest,
    ) -> Result<pb::GetTransactionResponse, Status> {
        let record = match request.key {
            Some(Key::PublishTransactionId(id)) => self.visible(caller, &id).await?,
            Some(Key::PublishIntentId(id)) => {
                check::required("publish_intent_id", &id)?;
                self.newest(
                    self.ledger.find(&caller.scope, &id).await.map_err(unavailable)?.ok_or_else(not_found)?,
                )
                .await?
            }
            None => return Err(invalid("publish_transaction_id", "or publish_intent_id is required")),
        };
        Ok(pb::GetTransactionResponse { transaction: Some(self.shown(caller, &record).await?) })
    }

    /// A step's name leads to its newest revision.
    pub(super) async fn newest(&self, first: Record) -> Result<Record, Status> {
        let intent = &first.head.intent;
        if first.transaction.phase() != Phase::Final {
            return Ok(first);
        }
        let successor =
            self.engine.successor_of(&intent.scope, &intent.intent_id).await.map_err(unavailable)?;
        let Some(successor) = successor else { return Ok(first) };
        // Alone it comes with its snapshot's body.
        Ok(self.ledger.load(successor.id).await.map_err(unavailable)?.unwrap_or(successor))
    }

    pub async fn move_transaction(
        &self,
        caller: &Caller,
        request: pb::MoveTransactionRequest,
    ) -> Result<pb::MoveTransactionResponse, Status> {
        let seen = self.visible(caller, &request.publish_transaction_id).await?;
        require_owner_or_actor(caller, &seen.head.intent)?;
        let to = schedule(request.send_after_time, request.send_before_time)?;
        // A repeat changes nothing, and so needs no version.
        let expected =
            Some(request.expected_version).filter(|version| *version != 0 && seen.schedule() != to);
        let moved = self
            .engine
            .intervene(seen.id, &Observation::Move { to, by: caller.name.clone() }, expected)
            .await;
        let record = moved.map_err(|error| self.not_done(caller, error))?;
        Ok(pb::MoveTransactionResponse { transaction: Some(self.shown(caller, &record).await?) })
    }

    pub async fn watch(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        request: pb::WatchTransactionRequest,
    ) -> Result<Stream<pb::WatchTransactionResponse>, Status> {
        let mut record = Arc::new(self.visible(caller, &request.publish_transaction_id).await?);
        let mut watch = self.engine.watch(record.clone(), Interest::EveryVersion);
        let caller = caller.clone();
        self.stream(|api, sink| async move {
            loop {
                let sent = sink
                    .send(Ok(pb::WatchTransactionResponse {
                        transaction: Some(api.shown(&caller, &record).await?),
                    }))
                    .await;
                if sent.is_err() || record.transaction.phase() != Phase::Active {
                    return Ok(());
                }
                record = watch.next().await.ok_or_else(shutting_down)?;
            }
        })
    }

    pub async fn cancel(
        &self,
        caller: &Caller,
        request: pb::CancelTransactionRequest,
    ) -> Result<pb::CancelTransactionResponse, Status> {
        let Record { id, head, transaction: seen, .. } =
            self.visible(caller, &request.publish_transaction_id).await?;
        require_owner_or_actor(caller, &head.intent)?;
        // A repeat changes nothing, and so needs no version.
        let expected =
            Some(request.expected_version).filter(|version| *version != 0 && !seen.cancel_requested());
        let cancelled =
            self.engine.intervene(id, &Observation::Cancel { by: caller.name.clone() }, expected).await;
        let record = cancelled.map_err(|error| self.not_done(caller, error))?;
        let transaction = &record.transaction;
        let outcome = match (transaction.state(), transaction.effect()) {
            (State::Cancelled, _) => Outcome::Cancelled,
            (state, Effect::Possible) if state.phase() != Phase::Final => Outcome::Requested,
            _ => Outcome::TooLate,
        };
        Ok(pb::CancelTransactionResponse {
            outcome: outcome.into(),
            transaction: Some(self.shown(caller, &record).await?),
        })
    }
}
