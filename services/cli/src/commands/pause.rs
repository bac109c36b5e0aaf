use clap::Args;
use pubtx_proto as pb;

use crate::connection::{Connection, Target};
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
        let request = pb::PauseAccountsRequest {
            provider: self.target.provider,
            target_account: self.target.account,
            note: self.note,
        };
        let response =
            self.connection.open().await?.operator_service().pause_accounts(request).await?.into_inner();
        match response.target_accounts.join(", ") {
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
