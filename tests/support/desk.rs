//! A running server with a caller in each role, and the providers `news` and `blog`. Each is the mock's board of
//! that name, and has the accounts `alice` and `bob`.

use std::ops::Deref;

use pubtx_contract::fingerprint;
use pubtx_mock::{Fault, Kind, Received, Script};
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::json::{answer, text, with};
use super::{Server, Site, http_client, project_text};

const ROLES: [(&str, &str); 4] = [
    ("fixer", "payloads = false"),
    ("viewer", "read_only = true"),
    ("inspector", "read_only = true, payloads = true"),
    ("blogger", "accounts = ['*/*'], payloads = true, providers = ['blog']"),
];

pub struct Desk {
    server: Option<Server>,
    pub site: Site,
}

impl Deref for Desk {
    type Target = Server;

    fn deref(&self) -> &Server {
        self.server.as_ref().expect("it runs")
    }
}

pub fn board_profile(board: &str) -> String {
    project_text("tests/fixtures/board.toml").replace("BOARD", board)
}

/// As many providers do, it quotes what it finds invalid.
pub async fn quoting_provider() -> MockServer {
    let provider = MockServer::start().await;
    let quote = |request: &wiremock::Request| {
        ResponseTemplate::new(422).set_body_json(json!({ "error": String::from_utf8_lossy(&request.body) }))
    };
    Mock::given(wiremock::matchers::any()).respond_with(quote).mount(&provider).await;
    provider
}

impl Desk {
    pub async fn unstarted() -> Self {
        let mut site = Site::new().await;
        site.config.remove("providers");
        site.write("bob.secret", pubtx_mock::secret_of("bob"));
        site.set("files = { url = 'file://store', max_size = '4MiB' }\ncallers.shop.accounts = ['blog/*']");
        for (caller, role) in ROLES {
            site.write(&format!("{caller}.token"), format!("long-token-of-the-{caller}"));
            site.set(&format!(
                "callers.{caller} = {{ token.file = '{caller}.token', operator = true, {role} }}"
            ));
        }
        for board in ["news", "blog"] {
            site.add_mock(board, &board_profile(board));
            site.set(&format!(
                "[providers.{board}]\naccounts.bob = {{ id = 'bob', secret.file = 'bob.secret' }}
                 budget = {{ max_backoff = '50ms', max_sends = 2, max_reads = 8 }}\nbreaker.failures = 10000"
            ));
        }
        Self { server: None, site }
    }

    pub async fn start(settings: &str) -> Self {
        let mut desk = Self::unstarted().await;
        desk.restart(settings).await;
        desk
    }

    /// Starts it anew, with this merged into its config.
    pub async fn restart(&mut self, settings: &str) {
        self.stop().await;
        self.site.set(settings);
        self.server = Some(self.site.start().await);
    }

    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    pub async fn approve_all(&self) -> String {
        self.cli("oncall", "approve --all --note x --yes", 0).await
    }

    /// Every request of these kinds meets the fault, until the board is given other faults.
    pub fn fail(&self, board: &str, kinds: &[Kind], fault: Fault) {
        let of = |kind| vec![fault.clone(); if kinds.contains(&kind) { 1000 } else { 0 }].into();
        let [creates, reads, lookups, changes] =
            [Kind::Create, Kind::Read, Kind::Lookup, Kind::Change].map(of);
        self.site.provider.script(board, Script { creates, reads, lookups, changes, ..Script::default() });
    }

    pub fn mend(&self, board: &str) {
        self.fail(board, &[], Fault::None);
    }

    /// Publishes a post whose title the provider cuts short, so that it is held.
    pub async fn post_cut(&self, caller: &str, board: &str, name: &str) -> Value {
        self.site.script(board, [Fault::rewrite("title", "confidential")]);
        let payload = json!({ "text": "confidential", "title": "confidential!" });
        self.post_as(caller, name, json!({ "provider": board, "payload": payload })).await
    }

    /// Makes a post as `alice`, past pubtx.
    pub async fn add(&self, board: &str, post: impl ToString) -> Value {
        let request = http_client().post(format!("{}/media/{board}/posts", self.site.provider.url()));
        answer(request.bearer_auth(pubtx_mock::secret_of("alice")).body(post.to_string())).await;
        self.posts(board).pop().unwrap()
    }

    /// What a board holds and has not deleted, oldest first. The ids are given as text.
    pub fn posts(&self, board: &str) -> Vec<Value> {
        let posts = self.site.provider.posts_on(board).into_iter();
        let posts = posts.map(|post| {
            with(&serde_json::from_str(&post.json).unwrap(), json!({ "id": post.id.to_string() }))
        });
        posts.filter(|post| post["state"] != "deleted").collect()
    }

    /// Sorted.
    pub fn texts(&self, board: &str) -> Vec<String> {
        let mut texts = Vec::from_iter(self.posts(board).iter().map(|post| text(&post["text"]).to_owned()));
        texts.sort();
        texts
    }

    /// What a board and its images have received, in order.
    pub fn received(&self, board: &str, kinds: &[Kind]) -> Vec<Received> {
        let all = kinds.iter().flat_map(|kind| self.site.provider.received(*kind));
        let mut received = Vec::from_iter(all.filter(|request| request.board.starts_with(board)));
        received.sort_by_key(|request| request.at);
        received
    }

    pub fn reads(&self, board: &str) -> usize {
        self.received(board, &[Kind::Read, Kind::Lookup]).len()
    }

    /// The text of the post that a write deleted. Only a deletion has no body.
    pub fn deleted_by(&self, write: &Received) -> Option<String> {
        let deletion = |id: usize| fingerprint([&write.board, &id.to_string(), ""].map(str::as_bytes));
        self.site.provider.posts().iter().find(|post| deletion(post.id) == write.fingerprint)?.field("text")
    }

    /// The methods of the writes that a board has received, such as `POST PATCH`.
    pub fn writes(&self, board: &str) -> String {
        let method = |write: &Received| match write.kind {
            Kind::Create => "POST",
            _ if self.deleted_by(write).is_some() => "DELETE",
            _ => "PATCH",
        };
        Vec::from_iter(self.received(board, &[Kind::Create, Kind::Change]).iter().map(method)).join(" ")
    }

    /// The board's only write was a create with exactly this body.
    #[track_caller]
    pub fn assert_only_write(&self, board: &str, body: &str) {
        let writes = self.received(board, &[Kind::Create, Kind::Change]);
        let expected = fingerprint(["", board, body].map(str::as_bytes));
        assert_eq!(Vec::from_iter(writes.iter().map(|write| write.fingerprint)), [expected], "{body}");
    }
}
