//! Accepting several intents in one commit, and any intent that has prerequisites.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pubtx_contract::{ID_OUTPUT, Intent, Invalid, Preview};
use pubtx_machine::{Observation, Prerequisites, subject_to_cancel};

use crate::submit::{Admission, MAX_ID_DRAWS};
use crate::{
    Checked, Engine, Interest, InterventionError, LaneId, Record, SubmitError, Submitted, Unavailable, Write,
    WriteError,
};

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
    /// different intent ids. As in [`submit`](Self::submit), the work does not depend on this future being polled.
    pub async fn submit_all(
        self: &Arc<Self>,
        mut members: Vec<Checked>,
        allowance: impl Send + 'static,
    ) -> Result<Vec<Submitted>, BatchError> {
        self.require_serving()?;
        Checked::time_uploads(&mut members);
        let engine = self.clone();
        let admitted = self.drivers.spawn(async move { (engine.admit_all(&members).await, allowance).0 });
        admitted.await.unwrap_or(Err(SubmitError::Draining.into()))
    }

    /// Checks a batch as far as recording it would, and shows each member's request.
    pub async fn preview_all(&self, members: &[Checked]) -> Result<Vec<Preview>, BatchError> {
        let needs_ledger = |member: &Checked| {
            !member.head().intent.prerequisites().is_empty()
                || member.admission().is_ok_and(|admission| !self.admits(admission))
        };
        let recorded =
            if members.iter().any(needs_ledger) { self.recorded_of(members).await? } else { Recorded::new() };
        let admissions = self.admissions(members, &recorded, |_| true)?;
        Ok(admissions
            .into_iter()
            .filter_map(|admission| Some(admission.preparation.request.as_ref()?.preview()))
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
        &self,
        members: &'a [Checked],
        recorded: &Recorded,
        wanted: impl Fn(&Intent) -> bool,
    ) -> Result<Vec<&'a Admission>, BatchError> {
        let mut known: BTreeMap<_, _> =
            recorded.iter().map(|(id, record)| (&**id, &record.head.intent)).collect();
        let mut admissions = Vec::new();
        for (place, member) in members.iter().enumerate() {
            let intent = &member.head().intent;
            if wanted(intent) {
                let admission = member
                    .admission()
                    .and_then(|admission| self.check_prerequisites(intent, &known).map(|()| admission));
                let refused = |error| BatchError { member: Some(place), error };
                let admission = admission.map_err(|invalid| refused(SubmitError::Invalid(invalid)))?;
                if !self.admits(admission) && !recorded.contains_key(&intent.intent_id) {
                    return Err(refused(SubmitError::Unrecognisable));
                }
                admissions.push(admission);
            }
            known.insert(&intent.intent_id, intent);
        }
        Ok(admissions)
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
        intent.change.iter().try_for_each(|change| find(change.kind.field(), &change.subject).map(drop))?;
        intent.after.iter().try_for_each(|intent_id| find("after", intent_id).map(drop))?;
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

    async fn admit_all(self: &Arc<Self>, members: &[Checked]) -> Result<Vec<Submitted>, BatchError> {
        // A conflict means that a member was recorded meanwhile, or that its transaction id was taken.
        for _ in 0..MAX_ID_DRAWS {
            let recorded = self.recorded_of(members).await?;
            let mut answers = BTreeMap::new();
            for (place, head) in members.iter().map(Checked::head).enumerate() {
                let first = recorded.get(&head.intent.intent_id);
                // A repeat that differs and is also invalid is refused as invalid, by `admissions` below.
                let is_sound = |first: &&Record| {
                    members[place].admission().is_ok()
                        || first.head.intent.differences(&head.intent).is_empty()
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
            let new =
                self.admissions(members, &recorded, |intent| !answers.contains_key(&intent.intent_id))?;
            self.cancel_unsent_subjects(&new, &recorded).await?;
            let writes = self.first_writes(&new, &recorded);
            for Write { record, .. } in &writes {
                let watch = self.watch(record.clone(), Interest::Outcome);
                answers.insert(record.head.intent.intent_id.clone(), Submitted { watch, repeated: false });
            }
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

    /// It comes before the withdrawals are recorded, so no crash can leave a subject to go out for its withdrawal.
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
