use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::{ArgGroup, Args};
use pubtx_client::Client;
use pubtx_contract::Span;
use pubtx_proto as pb;

use crate::connection::{Destination, Errand, Target, parse_pair, unique_pairs};
use crate::output::Exit;
use crate::{files, show, when};

/// How long `--no-wait` goes on trying to have the intent recorded.
pub const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(group(ArgGroup::new("content").required(true).multiple(true).args(["payload", "payload_file", "file"])))]
pub struct Publish {
    /// Where to publish
    #[arg(value_name = "PROVIDER/ACCOUNT", value_parser = Target::parse_account)]
    target: Target,
    /// An operation of the provider's profile
    operation: String,
    /// One id per approved decision; the same id again never publishes twice
    #[arg(long, value_name = "ID")]
    intent: String,
    /// A value for one of the operation's placeholders; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    param: Vec<(String, String)>,
    /// The payload
    #[arg(long, value_name = "JSON", conflicts_with = "payload_file")]
    payload: Option<String>,
    /// A file with the payload, or - for standard input
    #[arg(long, value_name = "FILE")]
    payload_file: Option<PathBuf>,
    /// A file to upload, under the name that the operation gives it; may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = parse_pair)]
    file: Vec<(String, String)>,
    #[command(flatten)]
    manner: Manner,
}

/// When and how an intent goes out, whether it is a create or a change.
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
    dry_run: bool,
    #[command(flatten)]
    pub destination: Destination,
}

impl Publish {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let from_file = self
            .payload_file
            .as_deref()
            .map(|path| read_payload(path).with_context(|| format!("cannot read {}", path.display())));
        let (paths, manner) = (unique_pairs("--file", &self.file)?, &self.manner);
        let mut request = pb::PublishRequest {
            publish_intent_id: self.intent,
            provider: self.target.provider,
            target_account: self.target.account,
            operation: self.operation,
            params: unique_pairs("--param", &self.param)?,
            payload: from_file.transpose()?.or(self.payload).unwrap_or_default(),
            ..manner.request()?
        };
        let publish = async |client: &Client| {
            for (name, path) in paths {
                let file = if manner.dry_run {
                    files::describe(path.as_ref())?
                } else {
                    files::upload(client, path.as_ref()).await?
                };
                request.files.insert(name, file);
            }
            request.after.retain(|_| !manner.dry_run || manner.destination.previews_know_the_ledger());
            manner.send(client, request).await
        };
        manner
            .destination
            .with_client(if manner.dry_run { Errand::Preview } else { Errand::Publish }, publish)
            .await
    }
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
        let outcome = if self.no_wait {
            client.submit(request, SUBMIT_PATIENCE).await?
        } else {
            client.publish(request, self.wait.to_std()).await?
        };
        let exit = show::transaction(outcome.transaction(), as_json)?;
        Ok(if self.no_wait && exit == Exit::Active { Exit::Done } else { exit })
    }
}

pub(super) fn read_payload(path: &Path) -> anyhow::Result<String> {
    const BYTE_ORDER_MARK: usize = 3;
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let (limit, mut bytes) = (pb::MAX_PAYLOAD_BYTES + BYTE_ORDER_MARK + "\r\n".len(), Vec::new());
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= limit, "it is larger than 1 MiB");
    Ok(pubtx_config::decode_text(bytes)?.trim_end().to_owned())
}
