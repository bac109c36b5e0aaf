//! Pages of ids. Each is a short walk along an index, however large the ledger is.

use std::collections::BTreeSet;

use pubtx_engine::ALL_STORED;
use sea_orm::ColumnTrait;
use sea_orm::sea_query::{Expr, ExprTrait, Query, SelectStatement, UnionType};

use super::records::ids;
use super::{constant, has_feature, unindexed, unindexed_text};
use crate::entities::label;
use crate::entities::transaction::{Column, Entity};
use crate::format::HAS_STORED_ACCOUNT;
use crate::{Filter, Order, Tally};

/// The ids that a page may come from, and how it is cut.
pub(crate) struct Window {
    pub lowest: i64,
    pub highest: i64,
    pub order: Order,
    pub limit: usize,
}

impl Window {
    fn cut(&self, query: &mut SelectStatement, id: Expr) -> SelectStatement {
        let order = if self.order == Order::NewestFirst { sea_orm::Order::Desc } else { sea_orm::Order::Asc };
        query
            .and_where(id.clone().between(self.lowest, self.highest))
            .order_by_expr(id, order)
            .limit(self.limit as u64)
            .take()
    }
}

/// The transactions with a label, found by its index.
pub(super) fn labelled(digest: i64) -> SelectStatement {
    Query::select()
        .expr(label::Column::Id.into_expr())
        .from(label::Entity)
        .cross_join(Entity)
        .and_where(has_label(digest))
        .take()
}

fn has_label(digest: i64) -> Expr {
    label::Column::Digest.eq(digest).and(label::Column::Id.into_expr().eq(Column::Id.into_expr()))
}

/// Walks the index of the resource id, the trace id, a label or the id, and tests the rest of the filter.
pub(crate) fn page_by_value(filter: &Filter, window: &Window) -> SelectStatement {
    let mut labels = filter.label_digests();
    let (mut query, id) = if filter.resource_id.is_some() || filter.trace_id.is_some() {
        (ids(), unindexed(Column::Id))
    } else if let Some(digest) = labels.next() {
        (labelled(digest), label::Column::Id.into_expr())
    } else {
        (ids(), Column::Id.into_expr())
    };
    window.cut(restrict(&mut query, filter, labels), id)
}

/// Goes by the index of identities, once for each scope.
pub(crate) fn page_by_intent(
    filter: &Filter,
    scopes: BTreeSet<String>,
    intent_id: &str,
    window: &Window,
) -> SelectStatement {
    let mut query = ids();
    query.and_where(Column::Scope.is_in(scopes)).and_where(Column::IntentId.eq(intent_id));
    window.cut(restrict(&mut query, filter, filter.label_digests()), unindexed(Column::Id))
}

/// Tests these labels, and the filter's texts, states and reasons, on the rows that the query's own index gives.
pub(super) fn restrict<'a>(
    query: &'a mut SelectStatement,
    filter: &Filter,
    labels: impl Iterator<Item = i64>,
) -> &'a mut SelectStatement {
    for digest in labels {
        query.and_where(Expr::exists(
            Query::select().expr(constant(1)).from(label::Entity).and_where(has_label(digest)).take(),
        ));
    }
    let texts = [
        (Column::ResourceId.into_expr(), &filter.resource_id),
        (Column::TraceId.into_expr(), &filter.trace_id),
        (unindexed_text(Column::Scope), &filter.scope),
        (unindexed_text(Column::Provider), &filter.provider),
    ];
    for (column, wanted) in texts {
        query.and_where_option(wanted.as_deref().map(|wanted| column.eq(wanted)));
    }
    query.and_where_option(filter.account.as_deref().map(|account| match account {
        ALL_STORED => has_feature(HAS_STORED_ACCOUNT),
        account => unindexed_text(Column::Account).eq(account),
    }));
    query.and_where_option(
        filter.providers.clone().map(|providers| unindexed_text(Column::Provider).is_in(providers)),
    );
    let states = filter.states.as_ref().map(|states| states.iter().map(|state| constant(*state as i64)));
    let reasons =
        filter.reasons.as_ref().map(|reasons| reasons.iter().map(|reason| constant(*reason as i64)));
    query.and_where_option(states.map(|states| unindexed(Column::State).is_in(states)));
    query.and_where_option(reasons.map(|reasons| unindexed(Column::Reason).is_in(reasons)))
}

/// The first page of each group, unmerged. `None` for no groups.
pub(crate) fn pages_of_groups(groups: &[Tally], window: &Window) -> Option<SelectStatement> {
    let page = |group: &Tally| {
        let is_account = match &*group.lane.account {
            ALL_STORED => has_feature(HAS_STORED_ACCOUNT),
            account => Column::Account.eq(account),
        };
        let is_in_group = (Column::State.into_expr().eq(constant(group.state as i64)))
            .and(Column::Reason.into_expr().eq(constant(group.reason as i64)))
            .and(Column::Provider.eq(&group.lane.provider))
            .and(is_account)
            .and(Column::Scope.eq(&group.scope));
        let page = window.cut(ids().and_where(is_in_group), Column::Id.into_expr());
        Query::select().column("id").from_subquery(page, "page").take()
    };
    groups.iter().map(page).reduce(|mut pages, page| pages.union(UnionType::All, page).take())
}
