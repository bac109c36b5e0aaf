use clap::Args;
use pubtx_client::Client;
use pubtx_proto as pb;
use pubtx_words as words;

use crate::destination::{Destination, Session};
use crate::output::{Exit, print_json, safe, say};
use crate::{names, show};

#[derive(Args)]
pub struct Watch {
    /// Follow this transaction or intent to a held or final state [default: every outcome, until interrupted]
    #[arg(conflicts_with_all = ["cursor", "from_start"])]
    id: Option<String>,
    /// Go on after this cursor, from an earlier --json run
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
    /// Begin with the oldest outcome that is kept
    #[arg(long, conflicts_with = "cursor")]
    from_start: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Watch {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let watch = async |session: &Session| {
            let id = match &self.id {
                Some(name) => Some(names::transaction_id(session, name).await?),
                None => None,
            };
            session.work().await?;
            let request = pb::WatchOutcomesRequest {
                cursor: self.cursor.clone().unwrap_or_default(),
                from_start: self.from_start,
            };
            match id {
                Some(id) => one(session, id, self.destination.json()).await,
                None => all(session, request, self.destination.json()).await,
            }
        };
        self.destination.operate(watch).await
    }
}

fn clock(time: Option<prost_types::Timestamp>) -> String {
    words::timestamp(time, "%TZ")
}

async fn one(client: &Client, publish_transaction_id: String, as_json: bool) -> anyhow::Result<Exit> {
    let mut stream = client
        .publish_service()
        .watch_transaction(pb::WatchTransactionRequest { publish_transaction_id })
        .await?
        .into_inner();
    let mut exit = Exit::Working;
    while let Some(transaction) = stream.message().await?.and_then(|response| response.transaction) {
        exit = Exit::of(&transaction);
        if as_json {
            print_json("Transaction", &transaction)?;
        } else {
            say!(
                "{}  {}  {}",
                clock(transaction.update_time),
                show::headline(&transaction),
                safe(&transaction.explanation)
            );
        }
    }
    Ok(exit)
}

async fn all(client: &Client, request: pb::WatchOutcomesRequest, as_json: bool) -> anyhow::Result<Exit> {
    let mut stream = client.publish_service().watch_outcomes(request).await?.into_inner();
    while let Some(response) = stream.message().await? {
        if as_json {
            print_json("WatchOutcomesResponse", &response)?;
        } else if let Some(transaction) = &response.transaction {
            let (id, state) = (safe(&transaction.publish_transaction_id), response.state().name());
            let what = safe(&format!(
                "{}/{}  {}",
                transaction.provider, transaction.target_account, transaction.publish_intent_id
            ));
            say!("{}  {id}  {state:<17}  {what}", clock(response.time));
        }
    }
    Ok(Exit::Done)
}
