//! Waits for a recorded batch, but not for an operator.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pubtx_client::{Client, Outcome};
use pubtx_proto as pb;
use tokio::sync::watch;

use crate::changes::find;

const LONGEST_CHAIN: usize = 16;

/// Brings `outcomes` up to date until the batch is at rest. If that is because it waits for a held intent outside
/// the batch, such as an earlier change of the same resource, gives that intent.
pub async fn follow(
    client: &Client,
    batch: &[pb::PublishRequest],
    outcomes: &mut Vec<Outcome>,
    patience: Duration,
    mut report: impl FnMut(&[Outcome]),
) -> Option<pb::Transaction> {
    if patience.is_zero() || !outcomes.iter().any(|outcome| matches!(outcome, Outcome::Active(_))) {
        return None;
    }
    let (news, mut latest) = watch::channel(std::mem::take(outcomes));
    let following = client.follow_batch(batch, patience, |outcomes| {
        report(outcomes);
        news.send_replace(outcomes.to_vec());
    });
    let blocked = async {
        while latest.changed().await.is_ok() {
            let seen = latest.borrow_and_update().clone();
            if let Some(held) = held_blocker(client, &seen).await {
                return Some(held);
            }
        }
        None
    };
    let held = tokio::select! { _ = following => None, held = blocked => held };
    *outcomes = news.borrow().clone();
    held
}

/// One of the held intents outside the batch that its active members wait for, if they wait for nothing else.
async fn held_blocker(client: &Client, outcomes: &[Outcome]) -> Option<pb::Transaction> {
    let members = || outcomes.iter().map(Outcome::transaction);
    let phases = BTreeMap::from_iter(members().map(|one| (&*one.publish_intent_id, one.phase())));
    let active = members().filter(|one| one.phase() == pb::Phase::Active);
    let (awaited, mut held) = (BTreeSet::from_iter(active.map(|one| &*one.waits_for)), None);
    for name in awaited {
        match phases.get(name) {
            Some(pb::Phase::Final) => return None,
            Some(_) => {}
            None => held = Some(held_behind(client, name.to_owned()).await?),
        }
    }
    held
}

/// This intent if it is held, or else the held one that it waits for.
async fn held_behind(client: &Client, mut intent_id: String) -> Option<pb::Transaction> {
    for _ in 0..LONGEST_CHAIN {
        let one = find(client, Some(&*intent_id).filter(|name| !name.is_empty())?).await.ok()??;
        if one.phase() == pb::Phase::Held {
            return Some(one);
        }
        intent_id = one.waits_for;
    }
    None
}
