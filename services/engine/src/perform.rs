//! Hands a command to the adapter, through the account's limits.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures_util::FutureExt;
use pubtx_contract::{
    AccessToken, Answer, Call, Class, Exchange, FileBytes, FileFault, Miss, NoToken, Polled, Prepared,
    ReadBack, Span, Time, TokenNeed,
};
use pubtx_machine::{Command, Observation, Phase};
use tokio::time::Instant;
use tower::Service;

use crate::decision::Preparation;
use crate::dispatcher::Permit;
use crate::flow::{Feedback, Meter, Outbound, Performed, Speed, Traffic};
use crate::{Account, Engine, LaneId, Record};

impl Engine {
    /// `None` if the command is not for a provider.
    pub(crate) async fn perform(
        &self,
        record: &Record,
        preparation: &Preparation,
        permit: &mut Permit,
        command: &Command,
    ) -> Option<Observation> {
        let (account, prepared) = (preparation.account.as_deref()?, preparation.request.as_deref()?);
        let traffic = match command {
            Command::Wait { .. } | Command::Rest => return None,
            Command::Send { .. } => Traffic::Send,
            _ => Traffic::Read,
        };
        let run = move |meter| {
            Performer { engine: self, record, account, prepared, meter, reads: 0.into() }.run(command).boxed()
        };
        let (outbound, began) =
            (Outbound { traffic, meter: Meter::default(), run: Box::new(run) }, Instant::now());
        let reply = permit.stack.call(outbound).await;
        if matches!(command, Command::ReadBack { .. }) {
            permit.note_read_back(began.elapsed());
        }
        reply.ok().map(|performed| performed.observation)
    }
}

struct Performer<'a> {
    engine: &'a Engine,
    record: &'a Record,
    account: &'a Account,
    prepared: &'a dyn Prepared,
    meter: Meter,
    /// How many read requests the command has made.
    reads: AtomicU32,
}

const CUT_SHORT: Performed = Performed { observation: Observation::Tick, feedback: None };

impl Performer<'_> {
    async fn run(self, command: &Command) -> Performed {
        if let Command::Send { token, deadline } = command {
            let (answer, feedback) = self.send(*deadline).await;
            return Performed { observation: Observation::Answered { token: *token, answer }, feedback };
        }
        // A shutdown does not wait for a read, and the budget's deadline waits for one timeout at most.
        let pauses = self.engine.pauses_of(&LaneId::of(&self.record.head.intent));
        let latest = match self.record.transaction.phase() {
            Phase::Active => {
                self.record.transaction.expiry(&pauses, self.now()) + self.prepared.contract().timeout
            }
            // The read is an audit or a late look, and no deadline applies.
            Phase::Held | Phase::Final => self.now() + Span::minutes(60),
        };
        tokio::select! {
            biased;
            performed = self.read(command) => performed,
            () = self.engine.draining.cancelled() => CUT_SHORT,
            () = self.engine.clock.sleep_until(latest) => CUT_SHORT,
        }
    }

    async fn send(&self, deadline: Time) -> (Answer, Option<Feedback>) {
        if let Err(error) = self.engine.store.flush().await {
            return (Answer::silent(Class::NotSent, error.to_string()), None);
        }
        // With most of its time gone, a request would only make an unknown.
        if deadline - self.now() < self.prepared.contract().timeout / 2 {
            return (Answer::silent(Class::NotSent, "the ledger took too long to record the attempt"), None);
        }
        let deadline = deadline.min(self.now() + self.prepared.contract().timeout);
        // The send need not wait, since the permit has paid for it.
        self.meter.next_request(self.now());
        let mut answer = self.prepared.create(self.engine.clock.instant(deadline).into_std(), self).await;
        if answer.class == Class::Unauthorized && self.engine.has_new_secret(self.account).await {
            answer.class = Class::Throttled;
        }
        let is_accepted = answer.class == Class::Accepted;
        if is_accepted {
            self.engine.note_refusal(self.account, None).await;
        }
        let feedback = Feedback {
            is_outage: (answer.status == 0 && !answer.lacks_file) || answer.status >= 500,
            retry_after: answer.retry_after.filter(|_| !is_accepted && !answer.is_own_quota),
            speed: speed(answer.is_rate_limit && !answer.is_own_quota, is_accepted),
        };
        (answer, Some(feedback))
    }

    async fn read(&self, command: &Command) -> Performed {
        let (feedback, observation) = match command {
            Command::Identify => {
                let mut identified = self.prepared.identify(self).await;
                if let Err(miss) = &mut identified {
                    miss.is_unauthorized =
                        miss.is_unauthorized && !self.engine.has_new_secret(self.account).await;
                }
                (feedback_of(identified.as_ref().err()), Observation::Identified(identified))
            }
            Command::LookUp(search) => {
                let mut scan = self.prepared.look_up(*search, self).await;
                if self.record.transaction.may_be_forgotten() {
                    let asked = self.engine.store.has_withdrawals(&self.record.head.intent.provider).await;
                    let Ok(has_withdrawals) = asked else { return CUT_SHORT };
                    scan.may_be_withdrawn = has_withdrawals;
                }
                if self.record.transaction.owes_first_look() {
                    let (known, store) = (&self.engine.known_keys, &*self.engine.store);
                    let Ok(()) = known.remove_from(&mut scan.same_title, store).await else {
                        return CUT_SHORT;
                    };
                }
                let feedback = feedback_of_lookup(scan.incomplete.as_ref(), self.reads.load(Relaxed));
                return Performed { observation: Observation::LookedUp(scan), feedback };
            }
            Command::Poll { handle } => {
                let result = self.prepared.poll(handle, self).await;
                let miss = if let Polled::Pending(miss) = &result { Some(miss) } else { None };
                (feedback_of(miss), Observation::Polled { handle: handle.clone(), result })
            }
            Command::ReadBack { resource_id } => {
                let (began, result) = (self.now(), self.prepared.read_back(resource_id, self).await);
                let miss = if let ReadBack::Unavailable(miss) = &result { Some(miss) } else { None };
                let feedback = feedback_of(miss);
                if self.record.head.intent.change.is_none() {
                    (feedback, Observation::ReadBack { resource_id: resource_id.clone(), result })
                } else {
                    // The send that may follow goes under this read's permit.
                    let may_send =
                        !self.engine.draining.is_cancelled() && !self.engine.is_paused(&self.account.id);
                    (
                        feedback,
                        Observation::Inspected {
                            result,
                            began,
                            token: may_send.then(|| self.engine.new_token()),
                        },
                    )
                }
            }
            Command::Send { .. } | Command::Wait { .. } | Command::Rest => return CUT_SHORT,
        };
        Performed { observation, feedback: Some(feedback) }
    }
}

fn speed(is_rate_limit: bool, is_success: bool) -> Speed {
    match (is_rate_limit, is_success) {
        (true, _) => Speed::TooFast,
        (false, true) => Speed::Fine,
        (false, false) => Speed::Unknown,
    }
}

/// A lookup starts a permit, as a send does, so it is paced like one: by its first request. Were every page
/// to count against it, a long list would slow the account more than it could ever make up for.
fn feedback_of_lookup(miss: Option<&Miss>, requests: u32) -> Option<Feedback> {
    let is_rate_limit = miss.is_some_and(|miss| miss.is_rate_limit);
    let speed = match requests {
        // The scan was shared, and the transaction that made it has reported how it went.
        0 => return None,
        1 => speed(is_rate_limit, miss.is_none()),
        _ => speed(false, !is_rate_limit),
    };
    Some(Feedback { speed, ..feedback_of(miss) })
}

/// A resource that is still being made says nothing about its account.
fn feedback_of(miss: Option<&Miss>) -> Feedback {
    let miss = miss.filter(|miss| !miss.unfinished);
    Feedback {
        is_outage: miss.is_some_and(|miss| miss.outage),
        retry_after: miss.and_then(|miss| miss.retry_after),
        speed: Speed::Unknown,
    }
}

#[async_trait]
impl Call for Performer<'_> {
    fn first_attempt_at(&self) -> Time {
        self.record.transaction.attempts().first().map_or_else(|| self.now(), |attempt| attempt.start)
    }

    fn now(&self) -> Time {
        self.engine.now()
    }

    async fn await_rate_limit(&self) {
        self.reads.fetch_add(1, Relaxed);
        let now = self.now();
        let time = self.meter.next_request(now);
        if time > now {
            self.engine.clock.sleep_until(time).await;
        }
    }

    fn exchanged(&self, exchange: Exchange<'_>) {
        self.engine.observer.exchanged(self.record, exchange);
    }

    async fn open_file(&self, digest: &str) -> Result<FileBytes, FileFault> {
        let files = self.engine.accounts.setup().files.clone().ok_or(FileFault::Missing)?;
        files.open(&self.record.head.intent.scope, digest).await
    }

    async fn access_token(&self, need: TokenNeed<'_>) -> Result<AccessToken, NoToken> {
        self.engine.access_token(self.account, need).await
    }

    async fn secret_refused(&self, detail: &str) {
        self.engine.note_refusal(self.account, Some(detail)).await;
    }
}
