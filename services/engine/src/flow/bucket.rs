//! A token bucket on the ledger's clock.

use pubtx_contract::{Span, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub per_second: f64,
    /// How many requests may go at once after a quiet time.
    pub burst: u32,
}

pub(super) struct Bucket {
    pub rate: Rate,
    /// This replica's fraction of the rate.
    pub share: f64,
    /// Below zero while reads are waiting, which keeps new work from starting.
    tokens: f64,
    filled_at: Time,
}

impl Bucket {
    /// It starts full.
    pub fn new(rate: Rate) -> Self {
        Self { rate, share: 1.0, tokens: rate.burst.into(), filled_at: Time::EPOCH }
    }

    /// Fails with the time of the next token.
    pub fn take(&mut self, now: Time) -> Result<(), Time> {
        let time = self.next_token(now);
        if time > now {
            return Err(time);
        }
        self.tokens -= 1.0;
        Ok(())
    }

    /// Takes a token, on credit if need be, and says when it may be used.
    pub fn reserve(&mut self, now: Time) -> Time {
        let time = self.next_token(now);
        self.tokens -= 1.0;
        time
    }

    pub fn refund(&mut self) {
        self.tokens += 1.0;
    }

    pub fn is_full(&mut self, now: Time) -> bool {
        self.next_token(now);
        self.tokens >= self.capacity()
    }

    fn capacity(&self) -> f64 {
        (f64::from(self.rate.burst) * self.share).max(1.0)
    }

    /// When there will be a whole token.
    fn next_token(&mut self, now: Time) -> Time {
        let per_second = self.rate.per_second * self.share;
        let earned = (now - self.filled_at).bounded().as_seconds_f64() * per_second;
        self.tokens = (self.tokens + earned).min(self.capacity());
        self.filled_at = self.filled_at.max(now);
        now + Span::from_seconds_f64((1.0 - self.tokens).max(0.0) / per_second)
    }
}
