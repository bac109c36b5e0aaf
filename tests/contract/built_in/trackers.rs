//! Linear, Jira and GitLab.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_proto::{Reason, State};
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use super::Case;
use crate::contract::json;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    RequestLost,
    ResponseLost,
    /// It lands just before the next create.
    LandsLate,
    RateLimited,
}

/// What Linear holds, by id.
#[derive(Default)]
struct Linear {
    fates: VecDeque<Fate>,
    held: BTreeMap<String, Value>,
    running: Option<Value>,
    creates: usize,
}

fn linear_error(status: u16, message: &str, code: &str) -> ResponseTemplate {
    json(status, json!({ "data": null, "errors": [{ "message": message, "extensions": { "code": code } }] }))
}

impl Linear {
    fn store(&mut self, input: &Value) -> bool {
        self.held.insert(input["id"].as_str().unwrap().to_owned(), input.clone()).is_none()
    }

    fn answer(&mut self, kind: &str, request: &Request) -> ResponseTemplate {
        let body: Value = request.body_json().unwrap();
        let (query, variables) = (body["query"].as_str().unwrap(), &body["variables"]);
        if query.contains("viewer") {
            return json(200, json!({ "data": { "viewer": { "id": "7" } } }));
        }
        if query.starts_with("query") {
            let Some(held) = self.held.get(variables["id"].as_str().unwrap()) else {
                return linear_error(200, "Entity not found: Issue", "INPUT_ERROR");
            };
            let (id, url, user) = (&held["id"], "https://linear.app/a/issue/ENG-1", json!({ "id": "7" }));
            let shown = match kind {
                "issue" => {
                    json!({ "id": id, "url": url, "identifier": "ENG-1", "title": held["title"], "trashed": null, "creator": user, "team": { "id": held["teamId"] } })
                }
                _ => json!({ "id": id, "url": url, "body": held["body"], "archivedAt": null, "user": user }),
            };
            return json(200, json!({ "data": { kind: shown } }));
        }
        self.creates += 1;
        self.running.take().map(|input| self.store(&input));
        match self.fates.pop_front() {
            Some(Fate::RateLimited) => return linear_error(400, "Rate limit exceeded", "RATELIMITED"),
            Some(Fate::RequestLost) => {}
            Some(Fate::LandsLate) => self.running = Some(variables["input"].clone()),
            Some(Fate::ResponseLost) => drop(self.store(&variables["input"])),
            None if self.store(&variables["input"]) => {
                return json(200, json!({ "data": { format!("{kind}Create"): { "success": true } } }));
            }
            None => return linear_error(200, "conflict on insert of Issue", "INPUT_ERROR"),
        }
        ResponseTemplate::new(502)
    }
}

#[tokio::test]
async fn linear_makes_one_of_each_whatever_is_lost() {
    for (kind, payload) in [
        ("issue", json!({ "teamId": "team", "title": "t" })),
        ("comment", json!({ "issueId": "ENG-1", "body": "b" })),
    ] {
        for (fate, creates) in
            [(Fate::RequestLost, 2), (Fate::ResponseLost, 1), (Fate::LandsLate, 2), (Fate::RateLimited, 2)]
        {
            let case = Case::new(&format!("linear {kind}"), &[], payload.clone()).await;
            let linear = Arc::new(Mutex::new(Linear { fates: [fate].into(), ..Linear::default() }));
            let shared = linear.clone();
            case.wire
                .on("POST /graphql", [move |request: &Request| shared.lock().answer(kind, request)])
                .await;
            let ended = case.server.publish(case.request.clone()).await;
            let linear = linear.lock();
            assert_eq!(
                (ended.state(), linear.creates, Vec::from_iter(linear.held.keys())),
                (State::Verified, creates, vec![&ended.provider_resource_id])
            );
        }
    }
}

#[tokio::test]
async fn jira_finds_an_issue_by_its_label_and_an_empty_search_proves_nothing() {
    for is_indexed in [true, false] {
        let case = Case::new(
            "jira issue",
            &[],
            json!({ "fields": { "project": { "key": "DEMO" }, "summary": "s", "labels": ["a"] } }),
        )
        .await;
        let mut issue = case.sent_with(json!({ "id": "10", "key": "DEMO-1" }));
        issue["fields"]["creator"] = json!({ "accountId": "7" });
        issue["fields"]["project"]["id"] = json!("1");
        case.on_create([json(504, json!({}))]).await;
        let pages = [
            json!({ "issues": [], "nextPageToken": "t", "isLast": false }),
            json!({ "issues": Vec::from_iter(is_indexed.then_some(&issue)), "isLast": true }),
        ];
        case.wire.on("POST /rest/api/3/search/jql", pages.map(|page| json(200, page))).await;
        case.wire.on("GET /rest/api/3/issue/10", [json(200, issue.clone())]).await;
        let ended = case.server.publish(case.request.clone()).await;
        let (creates, searches): (Vec<_>, Vec<_>) = case
            .wire
            .received("POST")
            .await
            .into_iter()
            .partition(|request| request.url.path().ends_with("issue"));
        assert_eq!(
            (ended.state(), creates.len()),
            (if is_indexed { State::Verified } else { State::Ambiguous }, 1)
        );
        let second: Value = searches[1].body_json().unwrap();
        assert_eq!(
            (&second["jql"], &second["nextPageToken"]),
            (&json!(format!("labels = {}", issue["fields"]["labels"][1])), &json!("t"))
        );
    }
}

const PROJECT: (&str, &str) = ("project", "group/demo");
const GITLAB: &str = "/api/v4/projects/group%2Fdemo";

#[tokio::test]
async fn gitlab_finds_an_issue_or_a_note_and_holds_what_it_does_not_find() {
    for (operation, params, payload, list) in [
        ("issue", &[PROJECT][..], json!({ "title": "t", "description": "a\r\nb" }), "issues"),
        ("note", &[PROJECT, ("issue", "1")][..], json!({ "body": "a\r\nb" }), "issues/1/notes"),
    ] {
        for is_listed in [true, false] {
            let case = Case::new(&format!("gitlab {operation}"), params, payload.clone()).await;
            let shown = case
                .sent_with(
                    json!({ (if operation == "issue" { "iid" } else { "id" }): 3, "author": { "id": 7 } }),
                )
                .to_string()
                .replace("\\r", "");
            let shown: Value = serde_json::from_str(&shown).unwrap();
            case.on_create([json(502, json!({}))]).await;
            case.wire
                .on(
                    &format!("GET {GITLAB}/{list}"),
                    [json!(Vec::from_iter(is_listed.then_some(&shown))), json!([])]
                        .map(|page| json(200, page)),
                )
                .await;
            case.wire.on(&format!("GET {GITLAB}/{list}/3"), [json(200, shown)]).await;
            case.ends(if is_listed { State::Verified } else { State::Ambiguous }, 1).await;
        }
    }
}

#[tokio::test]
async fn gitlab_can_answer_400_for_a_release_that_it_has_saved() {
    for (status, description, expected) in
        [(400, None, Reason::Unspecified), (409, Some("another's"), Reason::KeyConflict)]
    {
        let case =
            Case::new("gitlab release", &[PROJECT], json!({ "tag_name": "v1/rc", "description": "d" })).await;
        let mut release = case.sent_with(json!({ "author": { "id": 7 } }));
        description.into_iter().for_each(|text| release["description"] = json!(text));
        case.on_create([json(status, json!({ "message": "error" }))]).await;
        case.wire.on(&format!("GET {GITLAB}/releases/v1%2Frc"), [json(200, release)]).await;
        let state = if status == 400 { State::Verified } else { State::DuplicateBlocked };
        assert_eq!(case.ends(state, 1).await.reason(), expected);
    }
}
