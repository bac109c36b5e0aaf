//! The `pubtx` binary. Each command is a file under `commands`.

mod arguments;

mod commands;
mod connection;
mod destination;
mod files;
mod filter;
mod following;
mod names;
mod output;
mod progress;
#[cfg(test)]
mod properties;

mod send_options;
mod show;
mod terminal;
mod when;
mod withdrawing;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::output::{Exit, remark, safe};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXIT_CODES: &str = "\
Exit codes:
  0  published, or done
  1  an error
  2  a mistake in the command line
  3  held: it may still publish, so do not replace it with a new intent
  4  not published: only now may a new intent take its place; or a probe or an audit found something
  5  working: active, waiting or scheduled
  6  too late to cancel
  7  unconfirmed, withdrawn, or only partly done";

/// Creates at third parties without duplicates, verified by read-back
#[derive(Parser)]
#[command(name = "pubtx", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(exit) => ExitCode::from(exit as u8),
        // As when the output goes to `head`.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            remark!("error: {}", safe(&explain(&error)));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<Exit> {
    pubtx_http::install_tls_provider();
    // Every request in flight is a socket, and the usual soft limit is 1,024.
    let _ = rlimit::increase_nofile_limit(65_536);
    let mut runtime = match command {
        Command::Serve(_) | Command::Apply(_) => serving_runtime(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(command.run());
    runtime.shutdown_background();
    outcome
}

/// One core is left to the ledger's commits and to large payloads, which have threads of their own. Workers that
/// compete with those spend their time on handing tasks to each other.
fn serving_runtime() -> tokio::runtime::Builder {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        runtime
            .worker_threads(std::thread::available_parallelism().map_or(1, |cores| cores.get().max(2) - 1));
    }
    runtime
}

/// A server's refusal is its reason and message; anything else is its chain of causes.
fn explain(error: &anyhow::Error) -> String {
    let refused = error
        .downcast_ref()
        .and_then(|error| if let pubtx_client::Error::Refused(status) = error { Some(status) } else { None });
    if let Some(status) = refused.or(error.downcast_ref::<tonic::Status>()) {
        return match pubtx_client::error_reason(status).as_deref() {
            Some("TOKEN_REFUSED") => {
                "TOKEN_REFUSED: the token is missing, or is no configured caller's; give one in --token-file, PUBTX_TOKEN_FILE or PUBTX_TOKEN".into()
            }
            Some(reason) => format!("{reason}: {}", status.message()),
            // Only a status that the connection has made, and not the server, has a source.
            None if std::error::Error::source(status).is_some() => {
                format!("the call failed: {}; is pubtx running, with its gRPC address in --server?", status.message())
            }
            None => format!("the call failed: {}", status.message()),
        };
    }
    let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
