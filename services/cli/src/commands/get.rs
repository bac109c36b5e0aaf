use clap::{ArgGroup, Args};
use pubtx_proto as pb;
use pubtx_proto::get_transaction_request::Key;

use crate::destination::{Destination, Session};
use crate::output::Exit;
use crate::{names, show};

#[derive(Args)]
#[command(group(ArgGroup::new("key").required(true).args(["id", "intent"])))]
pub struct Get {
    /// A transaction's id, or an intent id
    id: Option<String>,
    /// One of your own intent ids, instead
    #[arg(long, value_name = "ID")]
    intent: Option<String>,
    #[command(flatten)]
    destination: Destination,
}

impl Get {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.show(client).await).await
    }

    async fn show(&self, client: &Session<'_>) -> anyhow::Result<Exit> {
        let key = match &self.id {
            Some(name) => Some(Key::PublishTransactionId(names::transaction_id(client, name).await?)),
            None => self.intent.clone().map(Key::PublishIntentId),
        };
        let response = client.publish_service().get_transaction(pb::GetTransactionRequest { key }).await?;
        show::transaction(&response.into_inner().transaction.unwrap_or_default(), self.destination.json())
    }
}
