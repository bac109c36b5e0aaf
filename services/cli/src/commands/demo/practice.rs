//! With `--serve`: something to do on each of the console's pages.

use std::path::Path;

use anyhow::{Context, ensure};
use data_encoding::{BASE64, HEXLOWER};
use pubtx_client::Client;
use pubtx_contract::Span;
use pubtx_mock::{MockProvider, secret_of};
use pubtx_proto as pb;
use pubtx_rig::post;

use super::PATIENCE;
use crate::output::now;

const BOARD: &str = "practice";

/// An approval needs two people, and so the demo has two callers.
pub struct Tokens {
    pub oncall: String,
    pub newsroom: String,
}

impl Tokens {
    /// Writes them to the folder, with a key for the stored accounts. Gives the config's tables for all three.
    pub fn write(folder: &Path) -> anyhow::Result<(Self, String)> {
        let random = || std::array::from_fn::<_, 32, _>(|_| fastrand::u8(..));
        let [oncall, newsroom] = [random(), random()].map(|bytes| HEXLOWER.encode(&bytes[..12]));
        for (name, secret) in [
            ("oncall.token", &oncall),
            ("newsroom.token", &newsroom),
            ("sealing.key", &BASE64.encode(&random())),
        ] {
            std::fs::write(folder.join(name), secret)?;
        }
        let config = r#"
            secrets.keys = [{ file = "sealing.key" }]
            callers.oncall = { token.file = "oncall.token", accounts = ["*/*"], operator = true }
            callers.newsroom = { token.file = "newsroom.token", accounts = ["*/*"], manages = ["*"] }
        "#;
        Ok((Self { oncall, newsroom }, config.to_owned()))
    }
}

pub async fn fill(newsroom: &Client, oncall: &Client, provider: &MockProvider) -> anyhow::Result<()> {
    ask_for_approvals(newsroom).await?;
    for (name, text, hours) in
        [("reminder", "The webinar starts in an hour.", 3), ("digest", "This week's news.", 48)]
    {
        let request =
            pb::PublishRequest { send_after_time: in_hours(hours), ..post("keyed", BOARD, name, text) };
        newsroom.submit(request, PATIENCE).await?;
    }
    store_accounts(newsroom).await?;
    find_an_edit(newsroom, oncall, provider).await
}

fn in_hours(hours: i64) -> Option<prost_types::Timestamp> {
    Some(pb::timestamp((now() + Span::minutes(60 * hours)).as_millis()))
}

async fn ask_for_approvals(newsroom: &Client) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("banner.gif");
    std::fs::write(&path, banner())?;
    let file = newsroom.upload(&path).await?;
    let image = pb::PublishRequest {
        operation: "image".into(),
        payload: String::new(),
        files: [("file".into(), file)].into(),
        ..post("press", BOARD, "launch/banner", "")
    };
    let text = "Version 3.0 is here.\n\nIt is \"the fast one\", and it is free for a month.";
    let launch = pb::PublishRequest {
        payload: serde_json::json!({ "text": text, "images": [null] }).to_string(),
        inputs: vec![pb::Input {
            publish_intent_id: image.publish_intent_id.clone(),
            output: "number".into(),
            target: Some(pb::input::Target::Pointer("/images/0".into())),
            placeholder: String::new(),
        }],
        send_after_time: in_hours(24),
        ..post("press", BOARD, "launch/post", "")
    };
    newsroom.submit_batch(&[image, launch], PATIENCE).await?;
    newsroom.submit(post("press", BOARD, "statement", "Prices stay as they are."), PATIENCE).await?;
    Ok(())
}

/// One of the three has a secret that the provider refuses.
async fn store_accounts(newsroom: &Client) -> anyhow::Result<()> {
    for (name, secret) in
        [("bob", secret_of("bob")), ("carol", secret_of("carol")), ("dave", "revoked".into())]
    {
        let account = pb::PutAccountRequest {
            provider: "keyed".into(),
            target_account: name.into(),
            id: name.into(),
            secret,
            ..Default::default()
        };
        newsroom.account_service().put_account(account).await?;
        let hello = post("keyed", BOARD, &format!("hello-from-{name}"), "Hello");
        newsroom.publish(pb::PublishRequest { target_account: name.into(), ..hello }, PATIENCE).await?;
    }
    Ok(())
}

async fn find_an_edit(newsroom: &Client, oncall: &Client, provider: &MockProvider) -> anyhow::Result<()> {
    let offer = post("media", BOARD, "offer", "The offer is 10 % off, and it ends on Monday.");
    let outcome = newsroom.publish(offer, PATIENCE).await?;
    ensure!(outcome.is_published(), "the post to audit should be published");
    let id = &outcome.transaction().provider_resource_id;
    provider.edit(BOARD, id, "text", "The offer is 90 % off, and it ends on Friday.");
    let filter = Some(pb::TransactionFilter { publish_intent_id: "offer".into(), ..Default::default() });
    let audit = oncall.operator_service().audit_transactions(pb::AuditTransactionsRequest { filter }).await?;
    audit.into_inner().message().await?.context("the audit should have read the post")?;
    Ok(())
}

/// A GIF of a gradient. A clear code starts each row, which keeps every code at one byte.
fn banner() -> Vec<u8> {
    const WIDTH: u8 = 120;
    const HEIGHT: u8 = 60;
    const CLEAR: u8 = 0x80;
    let size = [WIDTH, 0, HEIGHT, 0];
    let mut gif = [&b"GIF89a"[..], &size, &[0xf6, 0, 0]].concat();
    gif.extend((0..128).flat_map(|shade: u8| [2 * shade, 90, 255 - shade]));
    gif.extend([&b",\0\0\0\0"[..], &size, &[0, 7]].concat());
    for row in 0..HEIGHT {
        gif.extend([WIDTH + 1, CLEAR].into_iter().chain((0..WIDTH).map(|column| column / 2 + row)));
    }
    gif.extend([1, CLEAR + 1, 0, b';']);
    gif
}
