//! Where a command's calls go: to a running server, or to one that it starts for itself from a config.

use std::cell::Cell;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use pubtx_client::Client;
use pubtx_config::FileError;
use pubtx_ledger::{Halt, Location, RemoteError, Tenure};
use pubtx_orchestrator::{Config, Run, Server};
use pubtx_proto as pb;

use crate::connection::Connection;
use crate::output::{Exit, config_flag, remark, safe};
use crate::terminal::stop_signal;

/// How long a run with no server stays for the work that an operator's action has set going.
const SEEING_THROUGH: Duration = Duration::from_secs(60);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
/// Nothing is under way for a moment between a step's end and the next one's release.
const CALM_LOOKS: u32 = 3;

#[derive(Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Destination {
    /// Work on this config's ledger, with no server
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// With --config and no token: the caller to act as [default: the only one that can publish]
    #[arg(long = "as", value_name = "CALLER", requires = "config")]
    acts_as: Option<String>,
    #[command(flatten)]
    pub connection: Connection,
}

/// What a command does with a ledger of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Publish {
        is_new_ledger: bool,
    },
    /// It reads or stops the intents of one caller.
    Own,
    /// It reads or acts on anyone's, and may not need the accounts' secrets.
    Operate,
    /// As `Own`, but where there is no ledger yet it makes none.
    Compare,
    /// The ledger is not even opened.
    Preview,
}

/// A client, and the server behind it if that is the command's own.
pub struct Session<'a> {
    client: Client,
    own: Option<&'a Server>,
    /// The caller that `--as` names.
    pub acts_as: Option<&'a str>,
    missing_secret: Option<FileError>,
    is_working: Cell<bool>,
}

impl Deref for Session<'_> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

fn count(status: &pb::GetStatusResponse, test: impl Fn(&pb::TransactionCount) -> bool) -> usize {
    status.counts.iter().filter(|count| count.phase() == pb::Phase::Active && test(count)).count()
}

impl Session<'_> {
    pub fn may_lack_earlier_runs(&self) -> bool {
        self.own.is_some_and(Server::may_lack_earlier_runs)
    }

    /// Has a server of the command's own get ready to record intents.
    pub async fn prepare(&self) -> anyhow::Result<()> {
        match self.own {
            Some(server) => server.prepare().await,
            None => Ok(()),
        }
    }

    /// A server of the command's own sends nothing until this is called.
    pub async fn work(&self) -> anyhow::Result<()> {
        let Some(server) = self.own.filter(|_| !self.is_working.replace(true)) else { return Ok(()) };
        self.missing_secret.clone().map_or(Ok(()), Err)?;
        server.work().await
    }

    /// With no server, nobody else would do the work that an action has set going. Says whether this has done it.
    pub async fn see_through(&self) -> anyhow::Result<bool> {
        let Some(server) = self.own else { return Ok(false) };
        let is_under_way = async || {
            server
                .status()
                .await
                .is_some_and(|status| count(&status, |count| count.reason() != pb::Reason::Scheduled) > 0)
        };
        if !is_under_way().await {
            return Ok(false);
        }
        if let Some(missing) = &self.missing_secret {
            remark!(
                "It is recorded, and goes on in a run that has its secrets: {}",
                safe(&missing.to_string())
            );
            return Ok(false);
        }
        self.work().await?;
        let (began, mut calm_looks) = (Instant::now(), 0);
        while calm_looks < CALM_LOOKS && began.elapsed() < SEEING_THROUGH {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let status = server.status().await.unwrap_or_default();
            calm_looks = if count(&status, |count| count.reason() == pb::Reason::Unspecified) == 0 {
                calm_looks + 1
            } else {
                0
            };
        }
        let status = server.status().await.unwrap_or_default();
        if status.counts.iter().any(|count| count.phase() == pb::Phase::Held) {
            remark!("Some transactions are held: pubtx list --phase held{}", config_flag());
        }
        Ok(true)
    }
}

fn is_in_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&&*value.to_lowercase()))
}

impl Destination {
    pub fn json(&self) -> bool {
        self.connection.json
    }

    pub fn has_own_server(&self) -> bool {
        self.config.is_some()
    }

    pub fn is_without_token(&self) -> bool {
        self.has_own_server() && (self.acts_as.is_some() || !self.connection.has_token())
    }

    /// Runs `work`, which starts over if another run has written a remote ledger first. So it may use nothing up.
    pub async fn with_session(
        &self,
        mode: Mode,
        work: impl AsyncFn(&Session) -> anyhow::Result<Exit>,
    ) -> anyhow::Result<Exit> {
        let Some(config) = &self.config else {
            let client = self.connection.open().await?.telling(crate::progress::hear);
            return work(&Session {
                client,
                own: None,
                acts_as: None,
                missing_secret: None,
                is_working: false.into(),
            })
            .await;
        };
        crate::output::suggest_config(config);
        let mut tenure = if matches!(mode, Mode::Publish { .. }) { Tenure::Run } else { Tenure::Glance };
        loop {
            match self.run_alone(config, mode, tenure, &work).await {
                Err(error)
                    if matches!(error.downcast_ref(), Some(Halt::Remote(RemoteError::Forestalled))) =>
                {
                    tenure = Tenure::Run
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn operate(
        &self,
        work: impl AsyncFn(&Session) -> anyhow::Result<Exit>,
    ) -> anyhow::Result<Exit> {
        self.with_session(Mode::Operate, work).await
    }

    fn load(&self, path: &Path, mode: Mode) -> anyhow::Result<Config> {
        let mut config = Config::load_for_one_command(path)?;
        if self.is_without_token() {
            config
                .act_without_token(self.acts_as.as_deref(), mode != Mode::Operate)
                .map_err(anyhow::Error::msg)?;
        }
        Ok(if mode == Mode::Operate { config } else { config.with_every_secret()? })
    }

    /// The server is stopped afterwards, once its sends under way are recorded.
    async fn run_alone(
        &self,
        path: &Path,
        mode: Mode,
        tenure: Tenure,
        work: &impl AsyncFn(&Session) -> anyhow::Result<Exit>,
    ) -> anyhow::Result<Exit> {
        let (mut stop, mut config) = (std::pin::pin!(stop_signal()?), self.load(path, mode)?);
        let is_missing = config.ledger.as_file().is_some_and(|file| !file.exists());
        let scratch = (mode == Mode::Preview || (mode == Mode::Compare && is_missing))
            .then(tempfile::tempdir)
            .transpose()?;
        if let Some(folder) = &scratch {
            config.ledger = Location::file(folder.path().join("preview.db"));
        }
        let run = Run {
            tenure,
            publishes: matches!(mode, Mode::Publish { .. }),
            is_in_ci: is_in_ci(),
            is_new_ledger: mode == Mode::Publish { is_new_ledger: true },
            tell: |news| remark!("{news}"),
        };
        let builder =
            if self.is_without_token() { Client::builder("") } else { self.connection.builder()? };
        let missing_secret = config.missing_secrets.first().cloned();
        let (server, pipe) = tokio::select! {
            started = Server::in_process(config, run) => started?,
            () = &mut stop => anyhow::bail!("interrupted; nothing was done"),
        };
        let working = async {
            let client = builder.connect_through(pipe).await?;
            work(&Session {
                client,
                own: Some(&server),
                acts_as: self.acts_as.as_deref(),
                missing_secret,
                is_working: false.into(),
            })
            .await
        };
        let outcome = tokio::select! {
            outcome = working => outcome,
            () = server.halted() => Err(anyhow::anyhow!("the ledger is gone")),
            () = stop => {
                remark!("Finishing the sends that are under way. A second Ctrl-C abandons them, and leaves their outcomes unknown.");
                Err(anyhow::anyhow!("interrupted; run the same command again to go on"))
            }
        };
        let (stop_again, status) = (stop_signal()?, server.status().await.unwrap_or_default());
        let closed = tokio::select! {
            closed = server.shut_down() => closed,
            () = stop_again => Ok(()),
        };
        match (closed, &outcome) {
            (Err(halt), Err(_)) => return Err(halt.into()),
            // All that it has reported is stored.
            (Err(halt), Ok(_)) => remark!("warning: {}", safe(&halt.to_string())),
            (Ok(()), _) => {}
        }
        if matches!(mode, Mode::Publish { .. })
            && let Ok(exit) = &outcome
        {
            advise(&status, *exit == Exit::Held);
        }
        outcome
    }
}

/// A run with no server has no log and no console to say these in.
fn advise(status: &pb::GetStatusResponse, is_held: bool) {
    if let Some(notice) = pubtx_words::restore_notice(status) {
        remark!("{notice}");
    }
    if is_held {
        remark!("For what to do about a hold: pubtx explain INTENT{}", config_flag());
    }
    if count(status, |_| true) > 0 {
        remark!(
            "What is unfinished goes on only while a pubtx runs with this config. Run this command again, or `pubtx serve`."
        );
    }
}
