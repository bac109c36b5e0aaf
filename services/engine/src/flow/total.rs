//! A provider's limits over all of its accounts. Lanes take turns at them, so that one account's backlog
//! gets no more of them than another's.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use pubtx_machine::Obstacle;
use tokio::sync::{Mutex, MutexGuard, Notify};

use super::{Allowances, Limits, Share};
use crate::clock::Clock;

pub(crate) struct Total {
    pub(super) allowances: Allowances,
    /// Rung when a permit is given back.
    pub freed: Notify,
    /// What the lane that has the turn last waited for, and so what those behind it wait for.
    pub latest_obstacle: parking_lot::Mutex<Obstacle>,
    is_limited: AtomicBool,
    /// Fair: lanes get it in the order of their asking.
    turn: Mutex<()>,
    waiting: AtomicU32,
}

/// While a lane has it, no other takes capacity. `None` if there are no limits to take turns at.
pub(crate) type Turn<'a> = Option<MutexGuard<'a, ()>>;

impl Total {
    pub fn new(clock: &Arc<Clock>) -> Self {
        Self {
            allowances: Allowances::new(
                [Obstacle::TotalConcurrency, Obstacle::TotalRate, Obstacle::TotalCreateRate],
                clock,
            ),
            latest_obstacle: Obstacle::TotalConcurrency.into(),
            freed: Notify::new(),
            is_limited: false.into(),
            turn: Mutex::default(),
            waiting: 0.into(),
        }
    }

    pub fn configure(&self, limits: Option<Limits>, share: Share) {
        self.is_limited.store(limits.is_some(), SeqCst);
        let share = if limits.is_some() { share } else { Share { rank: Some(0), replicas: 1 } };
        self.allowances.configure(limits.unwrap_or(Limits::NONE), share);
        self.freed.notify_one();
    }

    pub async fn await_turn(&self) -> Turn<'_> {
        if !self.is_limited.load(SeqCst) {
            return None;
        }
        self.waiting.fetch_add(1, SeqCst);
        let turn = self.turn.lock().await;
        self.waiting.fetch_sub(1, SeqCst);
        Some(turn)
    }

    /// `None` if that would pass a lane that waits.
    pub fn turn_now(&self) -> Option<Turn<'_>> {
        if self.is_limited.load(SeqCst) { self.turn.try_lock().ok().map(Some) } else { Some(None) }
    }

    pub fn is_awaited(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }
}
