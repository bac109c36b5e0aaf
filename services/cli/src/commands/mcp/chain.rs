//! What an agent has recorded at one target, and whether its next call may be.
//!
//! Each call's intent id names the transaction that it follows. Two calls that follow the same one therefore meet in
//! the ledger, which takes only one of them.

use pubtx_client::Outcome;
use pubtx_contract::{Span, Time};
use pubtx_proto::{self as pb, Transaction};

pub const TARGET_LABEL: &str = "pubtx.target";
/// Its value is a hash of the call's `previous` and content.
pub const CALL_LABEL: &str = "pubtx.call";
/// After a receipt that stands for several payloads: the last of them alone.
pub const LAST_ALONE: &str = "/last";
const RECENT: Span = Span::seconds(24 * 3600);

/// The transactions of one call, in order. The last is its receipt.
pub type Link = Vec<Transaction>;

#[derive(Debug, PartialEq)]
pub enum Verdict<'a> {
    Record,
    /// With the newest call that the agent has to have seen, or else the newest of all.
    Show(Option<&'a Link>),
}

pub struct Chain {
    target: String,
    /// Newest first.
    pub links: Vec<Link>,
}

/// The intent id of a call's last transaction, and this one's place if it is an earlier one.
fn place_of(transaction: &Transaction) -> (&str, Option<usize>) {
    let id = &transaction.publish_intent_id;
    id.split_once(':').map_or((id, None), |(last, place)| (last, place.parse().ok()))
}

pub fn transactions(outcomes: Vec<Outcome>) -> Link {
    outcomes.iter().map(|outcome| outcome.transaction().clone()).collect()
}

pub fn receipt(link: &Link) -> &str {
    link.last().map_or("", |last| &last.publish_transaction_id)
}

fn is_recent(transaction: &Transaction, now: Time) -> bool {
    let changed = transaction.update_time.as_ref().map(pb::epoch_millis).map_or(now, Time::from_millis);
    transaction.phase() != pb::Phase::Final || now < changed + RECENT
}

fn stands(link: &Link, now: Time) -> bool {
    link.iter().any(|one| one.outcome() != pb::Outcome::NotPublished && is_recent(one, now))
}

impl Chain {
    /// `listed` is newest first.
    pub fn new(target: &str, listed: &[Transaction]) -> Self {
        let mut chain = Self { target: target.to_owned(), links: Vec::new() };
        let prefix = chain.id_after("");
        let is_ours = |one: &&Transaction| one.publish_intent_id.starts_with(&prefix);
        for one in listed.iter().filter(is_ours) {
            match chain
                .links
                .iter_mut()
                .find(|link| link.iter().any(|other| place_of(other).0 == place_of(one).0))
            {
                Some(link) => link.push(one.clone()),
                None => chain.links.push(vec![one.clone()]),
            }
        }
        chain.links.iter_mut().for_each(|link| link.sort_by_key(|one| place_of(one).1.unwrap_or(usize::MAX)));
        // Replicas' clocks can list a call behind the one that it follows.
        let is_followed = |link: &Link| {
            listed.iter().any(|other| other.publish_intent_id.strip_prefix(&prefix) == Some(receipt(link)))
        };
        if let Some(newest) = chain.links.iter().position(|link| !is_followed(link)) {
            chain.links[..=newest].rotate_right(1);
        }
        chain
    }

    fn id_after(&self, receipt: &str) -> String {
        format!("agent/{}/{receipt}", self.target)
    }

    /// Those of the next call, if it has `count` payloads.
    pub fn next_ids(&self, count: usize) -> Vec<String> {
        let last = self.id_after(self.links.first().map_or("first", receipt));
        (1..count).map(|place| format!("{last}:{place}")).chain([last.clone()]).collect()
    }

    /// Whether older calls could still matter.
    pub fn may_go_on(&self, now: Time) -> bool {
        self.links.last().is_none_or(|oldest| oldest.iter().any(|one| is_recent(one, now)))
    }

    pub fn recorded_as(&self, call: &str, now: Time) -> Option<&Link> {
        let is_it = |one: &Transaction| {
            one.labels.get(CALL_LABEL).is_some_and(|hash| hash == call) && is_recent(one, now)
        };
        self.links.iter().find(|link| link.iter().any(is_it))
    }

    /// Of a call that is not recorded.
    pub fn judge(&self, previous: Option<&str>, now: Time) -> Verdict<'_> {
        let standing = self.links.iter().position(|link| stands(link, now));
        let has_seen = match previous {
            None => standing.is_none(),
            Some(previous) => {
                let is_named = |link: &Link| link.iter().any(|one| one.publish_transaction_id == previous);
                let has_failed =
                    |link: &Link| link.iter().all(|one| one.outcome() == pb::Outcome::NotPublished);
                let named = self.links.iter().position(is_named);
                named.is_some_and(|place| self.links[..place].iter().all(has_failed))
            }
        };
        if has_seen { Verdict::Record } else { Verdict::Show(self.links.get(standing.unwrap_or(0))) }
    }
}

#[cfg(test)]
mod tests {
    use pubtx_proto::Outcome::{self, Held, NotPublished, Published};

    use super::*;

    const NOW: Time = Time::from_millis(100 * 3_600_000);

    fn one(id: &str, follows: &str, outcome: Outcome, hours_ago: i64) -> Transaction {
        Transaction {
            publish_transaction_id: id.into(),
            publish_intent_id: format!("agent/t/{follows}"),
            outcome: outcome.into(),
            phase: if outcome == Held { pb::Phase::Held } else { pb::Phase::Final }.into(),
            update_time: Some(pb::timestamp(NOW.as_millis() - hours_ago * 3_600_000)),
            labels: [(CALL_LABEL.into(), format!("call {id}"))].into(),
            ..Default::default()
        }
    }

    /// `None` if the call is recorded, or else the receipt that it is shown.
    fn shown(listed: &[Transaction], previous: Option<&str>) -> Option<String> {
        match Chain::new("t", listed).judge(previous, NOW) {
            Verdict::Record => None,
            Verdict::Show(link) => Some(link.map_or("", receipt).to_owned()),
        }
    }

    #[test]
    fn a_call_is_recorded_only_if_it_has_seen_what_stands() {
        let two = [one("b", "a", Published, 1), one("a", "first", Published, 2)];
        assert_eq!(shown(&two, Some("b")), None);
        for previous in [None, Some("a"), Some("made up")] {
            assert_eq!(shown(&two, previous).as_deref(), Some("b"));
        }
        assert_eq!(shown(&[], None), None);
        assert_eq!(shown(&[], Some("of another target")).as_deref(), Some(""));
    }

    #[test]
    fn what_failed_or_is_a_day_old_needs_no_receipt_unless_it_is_unfinished() {
        assert_eq!(shown(&[one("a", "first", Published, 24)], None), None);
        assert_eq!(shown(&[one("a", "first", Held, 90)], None).as_deref(), Some("a"));
        let failed = [one("b", "a", NotPublished, 1), one("a", "first", Published, 2)];
        assert_eq!(shown(&failed, None).as_deref(), Some("a"));
        assert_eq!((shown(&failed, Some("a")), shown(&failed, Some("b"))), (None, None));
        let half = [one("b", "first", NotPublished, 1), one("a", "first:1", Published, 1)];
        assert_eq!(shown(&half, None).as_deref(), Some("b"));
    }

    #[test]
    fn the_newest_is_the_one_that_nothing_follows() {
        let chain = Chain::new("t", &[one("a", "first", Published, 25), one("b", "a", Published, 2)]);
        assert_eq!(chain.next_ids(2), ["agent/t/b:1", "agent/t/b"]);
        assert_eq!(chain.recorded_as("call b", NOW).map(receipt), Some("b"));
        assert_eq!(chain.recorded_as("call a", NOW), None);
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_a_receipt_of_the_newest_call_lets_another_follow_in_any_listing(
            counts in prop::collection::vec(1..13_usize, 1..4),
            swaps in prop::collection::vec(any::<(Index, Index)>(), 0..8),
        ) {
            let (mut listed, mut calls) = (Vec::new(), Vec::new());
            for (call, count) in counts.into_iter().enumerate() {
                let ids = Chain::new("t", &listed).next_ids(count).into_iter().enumerate();
                let link = Link::from_iter(ids.map(|(place, publish_intent_id)| Transaction {
                    publish_intent_id,
                    publish_transaction_id: format!("{call}-{place}"),
                    ..Default::default()
                }));
                listed.extend(link.clone());
                calls.push(link);
                let length = listed.len();
                swaps.iter().for_each(|(one, other)| listed.swap(one.index(length), other.index(length)));
            }
            let chain = Chain::new("t", &listed);
            prop_assert!(chain.links.len() == calls.len() && calls.iter().all(|link| chain.links.contains(link)));
            for link in &calls {
                let expected = if Some(link) == calls.last() { Verdict::Record } else { Verdict::Show(calls.last()) };
                prop_assert_eq!(chain.judge(Some(receipt(link)), Time::EPOCH), expected);
            }
        }
    }
}
