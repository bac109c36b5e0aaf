//! The intent ids that pubtx makes up from another: `NAME#WORD-N`. They follow from what is recorded, so two calls that
//! race make the same one, and the ledger takes only the first.

use std::borrow::Cow;

use crate::{Change, Input, Intent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    /// It takes the place of a plan's step.
    Revision,
    /// It amends a plan's step that is published.
    Edit,
    Withdrawal,
}

impl Series {
    fn mark(self) -> &'static str {
        match self {
            Self::Revision => "#revision-",
            Self::Edit => "#edit-",
            Self::Withdrawal => "#withdrawal-",
        }
    }

    /// The id of the one that follows `count` others.
    pub fn next(self, name: &str, count: usize) -> String {
        // The step itself is its first revision.
        format!("{name}{}{}", self.mark(), count + 1 + usize::from(self == Self::Revision))
    }

    /// The name that an id of this series was made from.
    pub fn name_in(self, intent_id: &str) -> Option<&str> {
        let (name, number) = intent_id.rsplit_once(self.mark())?;
        (!number.is_empty() && number.bytes().all(|digit| digit.is_ascii_digit())).then_some(name)
    }
}

/// An intent id without the number of its revision.
pub fn step_of(intent_id: &str) -> &str {
    Series::Revision.name_in(intent_id).unwrap_or(intent_id)
}

impl Intent {
    /// The withdrawals of its step's earlier revisions, which it waits for.
    pub fn own_withdrawals(&self) -> impl Iterator<Item = &String> {
        let own = step_of(&self.intent_id);
        self.after
            .iter()
            .filter(move |id| Series::Withdrawal.name_in(id).is_some_and(|of| step_of(of) == own))
    }

    /// As it would be had no step been revised. Its key is this one's, so a ledger that has forgotten the revisions
    /// still finds what they published.
    pub fn unrevised(&self) -> Cow<'_, Self> {
        if !self.is_revised {
            return Cow::Borrowed(self);
        }
        let step = |id: &String| step_of(id).to_owned();
        let withdrawals = Vec::from_iter(self.own_withdrawals());
        Cow::Owned(Self {
            intent_id: step(&self.intent_id),
            after: self.after.iter().filter(|id| !withdrawals.contains(id)).map(step).collect(),
            inputs: self
                .inputs
                .iter()
                .map(|input| Input { intent_id: step(&input.intent_id), ..input.clone() })
                .collect(),
            change: self
                .change
                .as_ref()
                .map(|change| Change { kind: change.kind, subject: step(&change.subject) }),
            is_revised: false,
            ..self.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_has_the_key_that_its_step_would_have_had() {
        let intent = |id: &str, after: &[&str], is_revised| Intent {
            intent_id: id.into(),
            after: after.iter().map(ToString::to_string).collect(),
            is_revised,
            ..Intent::default()
        };
        let (first, after) = (intent("b", &["a"], false), ["a#revision-2", "b#revision-2#withdrawal-1"]);
        assert_eq!(intent("b#revision-3", &after, true).key(), first.key());
        assert_ne!(intent("b#revision-3", &["a"], false).key(), first.key());
    }
}
