//! A real server, started by its script under tests/servers and stopped by process id.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pubtx_mock::{MockProvider, Oracle, StandIn};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{project, run};

pub struct RealServer {
    /// What the script printed.
    facts: BTreeMap<String, String>,
    data: TempDir,
}

impl RealServer {
    pub async fn start(script: &str) -> Self {
        // Gitea runs as another user when the tests run as root.
        let data = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir().unwrap();
        let is_free = |port: u16| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
        let port = std::iter::repeat_with(|| fastrand::u16(20_000..30_000))
            .find(|port| (*port..port + 3).all(is_free));
        let mut command = Command::new(project(&format!("tests/servers/{script}.sh")));
        command.arg(port.unwrap().to_string()).arg(data.path());
        command.env(
            "PREFIX",
            std::env::var_os("PUBTX_TOOLS").unwrap_or(std::env::temp_dir().join("pubtx-tools").into()),
        );
        let mut server = Self { facts: BTreeMap::new(), data };
        let printed = run(command).await.ends(0);
        let facts = printed.lines().filter_map(|line| line.split_once('='));
        server
            .facts
            .extend(facts.map(|(name, value)| (name.to_owned(), value.trim_matches('\'').to_owned())));
        server
    }

    pub fn fact(&self, name: &str) -> &str {
        self.facts.get(name).map_or("", String::as_str)
    }

    pub fn client(&self) -> reqwest::Client {
        self.client_builder().build().unwrap()
    }

    /// Starts a mock before `url`, which is this server's or another on loopback.
    pub async fn mock_before(&self, url: &str, oracle: Option<Oracle>) -> MockProvider {
        MockProvider::standing_in(StandIn::before(url, self.client_builder(), oracle).unwrap()).await.unwrap()
    }

    fn client_builder(&self) -> reqwest::ClientBuilder {
        pubtx_http::install_tls_provider();
        let authorities =
            reqwest::Certificate::from_pem_bundle(&std::fs::read(self.fact("CA")).unwrap_or_default());
        reqwest::Client::builder().no_proxy().tls_certs_only(authorities.unwrap())
    }

    /// Asks it directly. With a body, by POST.
    pub async fn ask(&self, path: &str, body: Option<Value>) -> Value {
        let url = format!("{}{path}", self.fact("BASE_URL"));
        let request = match body {
            Some(body) => {
                self.client().post(url).header("content-type", "application/json").body(body.to_string())
            }
            None => self.client().get(url),
        };
        serde_json::from_str(&self.text_of(request).await).unwrap()
    }

    /// `address` is a path, or a URL that the server gave.
    pub async fn download(&self, address: &str) -> String {
        let url = url::Url::parse(self.fact("BASE_URL")).unwrap().join(address).unwrap();
        self.text_of(self.client().get(url)).await
    }

    async fn text_of(&self, request: reqwest::RequestBuilder) -> String {
        let request = match self.fact("TOKEN").split_once(':') {
            _ if !self.fact("DID").is_empty() => request,
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request.bearer_auth(self.fact("TOKEN")),
        };
        request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }
}

impl Drop for RealServer {
    fn drop(&mut self) {
        let pids = std::fs::read_to_string(self.data.path().join("pid")).unwrap_or_default();
        let _ = Command::new("sh").args(["-c", &format!("kill -KILL {pids}")]).status();
    }
}
