use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgGroup, Args};
use pubtx_client::Client;
use pubtx_proto as pb;

use super::publish::{Manner, read_payload};
use crate::changes;
use crate::output::Exit;

#[derive(Args)]
#[command(group(ArgGroup::new("content").required(true).args(["payload", "payload_file"])))]
pub struct Amend {
    /// The intent id, or the transaction id, of your own create
    subject: String,
    /// This correction's own id; the same id again never sends it twice
    #[arg(long, value_name = "ID")]
    intent: String,
    /// The fields to change
    #[arg(long, value_name = "JSON")]
    payload: Option<String>,
    /// A file with those fields, or - for standard input
    #[arg(long, value_name = "FILE")]
    payload_file: Option<PathBuf>,
    #[command(flatten)]
    manner: Manner,
}

impl Amend {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let from_file = self
            .payload_file
            .as_deref()
            .map(|path| read_payload(path).with_context(|| format!("cannot read {}", path.display())));
        let payload = from_file.transpose()?.or(self.payload).unwrap_or_default();
        let amend = async |client: &Client| {
            let subject = changes::subject(client, &self.subject).await?.publish_intent_id;
            let change = Some(pb::publish_request::Change::Amends(subject));
            self.manner
                .send(
                    client,
                    pb::PublishRequest {
                        publish_intent_id: self.intent,
                        payload,
                        change,
                        ..self.manner.request()?
                    },
                )
                .await
        };
        self.manner.destination.with_client(self.manner.errand_on_ledger(), amend).await
    }
}
