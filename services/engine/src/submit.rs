//! Accepting an intent.

use std::sync::Arc;

use pubtx_contract::{Contract, Intent, Invalid, Json, Preview, Span};
use pubtx_machine::{Budget, Command, Event, Observation, Prerequisites, Start, accept, upload_times};
use tokio::sync::oneshot;

use crate::decision::Preparation;
use crate::dispatcher::{Assignment, Decider};
use crate::driver::Driver;
use crate::{
    Account, Earlier, Engine, Head, Interest, Known, LaneId, Record, Unavailable, Watch, Write, WriteError,
};

/// Two replicas can draw the same id in the same microsecond, though hardly twice running.
pub(crate) const MAX_ID_DRAWS: usize = 4;

pub struct Submission {
    pub head: Head,
    pub payload: Json,
    /// The canonical text of `payload`.
    pub payload_text: String,
    /// Of a change.
    pub subject: Option<Earlier>,
    /// Each part that is `None`, or above the account's own, takes the account's.
    pub max_sends: Option<u32>,
    pub max_reads: Option<u32>,
    pub deadline: Option<Span>,
}

/// A submission whose request has been built, or refused. It no longer holds the parsed payload.
pub struct Checked(Result<Admission, (Box<Head>, Invalid)>);

impl Checked {
    /// For a fault that is the caller's unless the intent is a repeat, such as a file that is not stored.
    pub fn unless_repeated(self, invalid: Invalid) -> Self {
        Self(self.0.and_then(|admission| Err((Box::new(Head::clone(&admission.head)), invalid))))
    }

    pub fn head(&self) -> &Head {
        self.0.as_ref().map_or_else(|(head, _)| &**head, |admission| &*admission.head)
    }

    /// The request's contract, or why the request cannot be built.
    pub fn contract(&self) -> Result<Option<&Contract>, Invalid> {
        Ok(self.admission()?.preparation.request.as_ref().map(|request| request.contract()))
    }

    pub fn preview(&self) -> Option<Preview> {
        Some(self.admission().ok()?.preparation.request.as_ref()?.preview())
    }

    /// Of an upload with harmless orphans: how long before its use it has to start.
    pub fn upload_lead(&self) -> Option<Span> {
        self.contract()
            .ok()?
            .filter(|contract| contract.has_harmless_orphans)
            .map(|contract| contract.transfer)
    }

    pub(crate) fn time_uploads(members: &mut [Self]) {
        let steps = members.iter().map(|member| {
            let Head { intent, schedule, .. } = member.head();
            (&*intent.intent_id, intent.prerequisites(), *schedule, member.upload_lead())
        });
        for (place, start) in upload_times(&Vec::from_iter(steps)) {
            if let Ok(Admission { head, .. }) = &mut members[place].0 {
                Arc::make_mut(head).schedule.send_after = Some(start);
            }
        }
    }

    pub(crate) fn admission(&self) -> Result<&Admission, Invalid> {
        self.0.as_ref().map_err(|(_, invalid)| invalid.clone())
    }
}

pub struct Submitted {
    /// Starts at a version that is durable, and wakes at a held or final state.
    pub watch: Watch,
    pub repeated: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SubmitError {
    #[error(transparent)]
    Invalid(Invalid),
    #[error("this intent id was first used for a request that differs in {}", .fields.join(", "))]
    Differs { first: Box<Record>, fields: Vec<&'static str> },
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("the ledger is on a disk that is thrown away, and no later run could recognise this intent")]
    Unrecognisable,
    #[error("the ledger has no room for a new intent")]
    Full,
    #[error("a step that it moves or replaces has been sent meanwhile")]
    Overtaken,
    #[error("this replica is shutting down")]
    Draining,
}

type Reply = oneshot::Sender<Result<Submitted, SubmitError>>;

/// An intent that is ready for the ledger.
pub(crate) struct Admission {
    pub head: Arc<Head>,
    payload: String,
    budget: Budget,
    has_own_reads: bool,
    pub preparation: Arc<Preparation>,
}

impl Engine {
    /// Builds the request that an intent would send, and binds it to the account that its name stands for.
    pub fn check(&self, submission: Submission, account: Option<Arc<Account>>) -> Checked {
        let Submission { mut head, payload, payload_text, subject, max_sends, max_reads, deadline } =
            submission;
        let intent = &head.intent;
        let built = account
            .ok_or_else(|| self.no_account(intent))
            .and_then(|account| Ok((account.prepare(intent, payload, &[], subject.as_ref())?, account)));
        let (prepared, account) = match built {
            Ok(built) => built,
            Err(invalid) => return Checked(Err((Box::new(head), invalid))),
        };
        head.account_id.clone_from(&account.account_id);
        head.server = account.server;
        head.stored_as =
            account.stored.as_ref().map(|stored| (stored.base_url.clone(), stored.owner.clone()));
        // A change is bound to the account that its subject was published as.
        if let Some(bound) = subject.map(|subject| subject.head).filter(|bound| !bound.account_id.is_empty())
        {
            head.account_id.clone_from(&bound.account_id);
            head.stored_as.clone_from(&bound.stored_as);
            head.server = bound.server;
        }
        head.terms = prepared.contract().terms.clone();
        let most = account.policy.budget.with_time_for(prepared.contract().transfer);
        let budget = Budget {
            max_sends: max_sends.unwrap_or(u32::MAX).min(most.max_sends),
            max_reads: max_reads.unwrap_or(u32::MAX).min(most.max_reads),
            deadline: deadline.unwrap_or(Span::MAX).min(most.deadline),
        };
        let preparation = Preparation::new(account, Some(prepared), &payload_text).into();
        Checked(Ok(Admission {
            head: Arc::new(head),
            payload: payload_text,
            budget,
            has_own_reads: max_reads.is_some(),
            preparation,
        }))
    }

    /// Records an intent and starts it. The work does not depend on this future being polled, so
    /// `allowance`, the call's share of the server's limits, is kept until the ledger has answered.
    pub async fn submit(
        self: &Arc<Self>,
        checked: Checked,
        allowance: impl Send + 'static,
    ) -> Result<Submitted, SubmitError> {
        self.require_serving()?;
        let admission = match checked.0 {
            Ok(admission) if admission.head.intent.prerequisites().is_empty() && self.admits(&admission) => {
                admission
            }
            // The ledger has to be asked first. A repeat stays safe even if the config has changed under it.
            other => {
                let mut answers = Box::pin(self.submit_all(vec![Checked(other)], Vec::new(), allowance))
                    .await
                    .map_err(|refusal| refusal.error)?;
                return answers.pop().ok_or(SubmitError::Draining);
            }
        };
        let (reply, answer) = oneshot::channel();
        self.drivers.spawn(self.clone().admit(admission, allowance, reply));
        answer.await.unwrap_or(Err(SubmitError::Draining))
    }

    pub(crate) fn admits(&self, admission: &Admission) -> bool {
        let request =
            admission.preparation.request.as_ref().filter(|_| admission.head.intent.change.is_none());
        request.is_none_or(|request| {
            self.ledger_age.admits(request.contract(), admission.head.schedule, self.now())
        })
    }

    pub(crate) fn require_serving(&self) -> Result<(), SubmitError> {
        if self.draining.is_cancelled() {
            return Err(SubmitError::Draining);
        }
        if self.health.is_unreachable() {
            return Err(Unavailable("its heartbeat is failing".into()).into());
        }
        Ok(())
    }

    fn no_account(&self, intent: &Intent) -> Invalid {
        if self.accounts.setup().capabilities.has(Known::Provider(&intent.provider)) {
            Invalid::new("target_account", format!("{:?} is not an account of this provider", intent.account))
        } else {
            Invalid::new("provider", format!("{:?} is not configured", intent.provider))
        }
    }

    async fn admit(self: Arc<Self>, admission: Admission, allowance: impl Send, reply: Reply) {
        let Admission { head, preparation, .. } = &admission;
        for _ in 0..MAX_ID_DRAWS {
            let is_time = head.schedule.has_begun(self.now());
            let permit = is_time
                .then(|| self.permit_for_new_work(&LaneId::of(&head.intent), admission.payload.len()))
                .flatten();
            let token = permit.is_some().then(|| self.new_token());
            let (write, command) = self.first_write(&admission, token, Prerequisites::None, false);
            let driver = permit.and_then(|permit| {
                Driver::new(&self, write.record.clone(), preparation.clone(), Some(permit))
            });
            let watch = self.watch(write.record.clone(), Interest::Outcome);
            let is_full = match self.commit(write).await {
                Ok(()) => {
                    drop((admission, allowance));
                    let _ = reply.send(Ok(Submitted { watch, repeated: false }));
                    if let Some(driver) = driver {
                        Box::pin(driver.follow(command)).await;
                    }
                    return;
                }
                Err(WriteError::Unavailable(error)) => {
                    let _ = reply.send(Err(error.into()));
                    // The intent may be recorded all the same, with an attempt that only we know is unsent.
                    if let Some((driver, token)) = driver.zip(token) {
                        Box::pin(driver.recover(Observation::Turn { token })).await;
                    }
                    return;
                }
                Err(WriteError::Conflict | WriteError::ResourceTaken) => false,
                Err(WriteError::Full) => true,
            };
            drop((driver, watch));
            let answer = match self.store.find(&head.intent.scope, &head.intent.intent_id).await {
                Ok(Some(first)) => Box::pin(self.repeat(first, head)).await,
                Ok(None) if is_full => Err(SubmitError::Full),
                // Its id was taken, its account has a new secret, or a new era has begun.
                Ok(None) => match self.load_account(&LaneId::of(&head.intent)).await {
                    Ok(_) => continue,
                    Err(error) => Err(error.into()),
                },
                Err(error) => Err(error.into()),
            };
            let _ = reply.send(answer);
            return;
        }
        let _ = reply.send(Err(Unavailable("it has no free transaction id".into()).into()));
    }

    /// With a token, acceptance and the first attempt share this write.
    pub(crate) fn first_write(
        &self,
        admission: &Admission,
        token: Option<u64>,
        prerequisites: Prerequisites,
        is_awaited: bool,
    ) -> (Write, Option<Command>) {
        let (id, head, era) = (self.new_id(), admission.head.clone(), self.store.era().began);
        let change = head.intent.change.as_ref().map(|change| change.kind);
        let start = Start {
            budget: admission.budget,
            has_own_reads: admission.has_own_reads,
            token,
            prerequisites,
            change,
        };
        // The next in its line waits for it.
        let is_awaited = is_awaited || change.is_some();
        let decision =
            self.in_situation(id, &head, &admission.preparation, |situation| accept(start, situation));
        let Assignment { place, command } =
            self.assign(&decision, Decider::Owner { has_permit: token.is_some() });
        let transaction = decision.transaction;
        let record = Record {
            id,
            head,
            transaction,
            version: 1,
            era,
            updated_at: self.now(),
            place,
            snapshot: None,
            is_awaited,
            finding: None,
        };
        let account_version = admission.preparation.fence(&decision.events);
        let (payload, events) = (Some(admission.payload.clone()), decision.events.into());
        (Write { payload, events, account_version, ..Write::of(record, None) }, command)
    }

    pub(crate) async fn repeat(
        self: &Arc<Self>,
        first: Record,
        head: &Head,
    ) -> Result<Submitted, SubmitError> {
        let fields = first.head.intent.unrevised().differences(&head.intent.unrevised());
        if fields.is_empty() {
            return Ok(Submitted { watch: self.watch(Arc::new(first), Interest::Outcome), repeated: true });
        }
        let names = fields.iter().map(ToString::to_string).collect();
        self.store
            .note(&first, self.now(), &[Event::RepeatRefused { by: head.caller.clone(), fields: names }])
            .await?;
        Err(SubmitError::Differs { first: first.into(), fields })
    }
}
