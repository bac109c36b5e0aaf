//! From requests to what the engine has checked, for every call that records intents.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_config::ByteCount;
use pubtx_contract::Invalid;
use pubtx_engine::{Account, Checked, Engine, LaneId, TraceLink};
use pubtx_proto as pb;
use tonic::Status;

use super::subjects::{self, Subjects};
use super::submission::{is_digest, submission};
use crate::api::errors::{invalid, shutting_down, unavailable};
use crate::api::{Api, check};
use crate::callers::Caller;
use crate::config::is_name;

const LOADS_AT_ONCE: usize = 8;

/// Whose requests they are.
#[derive(Clone)]
pub(in crate::api) struct Origin {
    pub caller: Arc<Caller>,
    pub trace: TraceLink,
    pub validate_only: bool,
}

/// What only the server may add to a request.
#[derive(Clone, Default)]
pub(in crate::api) struct Additions {
    pub is_revision: bool,
    /// Past the limit on what a caller may name.
    pub after: BTreeSet<String>,
}

/// The places in a request that name another intent.
pub(in crate::api) fn references(request: &mut pb::PublishRequest) -> impl Iterator<Item = &mut String> {
    use pb::publish_request::Change::{Amends, Withdraws};
    let subject = request.change.iter_mut().map(|(Amends(subject) | Withdraws(subject))| subject);
    request
        .after
        .iter_mut()
        .chain(request.inputs.iter_mut().map(|input| &mut input.publish_intent_id))
        .chain(subject)
}

impl Api {
    /// Has the requests name the newest revision of each step outside their call.
    pub(super) async fn follow_revisions(
        &self,
        caller: &Caller,
        requests: &mut [pb::PublishRequest],
    ) -> Result<(), Status> {
        let mut names =
            BTreeSet::from_iter(requests.iter_mut().flat_map(references).map(|name| name.clone()));
        for request in &*requests {
            names.remove(&request.publish_intent_id);
        }
        let names = Vec::from_iter(names.iter().map(String::as_str).filter(|name| check::is_id(name)));
        if names.is_empty() {
            return Ok(());
        }
        let found = Box::pin(self.engine.revisions(&caller.scope, &names)).await.map_err(unavailable)?;
        for name in requests.iter_mut().flat_map(references) {
            if let Some(revisions) = found.get(name) {
                name.clone_from(&revisions.current().head.intent.intent_id);
            }
        }
        Ok(())
    }

    /// `additions` go by place, and may be fewer. `allowance` is kept until the work on the payloads has ended.
    pub(in crate::api) async fn check_all<A: Send + 'static>(
        &self,
        origin: Origin,
        mut requests: Vec<pb::PublishRequest>,
        additions: Vec<Additions>,
        allowance: A,
    ) -> Result<(Vec<Result<Checked, Status>>, A), Status> {
        let mut subjects = self.subjects_of(&origin.caller, &requests).await?;
        let mut completions = Vec::with_capacity(requests.len());
        for place in 0..requests.len() {
            if let (before, [request, ..]) = requests.split_at_mut(place) {
                completions.push(subjects::complete(request, before, &subjects));
            }
        }
        let accounts = self.accounts_named(&origin.caller, &requests).await?;
        let (sizes, engine) = (self.file_sizes(&origin.caller, &requests).await?, self.engine.clone());
        // What is too large is refused unread, and need not wait for a core.
        let bytes = requests
            .iter()
            .map(|request| request.payload.len())
            .filter(|bytes| *bytes <= pb::MAX_PAYLOAD_BYTES)
            .sum();
        let max_size = self.config().files.as_ref().map(|files| files.max_size);
        let check = move || {
            let mut additions = additions.into_iter();
            let each = requests.into_iter().zip(completions).map(|(request, completion)| {
                let (account, added) =
                    (accounts.get(&lane_of(&request)).cloned(), additions.next().unwrap_or_default());
                completion.and_then(|()| refuse_oversize(&request, &sizes, max_size)).and_then(|()| {
                    check_one(&engine, &origin, request, added, &mut subjects, account, &sizes)
                })
            });
            (each.collect(), allowance)
        };
        self.engine.on_payload(bytes, check).await.ok_or_else(shutting_down)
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
        let config = self.config();
        let at_hand = |digest: &String| {
            Some((digest.clone(), config.files.as_ref()?.store.size_at_hand(&caller.scope, digest)?))
        };
        if let Some(sizes) = digests.iter().map(at_hand).collect() {
            return Ok(sizes);
        }
        Box::pin(self.ledger.use_files(&caller.scope, Vec::from_iter(digests), self.engine.now()))
            .await
            .map_err(unavailable)
    }
}

/// So that a check says so before the file is uploaded.
fn refuse_oversize(
    request: &pb::PublishRequest,
    stored: &BTreeMap<String, u64>,
    limit: Option<ByteCount>,
) -> Result<(), Status> {
    let Some(limit) = limit else { return Ok(()) };
    let is_oversize = |file: &pb::File| {
        !stored.contains_key(&file.digest) && file.size.is_some_and(|size| size > limit.0.cast_signed())
    };
    let oversize = request.files.iter().find(|(_, file)| is_oversize(file));
    oversize.map_or(Ok(()), |(name, _)| {
        Err(invalid(&format!("files.{name}"), format!("is larger than {limit}, the server's files.max_size")))
    })
}

fn lane_of(request: &pb::PublishRequest) -> LaneId {
    LaneId { provider: request.provider.clone(), account: request.target_account.clone() }
}

fn check_one(
    engine: &Engine,
    Origin { caller, trace, validate_only }: &Origin,
    request: pb::PublishRequest,
    additions: Additions,
    subjects: &mut Subjects,
    account: Option<Arc<Account>>,
    sizes: &BTreeMap<String, u64>,
) -> Result<Checked, Status> {
    let is_unknown =
        |file: &pb::File| !(sizes.contains_key(&file.digest) || (*validate_only && file.size.is_some()));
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
    submission.head.intent.is_revised |= additions.is_revision;
    submission.head.intent.after.extend(additions.after);
    subjects.meet(&mut submission);
    Ok(unknown.into_iter().fold(engine.check(submission, account), Checked::unless_repeated))
}
