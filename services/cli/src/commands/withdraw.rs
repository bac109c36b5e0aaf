use clap::Args;

use pubtx_proto as pb;

use crate::changes;
use crate::destination::Session;
use crate::output::{Exit, remark, safe};
use crate::send_options::SendOptions;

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
    options: SendOptions,
}

impl Withdraw {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let options = &self.options;
        let withdraw = async |client: &Session| {
            let subject = changes::subject(client, &self.subject).await?;
            if self.publication {
                let request = pb::GetPublicationRequest {
                    publish_transaction_id: subject.publish_transaction_id.clone(),
                };
                let found = client.publish_service().get_publication(request).await?.into_inner();
                anyhow::ensure!(
                    !found.truncated,
                    "it has more than 1,000 steps, so nothing was done; use `pubtx apply --withdraw` with its file"
                );
                return changes::withdraw_all(
                    client,
                    found.steps,
                    &options.request()?,
                    options.patience(),
                    options.destination.json(),
                )
                .await;
            }
            let request = match &self.intent {
                Some(intent_id) => pb::PublishRequest {
                    publish_intent_id: intent_id.clone(),
                    change: Some(pb::publish_request::Change::Withdraws(subject.publish_intent_id.clone())),
                    ..options.request()?
                },
                None => changes::withdrawal(client, &subject.publish_intent_id, &options.request()?).await?.0,
            };
            match options.send(client, request).await? {
                // What was asked for is that the subject is not public.
                Exit::Failed => match changes::subject(client, &subject.publish_intent_id).await?.outcome() {
                    pb::Outcome::NotPublished | pb::Outcome::Withdrawn => {
                        remark!(
                            "{} is not published, so there was nothing to take down.",
                            safe(&subject.publish_intent_id)
                        );
                        Ok(Exit::Done)
                    }
                    _ => Ok(Exit::Incomplete),
                },
                exit => Ok(exit),
            }
        };
        options.destination.with_session(options.mode_on_ledger(), withdraw).await
    }
}
