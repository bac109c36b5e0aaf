//! Makes one call for `tests/archive/test_clients.py`. `client_driver.py`, beside that, has the protocol.

use std::time::Duration;

use pubtx_client::{Client, Error, Outcome, error_reason, pb};
use serde_json::{Value, json};

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list<T>(value: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    value.as_array().into_iter().flatten().map(read).collect()
}

fn map<T, M: FromIterator<(String, T)>>(value: &Value, read: impl Fn(&Value) -> T) -> M {
    value.as_object().into_iter().flatten().map(|(key, one)| (key.clone(), read(one))).collect()
}

fn request(given: &Value) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: text(&given["publishIntentId"]),
        provider: text(&given["provider"]),
        target_account: text(&given["targetAccount"]),
        operation: text(&given["operation"]),
        params: map(&given["params"], text),
        payload: given["payload"].to_string(),
        after: list(&given["after"], text),
        files: map(&given["files"], |file| pb::File {
            digest: text(&file["digest"]),
            name: text(&file["name"]),
            media_type: text(&file["mediaType"]),
            size: None,
        }),
        ..Default::default()
    }
}

fn line(transaction: &pb::Transaction) -> Value {
    json!({
        "intent": transaction.publish_intent_id,
        "id": transaction.publish_transaction_id,
        "outcome": transaction.outcome().as_str_name(),
    })
}

fn show(outcomes: &[Outcome]) {
    for outcome in outcomes {
        println!("{}", line(outcome.transaction()));
    }
}

async fn apply(client: &Client, order: &Value, patience: Duration) -> Result<(), Error> {
    let plan = pb::ApplyPlanRequest {
        plan: text(&order["plan"]),
        steps: list(&order["requests"], |one| pb::PlanStep {
            request: Some(request(one)),
            ..Default::default()
        }),
        amend: order["amend"] == true,
        prune: order["prune"] == true,
        ..Default::default()
    };
    let applied = client.apply_plan(&plan, patience).await?;
    if applied.stopped {
        let steps = applied.steps.iter().chain(&applied.dropped_steps);
        let problems = Vec::from_iter(steps.filter(|step| step.problem.is_some()).map(|step| &step.step));
        println!("{}", json!({ "error": "PLAN_STOPPED", "problems": problems }));
    } else {
        let recorded = applied.steps.into_iter().filter_map(|step| step.transaction).map(Outcome::from);
        show(&client.follow_recorded(recorded.collect(), patience, |_| ()).await?.outcomes);
    }
    Ok(())
}

async fn carry_out(order: &Value) -> Result<(), Error> {
    let client = Client::builder(text(&order["server"])).token(text(&order["token"])).connect().await?;
    let patience = Duration::from_secs_f64(order["patience"].as_f64().unwrap_or_default());
    match &*text(&order["call"]) {
        "publish" => show(&[client.publish(request(&order["requests"][0]), patience).await?]),
        "batch" => show(&client.publish_batch(&list(&order["requests"], request), patience).await?),
        "plan" => apply(&client, order, patience).await?,
        "upload" => {
            let file = client.upload(text(&order["path"])).await?;
            println!("{}", json!({ "digest": file.digest, "name": file.name, "mediaType": file.media_type }));
        }
        _ => {
            let mut outcomes = client.outcomes(order["cursor"].as_str(), patience);
            for _ in 0..order["count"].as_u64().unwrap_or_default() {
                let next = outcomes.next().await?;
                let mut line = line(&next.transaction.unwrap_or_default());
                line["cursor"] = next.cursor.into();
                println!("{line}");
            }
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let order: Value = serde_json::from_reader(std::io::stdin())?;
    let error = match carry_out(&order).await {
        Ok(()) => return Ok(()),
        Err(Error::Refused(status)) => error_reason(&status).ok_or(status)?,
        Err(Error::NoAnswer(_) | Error::Connect { .. }) => "NO_ANSWER".to_owned(),
        Err(other) => return Err(other.into()),
    };
    println!("{}", json!({ "error": error }));
    Ok(())
}
