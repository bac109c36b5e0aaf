//! The flags that say when and how an intent goes out, which `publish`, `amend` and `withdraw` share.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use pubtx_client::Batch;
use pubtx_contract::Span;
use pubtx_proto as pb;

use crate::arguments::{parse_pair, unique_pairs};
use crate::connection::SUBMIT_PATIENCE;
use crate::destination::{Destination, Mode, Session};

use crate::output::Exit;
use crate::{show, when};

#[derive(Args)]
pub struct SendOptions {
    /// An intent that must be published first; may be repeated
    #[arg(long, value_name = "INTENT")]
    after: Vec<String>,
    /// Send no sooner than this, such as "2030-01-31 09:00 Europe/Berlin" or "in 2h"
    #[arg(long, value_name = "TIME", value_parser = when::parse)]
    at: Option<prost_types::Timestamp>,
    /// Send nothing from this time on
    #[arg(long, value_name = "TIME", value_parser = when::parse)]
    not_after: Option<prost_types::Timestamp>,
    /// A label to find it by; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    label: Vec<(String, String)>,
    /// Where it was approved
    #[arg(long, value_name = "REF")]
    approval: Option<String>,
    /// Lowers the provider's budget of sends
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    max_sends: Option<i32>,
    /// Lowers the provider's budget of reads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    max_reads: Option<i32>,
    /// Shortens the provider's deadline
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Span>,
    /// How long to wait for a held or final state
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    wait: Span,
    /// Exit with 0 as soon as the intent is recorded, unless it is already held or has ended
    #[arg(long, conflicts_with_all = ["wait", "dry_run"])]
    no_wait: bool,
    /// Show the request that would be sent, and record nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub destination: Destination,
}

impl SendOptions {
    /// A request with nothing set but what these flags say.
    pub fn request(&self) -> anyhow::Result<pb::PublishRequest> {
        Ok(pb::PublishRequest {
            after: self.after.clone(),
            approval_ref: self.approval.clone().unwrap_or_default(),
            labels: unique_pairs("--label", &self.label)?,
            execution_budget: Some(pb::ExecutionBudget {
                max_sends: self.max_sends.unwrap_or(0),
                max_reads: self.max_reads.unwrap_or(0),
                deadline: self.deadline.map(|deadline| pb::span(deadline.as_millis())),
            }),
            send_after_time: self.at,
            send_before_time: self.not_after,
            ..Default::default()
        })
    }

    /// For a command whose preview needs what is recorded.
    pub fn mode_on_ledger(&self) -> Mode {
        if self.dry_run { Mode::Own } else { Mode::Publish { is_new_ledger: false } }
    }

    /// How long to wait for outcomes.
    pub fn patience(&self) -> Duration {
        if self.no_wait { Duration::ZERO } else { self.wait.to_std() }
    }

    pub async fn send(&self, client: &Session<'_>, request: pb::PublishRequest) -> anyhow::Result<Exit> {
        let as_json = self.destination.json();
        if self.dry_run {
            return client
                .preview(&[request])
                .await?
                .iter()
                .try_for_each(|preview| show::preview(preview, as_json))
                .map(|()| Exit::Done);
        }
        client.work().await?;
        let Batch { outcomes, blockers } = if self.no_wait {
            Batch { outcomes: client.submit_batch(&[request], SUBMIT_PATIENCE).await?, ..Batch::default() }
        } else {
            client.follow(&[request], self.wait.to_std(), |_| ()).await?
        };
        let exit = show::transaction(
            outcomes.first().context("the server has sent no transaction")?.transaction(),
            as_json,
        )?;
        if !as_json {
            show::troubles(blockers.iter().cloned())?;
        }
        Ok(if blockers.is_empty() { exit.unless_under_way(!self.no_wait) } else { Exit::Held })
    }
}
