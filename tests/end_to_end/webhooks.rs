//! Outcomes, as a receiver of Standard Webhooks gets them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use data_encoding::BASE64;
use futures_util::future::join_all;
use parking_lot::Mutex;
use pubtx_mock::{Fault, Kind};
use ring::hmac;
use serde_json::{Value, json};

use crate::support::desk::{Desk, quoting_provider};
use crate::support::json::text;
use crate::support::{Server, assert_lacks, noise, until};

/// In place of a status: it closes the connection.
const HANG_UP: u16 = 0;
/// In place of a status: it takes the event, and never answers.
const STALL: u16 = 1;

#[derive(Clone)]
struct Event {
    path: String,
    headers: HeaderMap,
    body: String,
    name: String,
    state: String,
    is_taken: bool,
}

impl Event {
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

type Status = Box<dyn FnMut(&Event) -> u16 + Send>;

#[derive(Clone)]
struct Receiver {
    url: String,
    tries: Arc<Mutex<Vec<Event>>>,
    status: Arc<Mutex<Status>>,
}

impl Receiver {
    /// With a desk that has its secret, and is not started.
    async fn new() -> (Self, Desk) {
        let (desk, listener) =
            (Desk::unstarted().await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
        desk.site.write("hook.secret", format!("whsec_{}\n", BASE64.encode(&secret())));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let receiver = Self { url, tries: Arc::default(), status: Arc::new(Mutex::new(Box::new(|_| 200))) };
        let shared = receiver.clone();
        let receive = async move |uri: Uri, headers: HeaderMap, body: String| match shared
            .receive(&uri, headers, body)
        {
            HANG_UP => pubtx_mock::hang_up(),
            STALL => std::future::pending().await,
            status => StatusCode::from_u16(status).unwrap().into_response(),
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        (receiver, desk)
    }

    fn receive(&self, uri: &Uri, headers: HeaderMap, body: String) -> u16 {
        let json: Value = body.parse().unwrap();
        let (name, state) =
            (text(&json["data"]["publishIntentId"]), text(&json["type"]).split('.').nth(1).unwrap());
        let event = Event {
            path: uri.to_string(),
            headers,
            body,
            name: name.into(),
            state: state.into(),
            is_taken: false,
        };
        let status = self.status.lock()(&event);
        self.tries.lock().push(Event { is_taken: matches!(status, 200 | STALL), ..event });
        status
    }

    fn answer(&self, status: impl FnMut(&Event) -> u16 + Send + 'static) {
        *self.status.lock() = Box::new(status);
    }

    /// Its table of the config, at the path of its name.
    fn hook(&self, name: &str, more: &str) -> String {
        format!("[webhooks.{name}]\nurl = '{}/{name}'\nsecret.file = 'hook.secret'\n{more}\n", self.url)
    }

    fn taken(&self) -> Vec<Event> {
        self.tries.lock().iter().filter(|event| event.is_taken).cloned().collect()
    }

    fn outcomes(&self) -> Vec<String> {
        self.taken().iter().map(|event| format!("{} {}", event.name, event.state)).collect()
    }

    fn names(&self, path: &str) -> Vec<String> {
        self.taken().into_iter().filter(|event| event.path == path).map(|event| event.name).collect()
    }

    async fn await_count(&self, count: usize) {
        until("the events are taken", async || self.taken().len() >= count).await;
    }

    async fn await_name(&self, name: &str) {
        until(name, async || self.taken().iter().any(|event| event.name == name)).await;
    }
}

fn secret() -> Vec<u8> {
    noise(1, 32)
}

async fn feed(server: &Server, length: usize) -> Vec<String> {
    let outcome = |one: &Value| {
        let state = text(&one["state"]).replace("STATE_", "").to_lowercase();
        format!("{} {state}", text(&one["transaction"]["publishIntentId"]))
    };
    server.feed("oncall", |seen| seen.len() == length).await.iter().map(outcome).collect()
}

async fn await_gauge(server: &Server, name: &str, value: f64) {
    let name = format!("pubtx_webhook_{name}");
    until(&name, async || server.metric(&name, r#"webhook="all""#).await == Some(value)).await;
}

#[tokio::test]
async fn events_are_signed_and_follow_the_feed() {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let (began, (receiver, mut desk)) = (now(), Receiver::new().await);
    let hook = receiver.hook("all", "[providers.news.accounts.bob]\napproval = true");
    desk.restart(&hook.replace("/all", "/in/?team=a%20b")).await;
    desk.post_with("één", json!({ "payload": { "text": "confidential" } })).await;
    let held = desk.post_with("held", json!({ "targetAccount": "bob" })).await;
    desk.approve_all().await;
    desk.settled(&held).await;
    desk.fail("news", &[Kind::Create], Fault::status(422));
    desk.post("refused").await;
    receiver.await_count(4).await;
    let expected = ["één verified", "held deferred", "held verified", "refused failed"];
    assert_eq!([receiver.outcomes(), feed(&desk, 4).await], [expected; 2]);
    let events = receiver.taken();
    for event in &events {
        let (id, stamp) = (event.header("webhook-id"), event.header("webhook-timestamp"));
        let signed = format!("{id}.{stamp}.{}", event.body);
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret()), signed.as_bytes());
        let signature = format!("v1,{}", BASE64.encode(signature.as_ref()));
        assert!(event.header("webhook-signature").split(' ').any(|one| one == signature));
        assert!((began..=now()).contains(&stamp.parse().unwrap()) && !id.contains('.'));
        assert_eq!([&event.path, event.header("content-type")], ["/in/?team=a%20b", "application/json"]);
        assert_lacks(&event.body, "confidential");
    }
    assert_eq!(BTreeSet::from_iter(events.iter().map(|event| event.header("webhook-id"))).len(), 4);
    assert_lacks(&desk.log(), &BASE64.encode(&secret()));
}

#[tokio::test]
async fn nothing_is_lost_to_a_failing_receiver_and_a_crash() {
    let (receiver, mut desk) = Receiver::new().await;
    desk.restart(&receiver.hook("all", "[ledger]\nlease = '3s'")).await;
    desk.post("first").await;
    receiver.await_count(1).await;
    let mut failures = [500, HANG_UP, 302, 410].into_iter();
    receiver.answer(move |_| failures.next().unwrap_or(401));
    desk.post("second").await;
    desk.post("third").await;
    until("it has met each failure", async || receiver.tries.lock().len() >= 5).await;
    await_gauge(&desk, "backlog", 2.0).await;
    assert!(desk.metric("pubtx_webhook_lag_seconds", r#"webhook="all""#).await > Some(0.0));
    desk.kill();
    desk.restart("").await;
    desk.post("fourth").await;
    receiver.answer(|_| 200);
    receiver.await_name("fourth").await;
    assert_eq!(receiver.names("/all"), ["first", "second", "third", "fourth"]);
    let tries = receiver.tries.lock().clone();
    let ids = tries.iter().filter(|event| event.name == "second").map(|event| event.header("webhook-id"));
    assert_eq!(BTreeSet::from_iter(ids).len(), 1);
    await_gauge(&desk, "lag_seconds", 0.0).await;
    assert_eq!(desk.metric("pubtx_webhook_backlog", r#"webhook="all""#).await, Some(0.0));
}

#[tokio::test]
async fn a_restart_repeats_at_most_the_event_under_way() {
    let (receiver, mut desk) = Receiver::new().await;
    receiver.answer(|_| 503);
    desk.restart(&receiver.hook("all", "[ledger]\nlease = '3s'")).await;
    for number in 0..8 {
        desk.post(&number.to_string()).await;
    }
    // It now reads them as one page.
    desk.restart("").await;
    receiver.answer(|event| if event.name == "6" { STALL } else { 200 });
    receiver.await_name("6").await;
    desk.stop().await;
    receiver.answer(|_| 200);
    desk.restart("").await;
    receiver.await_name("7").await;
    assert_eq!(receiver.names("/all").concat(), "012345667");
}

#[tokio::test]
async fn several_go_at_once_and_a_failing_one_keeps_its_place() {
    let (receiver, mut desk) = Receiver::new().await;
    receiver.answer(|event| if event.name == "1" { 503 } else { 200 });
    desk.restart(&receiver.hook("all", "concurrency = 4\n[ledger]\nlease = '3s'")).await;
    for number in 0..6 {
        desk.post(&number.to_string()).await;
    }
    receiver.await_count(4).await;
    await_gauge(&desk, "backlog", 5.0).await;
    let mut names = receiver.names("/all");
    names.sort();
    assert_eq!(names, ["0", "2", "3", "4"]);
    desk.kill();
    receiver.answer(|_| 200);
    desk.restart("").await;
    until("each is taken", async || BTreeSet::from_iter(receiver.names("/all")).len() == 6).await;
    assert_eq!(receiver.names("/all").concat().matches('0').count(), 1);
}

#[tokio::test]
async fn a_clean_stop_hands_over_at_once() {
    let (receiver, mut desk) = Receiver::new().await;
    desk.restart(&receiver.hook("all", "[ledger]\nlease = '60m'")).await;
    desk.post("before").await;
    receiver.await_count(1).await;
    desk.restart("").await;
    desk.post("after").await;
    receiver.await_name("after").await;
}

#[tokio::test]
async fn filters_choose_and_one_receiver_stops_no_other() {
    let (receiver, mut desk) = Receiver::new().await;
    receiver.answer(|event| if event.path == "/down" { 503 } else { 200 });
    let hooks = [
        receiver.hook("held", "only = 'held'"),
        receiver.hook("final", "only = 'final'"),
        receiver.hook("blog", "providers = ['blog']"),
        receiver.hook("oncall", "callers = ['oncall']"),
        receiver.hook("down", ""),
    ];
    desk.restart(&format!("providers.news.accounts.bob.approval = true\n{}", hooks.concat())).await;
    for round in 1..=2 {
        desk.post_with(&format!("held{round}"), json!({ "targetAccount": "bob" })).await;
        desk.post_with(&format!("blog{round}"), json!({ "provider": "blog" })).await;
        desk.post_as("oncall", &format!("oncall{round}"), json!({})).await;
    }
    receiver.await_count(10).await;
    for name in ["held", "blog", "oncall"] {
        assert_eq!(receiver.names(&format!("/{name}")), [format!("{name}1"), format!("{name}2")]);
    }
    assert_eq!(receiver.names("/final"), ["blog1", "oncall1", "blog2", "oncall2"]);
}

#[tokio::test]
async fn a_webhook_that_a_reload_adds_starts_with_what_follows() {
    let (receiver, mut desk) = Receiver::new().await;
    desk.restart("").await;
    desk.post("before").await;
    desk.site.set(&receiver.hook("all", ""));
    desk.reload().await;
    desk.post("after").await;
    receiver.await_count(1).await;
    assert_eq!(receiver.names("/all"), ["after"]);
}

#[tokio::test]
async fn an_event_does_not_quote_the_payload_from_a_refusal() {
    let ((receiver, mut desk), quoting) = (Receiver::new().await, quoting_provider().await);
    desk.restart(&receiver.hook("all", &format!("[providers.news]\nbase_url = '{}'", quoting.uri()))).await;
    desk.post_with("one", json!({ "payload": { "text": "confidential" } })).await;
    receiver.await_count(1).await;
    assert_eq!(receiver.outcomes(), ["one failed"]);
    assert_lacks(&receiver.taken()[0].body, "confidential");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_replicas_on_postgres_deliver_once_and_take_over() {
    let (receiver, mut desk) = Receiver::new().await;
    desk.restart(&receiver.hook("all", "[ledger]\nlease = '60s'")).await;
    let other = desk.site.start().await;
    join_all((0..30).map(async |number| [&*desk, &other][number % 2].post(&number.to_string()).await)).await;
    receiver.await_count(30).await;
    await_gauge(&other, "backlog", 0.0).await;
    desk.stop().await;
    other.post("last").await;
    receiver.await_name("last").await;
    assert_eq!(receiver.outcomes(), feed(&other, 31).await);
    assert_eq!(desk.site.tally("news"), (31, 31));
}
