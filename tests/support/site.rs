//! A folder with a config, a ledger, and the mock provider under three profiles.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use pubtx_mock::{Fault, KEYED_PROFILE, Kind, LISTED_PROFILE, MEDIA_PROFILE, MockProvider, Script};
use tempfile::TempDir;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::{Database, Output, Server, command, run, until};

/// Each caller's token is `long-token-of-the-NAME`.
const CALLERS: &str = r#"
server = { listen = "127.0.0.1:0", http_listen = "127.0.0.1:0" }
callers.newsroom = { token = { file = "newsroom.token" }, accounts = ["*/*"] }
callers.shop = { token = { file = "shop.token" }, accounts = ["keyed/alice"] }
callers.oncall = { token = { file = "oncall.token" }, accounts = ["*/*"], operator = true }
"#;

pub struct Site {
    pub provider: MockProvider,
    pub database: Database,
    pub config: toml::Table,
    folder: TempDir,
}

pub fn merge(into: &mut toml::Table, more: toml::Table) {
    for (key, value) in more {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(into)), toml::Value::Table(more)) => merge(into, more),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

impl Site {
    /// With the providers `keyed`, `listed`, and `blind`, which has neither key nor list.
    pub async fn new() -> Self {
        let (folder, provider) = (tempfile::tempdir().unwrap(), MockProvider::start().await.unwrap());
        let database = Database::new(folder.path()).await;
        let mut site = Self { provider, database, config: CALLERS.parse().unwrap(), folder };
        for caller in ["newsroom", "shop", "oncall"] {
            site.write(&format!("{caller}.token"), format!("long-token-of-the-{caller}"));
        }
        site.write("alice.secret", pubtx_mock::secret_of("alice"));
        site.set(&format!("ledger = {{ url = '{}', skew = '50ms' }}", site.database.url));
        let blind: Vec<_> =
            KEYED_PROFILE.split("\n\n").filter(|table| !table.contains("post.key]")).collect();
        for (name, profile) in
            [("keyed", KEYED_PROFILE), ("listed", LISTED_PROFILE), ("blind", &blind.join("\n\n"))]
        {
            site.add_mock(name, profile);
        }
        site.set("providers.listed.overrides.post.lag = '0s'");
        site
    }

    /// With the provider `media` too, and files in the folder `store`.
    pub async fn with_media() -> Self {
        let mut site = Self::new().await;
        site.add_mock("media", MEDIA_PROFILE);
        site.set("files.url = 'file://store'\nproviders.media.overrides.image.timeout = '60s'");
        site
    }

    /// With a key, and the callers `product` and `rival`, who may put accounts at `keyed` and `listed`.
    pub async fn with_tenants() -> Self {
        let mut site = Self::new().await;
        site.write("first.key", data_encoding::BASE64.encode(&[1; 32]));
        site.set("secrets.keys = [{ file = 'first.key' }]");
        for caller in ["product", "rival"] {
            site.write(&format!("{caller}.token"), format!("long-token-of-the-{caller}"));
            site.set(&format!(
                "callers.{caller} = {{ token.file = '{caller}.token', manages = ['keyed', 'listed'] }}"
            ));
        }
        site
    }

    /// A slow machine is no reason for a timeout.
    pub fn add_mock(&mut self, name: &str, profile: &str) {
        self.write(&format!("{name}.toml"), profile);
        self.add_provider(name, &format!("{name}.toml"), &self.provider.url(), "alice");
        self.set(&format!("providers.{name}.overrides.post.timeout = '60s'"));
    }

    /// Its one account is `alice`, and its provenance does not run out.
    pub fn add_provider(&mut self, name: &str, profile: &str, base_url: &str, account_id: &str) {
        self.set(&format!(
            "[providers.{name}]\nprofile = '{profile}'\nbase_url = '{base_url}'\nowner = 'web-platform'
             provenance.valid_for = '100years'
             accounts.alice = {{ id = '{account_id}', secret = {{ file = 'alice.secret' }} }}
             budget = {{ initial_backoff = '20ms', max_backoff = '200ms' }}"
        ));
    }

    /// Merges TOML into the config.
    pub fn set(&mut self, settings: &str) {
        merge(&mut self.config, settings.parse().unwrap());
        self.write("pubtx.toml", self.config.to_string());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub async fn start(&self) -> Server {
        self.start_with(&[]).await
    }

    pub async fn start_with(&self, variables: &[(&str, &str)]) -> Server {
        Server::start(self.folder.path(), variables).await
    }

    /// Runs `pubtx` in the folder.
    pub async fn pubtx(&self, arguments: &[&str]) -> Output {
        run(command(self.folder.path(), arguments)).await
    }

    /// A receiver of every outcome, which answers with this status.
    pub async fn add_webhook(&mut self, status: u16) -> MockServer {
        let receiver = MockServer::start().await;
        Mock::given(wiremock::matchers::any())
            .respond_with(ResponseTemplate::new(status))
            .mount(&receiver)
            .await;
        self.write("webhook.secret", "whsec_c2VjcmV0");
        self.set(&format!(
            "webhooks.desk = {{ url = '{}', secret.file = 'webhook.secret' }}",
            receiver.uri()
        ));
        receiver
    }

    pub fn script(&self, board: &str, faults: impl IntoIterator<Item = Fault>) {
        self.provider.script(board, Script::creates(faults));
    }

    /// The creates that a board received, and the posts that it holds.
    pub fn tally(&self, board: &str) -> (usize, usize) {
        let creates = self.provider.received(Kind::Create);
        (creates.iter().filter(|create| create.board == board).count(), self.provider.posts_on(board).len())
    }

    pub async fn await_create(&self, board: &str) {
        until("the provider has the create", async || self.tally(board).0 > 0).await;
    }

    /// How many posts the provider holds of each text, and images of each name.
    pub fn copies(&self) -> BTreeMap<String, usize> {
        let mut copies = BTreeMap::new();
        for post in self.provider.posts() {
            *copies.entry(post.field("text").or(post.field("name")).unwrap()).or_default() += 1;
        }
        copies
    }

    #[track_caller]
    pub fn assert_holds_one_of_each(&self, count: usize) {
        let copies = self.copies();
        let duplicated: Vec<_> = copies.iter().filter(|(_, copies)| **copies > 1).collect();
        assert_eq!((copies.len(), duplicated), (count, vec![]));
    }
}
