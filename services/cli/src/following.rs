//! Following recorded transactions until they are at rest.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pubtx_client::{Batch, Client, Error, Outcome, Packed};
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

/// Gives the transactions as they are in the end, and the held intents outside them that they wait for. Each of the
/// former goes through `trim`.
pub async fn follow(
    client: &Client,
    recorded: impl IntoIterator<Item = pb::Transaction>,
    waiting: Waiting,
    progress: &mut Progress,
    trim: fn(&mut pb::Transaction),
) -> Result<(Packed<pb::Transaction>, Vec<pb::Transaction>), Error> {
    let (mut transactions, mut blockers) = (Packed::default(), BTreeMap::new());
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
        for outcome in &batch.outcomes {
            let mut one = outcome.transaction().clone();
            trim(&mut one);
            transactions.push(&one);
        }
        blockers.extend(batch.blockers.into_iter().map(|held| (held.publish_transaction_id.clone(), held)));
        progress.next_batch();
    }
    progress.finish();
    if !blockers.is_empty() {
        for one in transactions.iter() {
            blockers.remove(&one.publish_transaction_id);
        }
    }
    Ok((transactions, blockers.into_values().collect()))
}
