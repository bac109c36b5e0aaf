//! Amending and withdrawing with GitHub and GitLab.

use pubtx_proto::State;
use serde_json::{Value, json};

use super::{MARKED, Row, SHOWN, amendment, check, ends, published};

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
        beside: vec![("/repos/o/r/issues/3", json!({}))],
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
        beside: vec![("/repos/o/r/releases", json!([]))],
        refused: vec![json!({ "body": "new", "tag_name": "v2" }), json!({ "draft": true })],
        amendment: json!({ "body": "new" }),
        amend: Some((
            r#"PATCH /repos/o/r/releases/9 {"body":"new\n\n<!-- pubtx:KEY -->"}"#,
            (200, json!(SHOWN)),
        )),
        withdraw: Some(("DELETE /repos/o/r/releases/9", (204, Value::Null))),
        gone: (404, json!({ "message": "Not Found" })),
        lost: vec![(404, json!({ "message": "Not Found" }))],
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
