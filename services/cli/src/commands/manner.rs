//! The flags that say when and how an intent goes out, which `publish`, `amend` and `withdraw` share.

use std::time::Duration;

use clap::Args;
use pubtx_client::{Client, Outcome};
use pubtx_contract::Span;
use pubtx_proto as pb;

use super::arguments::{parse_pair, unique_pairs};
use crate::connection::{Destination, Errand};
use crate::follow::follow;
use crate::output::Exit;
use crate::{show, when};

/// How long `--no-wait` goes on trying to have the intent recorded.
pub const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub(super) struct Manner {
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

impl Manner {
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
    pub fn errand_on_ledger(&self) -> Errand {
        if self.dry_run { Errand::Idle } else { Errand::Publish }
    }

    /// How long to wait for outcomes. `None` in a dry run.
    pub fn patience(&self) -> Option<Duration> {
        (!self.dry_run).then(|| if self.no_wait { Duration::ZERO } else { self.wait.to_std() })
    }

    /// An earlier change that is held can be in its way.
    async fn follow_change(&self, client: &Client, request: pb::PublishRequest) -> anyhow::Result<Exit> {
        let (as_json, batch) = (self.destination.connection.json, [request]);
        let mut outcomes = client.submit_batch(&batch, SUBMIT_PATIENCE).await?;
        let blocker = follow(client, &batch, &mut outcomes, self.wait.to_std(), |_| {}).await;
        outcomes
            .iter()
            .try_for_each(|outcome| show::transaction(outcome.transaction(), as_json).map(drop))?;
        if !as_json {
            show::troubles(blocker.as_slice())?;
        }
        Ok(Exit::of_all(outcomes.iter().map(Outcome::transaction).chain(&blocker)))
    }

    pub async fn send(&self, client: &Client, request: pb::PublishRequest) -> anyhow::Result<Exit> {
        let as_json = self.destination.connection.json;
        if self.dry_run {
            return client
                .preview(&[request])
                .await?
                .iter()
                .try_for_each(|preview| show::preview(preview, as_json))
                .map(|()| Exit::Done);
        }
        if request.subject().is_some() && !self.no_wait {
            return self.follow_change(client, request).await;
        }
        let outcome = if self.no_wait {
            client.submit(request, SUBMIT_PATIENCE).await?
        } else {
            client.publish(request, self.wait.to_std()).await?
        };
        let exit = show::transaction(outcome.transaction(), as_json)?;
        Ok(if self.no_wait && exit == Exit::Active { Exit::Done } else { exit })
    }
}
