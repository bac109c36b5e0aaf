//! Reads the newest outcomes once for all of a replica's streams, so that their number adds nothing to
//! the ledger's load. A stream that has fallen behind reads for itself until it has caught up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use pubtx_engine::{Record, Unavailable};
use pubtx_ledger::Outcome;
use pubtx_machine::Viewer;
use pubtx_proto as pb;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::api::Api;

const PAGE: usize = 200;
const POLL: Duration = Duration::from_millis(200);
/// This replica's own outcomes are read sooner: after this rest, and more for each that the last read found. So a busy
/// feed still reads few and long pages.
const REST: Duration = Duration::from_millis(5);
const REST_PER_OUTCOME: Duration = Duration::from_millis(4);
const PAGES_KEPT: usize = 8;
/// A stream shows each transaction as it is now, so an older page is read again.
const FRESHNESS: Duration = Duration::from_secs(1);

/// The outcomes after the position `from`, up to and including `to`.
pub(crate) struct Page {
    from: i64,
    pub to: i64,
    /// Each with its record, unless that is damaged.
    pub outcomes: Vec<(Outcome, Option<Record>)>,
    /// Retention has dropped the outcomes up to this position.
    pub dropped: i64,
    read_at: Instant,
}

#[derive(Default)]
pub(in crate::api) struct OutcomeFeed {
    pages: VecDeque<Arc<Page>>,
    /// How far the shared reads have come.
    position: i64,
    next_poll: Option<NextPoll>,
    /// What the latest poll failed with, so that the streams do not each wait for a dead ledger in turn.
    failure: Option<Unavailable>,
}

#[derive(Clone, Copy)]
struct NextPoll {
    earliest: Instant,
    latest: Instant,
    /// The count of this replica's own outcomes before the last read.
    heard: u64,
}

impl NextPoll {
    fn after(found: usize, heard: u64) -> Self {
        let (now, rest) = (Instant::now(), REST + REST_PER_OUTCOME * found as u32);
        Self { earliest: now + rest.min(POLL), latest: now + POLL, heard }
    }

    fn is_due(self, own_outcomes: u64) -> bool {
        Instant::now() >= if own_outcomes == self.heard { self.latest } else { self.earliest }
    }

    async fn wait(self, own_outcomes: &mut watch::Receiver<u64>) {
        sleep_until(self.earliest).await;
        let _ = timeout_at(self.latest, own_outcomes.wait_for(|count| *count != self.heard)).await;
    }
}

impl Api {
    /// Waits for a page that goes past `position`. It may hold earlier outcomes, and other scopes' too.
    pub(crate) async fn outcomes_after(
        &self,
        scope: Option<&str>,
        position: i64,
    ) -> Result<Arc<Page>, Unavailable> {
        let mut own_outcomes = self.ledger.own_outcomes();
        loop {
            let mut feed = self.outcome_feed.lock().await;
            let heard = *own_outcomes.borrow();
            let serves = |page: &&Arc<Page>| {
                (page.from..page.to).contains(&position) && page.read_at.elapsed() < FRESHNESS
            };
            if let Some(page) = feed.pages.iter().find(serves) {
                return Ok(page.clone());
            }
            if position < feed.position {
                drop(feed);
                match self.read_outcomes(scope, position).await? {
                    Some(page) => return Ok(page),
                    None => sleep(POLL).await,
                }
            } else if let Some(next) = feed.next_poll.filter(|next| !next.is_due(heard)) {
                if let Some(failure) = &feed.failure {
                    return Err(failure.clone());
                }
                drop(feed);
                next.wait(&mut own_outcomes).await;
            } else {
                let read = self.read_outcomes(None, position).await;
                let found =
                    read.as_ref().map_or(PAGE, |page| page.as_ref().map_or(0, |page| page.outcomes.len()));
                feed.next_poll = Some(NextPoll::after(found, heard));
                feed.failure = read.as_ref().err().cloned();
                feed.position = position;
                let Some(page) = read? else { continue };
                feed.position = page.to;
                if page.outcomes.len() == PAGE {
                    feed.next_poll = None;
                }
                feed.pages.push_front(page.clone());
                feed.pages.truncate(PAGES_KEPT);
                return Ok(page);
            }
        }
    }

    pub(crate) fn view_of_outcome(
        &self,
        outcome: &Outcome,
        record: Option<&Record>,
        viewer: Viewer,
    ) -> pb::Transaction {
        let damaged = || pb::Transaction {
            publish_transaction_id: outcome.id.to_string(),
            explanation: "Its row in the ledger is damaged.".into(),
            ..Default::default()
        };
        record.map_or_else(damaged, |record| self.view(record, viewer))
    }

    async fn read_outcomes(&self, scope: Option<&str>, from: i64) -> Result<Option<Arc<Page>>, Unavailable> {
        let page = self.ledger.outcomes(scope, from, PAGE).await?;
        if page.position == from {
            return Ok(None);
        }
        // Asked after the read, so that nothing can have been dropped under it.
        let dropped = self.ledger.outcomes_dropped().await?;
        let ids: Vec<_> = page.outcomes.iter().map(|outcome| outcome.id).collect();
        let mut records = self.ledger.load_many(&ids).await?.into_iter().peekable();
        let with_record = |outcome: Outcome| {
            let record = records.next_if(|record| record.id == outcome.id);
            (outcome, record)
        };
        let outcomes = page.outcomes.into_iter().map(with_record).collect();
        Ok(Some(Arc::new(Page { from, to: page.position, outcomes, dropped, read_at: Instant::now() })))
    }
}

#[cfg(test)]
mod tests {
    use super::{Instant, NextPoll, PAGE, POLL, REST, watch};

    #[tokio::test(start_paused = true)]
    async fn an_own_outcome_is_read_soon_unless_the_feed_is_busy() {
        for (found, own_outcomes, rest) in [(0, 1, REST), (0, 0, POLL), (PAGE - 1, 1, POLL)] {
            let (_sender, mut receiver) = watch::channel(own_outcomes);
            let (began, next) = (Instant::now(), NextPoll::after(found, 0));
            assert!(!next.is_due(own_outcomes));
            next.wait(&mut receiver).await;
            assert!(next.is_due(own_outcomes) && began.elapsed() == rest, "{found}, {own_outcomes}");
        }
    }
}
