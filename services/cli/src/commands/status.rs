use std::collections::BTreeSet;

use clap::Args;
use pubtx_proto as pb;

use crate::connection::Connection;
use crate::output::{Exit, print_json, print_table, say, shell_word};
use crate::show;

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    connection: Connection,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let status = self
            .connection
            .open()
            .await?
            .operator_service()
            .get_status(pb::GetStatusRequest {})
            .await?
            .into_inner();
        if self.connection.json {
            return print_json("GetStatusResponse", &status).map(|()| Exit::Done);
        }
        let row = |account: &pb::AccountStatus| {
            let mut row = vec![format!("{}/{}", account.provider, account.target_account)];
            row.extend(pb::Phase::all().map(|phase| status.count(account, phase).to_string()));
            let expiry = account
                .evidence_expire_time
                .map_or("none".into(), |time| pb::utc(pb::epoch_millis(&time), "%F"));
            row.extend([expiry, account.owner.clone(), account.obstacle().unwrap_or("flowing".into())]);
            row
        };
        print_table(
            "",
            &["ACCOUNT", "ACTIVE", "HELD", "FINAL", "CONTRACT UNTIL", "OWNER", "FLOW"],
            status.accounts.iter().map(row),
        )?;
        say!("\nReplicas: {}", status.replicas);
        if status.restore_mode {
            say!("{}", Exit::Held.paint("Restore mode is on, until `pubtx restore end`."));
        }
        let held: Vec<_> = status.counts.iter().filter(|count| count.phase() == pb::Phase::Held).collect();
        if held.is_empty() {
            say!("Nothing is held.");
            return Ok(Exit::Done);
        }
        say!("\nHeld:");
        show::counts(held.iter().copied())?;
        say!("\nNext, once the provider is healthy:\n  pubtx list --phase held");
        let is_retryable = |count: &&&pb::TransactionCount| {
            matches!(count.reason(), pb::Reason::BudgetExhausted | pb::Reason::ReadBackUnavailable)
        };
        for provider in held.iter().filter(is_retryable).map(|count| &count.provider).collect::<BTreeSet<_>>()
        {
            say!(
                "  pubtx resolve retry --provider {} --reason budget_exhausted,read_back_unavailable --note \"…\"",
                shell_word(provider)
            );
        }
        Ok(Exit::Done)
    }
}
