pub mod agent;
pub mod cluster;
pub mod collector;
mod database;
pub mod desk;
pub mod json;
mod process;
pub mod runner;
mod site;
pub mod tls;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use pubtx_proto as pb;

pub use self::database::Database;
pub use self::process::{Output, Process, Server, command, command_of, run};
pub use self::site::{Site, merge};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(600);

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn project_text(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// For what only the clock brings about, such as a schedule that comes due.
pub async fn until_past(time: SystemTime) {
    until("its time has come", async || SystemTime::now() > time).await;
}

pub fn http_client() -> reqwest::Client {
    pubtx_http::install_tls_provider();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

pub fn request(
    provider: &str,
    operation: &str,
    params: &[(&str, &str)],
    payload: impl ToString,
) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: "first".into(),
        provider: provider.into(),
        target_account: "alice".into(),
        operation: operation.into(),
        params: params.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        payload: payload.to_string(),
        ..Default::default()
    }
}

/// A post whose intent id, board and text are all `name`.
pub fn post(provider: &str, name: &str) -> pb::PublishRequest {
    let payload = serde_json::json!({ "text": name });
    pb::PublishRequest {
        publish_intent_id: name.into(),
        ..request(provider, "post", &[("board", name)], payload)
    }
}

/// Like [`post`], on a board that others share.
pub fn post_on(provider: &str, board: &str, name: &str) -> pb::PublishRequest {
    pb::PublishRequest { params: [("board".into(), board.into())].into(), ..post(provider, name) }
}

/// A stored account at `keyed`, whose id is its name.
pub fn tenant(name: &str, secret: &str) -> pb::PutAccountRequest {
    let (target_account, id) = (name.into(), name.into());
    pb::PutAccountRequest {
        provider: "keyed".into(),
        target_account,
        id,
        secret: secret.into(),
        ..Default::default()
    }
}

/// Like [`post`], for a stored account.
pub fn post_as(account: &str, name: &str) -> pb::PublishRequest {
    pb::PublishRequest { target_account: account.into(), ..post("keyed", name) }
}

/// Fills the null at `pointer` with an output of an earlier intent.
pub fn input(intent_id: &str, output: &str, pointer: &str) -> pb::Input {
    pb::Input {
        publish_intent_id: intent_id.into(),
        output: output.into(),
        target: Some(pb::input::Target::Pointer(pointer.into())),
        placeholder: String::new(),
    }
}

/// The same post, as a reply that takes the id of an earlier one.
pub fn reply_to(earlier: &str, post: pb::PublishRequest) -> pb::PublishRequest {
    pb::PublishRequest {
        payload: serde_json::json!({ "text": post.publish_intent_id, "reply_to": null }).to_string(),
        inputs: vec![input(earlier, "id", "/reply_to")],
        ..post
    }
}

/// The same for a seed, and unlike any other part of itself.
pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn digest_of(content: impl AsRef<[u8]>) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, content.as_ref());
    format!("sha256:{}", data_encoding::HEXLOWER.encode(digest.as_ref()))
}

/// The reason in an error's ErrorInfo.
pub fn reason<T: std::fmt::Debug>(result: Result<T, tonic::Status>) -> String {
    pubtx_client::error_reason(&result.unwrap_err()).expect("every error has an ErrorInfo")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
