//! Publish and BatchPublish.

use std::collections::BTreeSet;
use std::sync::Arc;

use pubtx_contract::Preview;
use pubtx_engine::{BatchError, Checked, TraceLink};
use pubtx_proto as pb;
use tokio::time::Instant;
use tonic::Status;

use super::checking::Origin;
use super::follow::Waits;
use crate::api::errors::{invalid, not_submitted, of_member, unavailable};
use crate::api::{Api, check, view};
use crate::callers::Caller;

/// What comes with a call that records intents.
pub(crate) struct Arrival {
    pub caller: Arc<Caller>,
    pub trace: TraceLink,
    /// Shortly before the call's deadline.
    pub answer_by: Option<Instant>,
    /// The call's part of the server's limits, which is given back once its intents are durable.
    pub allowance: Box<dyn Send>,
}

/// What a call asks for all of its requests.
struct Options {
    wait: Option<prost_types::Duration>,
    patience: Option<prost_types::Duration>,
    validate_only: bool,
    is_batch: bool,
}

impl Options {
    fn blame(&self, member: Option<usize>, status: Status) -> Status {
        member.filter(|_| self.is_batch).map(|place| of_member(place, &status)).unwrap_or(status)
    }
}

impl Api {
    pub async fn publish(
        &self,
        arrival: Arrival,
        mut request: pb::PublishRequest,
    ) -> Result<pb::PublishResponse, Status> {
        if request.is_withdrawal() && request.publish_intent_id.is_empty() {
            self.follow_revisions(&arrival.caller, std::slice::from_mut(&mut request)).await?;
            request = Box::pin(self.name_withdrawal(&arrival.caller, request)).await?;
        }
        let options = Options {
            wait: request.wait,
            patience: request.patience,
            validate_only: request.validate_only,
            is_batch: false,
        };
        let pb::BatchPublishResponse { mut responses, at_rest, blockers } =
            self.publish_all(arrival, vec![request], options).await?;
        Ok(pb::PublishResponse { at_rest, blockers, ..responses.pop().unwrap_or_default() })
    }

    pub async fn batch_publish(
        &self,
        arrival: Arrival,
        batch: pb::BatchPublishRequest,
    ) -> Result<pb::BatchPublishResponse, Status> {
        check::batch("requests", &batch.requests)?;
        let mut seen = BTreeSet::new();
        for (place, request) in batch.requests.iter().enumerate() {
            let faults = [
                (request.wait.is_some(), "wait", "is for the whole batch"),
                (request.patience.is_some(), "patience", "is for the whole batch"),
                (request.validate_only, "validate_only", "is for the whole batch"),
                (
                    !seen.insert(&request.publish_intent_id),
                    "publish_intent_id",
                    "is that of an earlier request",
                ),
            ];
            if let Some((_, field, problem)) = faults.into_iter().find(|(is_fault, ..)| *is_fault) {
                return Err(of_member(place, &invalid(field, problem)));
            }
        }
        let options = Options {
            wait: batch.wait,
            patience: batch.patience,
            validate_only: batch.validate_only,
            is_batch: true,
        };
        self.publish_all(arrival, batch.requests, options).await
    }

    async fn publish_all(
        &self,
        arrival: Arrival,
        mut requests: Vec<pb::PublishRequest>,
        options: Options,
    ) -> Result<pb::BatchPublishResponse, Status> {
        let Arrival { caller, trace, answer_by, allowance } = arrival;
        let waits = Waits::of(options.wait, options.patience, answer_by)?;
        self.follow_revisions(&caller, &mut requests).await?;
        let origin = Origin { caller: caller.clone(), trace, validate_only: options.validate_only };
        let (checked, allowance) = self.check_all(origin, requests, Vec::new(), allowance).await?;
        let checked = checked
            .into_iter()
            .enumerate()
            .map(|(place, one)| one.map_err(|status| options.blame(Some(place), status)));
        let checked: Vec<_> = checked.collect::<Result<_, _>>()?;
        let refused = |BatchError { member, error }| options.blame(member, not_submitted(error));
        if options.validate_only {
            let verdicts = Box::pin(self.engine.vet_all(&checked)).await.map_err(unavailable)?;
            for (place, verdict) in verdicts.into_iter().enumerate() {
                verdict.map_err(|error| refused(BatchError { member: Some(place), error }))?;
            }
            let responses = checked.iter().filter_map(Checked::preview).map(preview).collect();
            return Ok(pb::BatchPublishResponse { responses, ..Default::default() });
        }
        let allowance = (allowance, self.reserve_transactions(&caller, &checked).await?);
        let submitted = match <[Checked; 1]>::try_from(checked) {
            // A lone intent can share its commit with its first attempt.
            Ok([one]) => vec![
                self.engine
                    .submit(one, allowance)
                    .await
                    .map_err(|error| refused(BatchError { member: Some(0), error }))?,
            ],
            Err(several) => {
                Box::pin(self.engine.submit_all(several, Vec::new(), allowance)).await.map_err(refused)?
            }
        };

        let (watches, repeats): (Vec<_>, Vec<_>) =
            submitted.into_iter().map(|one| (one.watch, one.repeated)).unzip();
        let pb::WaitTransactionsResponse { transactions, at_rest, blockers } =
            self.follow(&caller, watches, waits, options.is_batch).await?;
        let respond = |(transaction, repeated)| pb::PublishResponse {
            transaction: Some(transaction),
            repeated,
            ..Default::default()
        };
        let responses = transactions.into_iter().zip(repeats).map(respond).collect();
        Ok(pb::BatchPublishResponse { responses, at_rest, blockers })
    }
}

fn preview(preview: Preview) -> pb::PublishResponse {
    pb::PublishResponse { request_preview: Some(view::preview(preview)), ..Default::default() }
}
