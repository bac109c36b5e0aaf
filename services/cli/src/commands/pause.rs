use clap::Args;
use pubtx_proto as pb;

use crate::arguments::Target;
use crate::connection::Connection;
use crate::output::{Exit, print_json, safe, say};

#[derive(Args)]
pub struct Pause {
    /// A provider with all its accounts, or one account
    #[arg(value_name = "PROVIDER[/ACCOUNT]", value_parser = Target::parse)]
    target: Target,
    /// Why; shown by `pubtx status`
    #[arg(long)]
    note: String,
    #[command(flatten)]
    connection: Connection,
}

impl Pause {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let Target { provider, account } = self.target.clone();
        let request = pb::PauseAccountsRequest {
            expected_version: 0,
            provider,
            target_account: account,
            note: self.note,
        };
        let response =
            self.connection.open().await?.operator_service().pause_accounts(request).await?.into_inner();
        match self.target.named(&response.target_accounts) {
            _ if self.connection.json => print_json("PauseAccountsResponse", &response)?,
            none if none.is_empty() => say!("It was paused already."),
            accounts => say!(
                "Paused {}. Intents are still accepted, and their deadlines stand still.",
                safe(&accounts)
            ),
        }
        Ok(Exit::Done)
    }
}
