//! How a transaction stands, by its `outcome`.

use pubtx_proto::{self as pb, State, Transaction};

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Published, and confirmed by a read-back.
    Verified(Transaction),
    /// Published with no read-back, or with a difference that an operator accepted.
    Accepted(Transaction),
    /// pubtx was still working on it when it was last heard from.
    Active(Transaction),
    /// It waits for an operator, and may still publish. Do not replace it with a new intent.
    Held(Transaction),
    /// It has ended with nothing published. Only now may a new intent take its place.
    Failed(Transaction),
    /// It has ended, and may have been published; or an audit has disproved it.
    Unconfirmed(Transaction),
    /// It was published, and pubtx has since taken it down.
    Withdrawn(Transaction),
}

impl From<Transaction> for Outcome {
    fn from(transaction: Transaction) -> Self {
        match transaction.outcome() {
            pb::Outcome::Published if transaction.state() == State::Verified => Self::Verified(transaction),
            pb::Outcome::Published => Self::Accepted(transaction),
            pb::Outcome::Working => Self::Active(transaction),
            pb::Outcome::Held => Self::Held(transaction),
            pb::Outcome::NotPublished => Self::Failed(transaction),
            pb::Outcome::Withdrawn => Self::Withdrawn(transaction),
            // An outcome that this client does not know promises nothing.
            pb::Outcome::Unconfirmed | pb::Outcome::Unspecified => Self::Unconfirmed(transaction),
        }
    }
}

impl Outcome {
    pub fn is_published(&self) -> bool {
        matches!(self, Self::Verified(_) | Self::Accepted(_))
    }

    pub fn nothing_published(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// The code that `pubtx publish` exits with.
    pub fn exit_code(&self) -> u8 {
        self.transaction().outcome().exit_code()
    }

    pub fn transaction(&self) -> &Transaction {
        let (Self::Verified(transaction)
        | Self::Accepted(transaction)
        | Self::Active(transaction)
        | Self::Held(transaction)
        | Self::Failed(transaction)
        | Self::Unconfirmed(transaction)
        | Self::Withdrawn(transaction)) = self;
        transaction
    }
}

/// A batch as the server last showed it.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// One for each request, in order.
    pub outcomes: Vec<Outcome>,
    /// The held intents outside the batch that it waits for.
    pub blockers: Vec<Transaction>,
}
