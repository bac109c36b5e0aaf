//! What each call does, apart from how it arrived.

mod accounts;
mod holds;
mod operating;
mod plans;
mod publishing;
mod transactions;
pub(crate) mod wire;

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use pubtx_contract::Intent;
use pubtx_engine::{Engine, Record, Store, TxId, Unavailable};
use pubtx_ledger::{Filter, Ledger};
use pubtx_machine::{Phase, State};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use self::errors::{ErrorReason, not_found, unavailable};
pub(crate) use self::operating::reload::Reloaded;
pub(crate) use self::publishing::publish::Arrival;
use self::publishing::quota::{self, Reservations};
use self::publishing::upload;
use self::publishing::waiting::Waiting;
use self::transactions::outcome_feed::OutcomeFeed;
pub(crate) use self::wire::errors;
use self::wire::{check, page_token, view};
use crate::callers::Caller;
use crate::config::Config;
use crate::telemetry::Telemetry;

pub(crate) type Stream<T> = ReceiverStream<Result<T, Status>>;
type Loaded = Result<Option<Record>, Unavailable>;

/// The server's end of a stream.
pub(crate) struct Sink<T> {
    sender: mpsc::Sender<Result<T, Status>>,
    ledger: Arc<Ledger>,
}

impl<T> Sink<T> {
    /// Fails once the stream has ended.
    pub async fn send(&self, item: Result<T, Status>) -> Result<(), ()> {
        let item = once_stored(&self.ledger, item).await;
        let is_last = item.is_err();
        if self.sender.send(item).await.is_err() || is_last { Err(()) } else { Ok(()) }
    }
}

/// No answer tells of a commit that a remote ledger does not have yet.
pub(crate) async fn once_stored<T>(ledger: &Ledger, answer: Result<T, Status>) -> Result<T, Status> {
    if ledger.is_remote() {
        ledger.flush().await.map_err(unavailable)?;
    }
    answer
}

pub(crate) struct Api {
    /// Subscribers are woken by each reload that is taken.
    pub config: watch::Sender<Arc<Config>>,
    pub reloaded: parking_lot::Mutex<Reloaded>,
    pub engine: Arc<Engine>,
    pub ledger: Arc<Ledger>,
    pub telemetry: Arc<Telemetry>,
    /// Cancelled when waits and streams have to end.
    pub closing: CancellationToken,
    waiting: Waiting,
    reservations: Reservations,
    streams: Arc<Semaphore>,
    uploads: Semaphore,
    outcome_feed: Mutex<OutcomeFeed>,
    /// Held for one page of a bulk action, so that a repeat of it sees that page as done or not begun.
    bulk_page: Mutex<()>,
}

impl Api {
    pub fn new(
        config: Config,
        engine: Arc<Engine>,
        ledger: Arc<Ledger>,
        telemetry: Arc<Telemetry>,
    ) -> Arc<Self> {
        let streams = Arc::new(Semaphore::new(config.max_calls));
        Arc::new(Self {
            config: watch::Sender::new(config.into()),
            reloaded: Reloaded { loaded_at: engine.now(), ..Reloaded::default() }.into(),
            engine,
            ledger,
            telemetry,
            closing: CancellationToken::new(),
            waiting: Waiting::default(),
            reservations: Reservations::default(),
            streams,
            uploads: Semaphore::new(upload::MAX_AT_ONCE),
            outcome_feed: Mutex::default(),
            bulk_page: Mutex::default(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Another caller's transaction is not found, except by operators.
    async fn visible(&self, caller: &Caller, id: &str) -> Result<Record, Status> {
        let record = self.ledger.load(transaction_id(id)?).await.map_err(unavailable)?;
        record.filter(|record| caller.may_see(&record.head.intent)).ok_or_else(not_found)
    }

    /// Gives each id with its record, in order. Several are read at once, without their snapshots' bodies. An id that
    /// this read leaves out is read alone, which tells a damaged row from a missing one.
    pub async fn load_each(&self, ids: Vec<TxId>) -> Result<BoxStream<'_, (TxId, Loaded)>, Unavailable> {
        let found = if ids.len() > 1 { self.ledger.load_many(&ids).await? } else { Vec::new() };
        let mut found = found.into_iter().peekable();
        let load = move |id| {
            let record = found.next_if(|record| record.id == id);
            async move { (id, if record.is_some() { Ok(record) } else { self.ledger.load(id).await }) }
        };
        Ok(stream::iter(ids).then(load).boxed())
    }

    /// Runs `produce` until it ends, the client hangs up, or the server closes.
    fn stream<T, F>(
        self: &Arc<Self>,
        produce: impl FnOnce(Arc<Self>, Sink<T>) -> F,
    ) -> Result<Stream<T>, Status>
    where
        T: Send + 'static,
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let slot: OwnedSemaphorePermit =
            self.streams.clone().try_acquire_owned().map_err(|_| errors::overloaded())?;
        let (sink, source) = mpsc::channel(2);
        let (work, closing) = (
            produce(self.clone(), Sink { sender: sink.clone(), ledger: self.ledger.clone() }),
            self.closing.clone(),
        );
        tokio::spawn(async move {
            let outcome = tokio::select! {
                biased;
                outcome = work => outcome,
                () = sink.closed() => Ok(()),
                () = closing.cancelled() => Err(errors::shutting_down()),
            };
            if let Err(status) = outcome {
                let _ = sink.send(Err(status)).await;
            }
            drop(slot);
        });
        Ok(ReceiverStream::new(source))
    }
}

pub(crate) fn held_at(provider: &str) -> Filter {
    let held = State::ALL.iter().copied().filter(|state| state.phase() == Phase::Held).collect();
    Filter { provider: Some(provider.to_owned()), states: Some(held), ..Filter::default() }
}

fn transaction_id(text: &str) -> Result<TxId, Status> {
    check::required("publish_transaction_id", text)?;
    text.parse().map_err(|()| not_found())
}

pub(crate) fn require_operator(caller: &Caller) -> Result<(), Status> {
    if caller.is_operator {
        return Ok(());
    }
    Err(ErrorReason::OperatorRequired.status(format!("the caller {:?} is not an operator", caller.name), []))
}

/// For an operator who does more than look.
pub(crate) fn require_actor(caller: &Caller) -> Result<(), Status> {
    require_operator(caller)?;
    if caller.role.is_read_only { Err(not_in_role(caller, "is read-only")) } else { Ok(()) }
}

pub(crate) fn require_actor_at(caller: &Caller, provider: &str) -> Result<(), Status> {
    require_actor(caller)?;
    if caller.oversees(provider) {
        Ok(())
    } else {
        Err(not_in_role(caller, &format!("does not oversee {provider:?}")))
    }
}

/// For what a transaction's own caller may do to it too.
fn require_owner_or_actor(caller: &Caller, intent: &Intent) -> Result<(), Status> {
    if caller.may_cancel(intent) { Ok(()) } else { require_actor_at(caller, &intent.provider) }
}

/// For what concerns the whole ledger.
pub(crate) fn require_actor_everywhere(caller: &Caller) -> Result<(), Status> {
    require_actor(caller)?;
    if caller.role.providers.is_some() {
        Err(not_in_role(caller, "oversees only some providers"))
    } else {
        Ok(())
    }
}

fn not_in_role(caller: &Caller, bound: &str) -> Status {
    ErrorReason::NotInRole.status(format!("{:?} {bound}, so nothing was done", caller.name), [])
}
