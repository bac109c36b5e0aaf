use std::path::PathBuf;

use clap::{Args, Subcommand};
use pubtx_orchestrator::{Config, begin_restore};
use pubtx_proto as pb;

use crate::connection::Connection;
use crate::filter::parse_time;
use crate::output::{Exit, print_json, say};

#[derive(Args)]
pub struct Restore {
    #[command(subcommand)]
    step: Step,
}

#[derive(Subcommand)]
enum Step {
    /// Run on the restored ledger before any replica starts
    Begin {
        /// The config file
        #[arg(long, default_value = "pubtx.toml")]
        config: PathBuf,
        /// When the backup began, if a replica has run on this ledger since it was restored
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        backup_time: Option<i64>,
        /// Pause every account, so that cancels since the backup can be repeated before any send
        #[arg(long)]
        pause: bool,
    },
    /// Run once callers have repeated every intent that they published since the backup
    End {
        /// Why; kept in the ledger with your name
        #[arg(long)]
        note: String,
        #[command(flatten)]
        connection: Connection,
    },
}

impl Restore {
    pub async fn run(self) -> anyhow::Result<Exit> {
        match self.step {
            Step::Begin { config, backup_time, pause } => {
                let count = begin_restore(&Config::load(&config)?, backup_time, pause).await?;
                say!(
                    "Restore mode is on. {count} unfinished transactions, and every new intent, are reconciled before any send."
                );
                say!("Start pubtx, have callers repeat their intents, then run `pubtx restore end`.");
            }
            Step::End { note, connection } => {
                let response = connection
                    .open()
                    .await?
                    .operator_service()
                    .end_restore_mode(pb::EndRestoreModeRequest { note })
                    .await?
                    .into_inner();
                match response.was_on {
                    _ if connection.json => print_json("EndRestoreModeResponse", &response)?,
                    true => say!("Restore mode is off."),
                    false => say!("Restore mode was not on."),
                }
            }
        }
        Ok(Exit::Done)
    }
}
