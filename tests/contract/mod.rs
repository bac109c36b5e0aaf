//! The adapters against wiremock.

mod adapter_suite;
mod auth;
mod built_in;
mod create;
mod files;
mod graphql;
mod http2;
mod lookup;
mod names;
mod partial_answers;
mod read_back;
mod signing;
mod tenants;
mod unsafe_profiles;
mod xml;

use std::time::Instant;

use pubtx_config::{FileError, Secret, TomlFile};
use pubtx_contract::{
    Adapter, Answer, Call, Intent, Invalid, Json, Prepared, ReadBack, Scan, Search, Time, Unmetered,
};
use pubtx_http::{Connection, HttpAdapter, Profile, Provider};
use serde_json::Value;
use wiremock::matchers::{method, path};
use wiremock::{Mock, MockServer, Request, Respond, ResponseTemplate};

use crate::support::{PATIENCE, merge};

/// The key of every intent that [`Api::prepare`] makes.
const KEY: &str = "u3cyw7luvwpyo6ohyt2b2hi4r";

const PLAIN_PROFILE: &str = r#"
provenance = { source = "the test", checked = 2020-01-01, valid_for = "100years" }
auth = { header = "Authorization", value = "Bearer {secret}" }
[operations.post]
create = { method = "POST", path = "/posts", timeout = "60s", id = "/id" }
read_back = { path = "/posts/{id}", account = "/author", compare = [{ sent = "/text", read = "/text" }] }
"#;

/// The plain profile with more settings. Those for its operation follow a line `[post]`.
fn profile(settings: &str) -> Result<Profile, FileError> {
    let mut table: toml::Table = PLAIN_PROFILE.parse().unwrap();
    let settings = settings.replace("[post]\n", "[operations.post]\n").parse::<toml::Table>().unwrap();
    if settings.contains_key("auth") {
        table.remove("auth");
    }
    merge(&mut table, settings);
    Profile::parse(&TomlFile::new("test.toml", table.to_string()))
}

fn adapter(profile: Profile, base_url: &str, secret: &str) -> HttpAdapter {
    let provider = Provider::new(profile, base_url, &Connection::default()).unwrap();
    HttpAdapter::new(provider, "alice", Some(Secret::fixed(secret))).unwrap()
}

fn json(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

/// A wiremock server whose routes answer in turn.
struct Wire(MockServer);

impl Wire {
    async fn start() -> Self {
        Self(MockServer::builder().start().await)
    }

    /// `route` is like `GET /posts`. The last answer is repeated.
    async fn on<R: Respond + 'static>(&self, route: &str, answers: impl IntoIterator<Item = R>) {
        let ((verb, place), mut answers) = (route.split_once(' ').unwrap(), answers.into_iter().peekable());
        while let Some(answer) = answers.next() {
            let mock = Mock::given(method(verb)).and(path(place)).respond_with(answer);
            if answers.peek().is_some() { mock.up_to_n_times(1) } else { mock }.mount(&self.0).await;
        }
    }

    async fn received(&self, verb: &str) -> Vec<Request> {
        self.0
            .received_requests()
            .await
            .unwrap()
            .into_iter()
            .filter(|request| request.method == verb)
            .collect()
    }
}

/// An adapter, and the provider that it speaks to.
struct Api {
    wire: Wire,
    adapter: HttpAdapter,
}

impl Api {
    async fn new(settings: &str) -> Self {
        Self::with_secret(settings, "client:pass word").await
    }

    async fn with_secret(settings: &str, secret: &str) -> Self {
        let wire = Wire::start().await;
        Self { adapter: adapter(profile(settings).unwrap(), &wire.0.uri(), secret), wire }
    }

    /// For the operation `post`, with these settings in its table.
    async fn post(settings: &str) -> Self {
        Self::new(&format!("[post]\n{settings}")).await
    }

    fn prepare(&self, params: &[(&str, &str)], payload: &str) -> Result<Box<dyn Prepared>, Invalid> {
        let params = params.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let intent = Intent { operation: "post".into(), params, ..Intent::default() };
        self.adapter.prepare(&intent, Intent::default().key(), Json::parse(payload).unwrap())
    }

    fn hello(&self) -> Box<dyn Prepared> {
        self.prepare(&[], r#"{"text": "hello"}"#).unwrap()
    }

    /// The request that reaches the provider for this intent.
    async fn sent(&self, params: &[(&str, &str)], payload: &str) -> Request {
        send(&*self.prepare(params, payload).unwrap()).await;
        self.wire.received("POST").await.pop().unwrap()
    }

    async fn look_up(&self, since: Time) -> Scan {
        self.hello()
            .look_up(
                Search {
                    since,
                    not_before: Unmetered.now(),
                    decisive_from: Some(Time::EPOCH),
                    ..Search::default()
                },
                &Unmetered,
            )
            .await
    }
}

async fn send(prepared: &dyn Prepared) -> Answer {
    prepared.create(Instant::now() + PATIENCE, &Unmetered).await
}

fn body(request: &Request) -> &str {
    str::from_utf8(&request.body).unwrap()
}

/// The subjects of the checks that failed, or `None` if nothing could be read.
async fn failed_checks(prepared: &dyn Prepared, id: &str) -> Option<Vec<String>> {
    let ReadBack::Read(reading) = prepared.read_back(id, &Unmetered).await else { return None };
    Some(reading.checks.into_iter().filter(|check| !check.passed).map(|check| check.subject).collect())
}
