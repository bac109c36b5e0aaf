use clap::Args;

use pubtx_proto as pb;

use crate::destination::Session;
use crate::following::Waiting;
use crate::output::{Exit, remark, safe};
use crate::send_options::SendOptions;
use crate::{names, withdrawing};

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
            let subject = names::subject(client, &self.subject).await?;
            if self.publication {
                let request = pb::WithdrawPublicationRequest {
                    publish_transaction_id: subject.publish_transaction_id,
                    options: Some(options.request()?),
                    validate_only: options.dry_run,
                    names: None,
                };
                let waiting = Waiting::from_now(options.patience());
                let asked = withdrawing::ask(client, &[request], waiting).await?;
                return withdrawing::finish(client, asked, waiting, options.destination.json()).await;
            }
            let request = pb::PublishRequest {
                publish_intent_id: self.intent.clone().unwrap_or_default(),
                change: Some(pb::publish_request::Change::Withdraws(subject.publish_intent_id.clone())),
                ..options.request()?
            };
            match options.send(client, request).await? {
                // What was asked for is that the subject is not public.
                Exit::Failed => match names::subject(client, &subject.publish_intent_id).await?.outcome() {
                    pb::Outcome::NotPublished | pb::Outcome::Withdrawn => {
                        remark!(
                            "{} is not published, so there was nothing to take down.",
                            safe(&subject.publish_intent_id)
                        );
                        Ok(Exit::Done)
                    }
                    pb::Outcome::Unconfirmed => {
                        remark!(
                            "{} may be public. It is not confirmed, so delete it at the provider.",
                            safe(&subject.publish_intent_id)
                        );
                        Ok(Exit::Incomplete)
                    }
                    _ => Ok(Exit::Incomplete),
                },
                Exit::Done if !(options.dry_run || subject.finding.is_empty()) => {
                    let subject = names::subject(client, &subject.publish_intent_id).await?;
                    if subject.outcome() != pb::Outcome::Withdrawn || subject.finding.is_empty() {
                        return Ok(Exit::Done);
                    }
                    remark!("{} {}", safe(&subject.summary), safe(&subject.next_step));
                    Ok(Exit::Incomplete)
                }
                exit => Ok(exit),
            }
        };
        options.destination.with_session(options.mode_on_ledger(), withdraw).await
    }
}
