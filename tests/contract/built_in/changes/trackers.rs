//! Amending and withdrawing with Jira and Linear.

use serde_json::{Value, json};

use super::{Row, check};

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
