//! Following recorded transactions until they are at rest: WaitTransactions, and the second half of a Publish.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::StreamExt;
use pubtx_contract::{ChangeKind, Span};
use pubtx_engine::{Interest, LaneId, Store, TxId, Watch};
use pubtx_ledger::REMOTE_WRITE_INTERVAL;
use pubtx_proto as pb;
use tokio::time::Instant;
use tonic::Status;

use crate::api::errors::{forgotten, invalid, unavailable};
use crate::api::{Api, Arrival, check};
use crate::callers::Caller;

const DEFAULT_WAIT: Span = Span::seconds(10);

#[derive(Clone, Copy)]
pub(in crate::api) struct Waits {
    wait: Span,
    patience: Span,
    began: Instant,
    answer_by: Option<Instant>,
}

impl Waits {
    pub fn of(
        wait: Option<prost_types::Duration>,
        patience: Option<prost_types::Duration>,
        answer_by: Option<Instant>,
    ) -> Result<Self, Status> {
        Ok(Self {
            wait: wait.map_or(Ok(DEFAULT_WAIT), |wait| check::span("wait", wait))?,
            patience: patience.map_or(Ok(Span::ZERO), |patience| check::span("patience", patience))?,
            began: Instant::now(),
            answer_by,
        })
    }
}

impl Api {
    pub async fn wait(
        &self,
        arrival: Arrival,
        request: pb::WaitTransactionsRequest,
    ) -> Result<pb::WaitTransactionsResponse, Status> {
        let Arrival { caller, answer_by, allowance, .. } = arrival;
        let (names, waits) =
            (request.publish_transaction_ids, Waits::of(request.wait, request.patience, answer_by)?);
        check::batch("publish_transaction_ids", &names)?;
        let ids: Vec<TxId> = names
            .iter()
            .map(|name| name.parse())
            .collect::<Result<_, _>>()
            .map_err(|()| invalid("publish_transaction_ids", "has one that is no transaction's id"))?;
        let (is_batch, mut watches) = (ids.len() > 1, Vec::with_capacity(ids.len()));
        let mut loads = self.load_each(ids).await.map_err(unavailable)?;
        while let Some((id, record)) = loads.next().await {
            let record = record.map_err(unavailable)?.filter(|record| caller.may_see(&record.head.intent));
            let record = record.ok_or_else(|| forgotten(&id.to_string()))?;
            watches.push(self.engine.watch(Arc::new(record), Interest::Outcome));
        }
        drop((loads, allowance));
        self.follow(&caller, watches, waits, is_batch).await
    }

    pub(in crate::api) async fn follow(
        &self,
        caller: &Caller,
        mut watches: Vec<Watch>,
        waits: Waits,
        is_batch: bool,
    ) -> Result<pb::WaitTransactionsResponse, Status> {
        let Waits { mut wait, patience, began, answer_by } = waits;
        if self.ledger.is_remote() && wait > Span::ZERO {
            // Each answer costs a write, which mere progress is not worth.
            wait = wait.max(patience.min(REMOTE_WRITE_INTERVAL.into()));
        }
        let until = answer_by.into_iter().fold(began + wait.to_std(), Instant::min);
        let seat = watches.first_mut().filter(|_| wait > Span::ZERO).and_then(|first| {
            let head = &first.latest().head;
            self.waiting.seat(
                LaneId::of(&head.intent),
                head.stored_as.is_some(),
                self.config().waiting_share(),
            )
        });
        let horizon =
            self.engine.now() + patience.max(until.saturating_duration_since(Instant::now()).into());
        let rest =
            self.await_rest(&mut watches, horizon, if seat.is_some() { until } else { Instant::now() }).await;

        let records = Vec::from_iter(watches.iter_mut().map(Watch::latest));
        let changes = records.iter().filter_map(|record| record.head.intent.change.as_ref());
        let withdrawn: BTreeSet<_> = changes
            .filter(|change| change.kind == ChangeKind::Withdraw)
            .map(|change| change.subject.clone())
            .collect();
        let mut transactions = Vec::with_capacity(records.len());
        for mut record in records {
            // A watch does not hear that a later member has withdrawn this one.
            if withdrawn.contains(&record.head.intent.intent_id) {
                record = Box::pin(self.ledger.load(record.id))
                    .await
                    .map_err(unavailable)?
                    .map_or(record, Arc::new);
            }
            transactions.push(if is_batch {
                self.shown_in_brief(caller, &record).await?
            } else {
                self.shown(caller, &record).await?
            });
        }
        let blockers = Vec::from_iter(rest.blockers.into_iter().map(Arc::unwrap_or_clone));
        let blockers = self.all_shown(caller, &blockers).await?;
        Ok(pb::WaitTransactionsResponse { transactions, at_rest: rest.is_reached, blockers })
    }
}
