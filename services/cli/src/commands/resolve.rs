use anyhow::ensure;
use clap::{Args, ValueEnum};
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use pubtx_words as words;

use crate::destination::{Destination, Session};
use crate::filter::{Filter, warn_of_unknown_provider};
use crate::output::{Exit, print_json, remark, safe, say};
use crate::{names, show, terminal};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Action {
    /// Grant a new budget; by id, it also dismisses look-alikes
    Retry = 1,
    /// Read again, and send nothing
    Recheck = 2,
    /// Read back --resource-id as this transaction's resource
    Bind = 3,
    /// Give your word that nothing was created; if that is wrong, a retry duplicates it
    ConfirmAbsent = 4,
    /// End it for good, unverified
    Close = 5,
    /// Take it as published, although its content differs
    Accept = 6,
}

#[derive(Args)]
pub struct Resolve {
    /// What to do
    #[arg(ignore_case = true)]
    action: Action,
    /// One transaction's id, or an intent id [default: every held one that matches the filter]
    id: Option<String>,
    /// Why; kept in the history with your name
    #[arg(long, required_unless_present = "dry_run")]
    note: Option<String>,
    /// For bind: the resource that you found
    #[arg(long, value_name = "ID", required_if_eq("action", "bind"), requires = "id")]
    resource_id: Option<String>,
    /// Do nothing unless the transaction is at this version
    #[arg(long, value_name = "N", requires = "id")]
    expected_version: Option<i64>,
    /// With no id and no filter: every held transaction
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Show what would be done, and stop
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    destination: Destination,
}

impl Resolve {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let has_filter = self.filter != Filter::default();
        ensure!(!(has_filter && self.id.is_some()), "give a transaction's id or a filter, not both");
        ensure!(
            has_filter || self.all || self.id.is_some(),
            "give a transaction's id, a filter such as --provider, or --all"
        );
        let resolve = async |session: &Session| {
            match &self.id {
                Some(name) => self.one(session, names::transaction_id(session, name).await?).await,
                None => self.many(session).await,
            }?;
            Ok(Exit::Done)
        };
        self.destination.operate(resolve).await
    }

    fn action(&self) -> WireAction {
        WireAction::try_from(self.action as i32).unwrap_or_default()
    }

    /// Whether to go on.
    fn ask(&self, what: &str) -> anyhow::Result<bool> {
        if !self.dry_run && !self.yes {
            let word = if self.action == Action::ConfirmAbsent { "absent" } else { "yes" };
            terminal::confirm(
                &format!("\n{} {}. Apply it to {what}?", self.action().name(), words::purpose(self.action())),
                word,
            )?;
        }
        Ok(!self.dry_run)
    }

    async fn one(&self, client: &Session<'_>, id: String) -> anyhow::Result<()> {
        let mut history = show::history(client, &id).await?;
        let seen = history.transaction.take().unwrap_or_default();
        if self.dry_run || !(self.yes || self.destination.json()) {
            show::transaction(&seen, self.destination.json())?;
        }
        let allowed: Vec<_> = history.allowed_actions().map(WireAction::name).collect();
        ensure!(
            !self.dry_run || allowed.contains(&self.action().name()),
            "{} would be refused; allowed now: {}",
            self.action().name(),
            if allowed.is_empty() { "nothing".into() } else { allowed.join(", ") }
        );
        if let Some(risk) = words::risk(&seen).filter(|_| self.action == Action::Retry) {
            remark!("This RETRY is at your own risk. {}", safe(risk));
        }
        if !self.ask("this transaction")? {
            return Ok(());
        }
        let request = pb::ResolveTransactionRequest {
            publish_transaction_id: id,
            action: self.action().into(),
            provider_resource_id: self.resource_id.clone().unwrap_or_default(),
            note: self.note.clone().unwrap_or_default(),
            expected_version: self.expected_version.unwrap_or(seen.version),
        };
        let resolved = client.operator_service().resolve_transaction(request).await?.into_inner();
        let mut resolved = resolved.transaction.unwrap_or_default();
        if resolved.phase() != pb::Phase::Held && client.see_through().await? {
            resolved = show::history(client, &resolved.publish_transaction_id)
                .await?
                .transaction
                .unwrap_or(resolved);
        }
        show::transaction(&resolved, self.destination.json())?;
        if self.action == Action::Retry && resolved.phase() == pb::Phase::Held {
            let entries = show::history(client, &resolved.publish_transaction_id).await?.entries;
            remark!("{}", words::fruitless_retry(&resolved, &entries).unwrap_or_default());
        }
        Ok(())
    }

    async fn many(&self, client: &Session<'_>) -> anyhow::Result<()> {
        let (filter, note) = (Some(self.filter.to_request()?), self.note.clone().unwrap_or_default());
        let request = pb::BulkResolveTransactionsRequest {
            filter,
            action: self.action().into(),
            note,
            preview: true,
            preview_time: None,
        };
        let mut result = bulk(client, request.clone(), None).await?;
        if result.resolved_count == 0 {
            warn_of_unknown_provider(client, request.filter.as_ref()).await;
        }
        if !self.destination.json() {
            print_result(&result, "would be resolved")?;
        }
        if result.resolved_count > 0 && self.ask(&format!("these {}", result.resolved_count))? {
            let request = pb::BulkResolveTransactionsRequest {
                preview: false,
                preview_time: result.preview_time,
                ..request
            };
            result = bulk(client, request, Some(result.resolved_count)).await?;
            client.see_through().await?;
            if !self.destination.json() {
                print_result(
                    &pb::BulkResolveTransactionsResponse { resolved: Vec::new(), ..result.clone() },
                    "resolved",
                )?;
            }
        }
        if self.destination.json() { print_json("BulkResolveTransactionsResponse", &result) } else { Ok(()) }
    }
}

/// Follows the stream to its final totals.
async fn bulk(
    client: &Client,
    request: pb::BulkResolveTransactionsRequest,
    total: Option<i64>,
) -> anyhow::Result<pb::BulkResolveTransactionsResponse> {
    let bar = total.map(|total| terminal::progress("resolving", total.unsigned_abs()));
    let mut stream = client.operator_service().bulk_resolve_transactions(request).await?.into_inner();
    while let Some(progress) = stream.message().await? {
        if let Some(bar) = &bar {
            bar.set_position(progress.resolved_count.unsigned_abs());
        }
        if progress.done {
            return Ok(progress);
        }
    }
    anyhow::bail!("it was interrupted; run the same command again to finish")
}

fn print_result(result: &pb::BulkResolveTransactionsResponse, verb: &str) -> anyhow::Result<()> {
    if !result.resolved.is_empty() {
        show::counts(&result.resolved)?;
    }
    say!("{} {verb}, {} passed over.", result.resolved_count, result.skipped_count);
    for skipped in &result.skipped {
        say!("  {}: {}", safe(&skipped.publish_transaction_id), safe(&skipped.cause));
    }
    Ok(())
}
