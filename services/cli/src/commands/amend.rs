use std::path::PathBuf;

use clap::{ArgGroup, Args};

use pubtx_proto as pb;

use crate::destination::Session;
use crate::output::Exit;
use crate::send_options::SendOptions;
use crate::{files, names};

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
    options: SendOptions,
}

impl Amend {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let payload = files::payload(self.payload, self.payload_file.as_deref())?;
        let amend = async |client: &Session| {
            let subject = names::subject(client, &self.subject).await?.publish_intent_id;
            let change = Some(pb::publish_request::Change::Amends(subject));
            self.options
                .send(
                    client,
                    pb::PublishRequest {
                        publish_intent_id: self.intent.clone(),
                        payload: payload.clone(),
                        change,
                        ..self.options.request()?
                    },
                )
                .await
        };
        self.options.destination.with_session(self.options.mode_on_ledger(), amend).await
    }
}
