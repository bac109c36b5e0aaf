//! Following recorded transactions until they are at rest.

use std::time::{Duration, Instant};

use pubtx_client::{Batch, Client, Error, Outcome};
use pubtx_proto as pb;

use crate::connection::SUBMIT_PATIENCE;
use crate::progress::Progress;

/// How long a whole command waits.
#[derive(Clone, Copy)]
pub struct Waiting {
    began: Instant,
    patience: Duration,
}

impl Waiting {
    pub fn from_now(patience: Duration) -> Self {
        Self { began: Instant::now(), patience }
    }

    pub fn is_wanted(self) -> bool {
        !self.patience.is_zero()
    }

    pub fn left(self) -> Duration {
        self.patience.saturating_sub(self.began.elapsed())
    }

    /// How long a call is repeated while the server does not answer.
    pub fn for_answer(self) -> Duration {
        self.left().max(SUBMIT_PATIENCE)
    }
}

/// Gives the transactions as they are in the end, and the held intents outside them that they wait for.
pub async fn follow(
    client: &Client,
    recorded: Vec<pb::Transaction>,
    waiting: Waiting,
    progress: &mut Progress,
) -> Result<(Vec<pb::Transaction>, Vec<pb::Transaction>), Error> {
    let (mut transactions, mut blockers) =
        (Vec::with_capacity(recorded.len()), Vec::<pb::Transaction>::new());
    let mut recorded = recorded.into_iter().peekable();
    while recorded.peek().is_some() {
        let outcomes = recorded.by_ref().take(pb::MAX_BATCH_REQUESTS).map(Outcome::from).collect();
        let mut batch = Batch { outcomes, ..Batch::default() };
        progress.show(&batch.outcomes);
        if waiting.is_wanted()
            && batch.outcomes.iter().any(|outcome| matches!(outcome, Outcome::Active(_) | Outcome::Held(_)))
        {
            batch = client
                .follow_recorded(batch.outcomes, waiting.left(), |outcomes| progress.show(outcomes))
                .await?;
        }
        transactions.extend(batch.outcomes.iter().map(|outcome| outcome.transaction().clone()));
        for held in batch.blockers {
            let is_known = |one: &pb::Transaction| one.publish_transaction_id == held.publish_transaction_id;
            if !transactions.iter().chain(&blockers).any(is_known) {
                blockers.push(held);
            }
        }
    }
    progress.finish();
    Ok((transactions, blockers))
}
