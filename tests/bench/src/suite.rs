//! Comparisons within one run, since times drift between runs and machines.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use clap::ValueEnum;
use pubtx_contract::Span;
use pubtx_mock::{Fault, Kind, LISTED_PROFILE, Script};
use pubtx_proto as pb;

use crate::fill;
use pubtx_rig::{Load, check_provider};

use pubtx_rig::{PROVIDER, Rig, Setup};

/// Each side of a throughput ratio runs this often, turn about, and its median counts.
pub const ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Comparison {
    All,
    /// A million transactions in the ledger: throughput, lists, counts and the overview
    LargeLedger,
    /// Ten million against a million, while retention runs; it needs 12 GB of disk, and `all` leaves it out
    Growth,
    /// Every trace exported, against none
    Traces,
    /// A provider that takes 200 ms, against the ideal rate; and memory with 10,000 sends in flight
    SlowProvider,
    /// Memory while 200,000 intents drain, against 20,000
    Backlog,
    /// Memory while 10,000 holds are resolved at once, against 1,000
    BulkResolve,
    /// Payloads of 1 MiB, against 100 KiB
    Payload,
    /// Requests per resolved unknown with shared scans, against without
    Reconcile,
    /// CPU with nothing to do
    Idle,
    /// A million that wait, how promptly steps go, a batch against single calls, and a 1 GiB file
    Publications,
    /// 100,000 stored accounts, load spread over 10,000, and a tenant beside one that is stalled
    Accounts,
}

pub struct Suite<'a> {
    pub program: &'a Path,
    pub folder: &'a Path,
    pub time: Duration,
    pub percent: usize,
    pub as_json: bool,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

impl Suite<'_> {
    pub async fn run(&self, wanted: &[Comparison]) -> anyhow::Result<()> {
        for comparison in Comparison::value_variants().iter().filter(|one| {
            wanted.contains(one) || (wanted.contains(&Comparison::All) && **one != Comparison::Growth)
        }) {
            match comparison {
                Comparison::All => {}
                Comparison::LargeLedger => self.large_ledger().await?,
                Comparison::Growth => self.growth().await?,
                Comparison::Traces => self.traces().await?,
                Comparison::SlowProvider => self.slow_provider().await?,
                Comparison::Backlog => self.backlog().await?,
                Comparison::BulkResolve => self.bulk_resolve().await?,
                Comparison::Payload => self.payload().await?,
                Comparison::Reconcile => self.reconcile().await?,
                Comparison::Idle => self.idle().await?,
                Comparison::Publications => self.publications().await?,
                Comparison::Accounts => self.accounts().await?,
            }
        }
        Ok(())
    }

    pub fn report(&self, what: &str, figure: f64, against: f64) -> anyhow::Result<()> {
        let ratio = figure / against;
        let line = if self.as_json {
            serde_json::json!({ "what": what, "figure": figure, "against": against, "ratio": ratio })
                .to_string()
        } else {
            format!("{what:<66} {figure:>9.2} {against:>9.2}   ratio {ratio:.2}")
        };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }

    pub fn scaled(&self, count: usize) -> usize {
        count * self.percent / 100
    }

    pub fn usual_load(&self) -> Load {
        Load { in_flight: 64, payload_bytes: 1024, time: self.time, stored_accounts: 0, ramp: Duration::ZERO }
    }

    pub async fn rig(&self, setup: Setup) -> anyhow::Result<Rig> {
        Rig::start(self.program, self.folder, setup).await
    }

    /// The median rates of `rig`, and of a fresh default one.
    pub async fn rates_beside_default(&self, rig: &Rig) -> anyhow::Result<(f64, f64, Option<f64>)> {
        let (mut rates, mut default_rates, mut spans) = (Vec::new(), Vec::new(), None);
        for _ in 0..ROUNDS {
            let figures = self.usual_load().warm_up_and_run(rig).await?;
            rates.push(figures.jobs_per_s);
            spans = figures.spans_per_job.into_iter().chain(spans).reduce(f64::min);
            default_rates.push(
                self.usual_load().warm_up_and_run(&self.rig(Setup::default()).await?).await?.jobs_per_s,
            );
        }
        Ok((median(rates), median(default_rates), spans))
    }

    async fn traces(&self) -> anyhow::Result<()> {
        let (rate, untraced_rate, spans) =
            self.rates_beside_default(&self.rig(Setup { traces: true, ..Setup::default() }).await?).await?;
        self.report("jobs/s: every trace exported, against none", rate, untraced_rate)?;
        self.report("spans per job: arrived, against made", spans.unwrap_or(0.0), 6.0)
    }

    async fn slow_provider(&self) -> anyhow::Result<()> {
        let latency = Span::millis(200);
        let rig = self.rig(Setup { latency, ..Setup::default() }).await?;
        // Callers that start together stay together, and then wait for the CPU in every round.
        for (ramp, callers) in [(Duration::ZERO, "512 in flight"), (latency.to_std(), "512 that start apart")]
        {
            let (load, mut rates) = (Load { in_flight: 512, ramp, ..self.usual_load() }, Vec::new());
            for _ in 0..ROUNDS {
                rates.push(load.warm_up_and_run(&rig).await?.jobs_per_s);
            }
            self.report(
                &format!("jobs/s: a 200 ms create, {callers}, against the ideal"),
                median(rates),
                512.0 / 0.2,
            )?;
        }
        let [many, few] = [self.scaled(10_000), self.scaled(1000)];
        let what = format!("peak MiB: {many} sends in flight, against {few}");
        self.report(&what, self.hold_sends(many).await?, self.hold_sends(few).await?)
    }

    /// The peak memory of a server whose provider has received `count` creates before it answers the first.
    async fn hold_sends(&self, count: usize) -> anyhow::Result<f64> {
        let latency = Span::seconds(2) + Span::millis(count as i64);
        let rig = self
            .rig(Setup { latency, settings: format!("limits.concurrency = {count}\n"), ..Setup::default() })
            .await?;
        fill::with_intents(&rig, count).await?;
        rig.drained().await?;
        let creates = rig.provider.received(Kind::Create);
        let spread = creates.first().zip(creates.last()).map(|(first, last)| last.at - first.at);
        anyhow::ensure!(spread < Some(latency.to_std()), "the {count} sends were not all in flight at once");
        check_provider(&rig, count)?;
        Ok(rig.server()?.peak_rss_mib().unwrap_or(f64::NAN))
    }

    async fn backlog(&self) -> anyhow::Result<()> {
        let counts = [self.scaled(200_000), self.scaled(20_000)];
        let [large, small] = [self.drain(counts[0]).await?, self.drain(counts[1]).await?];
        self.report(&format!("peak MiB: draining {}, against {}", counts[0], counts[1]), large.0, small.0)?;
        self.report(
            &format!("seconds to serve after kill -9: {} queued, against {}", counts[0], counts[1]),
            large.1,
            small.1,
        )
    }

    /// The peak memory of a server that drains a backlog, and the seconds that it took to start on it.
    async fn drain(&self, count: usize) -> anyhow::Result<(f64, f64)> {
        let mut rig = self.rig(Setup::default()).await?;
        fill::set_paused(&rig, true).await?;
        fill::with_intents(&rig, count).await?;
        let start = rig.restart().await?;
        fill::set_paused(&rig, false).await?;
        rig.drained().await?;
        check_provider(&rig, count)?;
        Ok((rig.server()?.peak_rss_mib().unwrap_or(f64::NAN), start.as_secs_f64()))
    }

    async fn bulk_resolve(&self) -> anyhow::Result<()> {
        let [many, few] = [self.scaled(10_000), self.scaled(1000)];
        let what = format!("peak MiB: resolving {many} holds, against {few}");
        self.report(&what, self.close_holds(many).await?, self.close_holds(few).await?)
    }

    /// The peak memory of a server that closes `count` holds in one call.
    async fn close_holds(&self, count: usize) -> anyhow::Result<f64> {
        let mut rig = self.rig(Setup::default()).await?;
        fill::with_history(&mut rig, count, 1).await?;
        let request = pb::BulkResolveTransactionsRequest {
            filter: Some(pb::TransactionFilter { provider: PROVIDER.into(), ..Default::default() }),
            action: pb::resolve_transaction_request::Action::Close.into(),
            note: "bench".into(),
            ..Default::default()
        };
        let mut service = rig.server()?.client.operator_service();
        let (mut stream, mut closed) = (service.bulk_resolve_transactions(request).await?.into_inner(), 0);
        while let Some(progress) = stream.message().await? {
            closed = progress.resolved_count;
        }
        anyhow::ensure!(closed >= count as i64, "only {closed} of {count} holds were closed");
        Ok(rig.server()?.peak_rss_mib().unwrap_or(f64::NAN))
    }

    async fn payload(&self) -> anyhow::Result<()> {
        let run = async |payload_bytes| {
            Load { in_flight: 4, payload_bytes, time: self.time / 2, ..self.usual_load() }
                .warm_up_and_run(&self.rig(Setup::default()).await?)
                .await
        };
        let (large, small) = (run(1 << 20).await?, run(100 << 10).await?);
        self.report("p50 ms: 1 MiB, against 100 KiB (10.24 times the size)", large.p50_ms, small.p50_ms)?;
        self.report(
            "peak MiB: 1 MiB, against 100 KiB",
            large.peak_rss_mib.unwrap_or(f64::NAN),
            small.peak_rss_mib.unwrap_or(f64::NAN),
        )
    }

    async fn reconcile(&self) -> anyhow::Result<()> {
        let count = self.scaled(1000);
        // A path with the key in it is one that no two transactions can share. The mock ignores the query.
        let unshared = LISTED_PROFILE.replace("/posts\"\nitems", "/posts?unshared={key}\"\nitems");
        let (shared, unshared) = (
            self.requests_per_unknown(LISTED_PROFILE, count).await?,
            self.requests_per_unknown(&unshared, count).await?,
        );
        self.report(
            &format!("lookup requests per unknown, of {count}: shared, against not"),
            shared,
            unshared,
        )
    }

    /// An outage in which every create is lost, half of them after being stored.
    async fn requests_per_unknown(&self, profile: &str, count: usize) -> anyhow::Result<f64> {
        let profile = profile.replace("timeout = \"2s\"", "timeout = \"30s\"");
        let rig = self
            .rig(Setup { profile, settings: "breaker.failures = 100000\n".into(), ..Setup::default() })
            .await?;
        rig.provider.script(
            "bench",
            Script::creates([Fault::LoseResponse, Fault::LoseRequest].into_iter().cycle().take(count)),
        );
        fill::with_intents(&rig, count).await?;
        rig.drained().await?;
        let requests = rig.provider.received(Kind::Lookup).len();
        check_provider(&rig, count).map(|()| requests as f64 / count as f64)
    }

    async fn idle(&self) -> anyhow::Result<()> {
        self.report_idle_cpu("CPU seconds while idle", &self.rig(Setup::default()).await?).await
    }

    pub async fn report_idle_cpu(&self, what: &str, rig: &Rig) -> anyhow::Result<()> {
        let before = rig.server()?.cpu_seconds();
        tokio::time::sleep(2 * self.time).await;
        let used = rig.server()?.cpu_seconds().zip(before).map_or(f64::NAN, |(after, before)| after - before);
        self.report(&format!("{what}, against the seconds that passed"), used, 2.0 * self.time.as_secs_f64())
    }
}
