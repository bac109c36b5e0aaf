use clap::Args;
use pubtx_client::Client;
use pubtx_proto as pb;

use super::manner::Manner;
use crate::changes;
use crate::output::Exit;

#[derive(Args)]
pub struct Withdraw {
    /// The intent id, or the transaction id, of your own create
    subject: String,
    /// This withdrawal's own id [default: the subject's, and #withdrawal-1]
    #[arg(long, value_name = "ID")]
    intent: Option<String>,
    /// Cancel what is unsent of its publication, and take the rest down, the last step first
    #[arg(long, conflicts_with = "intent")]
    publication: bool,
    #[command(flatten)]
    manner: Manner,
}

impl Withdraw {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let manner = &self.manner;
        let withdraw = async |client: &Client| {
            let subject = changes::subject(client, &self.subject).await?;
            if self.publication {
                let request =
                    pb::GetPublicationRequest { publish_transaction_id: subject.publish_transaction_id };
                let found = client.publish_service().get_publication(request).await?.into_inner();
                anyhow::ensure!(
                    !found.truncated,
                    "it has more than 1,000 steps, so nothing was done; use `pubtx apply --withdraw` with its file"
                );
                return changes::withdraw_all(
                    client,
                    found.steps,
                    &manner.request()?,
                    manner.patience(),
                    manner.destination.connection.json,
                )
                .await;
            }
            let request = match &self.intent {
                Some(intent_id) => pb::PublishRequest {
                    publish_intent_id: intent_id.clone(),
                    change: Some(pb::publish_request::Change::Withdraws(subject.publish_intent_id)),
                    ..manner.request()?
                },
                None => changes::withdrawal(client, &subject.publish_intent_id, &manner.request()?).await?.0,
            };
            manner.send(client, request).await
        };
        manner.destination.with_client(manner.errand_on_ledger(), withdraw).await
    }
}
