//! The real binary, as a command and as a server.

use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use futures_util::future::join_all;
use pubtx_client::{Client, Connection};
use pubtx_proto as pb;
use pubtx_proto::operator_service_client::OperatorServiceClient;
use pubtx_proto::publish_service_client::PublishServiceClient;
use pubtx_proto::resolve_transaction_request::Action;
use tonic::Status;
use tonic::transport::Channel;
use tonic_health::pb::health_check_response::ServingStatus;

use super::{PATIENCE, http_client, until};

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// What it printed, given that it ended with this code.
    #[track_caller]
    pub fn ends(self, code: i32) -> String {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// `pubtx`, free of the developer's own settings. It ignores SIGXFSZ, so that a limit on file size
/// can stand in for a full disk.
pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    command_of(env!("CARGO_BIN_EXE_pubtx"), folder, arguments)
}

/// The same for another release's binary.
pub fn command_of(binary: &str, folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ; exec "$0" "$@""#, binary]);
    command.args(arguments).current_dir(folder).stdin(Stdio::null());
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("PUBTX_") || name.starts_with("OTEL_") || name == "CI")
    {
        command.env_remove(name);
    }
    command
}

pub async fn run(mut command: Command) -> Output {
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Both of its outputs go to a file in its folder.
    pub fn start(mut command: Command) -> Self {
        let log = command.get_current_dir().unwrap().join(format!("process-{:08x}.log", fastrand::u32(..)));
        let file = fs::File::create(&log).unwrap();
        command.stdin(Stdio::piped()).stdout(file.try_clone().unwrap()).stderr(file);
        Self { child: command.spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn tell(&mut self, line: impl Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// What `read` makes of the first whole line that it takes.
    pub async fn await_line<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> T {
        let mut found = None;
        until("it prints the line", async || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            found = self.log().split_inclusive('\n').find_map(|line| read(line.strip_suffix('\n')?));
            assert!(found.is_some() || !has_ended, "it ended without the line");
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Waits until it ends by itself, and gives its exit code and its log.
    pub async fn end(mut self) -> (Option<i32>, String) {
        until("it exits", async || self.child.try_wait().unwrap().is_some()).await;
        (self.child.wait().unwrap().code(), self.log())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            log.lines().rev().take(20).collect::<Vec<_>>().iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}

pub struct Server {
    pub address: String,
    pub http: String,
    folder: PathBuf,
    process: Process,
    /// As `newsroom` and as `oncall`, connected at first use.
    clients: [tokio::sync::OnceCell<Client>; 2],
}

impl Server {
    pub async fn start(folder: &Path, variables: &[(&str, &str)]) -> Self {
        Self::start_of(env!("CARGO_BIN_EXE_pubtx"), folder, variables).await
    }

    pub async fn start_of(binary: &str, folder: &Path, variables: &[(&str, &str)]) -> Self {
        let mut command = command_of(binary, folder, &["serve"]);
        command.envs(variables.iter().copied());
        let mut process = Process::start(command);
        let serving = process
            .await_line(|line| {
                line.parse::<serde_json::Value>().ok().filter(|line| line["message"] == "serving")
            })
            .await;
        let [address, http] =
            ["grpc", "http"].map(|name| serving[name].as_str().unwrap_or_default().to_owned());
        Self {
            address,
            http: format!("http://{http}"),
            folder: folder.into(),
            process,
            clients: Default::default(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.pid())])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Sends SIGHUP, and waits until the log says how that went.
    pub async fn reload(&self) {
        let reloads = || self.log().matches("reloaded").count();
        let before = reloads();
        self.signal("HUP");
        until("it has reloaded", async || reloads() > before).await;
    }

    /// As `product`.
    pub async fn put(&self, request: pb::PutAccountRequest) -> Result<pb::Account, Status> {
        Ok(self
            .client("product")
            .await
            .account_service()
            .put_account(request)
            .await?
            .into_inner()
            .account
            .unwrap())
    }

    /// Sends SIGTERM, expects exit code 0, and returns the log.
    pub async fn stop(self) -> String {
        self.signal("TERM");
        let (code, log) = self.end().await;
        assert_eq!(code, Some(0), "{log}");
        log
    }

    pub async fn end(self) -> (Option<i32>, String) {
        self.process.end().await
    }

    pub async fn client(&self, caller: &str) -> Client {
        Client::builder(&self.address).token(format!("long-token-of-the-{caller}")).connect().await.unwrap()
    }

    pub async fn newsroom(&self) -> &Client {
        self.clients[0].get_or_init(|| self.client("newsroom")).await
    }

    pub async fn api(&self) -> PublishServiceClient<Connection> {
        self.newsroom().await.publish_service()
    }

    async fn oncall(&self) -> &Client {
        self.clients[1].get_or_init(|| self.client("oncall")).await
    }

    pub async fn operator(&self) -> OperatorServiceClient<Connection> {
        self.oncall().await.operator_service()
    }

    pub async fn channel(&self) -> Channel {
        Channel::from_shared(format!("http://{}", self.address)).unwrap().connect().await.unwrap()
    }

    /// Waits for a held or final state.
    pub async fn publish(&self, request: pb::PublishRequest) -> pb::Transaction {
        self.newsroom().await.publish(request, PATIENCE).await.unwrap().transaction().clone()
    }

    pub async fn publish_all(
        &self,
        requests: impl IntoIterator<Item = pb::PublishRequest>,
    ) -> Vec<pb::Transaction> {
        join_all(requests.into_iter().map(|request| self.publish(request))).await
    }

    pub async fn publish_batch(&self, requests: &[pb::PublishRequest]) -> Vec<pb::Transaction> {
        let outcomes = self.newsroom().await.publish_batch(requests, PATIENCE).await.unwrap();
        outcomes.iter().map(|outcome| outcome.transaction().clone()).collect()
    }

    /// Uploads a file of the site's folder.
    pub async fn upload(&self, name: &str) -> pb::File {
        self.newsroom().await.upload(self.folder.join(name)).await.unwrap()
    }

    /// Waits only until the intent is durable, and returns the transaction's id.
    pub async fn submit(&self, request: pb::PublishRequest) -> String {
        self.newsroom()
            .await
            .publish(request, Duration::ZERO)
            .await
            .unwrap()
            .transaction()
            .publish_transaction_id
            .clone()
    }

    pub async fn preview(&self, request: &pb::PublishRequest) -> pb::RequestPreview {
        let request = pb::PublishRequest { validate_only: true, ..request.clone() };
        self.api().await.publish(request).await.unwrap().into_inner().request_preview.unwrap()
    }

    pub async fn get(&self, id: &str) -> pb::Transaction {
        let key = Some(pb::get_transaction_request::Key::PublishTransactionId(id.into()));
        let response =
            self.oncall().await.publish_service().get_transaction(pb::GetTransactionRequest { key }).await;
        response.unwrap().into_inner().transaction.unwrap()
    }

    /// Waits for a held or final state.
    pub async fn outcome(&self, id: &str) -> pb::Transaction {
        until("it is held or final", async || self.get(id).await.phase() != pb::Phase::Active).await;
        self.get(id).await
    }

    /// Every page, as an operator sees it.
    pub async fn list(&self, filter: pb::TransactionFilter) -> Vec<pb::Transaction> {
        let mut request =
            pb::ListTransactionsRequest { filter: Some(filter), page_size: 1000, ..Default::default() };
        let mut all = Vec::new();
        loop {
            let page = self
                .oncall()
                .await
                .publish_service()
                .list_transactions(request.clone())
                .await
                .unwrap()
                .into_inner();
            all.extend(page.transactions);
            if page.next_page_token.is_empty() {
                return all;
            }
            request.page_token = page.next_page_token;
        }
    }

    pub async fn status(&self) -> pb::GetStatusResponse {
        self.operator().await.get_status(pb::GetStatusRequest {}).await.unwrap().into_inner()
    }

    pub async fn await_rest(&self) {
        let is_active = |count: &pb::TransactionCount| count.phase() == pb::Phase::Active;
        until("nothing is active", async || !self.status().await.counts.iter().any(is_active)).await;
    }

    pub async fn history(&self, id: &str) -> Vec<pb::HistoryEntry> {
        let request = pb::GetHistoryRequest { publish_transaction_id: id.into(), ..Default::default() };
        self.operator().await.get_history(request).await.unwrap().into_inner().entries
    }

    pub async fn resolve(
        &self,
        id: &str,
        action: Action,
        resource_id: &str,
    ) -> Result<pb::Transaction, Status> {
        let request = pb::ResolveTransactionRequest {
            publish_transaction_id: id.into(),
            action: action.into(),
            provider_resource_id: resource_id.into(),
            note: "by the test".into(),
            expected_version: 0,
        };
        Ok(self.operator().await.resolve_transaction(request).await?.into_inner().transaction.unwrap())
    }

    pub async fn cancel(&self, id: &str) -> pb::CancelTransactionResponse {
        let request = pb::CancelTransactionRequest { expected_version: 0, publish_transaction_id: id.into() };
        self.api().await.cancel_transaction(request).await.unwrap().into_inner()
    }

    pub async fn is_serving(&self) -> bool {
        let mut health = tonic_health::pb::health_client::HealthClient::new(self.channel().await);
        let response = health.check(tonic_health::pb::HealthCheckRequest::default()).await.unwrap();
        response.get_ref().status() == ServingStatus::Serving
    }

    pub async fn metrics(&self) -> String {
        http_client().get(format!("{}/metrics", self.http)).send().await.unwrap().text().await.unwrap()
    }

    /// The sum over a metric's series that have this label, such as `provider="news"`.
    pub async fn metric(&self, name: &str, label: &str) -> Option<f64> {
        let page = self.metrics().await;
        let series =
            page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .reduce(|sum: f64, value| sum + value)
    }

    /// Runs a client command as `oncall`.
    pub async fn pubtx(&self, arguments: &[&str]) -> Output {
        self.pubtx_as("oncall", arguments).await
    }

    pub async fn pubtx_as(&self, caller: &str, arguments: &[&str]) -> Output {
        run(self.command_as(caller, arguments)).await
    }

    /// All that a client command prints, given that it ends with this code. Spaces part its words.
    pub async fn cli(&self, caller: &str, words: &str, code: i32) -> String {
        let output = self.pubtx_as(caller, &Vec::from_iter(words.split_whitespace())).await;
        assert_eq!(output.code, code, "pubtx {words}\n{}{}", output.stdout, output.stderr);
        output.ends(code)
    }

    pub fn command_as(&self, caller: &str, arguments: &[&str]) -> Command {
        let mut command = command(&self.folder, arguments);
        command.env("PUBTX_SERVER", &self.address).env("PUBTX_TOKEN", format!("long-token-of-the-{caller}"));
        command
    }
}
