//! The ways in which a list leaves out an item that exists, and the traces that each leaves in its answers.

use pubtx_contract::{ListFacts, Search, Span, Time};

use crate::Kind;

/// How far before [`Search::since`] a filter by time is set.
const ALLOWANCE: Span = Span::millis(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// A cache answers with the list as it was just before the item showed.
    Cached,
    /// An item of the first page is deleted during the scan, so ours moves up onto that page.
    Shifted,
    /// The order has ties, and another item shows twice in its place.
    Tied,
    /// The same in a list by cursor that gives a total.
    Repeated,
    /// It is on a page that the profile does not follow.
    Unfollowed,
    /// The provider's clock is just far enough behind for the filter by time to hide it.
    ClockBehind,
}

impl Flaw {
    pub const ALL: [Self; 6] =
        [Self::Cached, Self::Shifted, Self::Tied, Self::Repeated, Self::Unfollowed, Self::ClockBehind];

    /// What an adapter sees of a scan at `now` that misses the item.
    pub fn traces(
        self,
        kind: Kind,
        search: &Search,
        now: Time,
        stored_at: Time,
        last_unlisted: Time,
    ) -> ListFacts {
        let plain = ListFacts::default();
        let is_decisive = search.decisive_from.is_some_and(|time| time <= now);
        let numbered = |pages, second: Vec<u64>| ListFacts {
            pages,
            is_numbered: true,
            second_scan: is_decisive.then_some(second),
            ..ListFacts::default()
        };
        let floor = search.since - ALLOWANCE;
        match self {
            Self::Cached => ListFacts { age: (now - last_unlisted).max(Span::TICK), ..plain },
            Self::Shifted => numbered(vec![vec![1, 2], vec![3]], vec![2, 3]),
            Self::Tied => numbered(vec![vec![1, 2], vec![2]], vec![1, 2, 2]),
            Self::Repeated => ListFacts { pages: vec![vec![1, 2], vec![2]], total: Some(3), ..plain },
            Self::Unfollowed if kind == Kind::UnpagedList => plain,
            Self::Unfollowed => ListFacts { further_page: Some("a Link".into()), ..plain },
            Self::ClockBehind => {
                ListFacts { floor: Some(floor), clock_behind: stored_at - floor + Span::TICK, ..plain }
            }
        }
    }
}
