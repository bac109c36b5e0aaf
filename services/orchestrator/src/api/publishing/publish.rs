//! Publish and BatchPublish.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_contract::{Invalid, Preview};
use pubtx_engine::{Account, BatchError, Checked, Engine, LaneId, TraceLink};
use pubtx_proto as pb;
use tokio::time::Instant;
use tonic::Status;

use crate::api::errors::{invalid, not_submitted, of_member, shutting_down, unavailable};

use super::follow::Waits;
use super::subjects::{self, Subjects};
use super::submission::{is_digest, submission};
use crate::api::Api;
use crate::callers::Caller;
use crate::config::is_name;

const LOADS_AT_ONCE: usize = 8;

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
        request: pb::PublishRequest,
    ) -> Result<pb::PublishResponse, Status> {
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
        if !(1..=pb::MAX_BATCH_REQUESTS).contains(&batch.requests.len()) {
            return Err(invalid("requests", format!("must have 1 to {} entries", pb::MAX_BATCH_REQUESTS)));
        }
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
        let mut subjects = self.subjects_of(&caller, &requests).await?;
        for place in 0..requests.len() {
            if let (before, [request, ..]) = requests.split_at_mut(place) {
                subjects::complete(request, before, &subjects)
                    .map_err(|status| options.blame(Some(place), status))?;
            }
        }
        let accounts = self.accounts_named(&caller, &requests).await?;

        let counted = caller
            .quota
            .unfinished
            .iter()
            .flat_map(|_| &requests)
            .map(|request| request.publish_intent_id.clone());
        let (counted, submitter) = (counted.collect::<Vec<_>>(), caller.clone());
        let (sizes, engine, validate_only) =
            (self.file_sizes(&caller, &requests).await?, self.engine.clone(), options.validate_only);
        // What is too large is refused unread, and need not wait for a core.
        let bytes = requests
            .iter()
            .map(|request| request.payload.len())
            .filter(|bytes| *bytes <= pb::MAX_PAYLOAD_BYTES)
            .sum();
        let check = move || {
            let each = requests.into_iter().enumerate().map(|(place, request)| {
                let account = accounts.get(&lane_of(&request)).cloned();
                check_one(
                    &engine,
                    &submitter,
                    (request, &mut subjects),
                    account,
                    &trace,
                    &sizes,
                    validate_only,
                )
                .map_err(|status| (place, status))
            });
            (each.collect::<Result<Vec<_>, _>>(), allowance)
        };
        let (checked, allowance) = self.engine.on_payload(bytes, check).await.ok_or_else(shutting_down)?;
        let checked = checked.map_err(|(place, status)| options.blame(Some(place), status))?;
        let refused = |BatchError { member, error }| options.blame(member, not_submitted(error));
        if validate_only {
            let previews = Box::pin(self.engine.preview_all(&checked)).await.map_err(refused)?;
            let responses = previews.into_iter().map(preview).collect();
            return Ok(pb::BatchPublishResponse { responses, ..Default::default() });
        }
        let allowance = (allowance, self.reserve_transactions(&caller, &counted).await?);
        let submitted = match <[Checked; 1]>::try_from(checked) {
            // A lone intent can share its commit with its first attempt.
            Ok([one]) => vec![
                self.engine
                    .submit(one, allowance)
                    .await
                    .map_err(|error| refused(BatchError { member: Some(0), error }))?,
            ],
            Err(several) => Box::pin(self.engine.submit_all(several, allowance)).await.map_err(refused)?,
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

    /// Those that exist, of the accounts that the requests name and that may be the caller's to use.
    async fn accounts_named(
        &self,
        caller: &Caller,
        requests: &[pb::PublishRequest],
    ) -> Result<BTreeMap<LaneId, Arc<Account>>, Status> {
        let may_be_own = |id: &LaneId| {
            is_name(&id.account) && caller.may_use(&id.provider, &id.account, Some(&caller.scope))
        };
        let named: BTreeSet<_> = requests.iter().map(lane_of).filter(may_be_own).collect();
        if let (Some(only), 1) = (named.first(), named.len()) {
            let found = self.engine.load_account(only).await.map_err(unavailable)?;
            return Ok(found.into_iter().map(|account| (account.id.clone(), account)).collect());
        }
        let loads = stream::iter(named).map(|id| async move { self.engine.load_account(&id).await });
        let found: Vec<_> = loads.buffer_unordered(LOADS_AT_ONCE).try_collect().await.map_err(unavailable)?;
        Ok(found.into_iter().flatten().map(|account| (account.id.clone(), account)).collect())
    }

    /// By digest, of those of the requests' files that the caller's scope has.
    async fn file_sizes(
        &self,
        caller: &Caller,
        requests: &[pb::PublishRequest],
    ) -> Result<BTreeMap<String, u64>, Status> {
        let digests = requests.iter().flat_map(|request| request.files.values()).map(|file| &file.digest);
        let digests: BTreeSet<_> = digests.filter(|digest| is_digest(digest)).cloned().collect();
        if digests.is_empty() {
            return Ok(BTreeMap::new());
        }
        Box::pin(self.ledger.use_files(&caller.scope, Vec::from_iter(digests), self.engine.now()))
            .await
            .map_err(unavailable)
    }
}

fn lane_of(request: &pb::PublishRequest) -> LaneId {
    LaneId { provider: request.provider.clone(), account: request.target_account.clone() }
}

fn check_one(
    engine: &Engine,
    caller: &Caller,
    (request, subjects): (pb::PublishRequest, &mut Subjects),
    account: Option<Arc<Account>>,
    trace: &TraceLink,
    sizes: &BTreeMap<String, u64>,
    validate_only: bool,
) -> Result<Checked, Status> {
    let is_unknown =
        |file: &pb::File| !(sizes.contains_key(&file.digest) || (validate_only && file.size.is_some()));
    let unknown = request.files.iter().find(|(_, file)| is_unknown(file));
    let unknown = unknown.map(|(name, _)| {
        Invalid::new(format!("files.{name}.digest"), "is not that of a file which this caller has uploaded")
    });
    // A repeat stays safe after its account was deleted.
    let owner = account.as_ref().map_or(Some(&*caller.scope), |account| account.owner());
    let mut submission = submission(caller, request, owner, trace.clone())?;
    for file in submission.head.intent.files.values_mut() {
        file.size = sizes.get(&file.digest).copied().unwrap_or(file.size);
    }
    subjects.meet(&mut submission);
    Ok(unknown.into_iter().fold(engine.check(submission, account), Checked::unless_repeated))
}

fn preview(preview: Preview) -> pb::PublishResponse {
    pb::PublishResponse { request_preview: Some(crate::api::view::preview(preview)), ..Default::default() }
}
