use clap::Args;
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_words as words;

use crate::destination::{Destination, Session};
use crate::output::{Exit, config_flag, print_json, safe, say};
use crate::{names, show};

#[derive(Args)]
pub struct Explain {
    /// A transaction's id, or an intent id
    id: String,
    #[command(flatten)]
    destination: Destination,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<Exit> {
        self.destination.operate(async |client: &Session| self.show(client).await).await
    }

    async fn show(&self, client: &Session<'_>) -> anyhow::Result<Exit> {
        let id = names::transaction_id(client, &self.id).await?;
        let history = show::history(client, &id).await?;
        if self.destination.json() {
            return print_json("GetHistoryResponse", &history).map(|()| Exit::Done);
        }
        let transaction = history.transaction.clone().unwrap_or_default();
        show::transaction(&transaction, false)?;
        if let Some(notice) = words::fruitless_retry(&transaction, &history.entries) {
            say!("\n{notice}");
        }
        let request = pb::GetPublicationRequest { publish_transaction_id: id };
        let steps = client.publish_service().get_publication(request).await?.into_inner().steps;
        if steps.len() > 1 {
            say!("\nIts publication:");
            show::steps(&steps)?;
        }
        say!("\nTimeline, from {}:", words::timestamp(transaction.create_time, "%F %T UTC"));
        show::timeline(&history.entries)?;
        if let Some(snapshot) = &transaction.read_back_snapshot {
            say!("\nRead-back, by {}:", safe(&transaction.verification_method));
            show::checks(&snapshot.checks)?;
        }
        let is_answer_hidden =
            |attempt: &pb::Attempt| attempt.http_status >= 300 && attempt.detail.is_empty();
        let mut checks = transaction.read_back_snapshot.iter().flat_map(|snapshot| &snapshot.checks);
        if checks.any(|check| !check.passed && check.expected.is_empty() && check.observed.is_empty())
            || transaction.attempts.iter().any(is_answer_hidden)
        {
            say!(
                "\nThe values and the provider's words are shown by: pubtx evidence {}{}",
                safe(&transaction.publish_transaction_id),
                config_flag()
            );
        }
        if !history.trace_url.is_empty() {
            say!("\nTrace: {}", safe(&history.trace_url));
        }
        if let Some(detection) =
            transaction.duplicate_detection.as_ref().filter(|detection| !detection.key.is_empty())
        {
            say!("\nIts key or marker at the provider: {}", safe(&detection.key));
        }
        if !history.allowed_actions.is_empty() {
            say!("\nAllowed now: {}", Vec::from_iter(history.allowed_actions().map(Action::name)).join(", "));
        }
        Ok(Exit::Done)
    }
}
