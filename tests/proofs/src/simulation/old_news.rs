//! A race that random traffic meets in about one world of 15,000. One replica freezes with the news that a scheduled
//! withdrawal is blocked, and thaws once another has moved the withdrawal on and died.

use std::sync::Arc;

use pubtx_contract::{Change, ChangeKind, Intent, Span, Time};
use pubtx_engine::Head;
use pubtx_machine::Schedule;

use super::Summary;
use super::changes::change_id;
use super::provider::{Destiny, Holding};
use super::traffic::Cluster;
use super::world::World;

pub(super) async fn play(world: &Arc<World>) -> Result<Summary, String> {
    world.holdings.lock().push(Holding::new(0, Destiny::Sound));
    let (dying, freezing) = (Cluster::start(world, 1).await, Cluster::start(world, 1).await);
    let began = world.now();
    let after = |seconds| Schedule { send_after: Some(began + Span::seconds(seconds)), send_before: None };
    let subject = Head { schedule: after(1), ..dying.head(0) };
    let change = Some(Change { kind: ChangeKind::Withdraw, subject: subject.intent.intent_id.clone() });
    let intent = Intent { intent_id: change_id(0, 0), change, ..subject.intent.clone() };
    dying.submit(0, &[subject]).await;
    freezing.submit(0, &[Head { intent, schedule: after(4), ..Head::default() }]).await;

    let thaw = began + Span::seconds(5);
    world.pause(0..20).await;
    freezing.any().process.stop_until(thaw);
    let withdrawal =
        || world.tables.lock().record_of(&change_id(0, 0)).cloned().ok_or("the withdrawal is lost");
    let last_version = world.draw(2..6);
    while world.now() < thaw && withdrawal()?.version < last_version {
        world.sleep(Span::TICK).await;
    }
    dying.any().process.stop_until(Time::NEVER);

    world.sleep(Span::minutes(1)).await;
    world.require(withdrawal()?.transaction.is_verified_withdrawal(), 0, "G4: its withdrawal still waits");
    world.broken.lock().take().map_or(Ok(Summary::default()), Err)
}
