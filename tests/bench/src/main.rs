//! Benchmarks of a built `pubtx` on SQLite, against the mock provider.

mod accounts;
mod fill;
mod growth;
mod publications;
mod query;
mod suite;

use std::path::PathBuf;

use clap::Parser;
use pubtx_contract::Span;

use self::suite::{Comparison, Suite};

#[derive(Parser)]
struct Arguments {
    /// The comparisons to run; `all` takes some minutes and 6 GB of disk
    #[arg(required = true, value_delimiter = ',')]
    suite: Vec<Comparison>,
    /// The pubtx to measure
    #[arg(long, value_name = "FILE", default_value = "target/release/pubtx")]
    binary: PathBuf,
    /// The folder for the SQLite files; it must be on the disk that you want measured
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// How long each load lasts
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    duration: Span,
    /// The share of the full sizes to use, for a quick look
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    scale: u8,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Arguments { suite, binary, dir, duration, scale, json } = Arguments::parse();
    pubtx_http::install_tls_provider();
    // Every request in flight is a socket.
    let _ = rlimit::increase_nofile_limit(65_536);
    let runner = Suite {
        program: &binary,
        folder: &dir,
        time: duration.to_std(),
        percent: scale.into(),
        as_json: json,
    };
    // Dropping the work stops the servers and deletes their files.
    tokio::select! {
        outcome = runner.run(&suite) => outcome,
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
    }
}
