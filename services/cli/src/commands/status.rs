use std::collections::BTreeSet;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_words as words;

use crate::destination::{Destination, Session};
use crate::output::{Exit, config_flag, print_json, print_table, safe, say, shell_word};
use crate::show;

#[derive(Args)]
pub struct Status {
    /// Only this provider
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    provider: Option<String>,
    /// Only the accounts of this name, or * for the stored ones
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    account: Option<String>,
    /// Only the accounts that hold something, or whose work does not flow
    #[arg(long)]
    troubled: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Status {
    fn narrow(&self, status: &mut pb::GetStatusResponse) -> anyhow::Result<()> {
        let is = |wanted: &Option<String>, name: &str| wanted.as_deref().is_none_or(|wanted| wanted == name);
        let is_named =
            |provider: &str, account: &str| is(&self.provider, provider) && is(&self.account, account);
        status.accounts.retain(|account| is_named(&account.provider, &account.target_account));
        status.counts.retain(|count| is_named(&count.provider, &count.target_account));
        // Otherwise a typo would read as "nothing is held".
        let is_filtered = self.provider.is_some() || self.account.is_some();
        anyhow::ensure!(
            !(is_filtered && status.accounts.is_empty() && status.counts.is_empty()),
            "no account matches"
        );
        if self.troubled {
            let calm = words::accounts_with_counts(status)
                .filter(|(account, [_, held, _])| *held == 0 && words::obstacle(account).is_none());
            let calm: BTreeSet<_> =
                calm.map(|(account, _)| (account.provider.clone(), account.target_account.clone())).collect();
            status.accounts.retain(|account| {
                !calm.contains(&(account.provider.clone(), account.target_account.clone()))
            });
            status
                .counts
                .retain(|count| !calm.contains(&(count.provider.clone(), count.target_account.clone())));
        }
        Ok(())
    }

    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.show(client).await).await
    }

    async fn show(&self, client: &Client) -> anyhow::Result<Exit> {
        let mut status = client.operator_service().get_status(pb::GetStatusRequest {}).await?.into_inner();
        self.narrow(&mut status)?;
        if self.destination.json() {
            return print_json("GetStatusResponse", &status).map(|()| Exit::Done);
        }
        let row = |(account, counts): (&pb::AccountStatus, [i64; 3])| {
            let mut row = vec![format!("{}/{}", account.provider, account.target_account)];
            row.extend(counts.map(|count| count.to_string()));
            let expiry =
                account.evidence_expire_time.map_or("none".into(), |time| words::timestamp(Some(time), "%F"));
            row.extend([expiry, account.owner.clone(), words::flow(account, counts)]);
            row
        };
        print_table(
            "",
            &["ACCOUNT", "ACTIVE", "HELD", "FINAL", "CONTRACT UNTIL", "OWNER", "FLOW"],
            words::accounts_with_counts(&status).map(row),
        )?;
        say!("\nReplicas: {}", status.replicas);
        for notice in words::config_notices(&status).chain(words::restore_notice(&status)) {
            say!("{}", Exit::Held.paint(&safe(&notice)));
        }
        if status.finding_count > 0 {
            say!("Open findings: {}; see `pubtx audit --findings{}`.", status.finding_count, config_flag());
        }
        let held: Vec<_> = status.counts.iter().filter(|count| count.phase() == pb::Phase::Held).collect();
        if held.is_empty() {
            say!("Nothing is held.");
            return Ok(Exit::Done);
        }
        say!("\nHeld:");
        show::counts(held.iter().copied())?;
        say!("\nNext, once the provider is healthy:\n  pubtx list --phase held{}", config_flag());
        if held.iter().any(|count| count.reason() == pb::Reason::NeedsApproval) {
            say!("  pubtx approve --all --note \"…\"{}", config_flag());
        }
        let is_retryable = |count: &&&pb::TransactionCount| {
            matches!(count.reason(), pb::Reason::BudgetExhausted | pb::Reason::ReadBackUnavailable)
        };
        for provider in held.iter().filter(is_retryable).map(|count| &count.provider).collect::<BTreeSet<_>>()
        {
            say!(
                "  pubtx resolve retry --provider {} --reason budget_exhausted,read_back_unavailable --note \"…\"{}",
                shell_word(provider),
                config_flag()
            );
        }
        Ok(Exit::Done)
    }
}
