//! The files and requests that connect a server to the mock provider, for `mock`, `demo` and `bench`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use pubtx_http::Profile;
use pubtx_proto as pb;

pub const ACCOUNT: &str = "alice";

pub struct MockSetup<'a> {
    folder: &'a Path,
    base_url: String,
    config: String,
}

impl<'a> MockSetup<'a> {
    /// `head` is the config's `[server]` and `[ledger]`.
    pub fn new(folder: &'a Path, base_url: String, head: String) -> anyhow::Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        create(&folder.join("alice.secret"), &pubtx_mock::secret_of(ACCOUNT))?;
        Ok(Self { folder, base_url, config: head })
    }

    /// `settings` are more lines for the provider's table.
    pub fn provider(mut self, name: &str, profile: &str, settings: &str) -> anyhow::Result<Self> {
        create(&self.folder.join(format!("{name}.toml")), profile)?;
        self.config += &format!(
            "\n[providers.{name}]\nprofile = \"{name}.toml\"\nbase_url = \"{}\"\nowner = \"web-platform\"\n\
             accounts.{ACCOUNT} = {{ id = \"{ACCOUNT}\", secret = {{ file = \"alice.secret\" }} }}\n{settings}",
            self.base_url
        );
        Ok(self)
    }

    /// For a profile that the mock plays. Every origin is the mock.
    pub fn played(
        mut self,
        name: &str,
        text: &str,
        profile: &Profile,
        settings: &str,
    ) -> anyhow::Result<Self> {
        let quoted = |text: &str| serde_json::json!(text).to_string();
        let (file, url) = (format!("{name}.played.toml"), quoted(&self.base_url));
        create(&self.folder.join(&file), text)?;
        // Basic authentication needs the colon.
        create(&self.folder.join("played.secret"), &format!("{}:mock", pubtx_mock::secret_of(ACCOUNT)))?;
        self.config += &format!(
            "\n[providers.{}]\nprofile = {}\nbase_url = {url}\n{settings}",
            quoted(name),
            quoted(&file)
        );
        self.config
            .extend(profile.origin_names().map(|origin| format!("origins.{} = {url}\n", quoted(origin))));
        self.config += &format!("accounts.{ACCOUNT}.id = \"{ACCOUNT}\"\n");
        let named =
            Vec::from_iter(profile.secret_names().iter().map(|part| format!("secrets.{}", quoted(part))));
        let keys = if named.is_empty() { vec!["secret".into()] } else { named };
        self.config.extend(
            keys.iter().map(|key| format!("accounts.{ACCOUNT}.{key} = {{ file = \"played.secret\" }}\n")),
        );
        Ok(self)
    }

    pub fn write(self) -> anyhow::Result<PathBuf> {
        let path = self.folder.join("pubtx.toml");
        create(&path, &self.config).map(|()| path)
    }
}

/// Overwrites nothing.
fn create(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read_to_string(path).is_ok_and(|existing| existing == text) {
        return Ok(());
    }
    let written =
        fs::File::create_new(path).and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
    written.with_context(|| format!("cannot create {}", path.display()))
}

/// A post to one of the mock's boards.
pub fn post(provider: &str, board: &str, intent_id: &str, text: &str) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: intent_id.to_owned(),
        provider: provider.to_owned(),
        target_account: ACCOUNT.to_owned(),
        operation: "post".to_owned(),
        params: [("board".to_owned(), board.to_owned())].into(),
        payload: serde_json::json!({ "text": text }).to_string(),
        ..Default::default()
    }
}
