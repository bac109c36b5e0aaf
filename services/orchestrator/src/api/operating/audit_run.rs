//! An audit that outlives the call that starts it. Its progress goes to the ledger, so that any replica can tell how
//! it stands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use pubtx_contract::{Span, Time, fingerprint};
use pubtx_engine::Unavailable;
use pubtx_ledger::Filter;
use pubtx_proto as pb;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::api::errors::unavailable;
use crate::api::{Api, require_operator};
use crate::callers::Caller;

/// How long the call waits, so that a short audit has ended when it answers.
const PATIENCE: Duration = Duration::from_secs(2);
const BETWEEN_REPORTS: Duration = Duration::from_secs(5);
/// A run that has not reported for this long has gone with its replica.
const LONGEST_SILENCE: Span = Span::minutes(1);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct AuditRun {
    /// By the verdict's name.
    pub verdicts: BTreeMap<String, u64>,
    /// By the cause.
    pub skipped: BTreeMap<String, u64>,
    pub has_ended: bool,
    /// It stopped before its end.
    pub is_broken_off: bool,
    reported_at: i64,
}

/// A run is shown only to whoever started it, since its counts may be of providers that others do not oversee.
fn key(caller: &Caller, run: u64) -> u64 {
    fingerprint(["audit".as_bytes(), caller.name.as_bytes(), &run.to_be_bytes()])
}

impl Api {
    /// Gives the number of the run.
    pub async fn start_audit(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        request: pb::AuditTransactionsRequest,
    ) -> Result<u64, Status> {
        let (filter, number) = (self.filter_for_audit(caller, request).await?, fastrand::u64(..));
        let key = key(caller, number);
        self.report_run(key, AuditRun::default()).await.map_err(unavailable)?;
        let run = tokio::spawn(self.clone().run_audit(key, filter, caller.clone()));
        let _ = tokio::time::timeout(PATIENCE, run).await;
        Ok(number)
    }

    /// `None` for a run that is another's, or over a day old.
    pub async fn audit_run(&self, caller: &Caller, number: u64) -> Result<Option<AuditRun>, Status> {
        require_operator(caller)?;
        let reports = self.ledger.bulk_results(key(caller, number)).await.map_err(unavailable)?;
        let reports = reports.iter().filter_map(|report| serde_json::from_slice::<AuditRun>(report).ok());
        Ok(reports.max_by_key(|run| (run.has_ended, run.reported_at)).map(|mut run| {
            let silence = self.engine.now() - Time::from_millis(run.reported_at);
            run.is_broken_off |= !run.has_ended && silence > LONGEST_SILENCE;
            run
        }))
    }

    async fn run_audit(self: Arc<Self>, key: u64, filter: Filter, caller: Arc<Caller>) {
        let progress = Mutex::new(AuditRun::default());
        let reporting = async {
            loop {
                tokio::time::sleep(BETWEEN_REPORTS).await;
                let so_far = progress.lock().clone();
                let _ = self.report_run(key, so_far).await;
            }
        };
        let is_whole = tokio::select! {
            counted = self.count_audits(filter, &caller.name, &progress) => counted.is_ok(),
            () = self.closing.cancelled() => false,
            () = reporting => false,
        };
        let last = AuditRun { has_ended: is_whole, is_broken_off: !is_whole, ..progress.into_inner() };
        // If this fails, its silence says that it is over.
        let _ = self.report_run(key, last).await;
    }

    async fn count_audits(
        &self,
        filter: Filter,
        by: &str,
        progress: &Mutex<AuditRun>,
    ) -> Result<(), Unavailable> {
        let mut reports = self.audits(filter, Some(by)).boxed();
        while let Some((_, report)) = reports.try_next().await? {
            let mut run = progress.lock();
            let count = match report {
                Ok(report) => run.verdicts.entry(report.audited.verdict.name().to_owned()),
                Err(cause) => run.skipped.entry(cause.to_owned()),
            };
            *count.or_default() += 1;
        }
        Ok(())
    }

    async fn report_run(&self, key: u64, run: AuditRun) -> Result<(), Unavailable> {
        let now = self.engine.now();
        let report =
            serde_json::to_vec(&AuditRun { reported_at: now.as_millis(), ..run }).unwrap_or_default();
        self.ledger.add_bulk_result(key, now, report).await
    }
}
