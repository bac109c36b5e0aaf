//! Publishes one post: `cargo run -p pubtx-client --example publish INTENT_ID BOARD TEXT`

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use pubtx_client::{Client, Error, pb};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let [_, intent_id, board, text] =
        env::args().collect::<Vec<_>>().try_into().or(Err("usage: publish INTENT_ID BOARD TEXT"))?;
    let request = pb::PublishRequest {
        publish_intent_id: intent_id,
        provider: "listed".into(),
        target_account: "alice".into(),
        operation: "post".into(),
        params: [("board".into(), board)].into(),
        payload: serde_json::json!({ "text": text }).to_string(),
        ..Default::default()
    };
    let address = env::var("PUBTX_SERVER").unwrap_or("127.0.0.1:50051".into());
    let client =
        Client::builder(address).token(env::var("PUBTX_TOKEN").unwrap_or_default()).connect().await?;

    // After any error, publish again with the same intent id.
    match client.ensure_published(request, Duration::from_secs(60)).await {
        Ok(transaction) => {
            println!("published: {}", transaction.provider_resource_id);
            Ok(ExitCode::SUCCESS)
        }
        // Only after `Outcome::Failed`, which is code 4, may a new intent take its place.
        Err(Error::Outcome(outcome)) => {
            let transaction = outcome.transaction();
            println!("{}: {}", transaction.outcome().name().to_lowercase(), transaction.summary);
            Ok(ExitCode::from(outcome.exit_code()))
        }
        Err(error) => Err(error.into()),
    }
}
