use clap::{ArgGroup, Args};
use pubtx_proto as pb;
use pubtx_proto::get_transaction_request::Key;

use crate::connection::Connection;
use crate::output::Exit;
use crate::show;

#[derive(Args)]
#[command(group(ArgGroup::new("key").required(true).args(["id", "intent"])))]
pub struct Get {
    /// The transaction's id
    id: Option<String>,
    /// One of your own intent ids, instead
    #[arg(long, value_name = "ID")]
    intent: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Get {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let key = self.id.map(Key::PublishTransactionId).or(self.intent.map(Key::PublishIntentId));
        let response = self
            .connection
            .open()
            .await?
            .publish_service()
            .get_transaction(pb::GetTransactionRequest { key })
            .await?;
        show::transaction(&response.into_inner().transaction.unwrap_or_default(), self.connection.json)
    }
}
