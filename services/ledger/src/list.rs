//! Filtered lists.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_contract::Time;
use pubtx_engine::{ALL_STORED, RecordPage, TxId, Unavailable};
use pubtx_machine::{Reason, State};

use crate::queries::lists::{self, Window};
use crate::write_row::label_digest;
use crate::{Ledger, Tally};

/// Keeps a query within SQLite's limit on compound selects.
const GROUPS_PER_QUERY: usize = 100;

/// Every part that is set must match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    pub scope: Option<String>,
    pub states: Option<Vec<State>>,
    pub reasons: Option<Vec<Reason>>,
    pub provider: Option<String>,
    /// [`ALL_STORED`] stands for any stored account.
    pub account: Option<String>,
    pub labels: BTreeMap<String, String>,
    /// Inclusive.
    pub created_from: Option<Time>,
    /// Exclusive.
    pub created_before: Option<Time>,
    pub resource_id: Option<String>,
    pub trace_id: Option<String>,
    pub intent_id: Option<String>,
    /// It must be at one of these too.
    pub providers: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    NewestFirst,
    OldestFirst,
}

impl Filter {
    pub fn unfinished() -> Self {
        Self { states: Some(State::unfinished().collect()), ..Self::default() }
    }

    pub(crate) fn label_digests(&self) -> impl Iterator<Item = i64> {
        self.labels.iter().map(|(name, value)| label_digest(name, value))
    }

    fn admits(&self, tally: &Tally) -> bool {
        let is =
            |wanted: &Option<String>, value: &str| wanted.as_deref().is_none_or(|wanted| wanted == value);
        is(&self.scope, &tally.scope)
            && is(&self.provider, &tally.lane.provider)
            && self.providers.as_ref().is_none_or(|providers| providers.contains(&tally.lane.provider))
            && (is(&self.account, &tally.lane.account) || tally.lane.account == ALL_STORED)
            && self.states.as_ref().is_none_or(|states| states.contains(&tally.state))
            && self.reasons.as_ref().is_none_or(|reasons| reasons.contains(&tally.reason))
    }

    fn names_groups(&self) -> bool {
        self.scope.is_some()
            || self.provider.is_some()
            || self.providers.is_some()
            || self.account.is_some()
            || self.states.is_some()
            || self.reasons.is_some()
    }
}

impl Ledger {
    /// The records of one page of [`list`](Self::list).
    pub async fn record_page(
        &self,
        filter: &Filter,
        order: Order,
        cursor: Option<TxId>,
        limit: usize,
    ) -> Result<RecordPage, Unavailable> {
        let mut ids = self.list(filter, order, cursor, limit).await?;
        let records = self.load_many(&ids).await?;
        let next = ids.last().copied().filter(|_| ids.len() == limit);
        let read: BTreeSet<TxId> = records.iter().map(|record| record.id).collect();
        ids.retain(|id| !read.contains(id));
        Ok(RecordPage { records, unreadable: ids, next })
    }

    /// Up to `limit` ids that come after `cursor` in the order.
    pub async fn list(
        &self,
        filter: &Filter,
        order: Order,
        cursor: Option<TxId>,
        limit: usize,
    ) -> Result<Vec<TxId>, Unavailable> {
        let mut window = Window {
            lowest: filter.created_from.map_or(0, |time| TxId::first_at(time).0),
            highest: filter.created_before.map_or(i64::MAX, |time| TxId::first_at(time).0 - 1),
            order,
            limit,
        };
        match (cursor, order) {
            (Some(cursor), Order::NewestFirst) => {
                window.highest = window.highest.min(cursor.0.saturating_sub(1))
            }
            (Some(cursor), Order::OldestFirst) => {
                window.lowest = window.lowest.max(cursor.0.saturating_add(1))
            }
            (None, _) => {}
        }
        let is_selective =
            filter.resource_id.is_some() || filter.trace_id.is_some() || !filter.labels.is_empty();
        let ids = if let Some(intent_id) = &filter.intent_id {
            let scopes = self.all_groups().await?.into_iter().map(|group| group.scope).collect();
            self.reader.tuples(&lists::page_by_intent(filter, scopes, intent_id, &window)).await?
        } else if is_selective || !filter.names_groups() {
            self.reader.tuples(&lists::page_by_value(filter, &window)).await?
        } else {
            self.list_by_group(filter, &window).await?
        };
        Ok(ids.into_iter().map(TxId).collect())
    }

    /// The counts say which groups exist. Each gives its first page, and the pages are merged.
    async fn list_by_group(&self, filter: &Filter, window: &Window) -> Result<Vec<i64>, Unavailable> {
        let mut groups = self.all_groups().await?;
        // An active group that was empty a moment ago may have a row by now.
        groups.retain(|group| filter.admits(group) && (group.count > 0 || group.state <= State::Verifying));
        if let Some(account) = &filter.account {
            for group in &mut groups {
                group.lane.account.clone_from(account);
            }
        }
        let mut ids: Vec<i64> = Vec::new();
        for pages in
            groups.chunks(GROUPS_PER_QUERY).filter_map(|groups| lists::pages_of_groups(groups, window))
        {
            ids.extend(self.reader.tuples::<i64>(&pages).await?);
            ids.sort_by_key(|id| if window.order == Order::NewestFirst { -id } else { *id });
            ids.dedup();
            ids.truncate(window.limit);
        }
        Ok(ids)
    }
}
