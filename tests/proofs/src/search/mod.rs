//! Exhaustive search of the deciding function: every order in which faults, takeovers, delays and
//! people can meet one transaction, or two changes of one resource, within small bounds. Breadth first, so a counterexample is a
//! shortest one.

mod changes;
mod deeds;
mod forgetting;
mod gate;
mod moves;
mod provider;
mod world;

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use self::changes::{Line, PLANS, Plan, Subject};
use self::world::World;
use crate::Kind;

/// How much may go wrong in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Allowance {
    /// Lost or late requests and answers, refusals, failed reads, flawed lists, cut text, crashes,
    /// takeovers, and changes to the contract, the secret or the account. A lagging list is free.
    pub faults: u8,
    /// Times that the clock jumps, by any amount, while there is something to do.
    pub delays: u8,
    /// Cancels, withdrawals, renewals and operators' actions.
    pub actions: u8,
}

/// Which transaction is searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Alone,
    /// With a prerequisite that may end either way at any moment, and a window to be sent in.
    Step,
    /// A step that needs a second person for its first send, and an operator for any resend.
    Supervised,
    /// Its ledger loses its latest commits, at any moment.
    Forgotten,
    /// On a young ledger, after an earlier run has published it.
    Rerun,
    /// The same with an edited text, and so another marker.
    EditedRerun,
}

impl Role {
    pub const ALL: [Self; 6] =
        [Self::Alone, Self::Step, Self::Supervised, Self::Forgotten, Self::Rerun, Self::EditedRerun];

    pub fn fits(self, kind: Kind) -> bool {
        match self {
            Self::Rerun => kind.has_lookup(),
            Self::EditedRerun => kind.has_lookup() && !kind.has_name(),
            _ => true,
        }
    }
}

/// A world that can be searched.
trait Model: Clone + Hash + fmt::Display {
    type Move: Copy + fmt::Debug;

    /// Candidates, some of which `after` finds impossible.
    fn moves(&self) -> Vec<Self::Move>;

    fn after(&self, step: &Self::Move) -> Option<Self>;

    /// The guarantee that the step from `before` broke.
    fn broken_since(&self, before: &Self) -> Option<&'static str>;
}

/// Returns the number of distinct states explored, or the moves that break a guarantee.
pub fn explore(kind: Kind, role: Role, allowance: Allowance) -> Result<usize, String> {
    search(&World::new(kind, role, allowance)).map_err(|story| format!("{kind:?} {story}"))
}

/// The same for each pair of changes, with and without a declared `settle` and `lag`.
pub fn explore_changes(allowance: Allowance) -> Result<usize, String> {
    let settings = [
        (true, true, Subject::Prompt),
        (true, false, Subject::LateUnderKey),
        (false, false, Subject::Prompt),
        (false, true, Subject::LateUnderKey),
        (false, true, Subject::LateUnderName),
    ];
    let plans = PLANS.into_iter().flat_map(|wanted| {
        settings.map(|(declares_settle, declares_lag, subject)| Plan {
            wanted,
            declares_settle,
            declares_lag,
            subject,
        })
    });
    plans.map(|plan| search(&Line::new(plan, allowance)).map_err(|story| format!("{plan:?} {story}"))).sum()
}

fn search<W: Model>(start: &W) -> Result<usize, String> {
    let mut seen = HashSet::from([digest(start)]);
    // For each state but the first: its parent, and the move from there.
    let mut trail: Vec<(Option<u32>, W::Move)> = Vec::new();
    let mut frontier = VecDeque::from([(start.clone(), None)]);
    while let Some((world, parent)) = frontier.pop_front() {
        for step in world.moves() {
            let Some(next) = world.after(&step).filter(|next| seen.insert(digest(next))) else { continue };
            trail.push((parent, step));
            let place = Some(trail.len() as u32 - 1);
            if let Some(broken) = next.broken_since(&world) {
                let places = std::iter::successors(place, |place| trail[*place as usize].0);
                let moves: Vec<_> = places.map(|place| trail[place as usize].1).collect();
                return Err(format!("breaks {broken}\n{}", story(start.clone(), moves.into_iter().rev())));
            }
            frontier.push_back((next, place));
        }
    }
    Ok(seen.len())
}

fn story<W: Model>(start: W, moves: impl Iterator<Item = W::Move>) -> String {
    let lines = moves.scan(start, |world, step| {
        *world = world.after(&step)?;
        Some(format!("  {:<44} {world}\n", format!("{step:?}")))
    });
    lines.collect()
}

/// Among ten million states, the chance that two share 64 bits is about one in 400,000.
fn digest(world: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    world.hash(&mut hasher);
    hasher.finish()
}
