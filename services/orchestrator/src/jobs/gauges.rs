//! Reads the gauges off the ledger and the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use opentelemetry::KeyValue;
use pubtx_engine::{ALL_STORED, Unavailable};
use pubtx_ledger::Order;
use pubtx_machine::Verdict;
use pubtx_proto as pb;

use crate::api::{Api, held_at};
use pubtx_words as words;

use crate::telemetry::{Metrics, Reading, dropped_lines};

/// A scrape has to say that the ledger is down, not wait for it.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) async fn read(api: &Api, metrics: &Metrics) {
    for provider in api.config().providers.keys() {
        metrics.start_counters(provider);
    }
    let now = api.engine.now();
    let mut readings = vec![
        ("pubtx.serving", flag(api.engine.is_serving()), vec![]),
        ("pubtx.restore_mode", flag(api.engine.restore_mode().is_some()), vec![]),
        ("pubtx.reload_refused", flag(!api.reloaded.lock().problem.is_empty()), vec![]),
        ("pubtx.open_lanes", api.engine.open_lanes() as f64, vec![]),
        ("pubtx.ledger_commits", api.ledger.commits() as f64, vec![]),
        ("pubtx.log_lines_dropped", dropped_lines() as f64, vec![]),
    ];
    for lane in api.engine.account_statuses().into_iter().filter(|lane| !lane.is_stored) {
        let labels =
            vec![KeyValue::new("provider", lane.id.provider), KeyValue::new("account", lane.id.account)];
        readings.push(("pubtx.breaker_open", flag(lane.is_breaker_open), labels.clone()));
        readings.push(("pubtx.secret_problem", flag(lane.secret_problem.is_some()), labels.clone()));
        readings.push(("pubtx.paused", flag(lane.is_paused), labels));
    }
    for (name, provider) in &api.config().providers {
        let days = provider
            .provider
            .profile()
            .provenance
            .expires_at()
            .map(|expiry| (expiry - now).as_seconds_f64() / 86_400.0);
        readings.extend(
            days.map(|days| {
                ("pubtx.contract_expiry_days", days, vec![KeyValue::new("provider", name.clone())])
            }),
        );
    }
    let _ = tokio::time::timeout(PATIENCE, read_ledger(api, &mut readings)).await;
    metrics.gauges.set(readings);
}

fn flag(is_on: bool) -> f64 {
    u8::from(is_on).into()
}

async fn read_ledger(api: &Api, readings: &mut Vec<Reading>) -> Result<(), Unavailable> {
    let status = api.overview().await.map_err(|status| Unavailable(status.message().into()))?;
    for count in status.counts.iter().filter(|count| count.phase() == pb::Phase::Held) {
        let labels = [
            ("provider", &*count.provider),
            ("account", &count.target_account),
            ("state", count.state().name()),
            ("reason", count.reason().name()),
        ];
        readings.push((
            "pubtx.held",
            count.count as f64,
            labels.map(|(key, value)| KeyValue::new(key, value.to_owned())).into(),
        ));
    }
    let config = api.config();
    // A stored account has no series of its own.
    let has_series: BTreeSet<_> = config
        .providers
        .iter()
        .flat_map(|(name, provider)| config.pausable(provider).map(move |account| (name, account)))
        .collect();
    for (account, [active, ..]) in words::accounts_with_counts(&status)
        .filter(|(account, _)| has_series.contains(&(&account.provider, &account.target_account)))
    {
        let labels = vec![
            KeyValue::new("provider", account.provider.clone()),
            KeyValue::new("account", account.target_account.clone()),
        ];
        if account.target_account == ALL_STORED {
            readings.push(("pubtx.paused", flag(account.pause_time.is_some()), labels.clone()));
            readings.push(("pubtx.stored_accounts", account.stored_count as f64, labels[..1].to_vec()));
            readings.push((
                "pubtx.accounts_needing_credential",
                account.needs_credential_count as f64,
                labels[..1].to_vec(),
            ));
        }
        readings.push(("pubtx.backlog", active as f64, labels));
    }
    for name in api.config().providers.keys() {
        let oldest = api.ledger.list(&held_at(name), Order::OldestFirst, None, 1).await?.pop();
        let age = oldest.map_or(0.0, |id| (api.engine.now() - id.created_at()).as_seconds_f64());
        readings.push(("pubtx.oldest_held_age_seconds", age, vec![KeyValue::new("provider", name.clone())]));
    }
    // A zero lets an alert end, and shows that the series exists.
    let kinds = || Verdict::ALL.iter().filter(|verdict| verdict.is_finding());
    let mut findings: BTreeMap<_, _> = config
        .providers
        .keys()
        .flat_map(|name| kinds().map(move |verdict| ((name.clone(), *verdict), 0)))
        .collect();
    findings.extend(
        api.ledger
            .finding_counts()
            .await?
            .into_iter()
            .map(|(provider, verdict, count)| ((provider, verdict), count)),
    );
    for ((provider, verdict), count) in findings {
        readings.push((
            "pubtx.open_audit_findings",
            count as f64,
            vec![KeyValue::new("provider", provider), KeyValue::new("verdict", verdict.name())],
        ));
    }
    for name in config.webhooks.keys() {
        let (backlog, lag) = super::webhook::lag(api, name).await?;
        readings.push((
            "pubtx.webhook_backlog",
            backlog as f64,
            vec![KeyValue::new("webhook", name.clone())],
        ));
        readings.push((
            "pubtx.webhook_lag_seconds",
            lag.as_seconds_f64(),
            vec![KeyValue::new("webhook", name.clone())],
        ));
    }
    readings.push(("pubtx.ledger_size_bytes", api.ledger.size_in_bytes().await? as f64, vec![]));
    Ok(())
}
