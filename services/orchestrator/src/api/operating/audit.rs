//! Reading verified resources again, when asked or on a schedule, and listing what that found.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{Stream as Results, StreamExt, TryStreamExt, stream};
use pubtx_contract::{Series, Time};
use pubtx_engine::{ALL_STORED, AuditReport, LaneId, Record, RecordPage, Store, TxId, Unavailable};
use pubtx_ledger::{Filter, Order};
use pubtx_machine::{Audited, Event, State};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, Stream, page_token, require_actor, require_actor_at, require_operator, view, wire};
use crate::callers::Caller;

const PAGE: usize = 50;
/// Few, so that an audit leaves most of an account's capacity to publishing.
const AT_ONCE: usize = 4;
/// CLOSED is here since a resource whose difference an operator accepted is published too.
const PUBLISHED: [State; 2] = [State::Verified, State::Closed];
const FINDINGS: &str = "findings";

pub(super) type Report = Result<AuditReport, &'static str>;

impl Api {
    pub async fn audit(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        request: pb::AuditTransactionsRequest,
    ) -> Result<Stream<pb::AuditTransactionsResponse>, Status> {
        let (filter, caller) = (self.filter_for_audit(caller, request).await?, caller.clone());
        self.stream(|api, sink| async move {
            let mut reports = api.audits(filter, Some(&caller.name)).map_err(unavailable).boxed();
            while let Some((record, report)) = reports.try_next().await? {
                let result = Some(api.result_for(&caller, &record, report).await?);
                let _ = sink.send(Ok(pb::AuditTransactionsResponse { result })).await;
            }
            Ok(())
        })
    }

    /// An audit under a mistyped name would find nothing wrong, so each name has to be known.
    pub(super) async fn filter_for_audit(
        &self,
        caller: &Caller,
        request: pb::AuditTransactionsRequest,
    ) -> Result<Filter, Status> {
        require_actor(caller)?;
        let filter = self.filter(caller, request.filter.unwrap_or_default())?;
        if let Some(provider) = &filter.provider {
            require_actor_at(caller, provider)?;
            self.config().provider(provider)?;
        }
        self.require_known_account(caller, &filter).await?;
        let any = || Filter { providers: filter.providers.clone(), ..Filter::default() };
        for (field, id, alone) in [
            (
                "filter.publish_intent_id",
                &filter.intent_id,
                Filter { intent_id: filter.intent_id.clone(), ..any() },
            ),
            (
                "filter.provider_resource_id",
                &filter.resource_id,
                Filter { resource_id: filter.resource_id.clone(), ..any() },
            ),
            ("filter.trace_id", &filter.trace_id, Filter { trace_id: filter.trace_id.clone(), ..any() }),
        ] {
            if let Some(id) = id
                && self
                    .ledger
                    .list(&alone, Order::NewestFirst, None, 1)
                    .await
                    .map_err(unavailable)?
                    .is_empty()
            {
                return Err(invalid(field, format!("{id:?} is not that of any transaction")));
            }
        }
        Ok(filter)
    }

    async fn require_known_account(&self, caller: &Caller, filter: &Filter) -> Result<(), Status> {
        let Some(account) = filter.account.as_ref().filter(|name| *name != ALL_STORED) else { return Ok(()) };
        let mut providers = Vec::from_iter(self.config().providers.keys().cloned());
        providers.retain(|name| caller.oversees(name) && filter.provider.iter().all(|only| only == name));
        for provider in providers {
            let lane = LaneId { provider, account: account.clone() };
            if self.engine.load_account(&lane).await.map_err(unavailable)?.is_some() {
                return Ok(());
            }
        }
        Err(invalid("filter.target_account", format!("{account:?} is not an account")))
    }

    /// Audits the published creates that match, as the stream is read. `by` is `None` on a schedule.
    pub(crate) fn audits<'a>(
        &'a self,
        mut filter: Filter,
        by: Option<&'a str>,
    ) -> impl Results<Item = Result<(Record, Report), Unavailable>> + 'a {
        let began = self.engine.now();
        filter.states.get_or_insert(PUBLISHED.into()).retain(|state| PUBLISHED.contains(state));
        // Leave out what is accepted from now on, or an audit of a busy server would never end.
        filter.created_before =
            Some(filter.created_before.map_or(began + pubtx_contract::Span::TICK, |time| time.min(began)));
        // A step's name stands for its revisions too, or an audit of a replaced file would pass over the live one.
        let (step, first) = (filter.intent_id.clone(), (filter, Some(None), 0));
        let pages = stream::try_unfold(first, move |(mut filter, cursor, mut revisions)| {
            let revision = step.as_deref().map(|step| Series::Revision.next(step, revisions));
            async move {
                if cursor.is_none() {
                    let alone = Filter { intent_id: revision, ..Filter::default() };
                    if alone.intent_id.is_none()
                        || self.ledger.list(&alone, Order::OldestFirst, None, 1).await?.is_empty()
                    {
                        return Ok(None);
                    }
                    filter.intent_id = alone.intent_id;
                    revisions += 1;
                }
                let RecordPage { mut records, next, .. } =
                    self.ledger.record_page(&filter, Order::OldestFirst, cursor.flatten(), PAGE).await?;
                records.retain(|record| {
                    record.head.intent.change.is_none() && record.transaction.is_published()
                });
                let groups = Vec::from_iter(records.chunks(AT_ONCE).map(<[Record]>::to_vec));
                Ok(Some((stream::iter(groups).map(Ok), (filter, next.map(Some), revisions))))
            }
        });
        // A whole group finishes before any of it is reported. An audit that was suspended halfway, waiting for a
        // slow reader, could otherwise block the ledger's writer.
        let audit_group = move |group: Vec<Record>| {
            try_join_all(group.into_iter().map(move |record| self.audit_one(record, began, by)))
        };
        pages
            .try_flatten()
            .and_then(audit_group)
            .map_ok(|reports| stream::iter(reports).map(Ok))
            .try_flatten()
    }

    pub(super) async fn audit_one(
        &self,
        mut record: Record,
        began: Time,
        by: Option<&str>,
    ) -> Result<(Record, Report), Unavailable> {
        let report = self.engine.audit(&record, began).await?;
        let Ok(AuditReport { audited, .. }) = &report else { return Ok((record, report)) };
        let open = self.ledger.finding(record.id).await?;
        let is_last_word = open.is_none_or(|open| audited.verdict.replaces(open.audited.verdict));
        let is_news = is_last_word && self.ledger.record_audit(&record, audited, self.engine.now()).await?;
        if is_last_word {
            record.finding = audited.found(self.engine.now());
        }
        // A scheduled audit notes only a new verdict, or it would fill the history with the same line.
        if is_news || by.is_some() {
            let Audited { verdict, detail, .. } = audited.clone();
            let event = Event::Audited { verdict, detail, by: by.unwrap_or("the schedule").to_owned() };
            self.ledger.note(&record, self.engine.now(), &[event]).await?;
        }
        if is_news && audited.verdict.is_finding() {
            let (provider, verdict) = (&record.head.intent.provider, audited.verdict.name());
            tracing::warn!(transaction_id = %record.id, provider, verdict, "an audit has found something");
            if let Some(metrics) = &self.telemetry.metrics {
                metrics.audit_finding(provider, audited.verdict, 1);
            }
        }
        Ok((record, report))
    }

    pub(super) async fn result_for(
        &self,
        caller: &Caller,
        record: &Record,
        report: Report,
    ) -> Result<pb::AuditResult, Status> {
        let lookup_unfinished = report.as_ref().is_ok_and(|report| report.is_lookup_unfinished);
        let (verdict, detail, mut differences) = match report {
            Ok(AuditReport { audited, differences, .. }) => {
                (audited.verdict as i32, audited.detail, differences)
            }
            Err(cause) => (pb::audit_result::Verdict::Skipped.into(), cause.to_owned(), Vec::new()),
        };
        if !caller.may_see_payload(record) {
            differences.clear();
        }
        if !differences.is_empty() {
            self.record_viewing(caller, record, None).await?;
        }
        Ok(pb::AuditResult {
            transaction: Some(self.shown_in_brief(caller, record).await?),
            verdict,
            detail,
            audit_time: Some(wire::timestamp(self.engine.now())),
            differences: differences.into_iter().map(view::check).collect(),
            lookup_unfinished,
        })
    }

    pub async fn findings(
        &self,
        caller: &Caller,
        request: pb::ListAuditFindingsRequest,
    ) -> Result<pb::ListAuditFindingsResponse, Status> {
        require_operator(caller)?;
        let before = match &*request.page_token {
            "" => i64::MAX,
            token => page_token::decode(token, FINDINGS)
                .ok_or_else(|| invalid("page_token", "is not from this list"))?,
        };
        let page = self
            .ledger
            .findings(caller.role.providers.as_deref(), TxId(before), PAGE)
            .await
            .map_err(unavailable)?;
        let records = self
            .ledger
            .load_many(&Vec::from_iter(page.iter().map(|finding| finding.id)))
            .await
            .map_err(unavailable)?;
        let next =
            page.last().filter(|_| page.len() == PAGE).map(|last| page_token::encode(last.id.0, FINDINGS));
        let mut findings = Vec::new();
        for finding in page {
            let Some(record) = records.iter().find(|record| record.id == finding.id) else { continue };
            findings.push(pb::AuditResult {
                transaction: Some(self.shown_in_brief(caller, record).await?),
                ..view::finding(finding)
            });
        }
        Ok(pb::ListAuditFindingsResponse { findings, next_page_token: next.unwrap_or_default() })
    }
}
