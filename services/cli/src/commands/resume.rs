use clap::Args;
use pubtx_client::Client;
use pubtx_proto as pb;

use crate::arguments::Target;
use crate::destination::{Destination, Session};
use crate::output::{Exit, print_json, safe, say};

#[derive(Args)]
pub struct Resume {
    /// A provider with all its accounts, or one account
    #[arg(value_name = "PROVIDER[/ACCOUNT]", value_parser = Target::parse)]
    target: Target,
    /// Why; kept in the ledger with your name
    #[arg(long)]
    note: Option<String>,
    #[command(flatten)]
    destination: Destination,
}

impl Resume {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.resume(client).await).await
    }

    async fn resume(&self, client: &Client) -> anyhow::Result<Exit> {
        let Target { provider, account } = self.target.clone();
        let request = pb::ResumeAccountsRequest {
            expected_version: 0,
            provider,
            target_account: account,
            note: self.note.clone().unwrap_or_default(),
        };
        let response = client.operator_service().resume_accounts(request).await?.into_inner();
        match self.target.named(&response.target_accounts) {
            _ if self.destination.json() => print_json("ResumeAccountsResponse", &response)?,
            none if none.is_empty() => say!("It had no pause of its own."),
            accounts => say!("Resumed {}.", safe(&accounts)),
        }
        Ok(Exit::Done)
    }
}
