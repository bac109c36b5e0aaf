use clap::Args;
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_proto::cancel_transaction_response::Outcome;

use crate::destination::{Destination, Session};
use crate::output::{Exit, print_json, say};
use crate::{names, show};

#[derive(Args)]
pub struct Cancel {
    /// A transaction's id, or an intent id
    id: String,
    /// Cancel every unfinished step that is tied to it, in either direction
    #[arg(long)]
    publication: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.cancel(client).await).await
    }

    async fn cancel(&self, client: &Session<'_>) -> anyhow::Result<Exit> {
        let publish_transaction_id = names::transaction_id(client, &self.id).await?;
        if self.publication {
            return self.cancel_publication(client, publish_transaction_id).await;
        }
        let request = pb::CancelTransactionRequest { publish_transaction_id, expected_version: 0 };
        let response = client.publish_service().cancel_transaction(request).await?.into_inner();
        let transaction = response.transaction.clone().unwrap_or_default();
        let (exit, words) = match response.outcome() {
            Outcome::Cancelled => (Exit::Done, "Cancelled: nothing took effect, and nothing will."),
            Outcome::Requested => {
                (Exit::of(&transaction), "Requested: no more is sent, but an attempt may have taken effect.")
            }
            Outcome::TooLate | Outcome::Unspecified => {
                (Exit::TooLate, "Too late: the provider has reported it, or it had already ended.")
            }
        };
        if self.destination.json() {
            print_json("CancelTransactionResponse", &response)?;
        } else {
            say!("{words}\n");
            show::transaction(&transaction, false)?;
        }
        Ok(exit)
    }

    async fn cancel_publication(
        &self,
        client: &Client,
        publish_transaction_id: String,
    ) -> anyhow::Result<Exit> {
        let request = pb::CancelPublicationRequest { publish_transaction_id, ..Default::default() };
        let response = client.publish_service().cancel_publication(request).await?.into_inner();
        if self.destination.json() {
            print_json("CancelPublicationResponse", &response)?;
        }
        show_stopped(&response.steps, self.destination.json())
    }
}

/// What a cancel of several steps came to.
pub(super) fn show_stopped(steps: &[pb::Transaction], is_silent: bool) -> anyhow::Result<Exit> {
    let touched = steps.iter().filter(|step| step.effect() != pb::Effect::None).count();
    if !is_silent {
        say!("No more is sent. Of {} steps, {touched} have taken effect or may have.\n", steps.len());
        show::steps(steps)?;
    }
    Ok(if touched == 0 { Exit::Done } else { Exit::TooLate })
}
