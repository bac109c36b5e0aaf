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
    ///
    /// It writes pubtx.toml, and a caller's token to pubtx.token. The account's secret is read from the
    /// variable NAME_SECRET, after the provider's name. If that is set and the profile has a whoami, init
    /// asks the provider at --base-url for the account's id. An added provider is opened to the caller admin,
    /// and a name that is taken is refused.
    Init(init::Init),
    /// Validate a config, and say what a timeout leads to
    ///
    /// It reads the config's profiles and secrets too, but does not open the ledger or call a provider. With
    /// --reload it needs an operator's token, and exits with 1 if the reload would be refused.
    Check(check::Check),
    /// Run the server
    ///
    /// SIGHUP reloads its config, and SIGTERM or Ctrl-C stops it.
    Serve(serve::Serve),
    /// Publish an intent, and wait for its outcome
    Publish(publish::Publish),
    /// Publish the steps of a TOML file, or the rows of a sheet or a JSON Lines file
    Apply(apply::Apply),
    /// Correct what an intent has published
    Amend(amend::Amend),
    /// Take down what an intent, or a whole publication, has published
    ///
    /// It exits with 0 if there was nothing to take down, and with 7 if it fails.
    Withdraw(withdraw::Withdraw),
    /// Show a transaction
    Get(get::Get),
    /// Stop further sends of a transaction
    ///
    /// It exits with 0 if the transaction is cancelled, with 3 or 5 if that is only requested, and with 6 if
    /// it is too late. With --publication it exits with 6 if any step may have taken effect.
    Cancel(cancel::Cancel),
    /// Follow one transaction, or every outcome
    Watch(watch::Watch),
    /// List transactions, newest first
    List(list::List),
    /// Show what is active and held, and how each account is doing
    ///
    /// It is for operators.
    Status(status::Status),
    /// Show a transaction's timeline, what stops it, and what is safe next
    ///
    /// It is for operators.
    Explain(explain::Explain),
    /// Show a transaction's payload and request, beside what was read
    ///
    /// It is for the transaction's caller, and for operators who may see payloads.
    Evidence(evidence::Evidence),
    /// Look at requests that wait for a second person, and allow them
    ///
    /// It is for operators.
    Approve(approve::Approve),
    /// Read verified resources again, and report what has changed or gone
    ///
    /// It is for operators. It exits with 4 if something has changed, gone or been doubled, and with 3 if
    /// something could not be read.
    Audit(audit::Audit),
    /// Act on one held transaction, or on all that match a filter
    ///
    /// It is for operators.
    Resolve(resolve::Resolve),
    /// Stop a provider's or account's work, and its deadlines' clock
    ///
    /// It is for operators.
    Pause(pause::Pause),
    /// Undo a pause
    ///
    /// It is for operators.
    Resume(resume::Resume),
    /// Put, list and delete stored accounts, or seal their secrets anew
    Accounts(accounts::Accounts),
    /// End restore mode, or begin it after a loss that pubtx cannot notice
    Restore(restore::Restore),
    /// List the built-in profiles, or print one
    Profiles(profiles::Profiles),
    /// Test a profile's promises against a sandbox
    ///
    /// It needs no server or ledger. It creates real resources and deletes none, and ends with their ids.
    /// With a whoami it first asks whose the secret is, and creates nothing in another account. With a key or
    /// a unique name it also sends a repeat, four repeats at once, and a changed payload. If pubtx chooses
    /// the id and the API accepts a repeat, the probe cannot tell one resource from two, so count them at the
    /// provider.
    ///
    /// Each promise is kept, noted (nothing was promised, or a probe cannot show it), UNTESTED or BROKEN. The
    /// probe exits with 4 if one is BROKEN. It exits with 7 if one is UNTESTED, which means that resends rest
    /// on a list whose paging was not shown: declare the paging, or raise --fill past a page. A single_page
    /// needs the default --fill or more.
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
    ///
    /// In bash, load it with `source <(pubtx completions bash)`.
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
