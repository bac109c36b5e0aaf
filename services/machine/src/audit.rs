//! What a later read says of a verified resource. It changes no state.

use minicbor::{Decode, Encode};
use pubtx_contract::{Check, CheckKind, Gone, Method, ReadBack, Scan, Time};

use crate::draft::is_passing;
use crate::state::numbered;
use crate::verify::failed_subjects;
use crate::{Outcome, Reason, Transaction};

numbered! {
    /// What an audit found.
    Verdict {
        Unchanged = 1 "UNCHANGED",
        Changed = 2 "CHANGED",
        Gone = 3 "GONE",
        Unreadable = 4 "UNREADABLE",
        Duplicated = 5 "DUPLICATED",
        Present = 6 "PRESENT",
        NotAuditable = 8 "NOT_AUDITABLE",
    }
}

impl Verdict {
    /// Whether a person should look.
    pub fn is_finding(self) -> bool {
        !matches!(self, Self::Unchanged | Self::Present | Self::NotAuditable)
    }

    /// Whether it takes the place of an open finding. A read that failed disproves nothing that an earlier one saw.
    pub fn replaces(self, open: Self) -> bool {
        self != Self::Unreadable || open == Self::Unreadable
    }
}

/// An open finding, as far as it bears on what pubtx may say of its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub verdict: Verdict,
    pub at: Time,
    /// Another resource has its marker.
    pub has_copies: bool,
}

impl Found {
    /// What is left of an outcome. The resource may have been put back or replaced since, so no finding says that it is
    /// safe to publish again.
    pub fn qualify(self, outcome: Outcome) -> Outcome {
        match (outcome, self.verdict) {
            (Outcome::Published, Verdict::Gone) | (Outcome::Withdrawn, Verdict::Changed) => {
                Outcome::Unconfirmed
            }
            _ => outcome,
        }
    }

    /// It is gone, and nothing has taken its place.
    pub fn leaves_nothing(self) -> bool {
        self.verdict == Verdict::Gone && !self.has_copies
    }

    /// A later withdrawal settles it, but removes no other copy.
    pub fn after_withdrawal(self, verified_at: Time) -> Option<Self> {
        if verified_at < self.at {
            Some(self)
        } else {
            self.has_copies.then_some(Self { verdict: Verdict::Duplicated, ..self })
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audited {
    pub verdict: Verdict,
    /// It quotes no content.
    pub detail: String,
    /// The other resources that have its marker.
    pub copies: Vec<String>,
}

/// Passes each check that fails just as it did when an operator accepted the difference.
pub fn excuse<'a>(read: &mut ReadBack, accepted: impl Iterator<Item = &'a Check> + Clone) {
    let ReadBack::Read(reading) = read else { return };
    for check in reading.checks.iter_mut().filter(|check| check.kind == CheckKind::Content) {
        check.passed |= accepted.clone().any(|accepted| accepted == check);
    }
}

/// `scan` is `None` where there is no list to look in.
pub fn audit(resource_id: &str, is_withdrawn: bool, read: &ReadBack, scan: Option<&Scan>) -> Audited {
    let (verdict, mut detail) = judge(is_withdrawn, read);
    let copies: Vec<_> =
        scan.iter().flat_map(|scan| &scan.ours).filter(|id| *id != resource_id).cloned().collect();
    let miss = scan.and_then(|scan| scan.incomplete.as_ref());
    let remark = match miss {
        _ if !copies.is_empty() => format!("its marker is also on {}", copies.join(", ")),
        Some(miss) => format!("the look for a second copy did not finish: {}", miss.detail),
        None => return Audited { verdict, detail, copies },
    };
    detail = if detail.is_empty() { remark } else { format!("{detail}; {remark}") };
    // A list that is down cannot show that a copy is gone, and a good verdict would close an earlier finding of
    // one.
    let is_down = miss.is_some_and(|miss| miss.outage || miss.is_rate_limit);

    let verdict = match verdict {
        // The one that has taken its place is no extra copy, which an operator would be told to delete.
        _ if read.is_gone() && !is_withdrawn && copies.len() == 1 => Verdict::Gone,
        Verdict::Changed if is_withdrawn => verdict,
        _ if !copies.is_empty() => Verdict::Duplicated,
        _ if is_down && !verdict.is_finding() => Verdict::Unreadable,
        verdict => verdict,
    };
    Audited { verdict, detail, copies }
}

const ID_REUSED: &str = "it was withdrawn, and its id is now another resource's";

impl Audited {
    pub fn found(&self, at: Time) -> Option<Found> {
        self.verdict.is_finding().then_some(Found {
            verdict: self.verdict,
            at,
            has_copies: !self.copies.is_empty(),
        })
    }

    /// For a withdrawn resource whose id is its name, which the ledger has since given to another.
    pub fn of_reused_id() -> Self {
        Self { verdict: Verdict::Unchanged, detail: ID_REUSED.into(), copies: Vec::new() }
    }

    /// Makes no finding of what was never meant to stay readable: a resource with no read-back, or an upload, which a
    /// provider hides once something has taken it and deletes otherwise.
    pub fn allowing_for(self, create: &Transaction, read: &ReadBack) -> Self {
        let is_hidden = match read {
            ReadBack::Read(reading) => reading.gone.is_some(),
            ReadBack::Unavailable(miss) => !is_passing(miss) && !miss.is_unauthorized,
        };
        let detail = match self.verdict {
            Verdict::Unreadable if create.reason() == Reason::NotVerifiable => {
                "it was published with no read-back"
            }
            Verdict::Unreadable | Verdict::Gone
                if is_hidden && create.terms.method == Method::HarmlessRepeat =>
            {
                "it is an upload, which cannot be read once it is used or has expired"
            }
            _ => return self,
        };
        Self { verdict: Verdict::NotAuditable, detail: detail.into(), ..self }
    }
}

fn judge(is_withdrawn: bool, read: &ReadBack) -> (Verdict, String) {
    let reading = match read {
        ReadBack::Read(reading) => reading,
        ReadBack::Unavailable(miss) => return (Verdict::Unreadable, miss.detail.clone()),
    };
    let failed = || reading.failed_checks().map(|check| check.kind);
    let (verdict, detail) = match reading.gone {
        Some(_) if is_withdrawn => (Verdict::Unchanged, "it was withdrawn, and is gone"),
        Some(Gone::Unwitnessed) => {
            (Verdict::Unreadable, "it reads as gone, as it also would if the credential had lost its access")
        }
        Some(_) => (Verdict::Gone, ""),
        None if failed().any(|kind| kind == CheckKind::Id) => {
            (Verdict::Unreadable, "the answer is of another resource")
        }
        None if is_withdrawn
            && failed().any(|kind| matches!(kind, CheckKind::Account | CheckKind::Marker)) =>
        {
            (Verdict::Unchanged, ID_REUSED)
        }
        None if is_withdrawn => (Verdict::Changed, "it was withdrawn, and is there again"),
        None if failed().next().is_some() => return (Verdict::Changed, failed_subjects(reading)),
        None if reading.checks.iter().any(|check| check.kind == CheckKind::Content) => {
            (Verdict::Unchanged, "")
        }
        None => (Verdict::Present, "there is no content to compare, as after retention"),
    };
    (verdict, detail.to_owned())
}
