//! A change names its subject, and takes the provider, account, operation and params from it.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use pubtx_engine::{Earlier, Submission};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, check};
use crate::callers::Caller;

const LOADS_AT_ONCE: usize = 8;

/// The subjects of one call's changes, by intent id. A subject that is in the same batch is `None` until `meet` has
/// seen it.
#[derive(Default)]
pub(in crate::api) struct Subjects(BTreeMap<String, Option<Earlier>>);

impl Subjects {
    /// Gives a change its subject, and remembers a member that later changes name. Call it for each member of a
    /// batch, in order.
    pub fn meet(&mut self, submission: &mut Submission) {
        let intent = &submission.head.intent;
        if let Some(unrecorded @ None) = self.0.get_mut(&intent.intent_id) {
            *unrecorded = Some(Earlier::unrecorded(submission.head.clone(), &submission.payload_text));
        }
        submission.subject = intent.change.as_ref().and_then(|change| self.0.get(&change.subject)?.clone());
    }
}

impl Api {
    pub(in crate::api) async fn subjects_of(
        &self,
        caller: &Caller,
        requests: &[pb::PublishRequest],
    ) -> Result<Subjects, Status> {
        let mut subjects = Subjects::default();
        let names = BTreeSet::from_iter(requests.iter().filter_map(pb::PublishRequest::subject));
        // `complete` refuses the others.
        let names = Vec::from_iter(names.into_iter().filter(|name| check::is_id(name)));
        for group in names.chunks(LOADS_AT_ONCE) {
            let loads = Vec::from_iter(group.iter().map(|name| self.engine.earlier(&caller.scope, name)));
            let recorded = try_join_all(loads).await.map_err(unavailable)?;
            subjects.0.extend(group.iter().map(|name| (*name).to_owned()).zip(recorded));
        }
        Ok(subjects)
    }
}

/// Fills in what `request` has left out. `before` is the requests ahead of it in its batch.
pub(in crate::api) fn complete(
    request: &mut pb::PublishRequest,
    before: &[pb::PublishRequest],
    subjects: &Subjects,
) -> Result<(), Status> {
    let Some(name) = request.subject() else { return Ok(()) };
    let field = if request.is_withdrawal() { "withdraws" } else { "amends" };
    check::required(field, name)?;
    let recorded = subjects.0.get(name).and_then(Option::as_ref).map(|earlier| &earlier.head.intent);
    let recorded =
        recorded.map(|intent| ([&intent.provider, &intent.account, &intent.operation], &intent.params));
    let in_batch = || {
        let earlier = before.iter().find(|earlier| earlier.publish_intent_id == name)?;
        Some(([&earlier.provider, &earlier.target_account, &earlier.operation], &earlier.params))
    };
    let unknown =
        || invalid(field, format!("names {name:?}, which is not an earlier intent of this caller's"));
    let (names, params) = recorded.or_else(in_batch).ok_or_else(unknown)?;
    if !request.files.is_empty() {
        return Err(invalid("files", "must be left out of a change"));
    }
    let fills_param =
        request.inputs.iter().any(|input| matches!(input.target, Some(pb::input::Target::Param(_))));
    if fills_param || !(request.params.is_empty() || request.params == *params) {
        return Err(invalid("params", "are the subject's; leave them out"));
    }
    request.params.clone_from(params);
    let own = [
        ("provider", &mut request.provider),
        ("target_account", &mut request.target_account),
        ("operation", &mut request.operation),
    ];
    for ((field, own), subjects) in own.into_iter().zip(names) {
        if !own.is_empty() && own != subjects {
            return Err(invalid(field, format!("is the subject's, {subjects:?}; leave it out")));
        }
        own.clone_from(subjects);
    }
    Ok(())
}
