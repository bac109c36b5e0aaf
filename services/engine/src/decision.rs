//! The steps that every observation goes through: decide, turn the decision into a write, and commit it.

use std::sync::Arc;

use pubtx_contract::{Change, Intent, Invalid, Json, MAX_PAYLOAD_BYTES, Prepared, Preview, Revisit, Span};
use pubtx_machine::{Decision, Event, Observation, Patience, Refusal, Situation, decide};
use tokio::time::Instant;

use crate::{
    Account, Earlier, Engine, Head, LaneId, Place, Policy, Record, SHORT_PAYLOAD_BYTES, Snapshot, TxId,
    Unavailable, Write, WriteError,
};

/// An intent's request, with the account as it was when that was built.
#[derive(Default)]
pub(crate) struct Preparation {
    pub account: Option<Arc<Account>>,
    /// `None` if today's config cannot carry it, or its inputs do not fit.
    pub request: Option<Box<dyn Prepared>>,
    pub unusable_input: Option<Invalid>,
    /// For [`Write::payload`].
    pub short_payload: Option<String>,
    /// For [`Situation::is_resource_taken`].
    pub is_resource_taken: bool,
}

impl Preparation {
    pub fn new(account: Arc<Account>, request: Option<Box<dyn Prepared>>, payload: &str) -> Self {
        let short_payload = (payload.len() <= SHORT_PAYLOAD_BYTES).then(|| payload.to_owned());
        Self { account: Some(account), request, short_payload, ..Self::default() }
    }

    /// The [`Write::account_version`] of a decision with these events.
    pub fn fence(&self, events: &[Event]) -> Option<i64> {
        self.account
            .as_ref()?
            .version()
            .filter(|_| events.iter().any(|event| matches!(event, Event::Sending { .. })))
    }
}

impl Account {
    /// Stand-ins take the place of `inputs` while that is empty. The key is of the intent as it was submitted.
    pub(crate) fn prepare(
        &self,
        intent: &Intent,
        payload: Json,
        inputs: &[String],
        subject: Option<&Earlier>,
    ) -> Result<Box<dyn Prepared>, Invalid> {
        let (filled, payload) = if intent.inputs.is_empty() {
            (None, payload)
        } else {
            let stand_ins = intent.stand_ins();
            let (filled, payload) = intent.fill(
                payload,
                if inputs.is_empty() { &stand_ins } else { inputs },
                MAX_PAYLOAD_BYTES,
            )?;
            (Some(filled), payload)
        };
        let Some(Change { kind, subject: name }) = &intent.change else {
            return self.adapter.prepare(filled.as_ref().unwrap_or(intent), intent.key(), payload);
        };
        let subject = subject.filter(|subject| subject.head.intent.change.is_none());
        let subject = subject.ok_or_else(|| {
            Invalid::new(
                kind.field(),
                format!("names {name:?}, which is not an earlier create of this caller's"),
            )
        })?;
        self.adapter.revisit(&subject.subject()?, Revisit::Change { kind: *kind, key: intent.key(), payload })
    }

    /// Neither another server nor another owner's account is the same account, whatever its id.
    pub(crate) fn is_as_accepted(&self, head: &Head) -> bool {
        let (base_url, owner) =
            head.stored_as.as_ref().map_or(("", None), |(url, owner)| (&**url, Some(&**owner)));
        let has_moved =
            head.intent.change.is_some() && head.server.is_some_and(|then| self.server != Some(then));
        !has_moved
            && self.base_url() == base_url
            && owner.zip(self.owner()).is_none_or(|(then, now)| then == now)
    }
}

impl Engine {
    /// Builds a recorded intent's request again, for its account as that was last loaded. `inputs` is empty while
    /// their values are not known.
    pub(crate) async fn prepare(
        &self,
        head: &Arc<Head>,
        payload: String,
        inputs: &[String],
    ) -> Result<Preparation, Unavailable> {
        let Some(account) = self.account_of(&head.intent) else { return Ok(Preparation::default()) };
        let subject = self.subject_of(&head.intent).await?;
        let (head, inputs, bytes) = (head.clone(), inputs.to_vec(), payload.len());
        let prepare = move || {
            let build = |inputs: &[String]| {
                let payload =
                    Json::parse(&payload).map_err(|error| Invalid::new("payload", error.to_string()))?;
                account.prepare(&head.intent, payload, inputs, subject.as_ref())
            };
            let (request, unusable_input) = match build(&inputs) {
                Ok(request) => (Some(request), None),
                // What could be built with stand-ins is the inputs' fault.
                Err(invalid) => (None, (!inputs.is_empty() && build(&[]).is_ok()).then_some(invalid)),
            };
            Preparation { unusable_input, ..Preparation::new(account, request, &payload) }
        };
        Ok(self.on_payload(bytes, prepare).await.unwrap_or_default())
    }

    /// Its request as it would be sent now, and whether that differs from its latest attempt's.
    pub async fn request_of(
        &self,
        record: &Record,
        payload: String,
    ) -> Result<Option<(Preview, bool)>, Unavailable> {
        self.load_account(&LaneId::of(&record.head.intent)).await?;
        let request = self.prepare(&record.head, payload, record.transaction.inputs()).await?.request;
        Ok(request.map(|request| {
            (request.preview(), record.transaction.was_sent_under(request.contract()) == Some(false))
        }))
    }

    pub(crate) fn decide(
        &self,
        record: &Record,
        preparation: &Preparation,
        observation: &Observation,
    ) -> Result<Decision, Refusal> {
        let is_claimed = matches!(observation, Observation::Turn { .. } | Observation::Tick);
        let waits = if is_claimed { self.waits_of(record) } else { Vec::new() };
        self.in_situation(record.id, &record.head, preparation, |situation| {
            decide(&record.transaction, observation, &Situation { waits: &waits, ..*situation })
        })
    }

    pub(crate) fn in_situation<T>(
        &self,
        id: TxId,
        head: &Head,
        preparation: &Preparation,
        decide: impl FnOnce(&Situation<'_>) -> T,
    ) -> T {
        let (lane, account) = (LaneId::of(&head.intent), preparation.account.as_deref());
        let contract = preparation.request.as_deref().map(Prepared::contract);
        let policy = account.map_or_else(Policy::default, |account| account.policy);
        let has_changed =
            self.accounts.get(&lane).as_ref().map(Arc::as_ptr) != account.map(std::ptr::from_ref);
        let as_accepted = account.filter(|account| account.is_as_accepted(head));
        decide(&Situation {
            now: self.now(),
            contract,
            bound_account: &head.account_id,
            current_account: as_accepted.map(|account| &*account.account_id),
            must_hand_over: has_changed || self.is_for_a_peer(id, head, preparation),
            skew: self.skew,
            backoff: policy.backoff,
            grant: policy.budget.with_time_for(contract.map_or(Span::ZERO, |contract| contract.transfer)),
            manual_resend: policy.manual_resend,
            closes_unverifiable: policy.closes_unverifiable,
            schedule: head.schedule,
            caller_permitted: (self.accounts.setup().permissions)(
                &head.intent,
                account.and_then(Account::owner),
            ),
            needs_approval: account.is_some_and(|account| account.approval.covers(&head.intent.operation)),
            submitter: head.submitter(),
            is_resource_taken: preparation.is_resource_taken,
            patience: Patience::USUAL,
            waits: &[],
            pauses: &self.pauses_of(&lane),
            restore: self.store.era().restore,
            ledger_age: self.ledger_age,
            recording_time: self.store.flush_time(),
            seed: id.0.unsigned_abs(),
        })
    }

    /// The write that makes a decision the record's next version.
    pub(crate) fn revise(
        &self,
        record: &Record,
        decision: Decision,
        place: Place,
        snapshot: Option<Snapshot>,
    ) -> Write {
        let has_new_snapshot = snapshot.is_some();
        let revised = Record {
            id: record.id,
            head: record.head.clone(),
            transaction: decision.transaction,
            version: record.version + 1,
            era: record.era,
            updated_at: self.now(),
            place,
            snapshot: snapshot.map(Arc::new).or_else(|| record.snapshot.clone()),
            is_awaited: record.is_awaited,
            finding: record.finding,
        };
        Write { events: decision.events.into(), has_new_snapshot, ..Write::of(revised, Some(record)) }
    }

    /// Watchers, lanes and telemetry hear of a decision only once it is durable.
    pub(crate) async fn commit(self: &Arc<Self>, write: Write) -> Result<(), WriteError> {
        let (record, events, began) = (write.record.clone(), write.events.clone(), Instant::now());
        self.store.commit(write).await.inspect_err(|error| self.write_failed(error))?;
        self.announce(&record, &events, began);
        Ok(())
    }

    /// Makes two decisions in a row the record's next version.
    pub(crate) async fn commit_as_one(
        self: &Arc<Self>,
        first: &Write,
        second: Write,
    ) -> Result<(), WriteError> {
        let record =
            Arc::new(Record { version: first.record.version, ..Arc::unwrap_or_clone(second.record) });
        let (events, began) = ([&*first.events, &*second.events].concat().into(), Instant::now());
        let both = Write { record: record.clone(), previous: first.previous, events, ..second };
        self.store.commit(both).await.inspect_err(|error| self.write_failed(error))?;
        self.observer.decided(&first.record, &first.events, began.elapsed());
        self.announce(&record, &second.events, began);
        Ok(())
    }

    pub(crate) async fn commit_all(self: &Arc<Self>, writes: Vec<Write>) -> Result<(), WriteError> {
        let (news, began): (Vec<_>, _) = (
            writes.iter().map(|write| (write.record.clone(), write.events.clone())).collect(),
            Instant::now(),
        );
        self.store.commit_all(writes).await.inspect_err(|error| self.write_failed(error))?;
        for (record, events) in &news {
            self.announce(record, events, began);
        }
        Ok(())
    }

    fn announce(self: &Arc<Self>, record: &Arc<Record>, events: &[Event], began: Instant) {
        if record.version == 1 {
            self.known_keys.outdate();
        }
        self.watchers.tell(record);
        if let Place::Queued { due, .. } = record.place {
            self.expect_work(&LaneId::of(&record.head.intent), due, record.version == 1);
        }
        if let Some(time) = record.wake_time() {
            self.alarm.set(time);
        }
        if !events.is_empty() {
            self.observer.decided(record, events, began.elapsed());
        }
    }

    fn write_failed(&self, error: &WriteError) {
        let WriteError::Unavailable(error) = error else { return };
        if self.health.is_good(self.now(), self.beat_interval()) {
            tracing::error!(%error, "a commit failed");
        }
        self.health.write_failed(self.now());
        self.beat_now.notify_one();
    }
}
