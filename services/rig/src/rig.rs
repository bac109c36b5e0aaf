//! The servers under test, their ledger and their provider.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use pubtx_client::Client;
use pubtx_contract::Span;
use pubtx_ledger::{Ledger, Location};
use pubtx_mock::{Conditions, KEYED_PROFILE, MockProvider};
use pubtx_proto as pb;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::collector::Collector;
use crate::mock_setup::MockSetup;

/// The only provider in a bench's ledger.
pub const PROVIDER: &str = "pubtx-bench";
const START_PATIENCE: Duration = Duration::from_secs(60);

pub struct Setup {
    pub postgres: Option<String>,
    pub replicas: u8,
    pub traces: bool,
    pub latency: Span,
    pub profile: String,
    /// More lines for the provider's table.
    pub settings: String,
    /// The config's `ledger.retention`.
    pub retention: Option<Span>,
}

impl Default for Setup {
    fn default() -> Self {
        // A busy bench is no reason for a timeout.
        let profile = KEYED_PROFILE.replace("timeout = \"2s\"", "timeout = \"30s\"");
        Self {
            postgres: None,
            replicas: 1,
            traces: false,
            latency: Span::ZERO,
            profile,
            settings: String::new(),
            retention: None,
        }
    }
}

pub struct Rig {
    pub servers: Vec<ServerProcess>,
    pub provider: MockProvider,
    pub collector: Option<Collector>,
    pub location: Location,
    program: PathBuf,
    url: String,
    config: PathBuf,
    replicas: u8,
    folder: TempDir,
}

impl Rig {
    /// `program` is the `pubtx` to measure.
    pub async fn start(program: &Path, parent: &Path, setup: Setup) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("pubtx-bench-")
            .tempdir_in(parent)
            .with_context(|| format!("cannot write in {}", parent.display()))?;
        ensure!(
            setup.postgres.as_ref().is_none_or(|url| url.starts_with("postgres")),
            "--ledger takes a PostgreSQL URL; for SQLite, name a folder with --dir"
        );
        let url = setup.postgres.unwrap_or("sqlite://pubtx.db".into());
        let location = Location::parse(&url, folder.path(), &mut Vec::new()).context("--ledger")?;
        if location.as_file().is_none() {
            // The bench's servers would hold a real ledger's work, for want of its providers.
            let ledger =
                Ledger::open(&location, &pubtx_ledger::Options::with_lease(Span::seconds(30))).await?;
            let is_used = ledger.tallies().await?.iter().any(|tally| tally.lane.provider != PROVIDER);
            ensure!(!is_used, "this ledger holds real transactions; give the bench a database of its own");
        }
        let provider = MockProvider::start().await?;
        provider.set_conditions(Conditions {
            latency_ms: setup.latency.as_millis().unsigned_abs(),
            ..Conditions::default()
        });
        let head = "server = { listen = \"127.0.0.1:0\", http_listen = \"127.0.0.1:0\" }\nledger.url = { env = \"PUBTX_LEDGER\" }\nsecrets.keys = [{ env = \"PUBTX_KEY\" }]\n";
        let retention =
            setup.retention.map(|span| format!("ledger.retention = \"{}ms\"\n", span.as_millis()));
        let config =
            MockSetup::new(folder.path(), provider.url(), head.to_owned() + &retention.unwrap_or_default())?
                .provider(PROVIDER, &setup.profile, &setup.settings)?
                .write()?;
        let collector = setup.traces.then(Collector::start).transpose()?;
        let mut rig = Self {
            servers: Vec::new(),
            provider,
            collector,
            location,
            program: program.to_owned(),
            url,
            config,
            replicas: setup.replicas,
            folder,
        };
        rig.restart().await?;
        Ok(rig)
    }

    /// Kills any servers that run, starts new ones, and says how long they took to serve.
    pub async fn restart(&mut self) -> anyhow::Result<Duration> {
        self.servers.clear();
        let began = Instant::now();
        for number in 0..self.replicas {
            let server = self.spawn(&self.folder.path().join(format!("server-{number}.log"))).await?;
            self.servers.push(server);
        }
        Ok(began.elapsed())
    }

    async fn spawn(&self, log: &Path) -> anyhow::Result<ServerProcess> {
        let mut command = Command::new(&self.program);
        command.arg("serve").arg("--config").arg(&self.config).stderr(fs::File::create(log)?);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("OTEL_")) {
            command.env_remove(name);
        }
        command.env_remove("PUBTX_LOG").env("PUBTX_LOG_FORMAT", "json");
        // It seals only the mock's secrets.
        command.env("PUBTX_LEDGER", &self.url).env("PUBTX_KEY", "A".repeat(43) + "=");
        if let Some(collector) = &self.collector {
            command.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("http://{}", collector.address));
            command.envs([("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_BSP_SCHEDULE_DELAY", "200")]);
        }
        let (mut child, began) = (KillOnDrop(command.spawn()?), Instant::now());
        loop {
            let text = fs::read_to_string(log)?;
            let mut lines =
                text.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            if let Some((grpc, http)) = lines
                .find_map(|line| Some((line["grpc"].as_str()?.to_owned(), line["http"].as_str()?.to_owned())))
            {
                return Ok(ServerProcess { client: Client::builder(grpc).connect().await?, http, child });
            }
            ensure!(
                child.0.try_wait()?.is_none() && began.elapsed() < START_PATIENCE,
                "the server did not start: {}",
                text.trim()
            );
            sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn server(&self) -> anyhow::Result<&ServerProcess> {
        self.servers.first().context("no server is running")
    }

    /// Waits until nothing is active.
    pub async fn drained(&self) -> anyhow::Result<()> {
        let mut service = self.server()?.client.operator_service();
        while service
            .get_status(pb::GetStatusRequest {})
            .await?
            .get_ref()
            .counts
            .iter()
            .any(|count| count.phase() == pb::Phase::Active)
        {
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct ServerProcess {
    pub client: Client,
    http: String,
    child: KillOnDrop,
}

impl ServerProcess {
    pub async fn page(&self, path: &str) -> anyhow::Result<String> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(client.get(format!("http://{}{path}", self.http)).send().await?.error_for_status()?.text().await?)
    }

    pub async fn metric(&self, name: &str) -> anyhow::Result<f64> {
        let page = self.page("/metrics").await?;
        page.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
            .with_context(|| format!("the server has no metric {name}"))
    }

    /// On Linux.
    pub fn peak_rss_mib(&self) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.0.id())).ok()?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok())?;
        Some(kib / 1024.0)
    }

    pub fn cpu_seconds(&self) -> Option<f64> {
        cpu_seconds(self.child.0.id())
    }
}

/// On Linux: a process's user and system time, which it counts in hundredths of a second.
pub fn cpu_seconds(process: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let ticks =
        stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok());
    Some(ticks.sum::<Option<f64>>()? / 100.0)
}
