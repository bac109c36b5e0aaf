//! What was seen of a transaction, as values. Each piece is public or [`Content`], and sentences are made of them last.

use std::fmt;

use minicbor::{Decode, Encode};
use pubtx_contract::{Class, Miss, Reading};

use crate::Transaction;

const MAX_DIFFERENCES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Viewer {
    /// The intent's own caller, or someone whose viewing is recorded.
    SeesContent,
    Public,
}

/// Text that may repeat the payload. It has no `Display`, so it can be shown only by naming a viewer.
#[derive(Clone, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Content(#[n(0)] String);

impl Content {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if it is empty, or not for this viewer.
    pub fn shown_to(&self, viewer: Viewer) -> Option<&str> {
        (viewer == Viewer::SeesContent && !self.is_empty()).then_some(&self.0)
    }

    /// For the detail of an attempt. With no `status` the provider has said nothing, and the words are pubtx's own.
    pub fn of_attempt(&self, status: u16, viewer: Viewer) -> Option<&str> {
        self.shown_to(if status == 0 { Viewer::SeesContent } else { viewer })
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Content({} bytes)", self.0.len())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(flat)]
pub enum Evidence {
    /// A read told nothing.
    #[n(0)]
    Unread {
        #[n(0)]
        problem: String,
        #[n(1)]
        quote: Content,
    },
    /// The first few checks that a read failed.
    #[n(1)]
    Differences(#[n(0)] Vec<Difference>),
    /// A change has read its resource, and no check failed.
    #[n(2)]
    Unchanged {
        #[n(0)]
        is_gone: bool,
    },
    /// The resource that has our unique name.
    #[n(3)]
    NameHeldBy(#[n(0)] String),
    /// The account that the secret belongs to.
    #[n(4)]
    SecretOf(#[n(0)] String),
    /// Why the account has no secret.
    #[n(5)]
    NoSecret(#[n(0)] String),
    /// An operator gave this id, and it is no longer bound.
    #[n(6)]
    Unbound {
        #[n(0)]
        by: String,
        #[n(1)]
        resource_id: String,
    },
    /// Why a step will never be released. It names intents and outputs.
    #[n(7)]
    GaveUp(#[n(0)] String),
    /// A read as ledger formats 2 to 6 kept it: one text, which may hold content anywhere.
    #[n(8)]
    Quote(#[n(0)] Content),
    /// The operator who gave the bound id.
    #[n(9)]
    BoundBy(#[n(0)] String),
    /// How the latest attempt went. A `status` of zero means that no answer came.
    #[n(10)]
    Answer {
        #[n(0)]
        attempt: u32,
        #[n(1)]
        status: u16,
        #[n(2)]
        detail: Content,
    },
    /// Names the listed items that may be ours without their marker.
    #[n(11)]
    Suspects(#[n(0)] String),
    /// It was closed while it waited for an approval.
    #[n(12)]
    Refused {
        #[n(0)]
        by: String,
        #[n(1)]
        note: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Difference {
    /// `id`, `account`, `marker` or a JSON pointer.
    #[n(0)]
    pub subject: String,
    #[n(1)]
    pub expected: Content,
    #[n(2)]
    pub observed: Content,
}

impl Evidence {
    pub(crate) fn unread(miss: &Miss) -> Self {
        Self::Unread { problem: miss.detail.clone(), quote: miss.quote.clone().into() }
    }

    /// `None` if no check failed.
    pub(crate) fn differences(reading: &Reading) -> Option<Self> {
        let failed = reading.failed_checks().take(MAX_DIFFERENCES);
        let differences = Vec::from_iter(failed.map(|check| Difference {
            subject: check.subject.clone(),
            expected: check.expected.clone().into(),
            observed: check.observed.clone().into(),
        }));
        (!differences.is_empty()).then_some(Self::Differences(differences))
    }
}

impl Transaction {
    /// What has led to its state. A VERIFIED one has its read-back instead.
    pub fn evidence(&self) -> Vec<Evidence> {
        let mut evidence = Vec::from_iter(self.bound_by().map(|by| Evidence::BoundBy(by.to_owned())));
        if self.verified_by().is_none() {
            evidence.extend(self.last_answer());
            evidence.extend(self.suspect().map(|suspect| Evidence::Suspects(suspect.seen.clone())));
            evidence.extend_from_slice(&self.last_read);
        }
        evidence
    }

    /// `None` for a plain acceptance, which tells nothing more than the resource id.
    fn last_answer(&self) -> Option<Evidence> {
        let answered =
            self.numbered_attempts().filter_map(|(number, one)| Some((number, one.outcome.as_ref()?)));
        let (attempt, outcome) = answered.last()?;
        let is_plain = outcome.status == 0 || (outcome.class == Class::Accepted && self.read_id().is_some());
        let answer = Evidence::Answer { attempt, status: outcome.status, detail: outcome.detail.clone() };
        (!is_plain || !outcome.detail.is_empty()).then_some(answer)
    }

    /// Drops all that may quote the payload, for retention.
    pub fn forget_quotes(&mut self) {
        self.last_read.retain(|evidence| matches!(evidence, Evidence::GaveUp(_) | Evidence::Refused { .. }));
        for outcome in self.attempts.iter_mut().filter_map(|attempt| attempt.outcome.as_mut()) {
            outcome.detail = Content::default();
        }
    }
}
