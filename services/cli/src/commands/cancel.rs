use clap::Args;
use pubtx_proto as pb;
use pubtx_proto::cancel_transaction_response::Outcome;

use crate::connection::Connection;
use crate::output::{Exit, print_json, say};
use crate::show;

#[derive(Args)]
pub struct Cancel {
    /// The transaction's id
    id: String,
    /// Cancel every unfinished step that is tied to it, in either direction
    #[arg(long)]
    publication: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Cancel {
    pub async fn run(self) -> anyhow::Result<Exit> {
        if self.publication {
            return self.cancel_publication().await;
        }
        let request = pb::CancelTransactionRequest { publish_transaction_id: self.id, expected_version: 0 };
        let response =
            self.connection.open().await?.publish_service().cancel_transaction(request).await?.into_inner();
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
        if self.connection.json {
            print_json("CancelTransactionResponse", &response)?;
        } else {
            say!("{words}\n");
            show::transaction(&transaction, false)?;
        }
        Ok(exit)
    }

    async fn cancel_publication(self) -> anyhow::Result<Exit> {
        let request = pb::CancelPublicationRequest { publish_transaction_id: self.id, expected_version: 0 };
        let response =
            self.connection.open().await?.publish_service().cancel_publication(request).await?.into_inner();
        if self.connection.json {
            print_json("CancelPublicationResponse", &response)?;
        }
        show_stopped(&response.steps, self.connection.json)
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
