//! Accepting several intents in one commit, and any intent that has prerequisites.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use pubtx_contract::{ID_OUTPUT, Intent, Invalid};
use pubtx_machine::{Observation, Prerequisites, subject_to_cancel};

use crate::submit::{Admission, MAX_ID_DRAWS};
use crate::{
    Checked, Engine, Interest, InterventionError, LaneId, Record, SubmitError, Submitted, TxId, Unavailable,
    Write, WriteError,
};

/// Few, since each holds its payload in memory.
const EDITS_AT_ONCE: usize = 8;

#[derive(Debug)]
pub struct BatchError {
    /// The place of the member that is at fault, if one is.
    pub member: Option<usize>,
    pub error: SubmitError,
}

impl<E: Into<SubmitError>> From<E> for BatchError {
    fn from(error: E) -> Self {
        Self { member: None, error: error.into() }
    }
}

/// By intent id: those of a batch's members, and of their prerequisites, that are in the ledger.
type Recorded = BTreeMap<String, Record>;

impl Engine {
    /// Records the members that are new, or nothing if any member is at fault. They are of one scope and have
    /// different intent ids. The `edits` of recorded transactions are in the same commit. As in
    /// [`submit`](Self::submit), the work does not depend on this future being polled.
    pub async fn submit_all(
        self: &Arc<Self>,
        mut members: Vec<Checked>,
        edits: Vec<(TxId, Observation)>,
        allowance: impl Send + 'static,
    ) -> Result<Vec<Submitted>, BatchError> {
        self.require_serving()?;
        Checked::time_uploads(&mut members);
        let engine = self.clone();
        let admitted = self.drivers.spawn(async move {
            let _allowance = allowance;
            engine.admit_all(&members, &edits).await
        });
        admitted.await.unwrap_or(Err(SubmitError::Draining.into()))
    }

    /// Checks each member as far as recording it would.
    pub async fn vet_all(&self, members: &[Checked]) -> Result<Vec<Result<(), SubmitError>>, Unavailable> {
        let needs_ledger = |member: &Checked| {
            !member.head().intent.prerequisites().is_empty()
                || member.admission().is_ok_and(|admission| !self.admits(admission))
        };
        let recorded =
            if members.iter().any(needs_ledger) { self.recorded_of(members).await? } else { Recorded::new() };
        Ok(self
            .admissions(members, &recorded, |_| true)
            .map(|one| one.map(drop).map_err(|refusal| refusal.error))
            .collect())
    }

    async fn recorded_of(&self, members: &[Checked]) -> Result<Recorded, Unavailable> {
        let intents = || members.iter().map(|member| &member.head().intent);
        let named: BTreeSet<_> = intents()
            .flat_map(|intent| intent.prerequisites().into_iter().chain([&*intent.intent_id]))
            .collect();
        let scope = intents().next().map_or("", |intent| &intent.scope);
        let found = self.store.find_many(scope, &Vec::from_iter(named)).await?;
        let givers: BTreeSet<_> =
            intents().flat_map(|intent| &intent.inputs).map(|input| &input.intent_id).collect();
        // Load the accounts of the intents that give inputs: `check_prerequisites` asks them which outputs exist.
        let giving = found
            .iter()
            .map(|record| &record.head.intent)
            .filter(|intent| givers.contains(&intent.intent_id));
        for lane in giving.map(LaneId::of).collect::<BTreeSet<_>>() {
            self.load_account(&lane).await?;
        }
        Ok(found.into_iter().map(|record| (record.head.intent.intent_id.clone(), record)).collect())
    }

    /// The members that are `wanted`, each with its request built and its prerequisites checked.
    fn admissions<'a>(
        &'a self,
        members: &'a [Checked],
        recorded: &'a Recorded,
        wanted: impl Fn(&Intent) -> bool,
    ) -> impl Iterator<Item = Result<&'a Admission, BatchError>> {
        let mut known: BTreeMap<_, _> =
            recorded.iter().map(|(id, record)| (&**id, &record.head.intent)).collect();
        members.iter().enumerate().filter_map(move |(place, member)| {
            let intent = &member.head().intent;
            let admit = || {
                let admission = member.admission().map_err(SubmitError::Invalid)?;
                self.check_prerequisites(intent, &known).map_err(SubmitError::Invalid)?;
                let is_admitted = self.admits(admission) || recorded.contains_key(&intent.intent_id);
                if is_admitted { Ok(admission) } else { Err(SubmitError::Unrecognisable) }
            };
            let admission = wanted(intent).then(admit);
            known.insert(&intent.intent_id, intent);
            Some(admission?.map_err(|error| BatchError { member: Some(place), error }))
        })
    }

    fn check_prerequisites(&self, intent: &Intent, known: &BTreeMap<&str, &Intent>) -> Result<(), Invalid> {
        let find = |field: &str, intent_id: &str| {
            let unknown = || {
                Invalid::new(
                    field,
                    format!("names {intent_id:?}, which is not an earlier intent of this caller's"),
                )
            };
            known.get(intent_id).filter(|_| intent_id != intent.intent_id).ok_or_else(unknown)
        };
        if let Some(change) = &intent.change {
            find(change.kind.field(), &change.subject)?;
        }
        for intent_id in &intent.after {
            find("after", intent_id)?;
        }
        for input in &intent.inputs {
            let earlier = find("inputs", &input.intent_id)?;
            let mut declared = self
                .account_of(earlier)
                .map(|account| account.adapter.outputs_of(&earlier.operation))
                .unwrap_or_default();
            declared.insert(0, ID_OUTPUT.to_owned());
            if !declared.contains(&input.output) {
                let problem = format!(
                    "take {:?} of {:?}, whose operation has the outputs {}",
                    input.output,
                    input.intent_id,
                    declared.join(", ")
                );
                return Err(Invalid::new("inputs", problem));
            }
        }
        Ok(())
    }

    async fn admit_all(
        self: &Arc<Self>,
        members: &[Checked],
        edits: &[(TxId, Observation)],
    ) -> Result<Vec<Submitted>, BatchError> {
        // A conflict means that a member was recorded or an edited one written meanwhile, or that an id was taken.
        for _ in 0..MAX_ID_DRAWS {
            let recorded = self.recorded_of(members).await?;
            let mut answers = BTreeMap::new();
            for (place, head) in members.iter().map(Checked::head).enumerate() {
                let first = recorded.get(&head.intent.intent_id);
                // A repeat that differs and is also invalid is refused as invalid, by `admissions` below.
                let is_sound = |first: &&Record| {
                    members[place].admission().is_ok()
                        || first.head.intent.unrevised().differences(&head.intent.unrevised()).is_empty()
                };
                if let Some(first) = first.filter(is_sound) {
                    // `find_many` leaves out the snapshot's body, which the answer to a single Publish has to have.
                    let whole = if members.len() == 1 { self.store.load(first.id).await? } else { None };
                    let repeated = self.repeat(whole.unwrap_or_else(|| first.clone()), head).await;
                    answers.insert(
                        head.intent.intent_id.clone(),
                        repeated.map_err(|error| BatchError { member: Some(place), error })?,
                    );
                }
            }
            let new = self.admissions(members, &recorded, |intent| !answers.contains_key(&intent.intent_id));
            let new: Vec<_> = new.collect::<Result<_, _>>()?;
            let edited = self.edit_writes(edits).await?;
            self.cancel_unsent_subjects(&new, &recorded).await?;
            let mut writes = self.first_writes(&new, &recorded);
            for Write { record, .. } in &writes {
                let watch = self.watch(record.clone(), Interest::Outcome);
                answers.insert(record.head.intent.intent_id.clone(), Submitted { watch, repeated: false });
            }
            writes.extend(edited);
            match if writes.is_empty() { Ok(()) } else { self.commit_all(writes).await } {
                Ok(()) => {
                    return Ok(members
                        .iter()
                        .filter_map(|member| answers.remove(&member.head().intent.intent_id))
                        .collect());
                }
                Err(WriteError::Unavailable(error)) => return Err(error.into()),
                Err(WriteError::Full) => return Err(SubmitError::Full.into()),
                Err(WriteError::Conflict | WriteError::ResourceTaken) => {}
            }
        }
        Err(Unavailable("the batch keeps meeting other writes of its intents".into()).into())
    }

    async fn edit_writes(&self, edits: &[(TxId, Observation)]) -> Result<Vec<Write>, SubmitError> {
        let mut writes = Vec::new();
        for chunk in edits.chunks(EDITS_AT_ONCE) {
            for write in join_all(chunk.iter().map(|(id, edit)| self.edit_write(*id, edit))).await {
                writes.extend(write?);
            }
        }
        Ok(writes)
    }

    async fn edit_write(&self, id: TxId, edit: &Observation) -> Result<Option<Write>, SubmitError> {
        let record = self.store.load(id).await?.ok_or(SubmitError::Overtaken)?;
        self.outside_write(&record, edit).await.map_err(|error| match error {
            InterventionError::Unavailable(error) => error.into(),
            _ => SubmitError::Overtaken,
        })
    }

    /// Runs before the withdrawals are recorded, so no crash can leave a subject to go out for its withdrawal.
    async fn cancel_unsent_subjects(
        self: &Arc<Self>,
        new: &[&Admission],
        recorded: &Recorded,
    ) -> Result<(), Unavailable> {
        for head in new.iter().map(|admission| &admission.head) {
            let is_published =
                |name: &str| recorded.get(name).is_some_and(|one| one.transaction.is_published());
            let subject = subject_to_cancel(&head.intent, head.schedule, self.now(), is_published)
                .and_then(|name| recorded.get(name));
            if let Some(subject) = subject.filter(|subject| !subject.transaction.is_published())
                && let Err(InterventionError::Unavailable(error)) = self
                    .intervene(subject.id, &Observation::Withdrawing { by: head.caller.clone() }, None)
                    .await
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn first_writes(&self, admissions: &[&Admission], recorded: &Recorded) -> Vec<Write> {
        let awaited: BTreeSet<_> =
            admissions.iter().flat_map(|admission| admission.head.intent.prerequisites()).collect();
        let write = |admission: &&Admission| {
            let (intent, named) = (&admission.head.intent, admission.head.intent.prerequisites());
            let prerequisites = match named.first() {
                None => Prerequisites::None,
                Some(_) if named.iter().any(|intent_id| recorded.contains_key(*intent_id)) => {
                    Prerequisites::Recorded
                }
                Some(first) => Prerequisites::InBatch((*first).to_owned()),
            };
            self.first_write(admission, None, prerequisites, awaited.contains(&*intent.intent_id)).0
        };
        admissions.iter().map(write).collect()
    }
}
