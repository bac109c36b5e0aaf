//! Each built-in profile's traps, through the real server. The answers follow each provider's docs.

mod changes;
mod chat;
mod forges;
mod ietf;
mod messages;
mod refusals;
mod releases;
mod spellings;
mod stores;
mod stripe;
mod telegram;
mod trackers;
mod uploads;
mod wordpress;

use pubtx_proto as pb;
use serde_json::Value;

use super::Wire;
use crate::support::{Server, Site, request};

/// As each provider says that the secret is account 7's.
async fn answer_whoami(wire: &Wire) {
    for (path, answer) in [
        ("/wp-json/wp/v2/users/me", serde_json::json!({ "id": 7 })),
        ("/_matrix/client/v3/account/whoami", serde_json::json!({ "user_id": "7" })),
        ("/rest/api/3/myself", serde_json::json!({ "accountId": "7" })),
        ("/api/v4/user", serde_json::json!({ "id": 7 })),
        ("/api/auth.test", serde_json::json!({ "ok": true, "bot_id": "7" })),
        ("/api/v10/users/@me", serde_json::json!({ "id": "7" })),
        ("/api/v1/user", serde_json::json!({ "login": "7" })),
        ("/user", serde_json::json!({ "login": "7" })),
        ("/api/v1/accounts/verify_credentials", serde_json::json!({ "id": "7" })),
    ] {
        wire.on(&format!("GET {path}"), [super::json(200, answer)]).await;
    }
}

/// One intent, for a built-in profile at wiremock.
struct Case {
    wire: Wire,
    request: pb::PublishRequest,
    preview: pb::RequestPreview,
    server: Server,
    _site: Site,
}

impl Case {
    /// `target` is like `gitea issue`. The account's id is 7.
    async fn new(target: &str, params: &[(&str, &str)], payload: Value) -> Self {
        Self::with(target, params, payload, "").await
    }

    /// `bounds` are more overrides for the operation.
    async fn with(target: &str, params: &[(&str, &str)], payload: Value, bounds: &str) -> Self {
        let ((profile, operation), mut site, wire) =
            (target.split_once(' ').unwrap(), Site::new().await, Wire::start().await);
        site.add_provider(profile, profile, &wire.0.uri(), "7");
        // tests/stubs/check.py holds what passes through it against the provider's published schema.
        if let Ok(checker) = std::env::var("PUBTX_STUB_CHECKER") {
            site.set(&format!("providers.{profile}.proxy = 'http://{profile}:{operation}@{checker}'"));
        }
        site.set(&format!("[providers.{profile}]\nbudget.max_reads = 6\n[providers.{profile}.overrides.{operation}]\ntimeout = '60s'\n{bounds}"));
        answer_whoami(&wire).await;
        let (server, request) = (site.start().await, request(profile, operation, params, payload));
        Self { preview: server.preview(&request).await, wire, request, server, _site: site }
    }

    /// The JSON that will be sent, with more fields.
    fn sent_with(&self, more: Value) -> Value {
        let mut sent: Value = serde_json::from_str(&self.preview.body).unwrap();
        sent.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        sent
    }

    /// Publishes, and checks the end and how many creates the provider received.
    async fn ends(&self, state: pb::State, creates: usize) -> pb::Transaction {
        let transaction = self.server.publish(self.request.clone()).await;
        let received = self.wire.received(&self.preview.method).await;
        assert_eq!((transaction.state(), received.len()), (state, creates), "{transaction:#?}");
        assert!(received.iter().all(
            |create| create.body == self.preview.body.as_bytes() && create.headers == received[0].headers
        ));
        transaction
    }

    /// Where the create goes, like `POST /posts`.
    fn create_route(&self) -> String {
        format!("{} {}", self.preview.method, url::Url::parse(&self.preview.url).unwrap().path())
    }

    async fn on_create(&self, answers: impl IntoIterator<Item = wiremock::ResponseTemplate>) {
        self.wire.on(&self.create_route(), answers).await;
    }

    async fn queries(&self) -> Vec<String> {
        self.wire
            .received("GET")
            .await
            .iter()
            .filter_map(|request| request.url.query().map(str::to_owned))
            .collect()
    }
}
