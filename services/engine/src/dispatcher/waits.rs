//! What has kept a lane's due work waiting, and when.

use std::collections::VecDeque;

use pubtx_contract::{Span, Time};
use pubtx_machine::Obstacle;

const MAX_STALLS: usize = 256;
/// A probe between two stalls does not make them two.
const SHORTEST_GAP: Span = Span::seconds(1);

#[derive(Clone, Copy)]
struct Stretch {
    obstacle: Obstacle,
    from: Time,
    until: Time,
}

#[derive(Default)]
pub(crate) struct Waits {
    current: Option<Obstacle>,
    /// From when a limit was first in the way until one last was, with that last one.
    line: Option<Stretch>,
    /// The times at which no work flowed, oldest first.
    stalls: VecDeque<Stretch>,
}

impl Waits {
    /// From `now` on this is in the way, or nothing is.
    pub fn note(&mut self, obstacle: Option<Obstacle>, now: Time) {
        self.extend_to(now);
        self.current = obstacle;
        let Some(obstacle) = obstacle else { return };
        if obstacle.is_limit() {
            self.note_line(obstacle, now, now);
        } else if self
            .stalls
            .back()
            .is_none_or(|last| last.obstacle != obstacle || now - last.until > SHORTEST_GAP)
        {
            self.stalls.drain(..self.stalls.len().saturating_sub(MAX_STALLS));
            self.stalls.push_back(Stretch { obstacle, from: now, until: now });
        }
    }

    /// A limit has been in the way for this time.
    pub fn note_line(&mut self, obstacle: Obstacle, from: Time, until: Time) {
        self.line = Some(Stretch { obstacle, from: self.line.map_or(from, |line| line.from), until });
    }

    fn extend_to(&mut self, now: Time) {
        let stretch = match self.current {
            Some(obstacle) if obstacle.is_limit() => self.line.as_mut(),
            Some(_) => self.stalls.back_mut(),
            None => None,
        };
        if let Some(stretch) = stretch {
            stretch.until = now;
        }
    }

    /// How work that was `ready` at that time has spent the time since.
    pub fn since(&mut self, ready: Time, expiry: Time, now: Time) -> Vec<(Obstacle, Span)> {
        self.extend_to(now);
        let overlap = |stall: &Stretch, end: Time| (stall.until.min(end) - stall.from.max(ready)).bounded();
        let mut waits = Vec::<(Obstacle, Span)>::new();
        for stall in self.stalls.iter().filter(|stall| stall.until > ready) {
            match waits.iter_mut().find(|(obstacle, _)| *obstacle == stall.obstacle) {
                Some((_, time)) => *time = *time + overlap(stall, now),
                None => waits.push((stall.obstacle, overlap(stall, now))),
            }
        }
        // A line that this replica has found may have stood since before it started. But work that had expired by
        // then was waiting for pubtx itself.
        if let Some(line) = self.line.filter(|line| line.from <= expiry) {
            let stalled: Span = self.stalls.iter().map(|stall| overlap(stall, line.until)).sum();
            waits.push((line.obstacle, line.until - ready - stalled));
        }
        waits.retain(|(_, time)| *time > Span::ZERO);
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time::EPOCH + Span::seconds(seconds)
    }

    #[test]
    fn a_stall_is_taken_out_of_the_time_in_line() {
        let mut waits = Waits::default();
        for (obstacle, time) in [(Obstacle::Rate, 10), (Obstacle::Breaker, 20), (Obstacle::Rate, 50)] {
            waits.note(Some(obstacle), at(time));
        }
        let expected = [(Obstacle::Breaker, Span::seconds(30)), (Obstacle::Rate, Span::seconds(15))];
        assert_eq!(waits.since(at(15), at(60), at(60)), expected);
        assert_eq!(waits.since(at(55), at(60), at(60)), [(Obstacle::Rate, Span::seconds(5))]);
    }

    #[test]
    fn work_that_expired_before_the_line_formed_was_not_in_it() {
        let mut waits = Waits::default();
        waits.note(Some(Obstacle::Concurrency), at(100));
        assert_eq!(waits.since(at(0), at(90), at(110)), []);
        assert_eq!(waits.since(at(0), at(105), at(110)), [(Obstacle::Concurrency, Span::seconds(110))]);
    }
}
