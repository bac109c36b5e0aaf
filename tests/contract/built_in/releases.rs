//! Drafts, pull requests and release links at GitHub and GitLab, and the witnesses of their withdrawals.

use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, State};
use serde_json::json;

use super::Case;
use crate::contract::{body, json};

const REPO: [(&str, &str); 2] = [("owner", "o"), ("repo", "r")];

async fn change(case: &Case, change: Change, payload: &str) -> State {
    let request = pb::PublishRequest {
        publish_intent_id: "change".into(),
        payload: payload.into(),
        change: Some(change),
        ..Default::default()
    };
    case.server.publish(request).await.state()
}

async fn draft() -> Case {
    Case::new("github draft_release", &REPO, json!({ "tag_name": "v1", "body": "b" })).await
}

#[tokio::test]
async fn github_draft_is_found_by_its_marker_and_not_by_its_tag() {
    for is_listed in [true, false] {
        let case = draft().await;
        let ours = case.sent_with(json!({ "id": 9, "author": { "login": "7" } }));
        let other = case.sent_with(json!({ "id": 8, "author": { "login": "7" }, "body": "another" }));
        let list = if is_listed { json!([other, ours]) } else { json!([other]) };
        case.on_create([json(502, json!({}))]).await;
        case.wire.on("GET /repos/o/r/releases", [json(200, list)]).await;
        case.wire.on("GET /repos/o/r/releases/9", [json(200, ours)]).await;
        case.ends(if is_listed { State::Verified } else { State::Ambiguous }, 1).await;
    }
}

#[tokio::test]
async fn github_draft_is_published_with_its_tag_repeated() {
    let case = draft().await;
    let [hidden, shown] = [true, false].map(|draft| {
        json(200, case.sent_with(json!({ "id": 9, "author": { "login": "7" }, "draft": draft })))
    });
    assert_eq!(case.sent_with(json!({}))["draft"], json!(true));
    case.on_create([json(201, case.sent_with(json!({ "id": 9 })))]).await;
    case.wire.on("GET /repos/o/r/releases/9", [hidden.clone(), hidden, shown.clone()]).await;
    case.wire.on("PATCH /repos/o/r/releases/9", [shown]).await;
    case.ends(State::Verified, 1).await;
    assert_eq!(change(&case, Change::Amends("first".into()), r#"{"draft":false}"#).await, State::Verified);
    assert_eq!(body(&case.wire.received("PATCH").await[0]), r#"{"draft":false,"tag_name":"v1"}"#);
}

#[tokio::test]
async fn github_draft_is_gone_only_to_a_token_that_can_write() {
    for (witness, state) in [
        (json(200, json!({ "name": "n", "body": "b" })), State::Verified),
        (json(403, json!({ "message": "Resource not accessible by integration" })), State::Deferred),
    ] {
        let case = draft().await;
        let ours = case.sent_with(json!({ "id": 9, "author": { "login": "7" } }));
        let missing = json(404, json!({ "message": "Not Found" }));
        case.on_create([json(201, ours.clone())]).await;
        case.wire.on("GET /repos/o/r/releases/9", [json(200, ours), missing.clone()]).await;
        case.wire.on("DELETE /repos/o/r/releases/9", [missing]).await;
        case.wire.on("POST /repos/o/r/releases/generate-notes", [witness]).await;
        case.ends(State::Verified, 1).await;
        assert_eq!(change(&case, Change::Withdraws("first".into()), "").await, state);
    }
}

#[tokio::test]
async fn github_pull_request_is_found_after_a_lost_answer() {
    let payload = json!({ "title": "t", "head": "topic", "base": "main" });
    let case = Case::new("github pull_request", &REPO, payload).await;
    let ours = case.sent_with(json!({
        "number": 3, "user": { "login": "7" }, "head": { "ref": "topic" }, "base": { "ref": "main" },
    }));
    case.on_create([json(502, json!({}))]).await;
    case.wire.on("GET /repos/o/r/pulls", [json(200, json!([ours]))]).await;
    case.wire.on("GET /repos/o/r/pulls/3", [json(200, ours)]).await;
    case.ends(State::Verified, 1).await;
}

#[tokio::test]
async fn gitlab_can_answer_400_for_a_note_that_it_has_saved() {
    for (operation, parent) in [("note", "issue"), ("merge_request_note", "merge_request")] {
        for (status, message, state) in [
            (400, r#"400 Bad request - Note {:validation=>["Too many assignees"]}"#, State::Verified),
            (400, r#"400 Bad request - Note {:note=>["is too long"]}"#, State::Failed),
            (405, "Non GET methods are not allowed for moved projects", State::Failed),
        ] {
            let params = [("project", "5"), (parent, "1")];
            let case = Case::new(&format!("gitlab {operation}"), &params, json!({ "body": "b" })).await;
            let note = case.sent_with(json!({ "id": 9, "author": { "id": 7 } }));
            let list = format!("GET /api/v4/projects/5/{parent}s/1/notes");
            case.on_create([json(status, json!({ "message": message }))]).await;
            case.wire.on(&list, [json(200, json!([note])), json(200, json!([]))]).await;
            case.wire.on(&format!("{list}/9"), [json(200, note)]).await;
            case.ends(state, 1).await;
        }
    }
}

#[tokio::test]
async fn gitlab_job_token_is_known_by_its_project() {
    for (project, is_ours) in [(7, true), (8, false)] {
        let payload = json!({ "name": "app.zip", "url": "https://example.com/app.zip" });
        let case = Case::new("gitlab_job release_link", &[("project", "7"), ("tag", "v1")], payload).await;
        let link = case.sent_with(json!({ "id": 9 }));
        case.wire.on("GET /api/v4/job", [json(200, json!({ "pipeline": { "project_id": project } }))]).await;
        case.on_create([json(201, link.clone())]).await;
        case.wire.on("GET /api/v4/projects/7/releases/v1/assets/links/9", [json(200, link)]).await;
        let ended = case.server.publish(case.request.clone()).await;
        assert_eq!(ended.state() == State::Verified, is_ours, "{ended:#?}");
        let sent = case.wire.received("POST").await;
        assert_eq!(sent.len(), usize::from(is_ours));
        assert!(sent.iter().all(|create| create.headers.contains_key("job-token")));
    }
}
