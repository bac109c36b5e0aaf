//! A decision in the making. Each kind of observation has a file that adds its methods here.

use pubtx_contract::{Miss, Span};

use crate::stage::Retries;
use crate::{Event, Evidence, Situation, Transaction};

pub(crate) struct Draft<'a> {
    pub tx: Transaction,
    pub events: Vec<Event>,
    pub at: &'a Situation<'a>,
    /// The observation has changed what the adapter would promise, so the next step needs a new turn.
    pub is_contract_outdated: bool,
    /// The observation has shown a change's resource as ours, and not yet changed.
    pub is_as_before: bool,
}

impl Retries {
    /// Counts one more try, and puts the next one off.
    pub fn back_off(&mut self, at: &Situation<'_>) {
        self.tries += 1;
        self.next = at.now + at.backoff.jittered(self.tries, at.seed);
    }
}

impl<'a> Draft<'a> {
    pub fn new(tx: Transaction, at: &'a Situation<'a>) -> Self {
        Self { tx, events: Vec::new(), at, is_contract_outdated: false, is_as_before: false }
    }

    /// Counts a read, and backs off before the next.
    pub fn spend_read(&mut self, miss: Option<&Miss>) {
        let allowance = &mut self.tx.allowance;
        allowance.reads_used = allowance.budget.max_reads.min(allowance.reads_used + 1);
        self.back_off_reads(miss);
    }

    pub fn back_off_reads(&mut self, miss: Option<&Miss>) {
        self.tx.last_read = miss.map(Evidence::unread).into_iter().collect();
        if let Some(work) = self.tx.work_mut() {
            work.reads.back_off(self.at);
            let first = work.reads.answered.map_or(self.at.now, |(first, _)| first);
            work.reads.answered = (!miss.is_some_and(is_passing)).then_some((first, self.at.now));
        }
        self.honour(miss.and_then(|miss| miss.retry_after));
    }

    pub fn honour(&mut self, retry_after: Option<Span>) {
        if let Some(wait) = retry_after {
            self.tx.allowance.quiet_until = self.tx.allowance.quiet_until.max(self.at.now + wait);
        }
    }
}

/// Whether a read failed for a cause that passes by itself, and so says nothing of the resource.
pub(crate) fn is_passing(miss: &Miss) -> bool {
    miss.outage || miss.unfinished || miss.is_rate_limit
}
