//! Amending and withdrawing: what each provider is sent, and that a lost access is not taken for gone. This
//! is the stub and the check; the files beside it have a `Row` for each operation.

mod chat;
mod forges;
mod ietf;
mod stripe;
mod trackers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, State};
use serde_json::{Value, json};
use wiremock::{Mock, Request, ResponseTemplate};

use super::Case;
use crate::contract::{body, json};
use crate::support::reason;

/// As an answer's body, the resource as it is read.
const SHOWN: &str = "SHOWN";
const MARKED: &str = "TEXT\n\n<!-- pubtx:KEY -->";

type Answer = (u16, Value);

/// One operation at its stub. `KEY` stands for the create's key, and `TEXT` for "old", or "new" once it is amended.
#[derive(Clone, Default)]
struct Row {
    target: &'static str,
    params: Vec<(&'static str, &'static str)>,
    payload: Value,
    /// What the key follows in the create's body, if not `pubtx:`.
    before_key: Option<&'static str>,
    /// If not 200 and the resource.
    created: Option<Answer>,
    /// The read-back's path, and what it shows.
    read: (&'static str, Value),
    /// Other reads, such as the witness.
    beside: Vec<(&'static str, Value)>,
    refused: Vec<Value>,
    amendment: Value,
    /// The request that the provider has to receive, and its answer.
    amend: Option<(&'static str, Answer)>,
    withdraw: Option<(&'static str, Answer)>,
    gone: Answer,
    /// Once access is lost, the read-back gets the first of these, and other reads the last.
    lost: Vec<Answer>,
}

struct Stub {
    row: Row,
    key: String,
    writes: Mutex<Vec<String>>,
    is_lost: AtomicBool,
}

impl Stub {
    fn answer(&self, request: &Request) -> ResponseTemplate {
        let (row, path, sent) = (&self.row, request.url.path(), body(request));
        let mut answers = vec![row.created.clone().unwrap_or((200, json!(SHOWN)))];
        answers.extend(row.amend.iter().chain(&row.withdraw).map(|(_, answer)| answer.clone()));
        let mut writes = self.writes.lock();
        let (status, answer) = if sent.contains("viewer") {
            (200, json!({ "data": { "viewer": { "id": "7" } } }))
        } else if request.method != "GET" && !sent.contains("\"query(") {
            writes.push(format!("{} {path} {sent}", request.method).trim_end().to_owned());
            answers.get(writes.len() - 1).cloned().unwrap_or((500, Value::Null))
        } else if self.is_lost.load(Ordering::SeqCst) {
            row.lost[if path == row.read.0 { 0 } else { row.lost.len() - 1 }].clone()
        } else if let Some((_, shown)) = row.beside.iter().find(|(other, _)| *other == path) {
            (200, shown.clone())
        } else if path != row.read.0 {
            (500, Value::Null)
        } else if row.withdraw.is_some() && writes.len() == answers.len() {
            row.gone.clone()
        } else {
            (200, json!(SHOWN))
        };
        if answer.is_null() {
            return ResponseTemplate::new(status);
        }
        let text = if answer == json!(SHOWN) { row.read.1.to_string() } else { answer.to_string() };
        let text =
            text.replace("KEY", &self.key).replace("TEXT", if writes.len() < 2 { "old" } else { "new" });
        json(status, serde_json::from_str(&text).unwrap())
    }

    /// The writes after the create.
    fn changes(&self) -> Vec<String> {
        self.writes.lock()[1..].to_vec()
    }
}

async fn published(row: &Row) -> (Case, Arc<Stub>) {
    let case = Case::new(row.target, &row.params, row.payload.clone()).await;
    let from_key = case.preview.body.split(row.before_key.unwrap_or("pubtx:")).nth(1).unwrap_or_default();
    let key: String =
        from_key.chars().take_while(|letter| letter.is_ascii_alphanumeric() || *letter == '-').collect();
    let stub = Arc::new(Stub {
        row: row.clone(),
        key,
        writes: Mutex::new(Vec::new()),
        is_lost: AtomicBool::new(false),
    });
    let shared = stub.clone();
    Mock::given(wiremock::matchers::any())
        .respond_with(move |request: &Request| shared.answer(request))
        .mount(&case.wire.0)
        .await;
    ends(&case, case.request.clone(), State::Verified).await;
    (case, stub)
}

async fn ends(case: &Case, request: pb::PublishRequest, state: State) {
    let transaction = case.server.publish(request).await;
    assert_eq!(transaction.state(), state, "{transaction:#?}");
}

fn amendment(payload: &Value) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: "amendment".into(),
        payload: payload.to_string(),
        change: Some(Change::Amends("first".into())),
        ..Default::default()
    }
}

fn withdrawal() -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: "withdrawal".into(),
        change: Some(Change::Withdraws("first".into())),
        ..Default::default()
    }
}

async fn check(row: Row) {
    let (case, stub) = published(&row).await;
    let mut refused: Vec<pb::PublishRequest> = row.refused.iter().map(amendment).collect();
    if row.withdraw.is_none() {
        refused.push(withdrawal());
    }
    for request in refused {
        assert_eq!(reason(case.server.api().await.publish(request).await), "INVALID_FIELD", "{}", row.target);
    }
    if row.amend.is_some() {
        ends(&case, amendment(&row.amendment), State::Verified).await;
    }
    if row.withdraw.is_some() {
        ends(&case, withdrawal(), State::Verified).await;
    }
    let expected: Vec<String> =
        row.amend.iter().chain(&row.withdraw).map(|(sent, _)| sent.replace("KEY", &stub.key)).collect();
    assert_eq!(stub.changes(), expected);

    if row.withdraw.is_some() {
        let (case, stub) = published(&row).await;
        stub.is_lost.store(true, Ordering::SeqCst);
        ends(&case, withdrawal(), State::Deferred).await;
        assert_eq!(stub.changes(), Vec::<String>::new());
    }
}
