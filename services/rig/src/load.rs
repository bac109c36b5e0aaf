//! Closed-loop load, bounded in time and count, and judged by what the provider holds.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures_util::future::try_join_all;
use pubtx_client::Outcome;
use pubtx_proto as pb;
use serde::Serialize;

use crate::collector::Collector;
use crate::mock_setup::post;
use crate::progress::progress;
use crate::rig::{PROVIDER, Rig, ServerProcess, cpu_seconds};

/// The provider keeps every post in memory.
const MAX_TOTAL_BYTES: usize = 2 << 30;
const MAX_JOBS: usize = 1_000_000;
const PATIENCE: Duration = Duration::from_secs(120);
const ID_LENGTH: usize = 32;
/// Random, so that no compression flatters the ledger's size.
static PADDING: LazyLock<String> =
    LazyLock::new(|| std::iter::repeat_with(fastrand::alphanumeric).take(pb::MAX_PAYLOAD_BYTES).collect());

#[derive(Clone, Copy)]
pub struct Load {
    pub in_flight: usize,
    pub payload_bytes: usize,
    pub time: Duration,
    /// The load is spread at random over this many, or with none goes to the config's account.
    pub stored_accounts: usize,
    /// The callers start evenly over this time.
    pub ramp: Duration,
}

#[derive(Serialize)]
pub struct Figures {
    pub verified: usize,
    pub jobs_per_s: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub commits_per_job: f64,
    pub ledger_bytes_per_job: f64,
    pub server_cpu_us_per_job: Option<f64>,
    pub bench_cpu_us_per_job: Option<f64>,
    pub peak_rss_mib: Option<f64>,
    pub spans_per_job: Option<f64>,
}

/// Running totals, of which a run takes the difference.
struct Meters {
    commits: f64,
    ledger_bytes: f64,
    server_cpu: Option<f64>,
    bench_cpu: Option<f64>,
}

impl Meters {
    async fn read(rig: &Rig) -> anyhow::Result<Self> {
        let (server_cpu, bench_cpu) =
            (rig.servers.iter().map(ServerProcess::cpu_seconds).sum(), cpu_seconds(std::process::id()));
        let commits =
            try_join_all(rig.servers.iter().map(|server| server.metric("pubtx_ledger_commits_total")))
                .await?;
        let ledger_bytes = rig.server()?.metric("pubtx_ledger_size_bytes").await?;
        Ok(Self { commits: commits.iter().sum(), ledger_bytes, server_cpu, bench_cpu })
    }
}

/// Its intent id is random, which is the hardest kind for the ledger's index.
pub fn job(payload_bytes: usize) -> pb::PublishRequest {
    let id = format!("{:032x}", fastrand::u128(..));
    let padding =
        PADDING.get(..payload_bytes.saturating_sub(r#"{"text":""}"#.len() + ID_LENGTH)).unwrap_or_default();
    post(PROVIDER, "bench", &id, &(id.clone() + padding))
}

pub fn tenant(number: usize) -> String {
    format!("tenant-{number}")
}

/// Checks that the provider holds one post for each of `count` intents, and makes it forget them.
pub fn check_provider(rig: &Rig, count: usize) -> anyhow::Result<()> {
    let posts = rig.provider.posts();
    let intents: HashSet<_> =
        posts.iter().filter_map(|post| Some(post.field("text")?.get(..ID_LENGTH)?.to_owned())).collect();
    ensure!(
        posts.len() == count && intents.len() == count,
        "{count} intents left {} posts, for {} of them",
        posts.len(),
        intents.len()
    );
    rig.provider.reset();
    Ok(())
}

impl Load {
    pub async fn warm_up_and_run(self, rig: &Rig) -> anyhow::Result<Figures> {
        // Replicas take a heartbeat or two to share the account's limits.
        let least = if rig.servers.len() > 1 { Duration::from_secs(3) } else { Duration::ZERO };
        Self { time: least.max(self.time / 5), ..self }.run(rig, "warming up").await?;
        self.run(rig, "publishing").await
    }

    async fn run(self, rig: &Rig, label: &str) -> anyhow::Result<Figures> {
        let (before, spans_before) = (Meters::read(rig).await?, rig.collector.as_ref().map(Collector::spans));
        let (mut latencies, elapsed) = self.publish(rig, label).await?;
        let after = Meters::read(rig).await?;
        if rig.collector.is_some() {
            tokio::time::sleep(Duration::from_millis(600)).await;
        }
        let (verified, spans) =
            (latencies.len(), rig.collector.as_ref().map(Collector::spans).zip(spans_before));
        check_provider(rig, verified)?;
        latencies.sort_unstable();
        let percentile = |share: usize| {
            latencies.get(verified * share / 100).map_or(0.0, |latency| latency.as_secs_f64() * 1000.0)
        };
        let per_job = |total: f64| total / verified.max(1) as f64;
        let micros = |after: Option<f64>, before: Option<f64>| Some(per_job((after? - before?) * 1e6));
        Ok(Figures {
            verified,
            jobs_per_s: verified as f64 / elapsed.as_secs_f64(),
            p50_ms: percentile(50),
            p90_ms: percentile(90),
            p99_ms: percentile(99),
            commits_per_job: per_job(after.commits - before.commits),
            ledger_bytes_per_job: per_job(after.ledger_bytes - before.ledger_bytes),
            server_cpu_us_per_job: micros(after.server_cpu, before.server_cpu),
            bench_cpu_us_per_job: micros(after.bench_cpu, before.bench_cpu),
            peak_rss_mib: rig.servers.iter().map(ServerProcess::peak_rss_mib).sum(),
            spans_per_job: spans.map(|(after, before)| per_job((after - before) as f64)),
        })
    }

    /// The time includes waiting for the last calls.
    async fn publish(self, rig: &Rig, label: &str) -> anyhow::Result<(Vec<Duration>, Duration)> {
        let (began, bar) = (Instant::now(), progress(label, self.time.as_secs()));
        let (latencies, jobs_left) =
            (RefCell::new(Vec::new()), Cell::new(MAX_JOBS.min(MAX_TOTAL_BYTES / self.payload_bytes)));
        let caller = async |(server, place): (&ServerProcess, u32)| {
            tokio::time::sleep(self.ramp * place / self.in_flight as u32).await;
            while began.elapsed() < self.time && jobs_left.replace(jobs_left.get().saturating_sub(1)) > 0 {
                let (mut request, sent) = (job(self.payload_bytes), Instant::now());
                if self.stored_accounts > 0 {
                    request.target_account = tenant(fastrand::usize(..self.stored_accounts));
                }
                let outcome = server.client.publish(request, PATIENCE).await?;
                let transaction = outcome.transaction();
                ensure!(
                    matches!(outcome, Outcome::Verified(_)),
                    "a job ended {}: {}",
                    transaction.state().name(),
                    transaction.explanation
                );
                latencies.borrow_mut().push(sent.elapsed());
                bar.set_position(began.elapsed().as_secs());
            }
            Ok(())
        };
        try_join_all(rig.servers.iter().cycle().take(self.in_flight).zip(0..).map(caller)).await?;
        Ok((latencies.into_inner(), began.elapsed()))
    }
}
