//! Operations whose names the client chooses.

use std::process::Command;

use pubtx_proto::{self as pb, Reason, State};
use serde_json::json;

use super::uploads::{content, name, texts_at};
use super::{INTENTS, Trial};
use crate::support::{Server, request, run};

pub async fn s3_trial() -> Trial {
    let mut trial = Trial::new("s3", "s3", "demo").await;
    let secret = json!({ "access_key_id": trial.real.fact("ACCESS_KEY"), "secret_access_key": trial.real.fact("TOKEN") });
    trial.site.write("alice.secret", secret.to_string());
    trial.site.set("providers.lossy.region = 'us-east-1'");
    trial
}

/// By curl, which signs on its own.
pub async fn from_s3(trial: &Trial, path: &str) -> String {
    let mut curl = Command::new("curl");
    curl.args([
        "-s",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        "-u",
    ]);
    curl.arg(format!("alice:{}", trial.real.fact("TOKEN")))
        .arg(format!("{}{path}", trial.real.fact("BASE_URL")));
    run(curl).await.ends(0)
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn s3_objects() {
    let mut trial = s3_trial().await;
    let folder = trial.site.path("");
    let work = async |server: &Server| {
        let mut puts = Trial::uploads(
            &folder,
            server,
            "content",
            &request("lossy", "object", &[("bucket", "demo")], ""),
        )
        .await;
        for (number, put) in puts.iter_mut().enumerate() {
            put.params.insert("name".into(), format!("é 1+1/{}", name(number)));
        }
        let usurper = pb::PublishRequest {
            publish_intent_id: "usurper".into(),
            files: puts[1].files.clone(),
            ..puts[0].clone()
        };
        (server.publish_all(puts).await, server.publish(usurper).await)
    };
    let (ended, usurper) = trial.through_the_proxy(work).await;
    assert!(ended.iter().all(|put| put.state() == State::Verified), "{ended:#?}");
    assert_eq!(usurper.reason(), Reason::KeyConflict);
    assert_eq!(from_s3(&trial, "/demo").await.matches("<Key>").count(), INTENTS);
    for number in 0..INTENTS {
        assert!(from_s3(&trial, &format!("/demo/%C3%A9%201%2B1/{}", name(number))).await == content(number));
    }
    trial.probe_upload("content", "object", &[("bucket", "demo"), ("name", "$NAME")]).await;
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn gitea_files_and_wiki_pages() {
    let (mut trial, api) = (Trial::new("gitea", "gitea", "alice").await, "/api/v1/repos/alice/demo");
    // Gitea fails one of two commits that race for a branch.
    trial.site.set("providers.lossy = { limits.concurrency = 1, budget.max_sends = 10, overrides.wiki_page.settle = '10s' }");
    trial.real.ask(&format!("{api}/wiki/new"), Some(json!({ "title": "Home", "content_base64": "" }))).await;
    let params = [("owner", "alice"), ("repo", "demo"), ("branch", "main"), ("path", "é/$NAME.txt")];
    let operations = [
        ("file", &params[..], json!({ "content": "$BASE64" })),
        ("wiki_page", &params[..2], json!({ "title": "Q&A: é/$NAME?", "content_base64": "$BASE64" })),
    ];
    trial.publish(&operations).await;
    for (list, start) in [("contents/é?", "name"), ("wiki/pages?", "Q&A")] {
        let mut names = std::collections::BTreeSet::new();
        for page in [1, 2] {
            let items = trial.real.ask(&format!("{api}/{list}limit=50&page={page}"), None).await;
            names.extend(
                [texts_at(&items, "/name"), texts_at(&items, "/title")]
                    .concat()
                    .into_iter()
                    .filter(|name| name.starts_with(start)),
            );
        }
        assert_eq!(names.len(), INTENTS, "{list}");
    }
    for (operation, params, _) in operations {
        println!("{}", trial.probe("direct/alice", operation, params).await.ends(0));
    }
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_gitea_branch_whose_answer_was_lost_is_left_to_a_person() {
    let (mut trial, params) =
        (Trial::new("gitea", "gitea", "alice").await, [("owner", "alice"), ("repo", "demo")]);
    trial.site.set("providers.lossy = { limits.concurrency = 1, budget.max_sends = 10 }");
    let branches = (0..INTENTS).map(|number| pb::PublishRequest {
        publish_intent_id: format!("branch {number}"),
        ..request("lossy", "branch", &params, json!({ "new_branch_name": format!("fix/{number}") }))
    });
    let ended = trial.through_the_proxy(async |server| server.publish_all(branches).await).await;
    let verified = ended.iter().filter(|branch| branch.state() == State::Verified).count();
    assert!(0 < verified && verified < INTENTS, "{ended:#?}");
    assert!(ended.iter().all(|branch| branch.state() != State::Failed), "{ended:#?}");
    println!("{}", trial.probe("direct/alice", "branch", &params).await.ends(0));
}
