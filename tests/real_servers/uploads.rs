//! The built-in uploads through the lossy proxy, and the file store on S3.

use std::collections::BTreeMap;

use pubtx_proto::{self as pb, Reason, State};
use serde_json::{Value, json};

use super::server::RealServer;
use super::{INTENTS, Trial};
use crate::end_to_end::uploads::{image, publishes_a_post_with_images};
use crate::support::{Server, Site, assert_has, input, request};

pub fn name(number: usize) -> String {
    format!("file-{number}.txt")
}

pub fn content(number: usize) -> String {
    format!("File {number}: é\r\n--\r\n").repeat(1 + 300 * number)
}

impl Trial {
    /// An intent for each file, whose id is the operation and the file's name.
    pub async fn uploads(
        site: &std::path::Path,
        server: &Server,
        part: &str,
        model: &pb::PublishRequest,
    ) -> Vec<pb::PublishRequest> {
        let mut requests = Vec::new();
        for number in 0..INTENTS {
            std::fs::write(site.join(name(number)), content(number)).unwrap();
            requests.push(pb::PublishRequest {
                publish_intent_id: format!("{} {}", model.operation, name(number)),
                files: [(part.into(), server.upload(&name(number)).await)].into(),
                ..model.clone()
            });
        }
        requests
    }

    async fn upload(&mut self, part: &str, model: &pb::PublishRequest) {
        let folder = self.site.path("");
        let work = async |server: &Server| {
            server.publish_all(Self::uploads(&folder, server, part, model).await).await
        };
        for transaction in self.through_the_proxy(work).await {
            assert_eq!(
                (transaction.state(), transaction.outputs.contains_key("url")),
                (State::Verified, true),
                "{transaction:#?}"
            );
        }
    }

    /// `addresses` are of all that the server holds.
    pub async fn assert_holds_each_file_once(&self, addresses: impl IntoIterator<Item = String>) {
        let mut copies = BTreeMap::<_, usize>::new();
        for address in addresses {
            *copies.entry(self.real.download(&address).await).or_default() += 1;
        }
        let counts: Vec<_> = (0..INTENTS).map(|number| copies.remove(&content(number))).collect();
        assert_eq!((counts, copies.len()), (vec![Some(1); INTENTS], 0));
    }

    pub async fn probe_upload(&self, part: &str, operation: &str, params: &[(&str, &str)]) {
        let file = Some(format!("--file={part}={}", name(1)));
        println!("{}", self.probe_with("direct/alice", operation, params, file).await.ends(0));
    }
}

pub fn texts_at(list: &Value, pointer: &str) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .filter_map(|item| Some(item.pointer(pointer)?.as_str()?.to_owned()))
        .collect()
}

async fn gitea(operation: &str, parent: &str, parent_body: Value) {
    let (mut trial, list) =
        (Trial::new("gitea", "gitea", "alice").await, format!("/api/v1/repos/alice/demo/{parent}s"));
    let id = trial.real.ask(&list, Some(parent_body)).await["id"].to_string();
    let params = [
        ("owner", "alice"),
        ("repo", "demo"),
        if operation == "tag_asset" { ("tag", "v1") } else { (parent, &id) },
    ];
    trial.upload("attachment", &request("lossy", operation, &params, "")).await;
    let held = trial.real.ask(&format!("{list}/{id}/assets"), None).await;
    trial
        .assert_holds_each_file_once(
            texts_at(&held, "/uuid").iter().map(|uuid| format!("/attachments/{uuid}")),
        )
        .await;
    trial.probe_upload("attachment", operation, &params).await;
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn gitea_assets() {
    gitea("asset", "release", json!({ "tag_name": "v1" })).await;
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn gitea_assets_by_tag() {
    gitea("tag_asset", "release", json!({ "tag_name": "v1" })).await;
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn gitea_attachments() {
    gitea("attachment", "issue", json!({ "title": "for files" })).await;
}

#[tokio::test]
#[ignore = "needs WordPress"]
async fn wordpress_media() {
    let mut trial = Trial::new("wordpress", "wordpress", "2").await;
    trial
        .upload("file", &request("lossy", "media", &[], json!({ "title": "Q&A", "description": "1 < 2" })))
        .await;
    let held = trial.real.ask("/wp-json/wp/v2/media?per_page=100", None).await;
    trial.assert_holds_each_file_once(texts_at(&held, "/source_url")).await;
    trial.probe_upload("file", "media", &[]).await;
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn matrix_media_and_the_messages_that_name_it() {
    let mut trial = Trial::new("synapse", "matrix", "@alice:localhost").await;
    let (room, folder) = (trial.real.fact("ROOM").to_owned(), trial.site.path(""));
    let message = |upload: &pb::PublishRequest| pb::PublishRequest {
        publish_intent_id: format!("message for {}", upload.publish_intent_id),
        inputs: vec![input(&upload.publish_intent_id, "uri", "/url")],
        ..request(
            "lossy",
            "message",
            &[("room", &room)],
            json!({ "msgtype": "m.file", "body": "A file", "url": null }),
        )
    };
    let work = async |server: &Server| {
        let uploads = Trial::uploads(&folder, server, "file", &request("lossy", "media", &[], "")).await;
        server.publish_batch(&[uploads.clone(), uploads.iter().map(message).collect()].concat()).await
    };
    let ended = trial.through_the_proxy(work).await;
    assert!(ended[..INTENTS].iter().all(|upload| upload.reason() == Reason::NotVerifiable), "{ended:#?}");
    let timeline =
        trial.real.ask(&format!("/_matrix/client/v3/rooms/{room}/messages?dir=b&limit=1000"), None).await;
    let named = texts_at(&timeline["chunk"], "/content/url");
    trial
        .assert_holds_each_file_once(
            named.iter().map(|uri| uri.replace("mxc://", "/_matrix/client/v1/media/download/")),
        )
        .await;
    trial.probe_upload("file", "media", &[]).await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn files_are_kept_on_s3() {
    let (s3, mut site) = (RealServer::start("s3").await, Site::with_media().await);
    site.set(&format!("files.url = 's3://{}/pubtx'", s3.fact("BUCKET")));
    let variables = |secret| {
        [
            ("AWS_ENDPOINT", s3.fact("BASE_URL")),
            ("AWS_REGION", s3.fact("REGION")),
            ("AWS_ACCESS_KEY_ID", s3.fact("ACCESS_KEY")),
            ("AWS_SECRET_ACCESS_KEY", secret),
        ]
    };
    site.write("early.png", "uploaded to one process, and sent by the next");
    let file = site.start_with(&variables(s3.fact("TOKEN"))).await.upload("early.png").await;
    let server = site.start_with(&variables(s3.fact("TOKEN"))).await;
    server.publish(image("early", file.clone())).await;
    assert_eq!(site.provider.posts_on("early/images")[0].field("sha256"), Some(file.digest));
    publishes_a_post_with_images(&site, &server).await;
    assert!(!site.path("store").exists());
    server.stop().await;

    let refused = site.start_with(&variables("not-the-secret")).await;
    let error = refused.newsroom().await.upload(site.path("early.png")).await.unwrap_err();
    assert_has(&error.to_string(), "nothing was stored");
}
