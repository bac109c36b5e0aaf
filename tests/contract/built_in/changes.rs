//! Amending and withdrawing: what each provider is sent, and that a lost access is not taken for gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, State};
use serde_json::{Value, json};
use wiremock::{Mock, Request, ResponseTemplate};

use super::Case;
use crate::contract::{body, json};
use crate::support::reason;

/// As an answer's body, the resource as it is read.
const SHOWN: &str = "SHOWN";
const MARKED: &str = "TEXT\n\n<!-- pubtx:KEY -->";

type Answer = (u16, Value);

/// One operation at its stub. `KEY` stands for the create's key, and `TEXT` for "old", or "new" once it is amended.
#[derive(Clone, Default)]
struct Row {
    target: &'static str,
    params: Vec<(&'static str, &'static str)>,
    payload: Value,
    /// What the key follows in the create's body, if not `pubtx:`.
    before_key: Option<&'static str>,
    /// If not 200 and the resource.
    created: Option<Answer>,
    /// The read-back's path, and what it shows.
    read: (&'static str, Value),
    /// Other reads, such as the witness.
    beside: Vec<(&'static str, Value)>,
    refused: Vec<Value>,
    amendment: Value,
    /// The request that the provider has to receive, and its answer.
    amend: Option<(&'static str, Answer)>,
    withdraw: Option<(&'static str, Answer)>,
    gone: Answer,
    /// Once access is lost, the read-back gets the first of these, and other reads the last.
    lost: Vec<Answer>,
}

struct Stub {
    row: Row,
    key: String,
    writes: Mutex<Vec<String>>,
    is_lost: AtomicBool,
}

impl Stub {
    fn answer(&self, request: &Request) -> ResponseTemplate {
        let (row, path, sent) = (&self.row, request.url.path(), body(request));
        let mut answers = vec![row.created.clone().unwrap_or((200, json!(SHOWN)))];
        answers.extend(row.amend.iter().chain(&row.withdraw).map(|(_, answer)| answer.clone()));
        let mut writes = self.writes.lock();
        let (status, answer) = if sent.contains("viewer") {
            (200, json!({ "data": { "viewer": { "id": "7" } } }))
        } else if request.method != "GET" && !sent.contains("\"query(") {
            writes.push(format!("{} {path} {sent}", request.method).trim_end().to_owned());
            answers.get(writes.len() - 1).cloned().unwrap_or((500, Value::Null))
        } else if self.is_lost.load(Ordering::SeqCst) {
            row.lost[if path == row.read.0 { 0 } else { row.lost.len() - 1 }].clone()
        } else if let Some((_, shown)) = row.beside.iter().find(|(other, _)| *other == path) {
            (200, shown.clone())
        } else if path != row.read.0 {
            (500, Value::Null)
        } else if row.withdraw.is_some() && writes.len() == answers.len() {
            row.gone.clone()
        } else {
            (200, json!(SHOWN))
        };
        if answer.is_null() {
            return ResponseTemplate::new(status);
        }
        let text = if answer == json!(SHOWN) { row.read.1.to_string() } else { answer.to_string() };
        let text =
            text.replace("KEY", &self.key).replace("TEXT", if writes.len() < 2 { "old" } else { "new" });
        json(status, serde_json::from_str(&text).unwrap())
    }

    /// The writes after the create.
    fn changes(&self) -> Vec<String> {
        self.writes.lock()[1..].to_vec()
    }
}

async fn published(row: &Row) -> (Case, Arc<Stub>) {
    let case = Case::new(row.target, &row.params, row.payload.clone()).await;
    let from_key = case.preview.body.split(row.before_key.unwrap_or("pubtx:")).nth(1).unwrap_or_default();
    let key: String =
        from_key.chars().take_while(|letter| letter.is_ascii_alphanumeric() || *letter == '-').collect();
    let stub = Arc::new(Stub {
        row: row.clone(),
        key,
        writes: Mutex::new(Vec::new()),
        is_lost: AtomicBool::new(false),
    });
    let shared = stub.clone();
    Mock::given(wiremock::matchers::any())
        .respond_with(move |request: &Request| shared.answer(request))
        .mount(&case.wire.0)
        .await;
    ends(&case, case.request.clone(), State::Verified).await;
    (case, stub)
}

async fn ends(case: &Case, request: pb::PublishRequest, state: State) {
    let transaction = case.server.publish(request).await;
    assert_eq!(transaction.state(), state, "{transaction:#?}");
}

fn amendment(payload: &Value) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: "amendment".into(),
        payload: payload.to_string(),
        change: Some(Change::Amends("first".into())),
        ..Default::default()
    }
}

fn withdrawal() -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: "withdrawal".into(),
        change: Some(Change::Withdraws("first".into())),
        ..Default::default()
    }
}

async fn check(row: Row) {
    let (case, stub) = published(&row).await;
    let mut refused: Vec<pb::PublishRequest> = row.refused.iter().map(amendment).collect();
    if row.withdraw.is_none() {
        refused.push(withdrawal());
    }
    for request in refused {
        assert_eq!(reason(case.server.api().await.publish(request).await), "INVALID_FIELD", "{}", row.target);
    }
    if row.amend.is_some() {
        ends(&case, amendment(&row.amendment), State::Verified).await;
    }
    if row.withdraw.is_some() {
        ends(&case, withdrawal(), State::Verified).await;
    }
    let expected: Vec<String> =
        row.amend.iter().chain(&row.withdraw).map(|(sent, _)| sent.replace("KEY", &stub.key)).collect();
    assert_eq!(stub.changes(), expected);

    if row.withdraw.is_some() {
        let (case, stub) = published(&row).await;
        stub.is_lost.store(true, Ordering::SeqCst);
        ends(&case, withdrawal(), State::Deferred).await;
        assert_eq!(stub.changes(), Vec::<String>::new());
    }
}

#[tokio::test]
async fn github_keeps_the_marker_and_does_not_take_a_bare_404_for_gone() {
    check(Row {
        target: "github issue",
        params: vec![("owner", "o"), ("repo", "r")],
        payload: json!({ "title": "t", "body": "old" }),
        created: Some((201, json!(SHOWN))),
        read: (
            "/repos/o/r/issues/3",
            json!({ "number": 3, "user": { "login": "7" }, "title": "t", "body": MARKED, "state": "open" }),
        ),
        amendment: json!({ "body": "new" }),
        amend: Some((
            r#"PATCH /repos/o/r/issues/3 {"body":"new\n\n<!-- pubtx:KEY -->"}"#,
            (200, json!(SHOWN)),
        )),
        ..Row::default()
    })
    .await;
    check(Row {
        target: "github comment",
        params: vec![("owner", "o"), ("repo", "r"), ("issue", "3")],
        payload: json!({ "body": "old" }),
        created: Some((201, json!(SHOWN))),
        read: ("/repos/o/r/issues/comments/9", json!({ "id": 9, "user": { "login": "7" }, "body": MARKED })),
        beside: vec![("/repos/o/r/issues/3/comments", json!([]))],
        amendment: json!({ "body": "new" }),
        amend: Some((
            r#"PATCH /repos/o/r/issues/comments/9 {"body":"new\n\n<!-- pubtx:KEY -->"}"#,
            (200, json!(SHOWN)),
        )),
        withdraw: Some(("DELETE /repos/o/r/issues/comments/9", (204, Value::Null))),
        gone: (404, json!({ "message": "Not Found" })),
        lost: vec![(404, json!({ "message": "Not Found" }))],
        ..Row::default()
    })
    .await;
    check(Row {
        target: "github release",
        params: vec![("owner", "o"), ("repo", "r")],
        payload: json!({ "tag_name": "v1", "body": "old" }),
        created: Some((201, json!(SHOWN))),
        read: (
            "/repos/o/r/releases/9",
            json!({ "id": 9, "author": { "login": "7" }, "tag_name": "v1", "draft": false, "body": MARKED }),
        ),
        beside: vec![("/repos/o/r", json!({ "permissions": { "push": true } }))],
        refused: vec![json!({ "body": "new", "tag_name": "v2" }), json!({ "draft": true })],
        amendment: json!({ "body": "new" }),
        amend: Some((
            r#"PATCH /repos/o/r/releases/9 {"body":"new\n\n<!-- pubtx:KEY -->"}"#,
            (200, json!(SHOWN)),
        )),
        withdraw: Some(("DELETE /repos/o/r/releases/9", (204, Value::Null))),
        gone: (404, json!({ "message": "Not Found" })),
        lost: vec![
            (404, json!({ "message": "Not Found" })),
            (200, json!({ "permissions": { "push": false } })),
        ],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn an_amendment_that_only_takes_something_away_is_sent() {
    let issue =
        json!({ "iid": 3, "author": { "id": 7 }, "title": "t", "description": "old\n\n<!-- pubtx:KEY -->" });
    let row = Row {
        target: "gitlab issue",
        params: vec![("project", "5")],
        payload: json!({ "title": "t", "description": "old" }),
        read: ("/api/v4/projects/5/issues/3", issue),
        amend: Some(("", (200, json!(SHOWN)))),
        ..Row::default()
    };
    let (case, stub) = published(&row).await;
    // The stub goes on showing the old text.
    ends(&case, amendment(&json!({ "title": "t", "description": null })), State::Unverified).await;
    assert_eq!(stub.changes().len(), 1);
}

#[tokio::test]
async fn gitlab_puts_only_what_changes() {
    check(Row {
        target: "gitlab issue",
        params: vec![("project", "5")],
        payload: json!({ "title": "old", "description": "d" }),
        read: ("/api/v4/projects/5/issues/3", json!({ "iid": 3, "author": { "id": 7 }, "title": "TEXT", "description": "d\n\n<!-- pubtx:KEY -->" })),
        amendment: json!({ "title": "new" }),
        amend: Some((r#"PUT /api/v4/projects/5/issues/3 {"title":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /api/v4/projects/5/issues/3", (204, Value::Null))),
        gone: (404, json!({ "message": "404 Not found" })),
        lost: vec![(404, json!({ "message": "404 Not found" }))],
        ..Row::default()
    })
    .await;
    check(Row {
        target: "gitlab note",
        params: vec![("project", "5"), ("issue", "3")],
        payload: json!({ "body": "old" }),
        read: (
            "/api/v4/projects/5/issues/3/notes/9",
            json!({ "id": 9, "author": { "id": 7 }, "body": MARKED }),
        ),
        beside: vec![("/api/v4/projects/5/issues/3/notes", json!([]))],
        amendment: json!({ "body": "new" }),
        amend: Some((
            r#"PUT /api/v4/projects/5/issues/3/notes/9 {"body":"new\n\n<!-- pubtx:KEY -->"}"#,
            (200, json!(SHOWN)),
        )),
        withdraw: Some(("DELETE /api/v4/projects/5/issues/3/notes/9", (204, Value::Null))),
        gone: (404, json!({ "message": "404 Not found" })),
        lost: vec![(404, json!({ "message": "404 Note Not Found" })), (200, json!([]))],
        ..Row::default()
    })
    .await;
    check(Row {
        target: "gitlab release",
        params: vec![("project", "5")],
        payload: json!({ "tag_name": "v1", "description": "old" }),
        read: (
            "/api/v4/projects/5/releases/v1",
            json!({ "tag_name": "v1", "author": { "id": 7 }, "description": MARKED }),
        ),
        beside: vec![("/api/v4/projects/5/releases", json!([]))],
        refused: vec![json!({ "tag_name": "v2" })],
        amendment: json!({ "description": "new" }),
        amend: Some((
            r#"PUT /api/v4/projects/5/releases/v1 {"description":"new\n\n<!-- pubtx:KEY -->"}"#,
            (200, json!(SHOWN)),
        )),
        withdraw: Some(("DELETE /api/v4/projects/5/releases/v1", (200, json!(SHOWN)))),
        gone: (404, json!({ "message": "404 Not Found" })),
        lost: vec![(404, json!({ "message": "404 Project Not Found" }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn slack_is_sent_the_whole_message_and_says_everything_with_a_200() {
    let message = Row {
        target: "slack message",
        params: vec![("channel", "C1")],
        payload: json!({ "text": "old", "blocks": [{ "type": "divider" }], "unfurl_links": false }),
        before_key: Some(r#""pubtx_key":""#),
        created: Some((200, json!({ "ok": true, "channel": "C1", "ts": "1.2" }))),
        read: (
            "/api/conversations.history",
            json!({ "ok": true, "messages": [{ "ts": "1.2", "bot_id": "7", "text": "TEXT", "metadata": { "event_type": "pubtx_publish", "event_payload": { "pubtx_key": "KEY" } } }] }),
        ),
        refused: vec![json!({ "text": "new" }), json!({ "text": "new", "blocks": [], "ts": "1.3" })],
        amendment: json!({ "text": "new", "blocks": [] }),
        amend: Some((
            r#"POST /api/chat.update {"blocks":[],"channel":"C1","metadata":{"event_payload":{"pubtx_key":"KEY"},"event_type":"pubtx_publish"},"text":"new","ts":"1.2"}"#,
            (200, json!({ "ok": true })),
        )),
        withdraw: Some((
            r#"POST /api/chat.delete {"channel":"C1","ts":"1.2"}"#,
            (200, json!({ "ok": true })),
        )),
        gone: (200, json!({ "ok": true, "messages": [] })),
        lost: vec![(200, json!({ "ok": false, "error": "not_in_channel" }))],
        ..Row::default()
    };
    check(message.clone()).await;
    check(Row {
        gone: (
            200,
            json!({ "ok": true, "messages": [{ "ts": "1.2", "subtype": "tombstone", "user": "USLACKBOT" }] }),
        ),
        lost: vec![(200, json!({ "ok": true, "messages": [], "is_limited": true }))],
        ..message
    })
    .await;
    check(Row {
        target: "slack file",
        payload: json!({ "files": [{ "id": "F1", "title": "old" }] }),
        created: Some((200, json!({ "ok": true, "files": [{ "id": "F1" }] }))),
        read: ("/api/files.info", json!({ "ok": true, "file": { "id": "F1", "title": "old" } })),
        beside: vec![("/api/auth.test", json!({ "ok": true }))],
        refused: vec![json!({ "files": [{ "id": "F1", "title": "new" }] })],
        withdraw: Some((r#"POST /api/files.delete {"file":"F1"}"#, (200, json!({ "ok": true })))),
        gone: (200, json!({ "ok": false, "error": "file_deleted" })),
        lost: vec![(200, json!({ "ok": false, "error": "file_not_found" }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn discord_tells_an_unknown_message_from_an_unknown_channel() {
    check(Row {
        target: "discord message",
        params: vec![("channel", "5")],
        payload: json!({ "content": "old" }),
        read: (
            "/api/v10/channels/5/messages/9",
            json!({ "id": "9", "channel_id": "5", "author": { "id": "7" }, "content": "TEXT" }),
        ),
        beside: vec![("/api/v10/channels/5", json!({ "id": "5" }))],
        amendment: json!({ "content": "new" }),
        amend: Some((r#"PATCH /api/v10/channels/5/messages/9 {"content":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /api/v10/channels/5/messages/9", (204, Value::Null))),
        gone: (404, json!({ "message": "Unknown Message", "code": 10008 })),
        lost: vec![(404, json!({ "message": "Unknown Channel", "code": 10003 }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn mastodon_would_clear_what_an_edit_leaves_out() {
    check(Row {
        target: "mastodon status",
        payload: json!({ "status": "old", "spoiler_text": "cw", "visibility": "direct" }),
        read: ("/api/v1/statuses/9", json!({ "id": "9", "account": { "id": "7" }, "visibility": "direct" })),
        beside: vec![
            ("/api/v1/statuses/9/source", json!({ "id": "9", "text": "TEXT", "spoiler_text": "cw" })),
            ("/api/v1/timelines/home", json!([])),
        ],
        refused: vec![
            json!({ "status": "new" }),
            json!({ "status": "new", "spoiler_text": "cw", "visibility": "public" }),
        ],
        amendment: json!({ "status": "new", "spoiler_text": "cw" }),
        amend: Some((r#"PUT /api/v1/statuses/9 {"spoiler_text":"cw","status":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /api/v1/statuses/9", (200, json!(SHOWN)))),
        gone: (404, json!({ "error": "Record not found" })),
        lost: vec![
            (404, json!({ "error": "Record not found" })),
            (401, json!({ "error": "The access token is invalid" })),
        ],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn stripe_shows_a_deleted_customer_and_cannot_remove_a_refund() {
    check(Row {
        target: "stripe customer",
        payload: json!({ "name": "old" }),
        before_key: Some("pubtx_key%5D="),
        read: (
            "/v1/customers/cus_1",
            json!({ "id": "cus_1", "name": "TEXT", "metadata": { "pubtx_key": "KEY" } }),
        ),
        refused: vec![json!({ "name": "new", "source": "tok_1" }), json!({ "name": "new", "metadata": "" })],
        amendment: json!({ "name": "new" }),
        amend: Some(("POST /v1/customers/cus_1 name=new", (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /v1/customers/cus_1", (200, json!({ "id": "cus_1", "deleted": true })))),
        gone: (200, json!({ "id": "cus_1", "deleted": true })),
        lost: vec![(
            404,
            json!({ "error": { "type": "invalid_request_error", "code": "resource_missing" } }),
        )],
        ..Row::default()
    })
    .await;
    check(Row {
        target: "stripe refund",
        payload: json!({ "charge": "ch_1" }),
        before_key: Some("pubtx_key%5D="),
        read: ("/v1/refunds/re_1", json!({ "id": "re_1", "charge": "ch_1", "status": "succeeded", "metadata": { "note": "TEXT", "pubtx_key": "KEY" } })),
        refused: vec![json!({ "amount": 1 })],
        amendment: json!({ "metadata": { "note": "new" } }),
        amend: Some(("POST /v1/refunds/re_1 metadata%5Bnote%5D=new&metadata%5Bpubtx_key%5D=KEY", (200, json!(SHOWN)))),
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn jira_is_sent_no_labels_so_it_keeps_them_all() {
    check(Row {
        target: "jira issue",
        payload: json!({ "fields": { "project": { "key": "DEMO" }, "summary": "old", "labels": ["a"] } }),
        before_key: Some("pubtx-"),
        created: Some((201, json!({ "id": "10", "key": "DEMO-1" }))),
        read: ("/rest/api/3/issue/10", json!({ "id": "10", "fields": { "project": { "key": "DEMO" }, "summary": "TEXT", "labels": ["a", "pubtx-KEY"], "creator": { "accountId": "7" } } })),
        refused: vec![json!({ "fields": { "summary": "new", "labels": [] } }), json!({ "fields": { "summary": "new" }, "update": {} })],
        amendment: json!({ "fields": { "summary": "new" } }),
        amend: Some((r#"PUT /rest/api/3/issue/10 {"fields":{"summary":"new"}}"#, (204, Value::Null))),
        withdraw: Some(("DELETE /rest/api/3/issue/10", (204, Value::Null))),
        gone: (404, json!({ "errorMessages": ["Issue does not exist or you do not have permission to see it."] })),
        lost: vec![(404, json!({ "errorMessages": ["Issue does not exist or you do not have permission to see it."] }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn linear_trashes_an_issue_and_deletes_a_comment() {
    check(Row {
        target: "linear issue",
        payload: json!({ "teamId": "team", "title": "old" }),
        before_key: Some(r#""id":""#),
        created: Some((200, json!({ "data": { "issueCreate": { "success": true } } }))),
        read: ("/graphql", json!({ "data": { "issue": { "id": "KEY", "title": "TEXT", "trashed": null, "creator": { "id": "7" }, "team": { "id": "team" } } } })),
        refused: vec![json!({ "title": "new", "trashed": true })],
        amendment: json!({ "title": "new" }),
        amend: Some((r#"POST /graphql {"query":"mutation($id: String!, $input: IssueUpdateInput!) { issueUpdate(id: $id, input: $input) { success } }","variables":{"id":"KEY","input":{"title":"new"}}}"#, (200, json!({ "data": { "issueUpdate": { "success": true } } })))),
        withdraw: Some((r#"POST /graphql {"query":"mutation($id: String!) { issueDelete(id: $id) { success } }","variables":{"id":"KEY"}}"#, (200, json!({ "data": { "issueDelete": { "success": true } } })))),
        gone: (200, json!({ "data": { "issue": { "id": "KEY", "trashed": true } } })),
        lost: vec![(200, json!({ "data": null, "errors": [{ "message": "Entity not found: Issue" }] }))],
        ..Row::default()
    })
    .await;
    check(Row {
        target: "linear comment",
        payload: json!({ "issueId": "ENG-1", "body": "old" }),
        before_key: Some(r#""id":""#),
        created: Some((200, json!({ "data": { "commentCreate": { "success": true } } }))),
        read: ("/graphql", json!({ "data": { "comment": { "id": "KEY", "body": "TEXT", "archivedAt": null, "user": { "id": "7" } } } })),
        amendment: json!({ "body": "new" }),
        amend: Some((r#"POST /graphql {"query":"mutation($id: String!, $input: CommentUpdateInput!) { commentUpdate(id: $id, input: $input) { success } }","variables":{"id":"KEY","input":{"body":"new"}}}"#, (200, json!({ "data": { "commentUpdate": { "success": true } } })))),
        withdraw: Some((r#"POST /graphql {"query":"mutation($id: String!) { commentDelete(id: $id) { success } }","variables":{"id":"KEY"}}"#, (200, json!({ "data": { "commentDelete": { "success": true } } })))),
        gone: (200, json!({ "data": null, "errors": [{ "message": "Entity not found: Comment" }] })),
        lost: vec![(200, json!({ "data": null, "errors": [{ "message": "Entity not found: Comment" }] }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn ietf_patches_and_deletes() {
    check(Row {
        target: "ietf create",
        params: vec![("collection", "items")],
        payload: json!({ "text": "old" }),
        read: ("/items/9", json!({ "id": 9, "text": "TEXT" })),
        amendment: json!({ "text": "new" }),
        amend: Some((r#"PATCH /items/9 {"text":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /items/9", (204, Value::Null))),
        gone: (410, json!({ "title": "Gone" })),
        lost: vec![(404, json!({ "title": "Not Found" }))],
        ..Row::default()
    })
    .await;
}
