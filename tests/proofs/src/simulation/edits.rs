//! Edits of a plan among the traffic: moves, and revisions that race their step's send.

use pubtx_engine::{BatchError, SubmitError, TxId};
use pubtx_machine::{Observation, Schedule};
use tokio::time::timeout;

use super::changes::is_subject;
use super::steps::FIRST_STEP;
use super::traffic::{CALL_TIMEOUT, Cluster, checked};
use super::world::{ACCOUNTS, World};

/// The intents from here to the first step are revisions, each of one of the same account.
const FIRST_REVISION: usize = FIRST_STEP - DISTANCE;
const DISTANCE: usize = 3 * ACCOUNTS.len();

/// The intent that this one is a revision of.
pub(super) fn replaced_by(world: &World, intent: usize) -> Option<usize> {
    let first = intent.checked_sub(DISTANCE)?;
    let is_revision = world.has_edits && (FIRST_REVISION..FIRST_STEP).contains(&intent);
    (is_revision && !is_subject(intent) && !is_subject(first)).then_some(first)
}

impl Cluster {
    pub(super) async fn edit(self, intent: usize, id: TxId) {
        let world = &self.world;
        let longest = [20, 3000, 15_000][world.draw(0..3) as usize];
        world.pause(0..longest).await;
        if replaced_by(world, intent + DISTANCE).is_some() {
            self.replace(id, intent + DISTANCE).await;
        } else if intent >= FIRST_STEP && world.chance(30) {
            let start = world.now() + world.draw_span(0..20_000);
            let moving = Observation::Move {
                to: Schedule { send_after: Some(start), send_before: None },
                by: String::new(),
            };
            if let Ok(Ok(_)) = timeout(CALL_TIMEOUT, self.any().engine.intervene(id, &moving, None)).await {
                world.tables.lock().moves.insert(intent, start);
                world.count("moves");
            }
        }
    }

    /// Tries until a replica answers.
    async fn replace(&self, id: TxId, revision: usize) {
        let head = self.head(revision);
        let edit = (id, Observation::Supersede { successor: Some(revision.to_string()), by: String::new() });
        loop {
            let engine = self.any().engine;
            match timeout(
                CALL_TIMEOUT,
                engine.submit_all(vec![checked(&engine, &head, None)], vec![edit.clone()], ()),
            )
            .await
            {
                Ok(Ok(_)) => return self.world.count("revisions"),
                Ok(Err(BatchError { error: SubmitError::Overtaken, .. })) => {
                    return self.world.count("revisions overtaken by a send");
                }
                _ => self.world.pause(10..1000).await,
            }
        }
    }
}
