use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use pubtx_proto as pb;

use super::evidence;
use crate::destination::{Destination, Session};
use crate::filter::Filter;
use crate::output::{Exit, print_json, remark, safe, say};
use crate::{names, show, terminal};

#[derive(Args)]
pub struct Approve {
    /// Transaction ids or intent ids [default: every one that waits and matches the filter]
    ids: Vec<String>,
    /// Also the other steps of their publications
    #[arg(long, requires = "ids")]
    publication: bool,
    /// With no id and no filter: every one that waits
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Why; kept in each history with your name
    #[arg(long, required_unless_present = "dry_run")]
    note: Option<String>,
    /// Save their files in this folder first, to look at
    #[arg(long, value_name = "FOLDER")]
    save_files: Option<PathBuf>,
    /// Show the requests, and stop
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

impl Approve {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let has_filter = self.filter != Filter::default();
        ensure!(!has_filter || self.ids.is_empty(), "give transaction ids or a filter, not both");
        ensure!(
            has_filter || self.all || !self.ids.is_empty(),
            "give transaction ids, a filter such as --provider, or --all"
        );
        ensure!(
            self.dry_run || !self.destination.is_without_token(),
            "an approval is a second person's, so it needs that person's token even with --config; set PUBTX_TOKEN"
        );
        self.destination.operate(async |session: &Session| self.approve(session).await).await
    }

    async fn approve(&self, client: &Session<'_>) -> anyhow::Result<Exit> {
        let mut approvals = Vec::new();
        for id in self.named(client).await? {
            let evidence = evidence::fetch(client, &id).await?;
            let one = evidence.transaction.clone().unwrap_or_default();
            if !self.destination.json() {
                evidence::show_request(&evidence)?;
                say!();
            } else if self.dry_run {
                print_json("GetEvidenceResponse", &evidence)?;
            }
            if let Some(folder) = &self.save_files {
                evidence::save_files(client, &one, folder).await?;
            }
            approvals.push(pb::Approval { publish_transaction_id: id, payload_hash: one.payload_hash });
        }
        if approvals.is_empty() {
            remark!("Nothing of that is waiting for an approval.");
        }
        if self.dry_run || approvals.is_empty() {
            return Ok(Exit::Done);
        }
        if !self.yes {
            terminal::confirm(&format!("Allow these {} to be sent?", approvals.len()), "yes")?;
        }
        let request =
            pb::ApproveTransactionsRequest { approvals, note: self.note.clone().unwrap_or_default() };
        let approved = client.operator_service().approve_transactions(request).await?.into_inner();
        if self.destination.json() {
            print_json("ApproveTransactionsResponse", &approved)?;
        } else {
            show::steps(&approved.transactions)?;
            let earlier = approved.already_approved.len();
            say!("\n{} approved.", approved.transactions.len().saturating_sub(earlier));
            if earlier > 0 {
                let approvers =
                    BTreeSet::from_iter(approved.already_approved.iter().map(|one| &*one.approver));
                say!("Already approved by {}: {earlier}.", safe(&Vec::from_iter(approvers).join(", ")));
            }
        }
        client.see_through().await?;
        Ok(Exit::Done)
    }

    async fn named(&self, client: &Session<'_>) -> anyhow::Result<Vec<String>> {
        let mut ids = Vec::new();
        for name in &self.ids {
            ids.push(names::transaction_id(client, name).await?);
        }
        if !ids.is_empty() && !self.publication {
            return Ok(ids);
        }
        let mut found = Vec::new();
        for publish_transaction_id in ids {
            let request = pb::GetPublicationRequest { publish_transaction_id };
            found.extend(client.publish_service().get_publication(request).await?.into_inner().steps);
        }
        if self.ids.is_empty() {
            let mut filter = self.filter.to_request()?;
            let needs_approval = i32::from(pb::Reason::NeedsApproval);
            // A --reason must narrow what is approved, and so cannot simply be replaced.
            if !filter.reasons.is_empty() && !filter.reasons.contains(&needs_approval) {
                return Ok(Vec::new());
            }
            filter.reasons = vec![needs_approval];
            let request = pb::ListTransactionsRequest {
                filter: Some(filter),
                oldest_first: true,
                page_size: 1000,
                ..Default::default()
            };
            let page = client.publish_service().list_transactions(request).await?.into_inner();
            if !page.next_page_token.is_empty() {
                remark!("These are the oldest {}; run this again for the rest.", page.transactions.len());
            }
            found = page.transactions;
        }
        let waiting = found
            .into_iter()
            .filter(|one| one.reason() == pb::Reason::NeedsApproval)
            .map(|one| one.publish_transaction_id);
        Ok(waiting.collect::<BTreeSet<_>>().into_iter().collect())
    }
}
