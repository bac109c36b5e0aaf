//! A file per command.

mod accounts;
mod amend;
mod apply;
mod approve;

mod audit;
mod bench;
mod cancel;
mod check;
mod completions;
mod demo;
mod evidence;
mod explain;
mod get;
mod init;
mod list;
mod mcp;
mod mock;
mod pause;
mod probe;
mod profiles;
mod publish;
mod resolve;
mod restore;
mod resume;
mod schema;
mod serve;
mod status;
mod watch;
mod withdraw;

use clap::Subcommand;

use crate::output::Exit;

#[derive(Subcommand)]
pub enum Command {
    /// Watch pubtx ride out each kind of failure, with no config
    Demo(demo::Demo),
    /// Write a config for a profile, or add a provider to one
    Init(init::Init),
    /// Validate a config, and say what a timeout leads to
    Check(check::Check),
    /// Run the server
    Serve(serve::Serve),
    /// Publish an intent, and wait for its outcome
    Publish(publish::Publish),
    /// Publish the steps of a TOML file, or the rows of a CSV or JSON Lines file
    Apply(apply::Apply),
    /// Correct what an intent has published
    Amend(amend::Amend),
    /// Take down what an intent, or a whole publication, has published
    Withdraw(withdraw::Withdraw),
    /// Show a transaction
    Get(get::Get),
    /// Stop further sends of a transaction
    Cancel(cancel::Cancel),
    /// Follow one transaction, or every outcome
    Watch(watch::Watch),
    /// List transactions, newest first
    List(list::List),
    /// Show what is active and held, and how each account is doing
    Status(status::Status),
    /// Show a transaction's timeline, what stops it, and what is safe next
    Explain(explain::Explain),
    /// Show a transaction's payload and request, beside what was read
    Evidence(evidence::Evidence),
    /// Look at requests that wait for a second person, and allow them
    Approve(approve::Approve),
    /// Read verified resources again, and report what has changed or gone
    ///
    /// It needs an operator's token. It exits with 4 if something has changed, gone or been doubled, and with 3 if
    /// something could not be read.
    Audit(audit::Audit),
    /// Act on one held transaction, or on all that match a filter
    Resolve(resolve::Resolve),
    /// Stop a provider's or account's work, and its deadlines' clock
    Pause(pause::Pause),
    /// Undo a pause
    Resume(resume::Resume),
    /// Put, list and delete stored accounts, or seal their secrets anew
    Accounts(accounts::Accounts),
    /// End restore mode, or begin it after a loss that pubtx cannot notice
    Restore(restore::Restore),
    /// List the built-in profiles, or print one
    Profiles(profiles::Profiles),
    /// Test a profile's promises against a sandbox
    Probe(probe::Probe),
    /// Print the JSON Schema of a profile, a config or a publication, the OpenAPI file, or an outbox's table
    Schema(schema::Schema),
    /// Give an AI agent tools that publish once, over the Model Context Protocol
    Mcp(mcp::Mcp),
    /// Run the fault-injecting mock provider
    Mock(mock::Mock),
    /// Measure throughput and latency against the mock provider
    Bench(bench::Bench),
    /// Print a shell completion script
    Completions(completions::Completions),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Demo(command) => command.run().await,
            Self::Init(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Accounts(command) => command.run().await,
            Self::Serve(command) => command.run().await,
            Self::Publish(command) => command.run().await,
            Self::Apply(command) => command.run().await,
            Self::Amend(command) => command.run().await,
            Self::Withdraw(command) => command.run().await,
            Self::Evidence(command) => command.run().await,
            Self::Approve(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Get(command) => command.run().await,
            Self::Cancel(command) => command.run().await,
            Self::Watch(command) => command.run().await,
            Self::List(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Explain(command) => command.run().await,
            Self::Resolve(command) => command.run().await,
            Self::Pause(command) => command.run().await,
            Self::Resume(command) => command.run().await,
            Self::Restore(command) => command.run().await,
            Self::Profiles(command) => command.run(),
            Self::Probe(command) => command.run().await,
            Self::Schema(command) => command.run(),
            Self::Mcp(command) => command.run().await,
            Self::Mock(command) => command.run().await,
            Self::Bench(command) => command.run().await,
            Self::Completions(command) => command.run(),
        }
    }
}
