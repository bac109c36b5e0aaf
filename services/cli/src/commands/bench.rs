//! A load generator. It runs `pubtx serve` with default settings as a child process, against the mock
//! provider. It reads no config, so it cannot reach a real provider.

use std::path::PathBuf;

use clap::Args;
use pubtx_contract::Span;
use serde_json::json;

use crate::output::{Exit, print_json_value, print_table};
use crate::terminal::stop_signal;
use pubtx_rig::{Load, Rig, Setup};

#[derive(Args)]
pub struct Bench {
    /// A PostgreSQL URL, of a database that only the bench uses [default: a new SQLite file]
    #[arg(long, value_name = "URL", env = "PUBTX_BENCH_LEDGER", hide_env_values = true)]
    ledger: Option<String>,
    /// The folder for the SQLite file; it must be on the disk that you want measured
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// How long to publish for
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    duration: Span,
    /// How many Publish calls to keep going
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=2048))]
    in_flight: u16,
    /// The size of each payload
    #[arg(long, value_name = "BYTES", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(64..=1 << 20))]
    payload_bytes: u32,
    /// How long the provider takes over a create
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    latency: Span,
    /// How many servers share the PostgreSQL ledger
    #[arg(long, value_name = "N", default_value_t = 1, requires = "ledger", value_parser = clap::value_parser!(u8).range(1..=16))]
    replicas: u8,
    /// Export every trace to a collector inside the bench
    #[arg(long)]
    traces: bool,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

impl Bench {
    pub async fn run(self) -> anyhow::Result<Exit> {
        // Dropping the work stops the servers and deletes their files.
        let stop = stop_signal()?;
        tokio::select! {
            outcome = self.measure() => outcome.map(|()| Exit::Done),
            () = stop => anyhow::bail!("interrupted"),
        }
    }

    async fn measure(&self) -> anyhow::Result<()> {
        let time = self.duration.to_std();

        let setup = Setup {
            postgres: self.ledger.clone(),
            replicas: self.replicas,
            traces: self.traces,
            latency: self.latency,
            ..Setup::default()
        };
        let rig = Rig::start(&std::env::current_exe()?, &self.dir, setup).await?;
        let load = Load {
            in_flight: self.in_flight.into(),
            payload_bytes: self.payload_bytes as usize,
            time,
            stored_accounts: 0,
            ramp: Default::default(),
        };
        let figures = load.warm_up_and_run(&rig).await?;
        if self.json {
            return print_json_value(&json!(figures));
        }
        let optional = |value: Option<f64>, unit: &str| {
            value.map_or("not known here".into(), |value| format!("{value:.0} {unit}"))
        };
        let mut rows = vec![
            ("verified", format!("{}, and the provider holds exactly one of each", figures.verified)),
            ("throughput", format!("{:.0} jobs/s at {} in flight", figures.jobs_per_s, self.in_flight)),
            (
                "latency",
                format!(
                    "p50 {:.2} ms, p90 {:.2} ms, p99 {:.2} ms",
                    figures.p50_ms, figures.p90_ms, figures.p99_ms
                ),
            ),
            ("commits", format!("{:.2} per transaction", figures.commits_per_job)),
            ("ledger", format!("{:.0} bytes per transaction", figures.ledger_bytes_per_job)),
            ("server CPU", optional(figures.server_cpu_us_per_job, "µs per transaction")),
            ("server memory", optional(figures.peak_rss_mib, "MiB at most")),
            (
                "bench CPU",
                optional(figures.bench_cpu_us_per_job, "µs per transaction, for the load and the provider"),
            ),
        ];
        rows.extend(
            figures.spans_per_job.map(|spans| ("spans", format!("{spans:.2} per transaction arrived"))),
        );
        print_table("", &[], rows.into_iter().map(|(label, text)| vec![label.to_owned(), text]))
    }
}
