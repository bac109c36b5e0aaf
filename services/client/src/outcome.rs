//! How a transaction stands, for its caller.

use pubtx_proto::{Effect, Phase, Reason, State, Transaction};

/// What a caller has to tell apart.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// A separate read showed the resource.
    Verified(Transaction),
    /// It waits for an operator, and may still publish. Do not replace it with a new intent.
    Held(Transaction),
    /// It ended unverified: FAILED, CANCELLED or CLOSED. CLOSED can have been published, so ask
    /// [`nothing_published`](Self::nothing_published) before replacing it with a new intent.
    Failed(Transaction),
    /// pubtx was still working on it when it was last heard from.
    Active(Transaction),
}

impl From<Transaction> for Outcome {
    fn from(transaction: Transaction) -> Self {
        match transaction.phase() {
            Phase::Final if transaction.state() == State::Verified => Self::Verified(transaction),
            Phase::Final => Self::Failed(transaction),
            Phase::Held => Self::Held(transaction),
            Phase::Active | Phase::Unspecified => Self::Active(transaction),
        }
    }
}

impl Outcome {
    /// It is VERIFIED; or the provider accepted it and, by the server's config, nothing is to read it back; or an
    /// operator accepted a difference in its content.
    pub fn is_published(&self) -> bool {
        matches!(self, Self::Verified(_))
            || matches!(self.transaction().reason(), Reason::NotVerifiable | Reason::DifferenceAccepted)
    }

    /// It has ended and no attempt took effect. Only then may a new intent take its place.
    pub fn nothing_published(&self) -> bool {
        matches!(self, Self::Failed(transaction) if transaction.effect() == Effect::None)
    }

    pub fn transaction(&self) -> &Transaction {
        let (Self::Verified(transaction)
        | Self::Held(transaction)
        | Self::Failed(transaction)
        | Self::Active(transaction)) = self;
        transaction
    }
}
