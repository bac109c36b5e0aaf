use std::collections::BTreeMap;

use clap::Args;
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_proto::audit_result::Verdict;

use crate::destination::{Destination, Session};
use crate::filter::Filter;
use crate::output::{Exit, print_json, safe, say};
use crate::show;

#[derive(Args)]
pub struct Audit {
    /// Show what earlier audits found, and read nothing
    #[arg(long)]
    findings: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    destination: Destination,
}

struct Report {
    as_json: bool,
    counts: BTreeMap<Verdict, usize>,
}

impl Audit {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.audit(client).await).await
    }

    async fn audit(&self, client: &Client) -> anyhow::Result<Exit> {
        anyhow::ensure!(!self.findings || self.filter == Filter::default(), "--findings takes no filter");
        let mut report = Report { as_json: self.destination.json(), counts: BTreeMap::new() };
        if self.findings {
            earlier_findings(client, &mut report).await?;
        } else {
            let request = pb::AuditTransactionsRequest { filter: Some(self.filter.to_request()?) };
            let mut results = client.operator_service().audit_transactions(request).await?.into_inner();
            while let Some(response) = results.message().await? {
                report.add(&response.result.unwrap_or_default())?;
            }
        }
        let counts = Vec::from_iter(
            report.counts.iter().map(|(verdict, count)| format!("{count} {}", verdict.name().to_lowercase())),
        );
        match counts.is_empty() {
            _ if report.as_json => {}
            true if self.findings => say!("There are no findings."),
            true => say!("No verified resource matches."),
            false => say!("{}.", counts.join(", ")),
        }
        let has = |wanted: &[Verdict]| wanted.iter().any(|verdict| report.counts.contains_key(verdict));
        Ok(if has(&[Verdict::Changed, Verdict::Gone, Verdict::Duplicated]) {
            Exit::Failed
        } else if has(&[Verdict::Unreadable, Verdict::Skipped]) {
            Exit::Held
        } else {
            Exit::Done
        })
    }
}

async fn earlier_findings(client: &Client, report: &mut Report) -> anyhow::Result<()> {
    let mut page_token = String::new();
    loop {
        let page = client
            .operator_service()
            .list_audit_findings(pb::ListAuditFindingsRequest { page_token })
            .await?
            .into_inner();
        page.findings.iter().try_for_each(|finding| report.add(finding))?;
        page_token = page.next_page_token;
        if page_token.is_empty() {
            return Ok(());
        }
    }
}

impl Report {
    fn add(&mut self, result: &pb::AuditResult) -> anyhow::Result<()> {
        *self.counts.entry(result.verdict()).or_default() += 1;
        if self.as_json {
            return print_json("AuditResult", result);
        }
        if matches!(result.verdict(), Verdict::Unchanged | Verdict::Present | Verdict::NotAuditable)
            && !result.lookup_unfinished
        {
            return Ok(());
        }
        let one = result.transaction.clone().unwrap_or_default();
        let place = one.outputs.get("url").unwrap_or(&one.provider_resource_id);
        say!(
            "{}  {}",
            result.verdict().name(),
            safe(&format!("{}  {}  {place}", one.publish_transaction_id, one.publish_intent_id))
        );
        if !result.detail.is_empty() {
            say!("  {}", safe(&result.detail));
        }
        if result.differences.is_empty() { Ok(()) } else { show::checks(&result.differences) }
    }
}
