//! GitHub and Gitea.

use pubtx_proto::{Reason, State};
use serde_json::json;

use super::Case;
use crate::contract::json;

const REPO: [(&str, &str); 2] = [("owner", "o"), ("repo", "r")];

#[tokio::test]
async fn github_says_403_for_a_rate_limit_and_404_for_lost_access() {
    let forbidden = |message: &str| json(403, json!({ "message": message }));
    let spent = forbidden("API rate limit exceeded").insert_header("x-ratelimit-remaining", "0");
    for (first, state, creates) in [
        (spent.insert_header("x-ratelimit-reset", "1"), State::Verified, 2),
        (
            forbidden("You have exceeded a secondary rate limit").insert_header("retry-after", "0"),
            State::Verified,
            2,
        ),
        (forbidden("Resource not accessible by integration"), State::Deferred, 1),
        (json(404, json!({ "message": "Not Found" })), State::Deferred, 1),
        (json(422, json!({ "message": "Validation Failed" })), State::Failed, 1),
        (json(502, json!({})), State::Ambiguous, 1),
    ] {
        let case = Case::new("github issue", &REPO, json!({ "title": "t", "body": "b" })).await;
        let issue = case.sent_with(json!({ "id": 1000, "number": 3, "user": { "login": "7" } }));
        case.on_create([first, json(201, issue.clone())]).await;
        case.wire.on("GET /repos/o/r/issues", [json(200, json!([]))]).await;
        case.wire.on("GET /repos/o/r/issues/3", [json(200, issue)]).await;
        case.ends(state, creates).await;
    }
}

#[tokio::test]
async fn github_comment_is_found_by_link_past_a_copy_by_someone_else() {
    let case = Case::new("github comment", &[REPO[0], REPO[1], ("issue", "3")], json!({ "body": "b" })).await;
    let [copy, ours] = [(8, "other"), (9, "7")]
        .map(|(id, login)| case.sent_with(json!({ "id": id, "user": { "login": login } })));
    case.on_create([json(502, json!({}))]).await;
    let link = format!(r#"<{}/repositories/1/issues/3/comments?page=2>; rel="next""#, case.wire.0.uri());
    case.wire
        .on("GET /repos/o/r/issues/3/comments", [json(200, json!([copy])).insert_header("link", link)])
        .await;
    case.wire.on("GET /repositories/1/issues/3/comments", [json(200, json!([ours]))]).await;
    case.wire.on("GET /repos/o/r/issues/comments/9", [json(200, ours)]).await;
    assert_eq!(case.ends(State::Verified, 1).await.provider_resource_id, "9");
}

#[tokio::test]
async fn github_release_whose_tag_exists_is_ours_only_with_our_marker() {
    for is_ours in [true, false] {
        let case = Case::new("github release", &REPO, json!({ "tag_name": "v1/rc", "body": "b" })).await;
        let mut release = json!({
            "id": 9, "author": { "login": "7" }, "tag_name": "v1/rc", "draft": false,
            "body": case.sent_with(json!({}))["body"],
        });
        if !is_ours {
            release["body"] = json!("b");
        }
        case.on_create([json(
            422,
            json!({ "errors": [{ "resource": "Release", "code": "already_exists", "field": "tag_name" }] }),
        )])
        .await;
        case.wire.on("GET /repos/o/r/releases/tags/v1%2Frc", [json(200, release.clone())]).await;
        case.wire.on("GET /repos/o/r/releases/9", [json(200, release)]).await;
        case.ends(if is_ours { State::Verified } else { State::DuplicateBlocked }, 1).await;
    }
}

#[tokio::test]
async fn gitea_search_lags_and_hides_closed_issues_so_the_plain_list_is_read() {
    let case =
        Case::with("gitea issue", &REPO, json!({ "title": " t ", "body": "b" }), "settle = '0s'\nlag = '0s'")
            .await;
    let issue = case.sent_with(
        json!({ "id": 1000, "number": 3, "title": "t", "user": { "login": "7" }, "state": "closed" }),
    );
    case.on_create([json(500, json!({}))]).await;
    case.wire.on("GET /api/v1/repos/o/r/issues/3", [json(200, issue.clone())]).await;
    let list = move |request: &wiremock::Request| {
        let query = request.url.query().unwrap();
        let is_shown = query.contains("state=all") && !query.contains("q=") && !query.contains("page=");
        json(200, if is_shown { json!([issue]) } else { json!([]) }).insert_header("X-Total-Count", "0")
    };
    case.wire.on("GET /api/v1/repos/o/r/issues", [list]).await;
    case.ends(State::Verified, 1).await;
}

#[tokio::test]
async fn gitea_cuts_a_long_title_with_a_201() {
    let case = Case::new("gitea issue", &REPO, json!({ "title": "t".repeat(300) })).await;
    let issue =
        case.sent_with(json!({ "number": 3, "title": "t".repeat(252) + "…", "user": { "login": "7" } }));
    case.on_create([json(201, issue.clone())]).await;
    case.wire.on("GET /api/v1/repos/o/r/issues/3", [json(200, issue)]).await;
    assert_eq!(case.ends(State::Unverified, 1).await.reason(), Reason::PayloadMismatch);
}
