//! Profiles played by `pubtx mock --profile` give their contracts' outcomes, judged by what the mock holds.

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::json::{each, items, text};
use crate::support::{
    Database, Process, Server, assert_has, command, digest_of, http_client, merge, noise, project_text, run,
};

const HELD: i32 = 3;
const NOT_PUBLISHED: i32 = 4;
const DEMO: &str = "--param owner=alice --param repo=demo";

#[derive(Clone, Copy, PartialEq)]
struct Case {
    name: &'static str,
    /// The operation and its params.
    words: &'static str,
    /// The payload's member that has the text.
    member: &'static str,
    path: &'static str,
}

const GITHUB: Case = Case {
    name: "github",
    words: "comment --param owner=alice --param repo=demo --param issue=7",
    member: "body",
    path: "/repos/alice/demo/issues/7/comments",
};
const SLACK: Case = Case {
    name: "slack",
    words: "message --param channel=C1",
    member: "text",
    path: "/api/chat.postMessage",
};
const STRIPE: Case = Case { name: "stripe", words: "customer", member: "name", path: "/v1/customers" };
const GITEA: Case = Case {
    name: "gitea",
    words: "issue --param owner=alice --param repo=demo",
    member: "title",
    path: "/api/v1/repos/alice/demo/issues",
};
/// A user's own file, from the guide.
const BOARD: Case =
    Case { name: "board", words: "post --param board=news", member: "text", path: "/listed/news/posts" };
const ALL: [Case; 5] = [GITHUB, SLACK, STRIPE, GITEA, BOARD];

struct Played {
    case: Case,
    url: String,
    server: Server,
    _mock: Process,
    folder: TempDir,
}

impl Played {
    async fn start(case: Case, script: Value) -> Self {
        let (folder, name) = (tempfile::tempdir().unwrap(), case.name);
        let guide = project_text("docs/new-api.md");
        let own = guide.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
        // A slow machine must not turn an answer into a timeout.
        std::fs::write(folder.path().join("board.toml"), own.replace(r#""2s""#, r#""60s""#)).unwrap();
        let profile = format!("--profile={}", if case == BOARD { "board.toml" } else { name });
        let words =
            ["mock", "--listen=127.0.0.1:0", "--pubtx-listen=127.0.0.1:0", "--write-config=.", &profile];
        let mut mock = Process::start(command(folder.path(), &words));
        let url = mock.await_line(|line| line.starts_with("http://").then(|| line.to_owned())).await;

        // Only bounds that the profile has are shortened.
        let shorter = match case {
            GITEA => &["issue", "asset"][..],
            BOARD => &["post"],
            _ => &[],
        };
        let mut settings = format!(
            "ledger = {{ url = '{}', skew = '50ms' }}
             files.url = 'file://store'
             [providers.{name}]\nlimits = {{ rate = '1000/s', create_rate = '1000/s' }}\n",
            Database::new(folder.path()).await.url
        );
        settings.extend(
            shorter.iter().map(|one| format!("overrides.{one} = {{ settle = '100ms', lag = '0s' }}\n")),
        );
        let path = folder.path().join("pubtx.toml");
        let mut config = std::fs::read_to_string(&path).unwrap().parse().unwrap();
        merge(&mut config, settings.parse().unwrap());
        std::fs::write(path, config.to_string()).unwrap();
        let played = Self { case, url, server: Server::start(folder.path(), &[]).await, _mock: mock, folder };
        played.control(Method::PUT, "boards/*", script).await;
        played
    }

    async fn control(&self, method: Method, path: &str, body: Value) -> Value {
        let request =
            http_client().request(method, format!("{}/_mock/{path}", self.url)).body(body.to_string());
        request
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .await
            .unwrap()
            .parse()
            .unwrap_or_default()
    }

    async fn posts(&self) -> Vec<Value> {
        items(&self.control(Method::GET, "posts", Value::Null).await["posts"]).to_vec()
    }

    async fn requests(&self, kinds: &[&str]) -> Vec<Value> {
        let all = self.control(Method::GET, "requests", Value::Null).await;
        items(&all["requests"])
            .iter()
            .filter(|request| kinds.contains(&text(&request["kind"])))
            .cloned()
            .collect()
    }

    /// Without markers, and `deleted` for what is.
    async fn texts(&self) -> Vec<String> {
        let shown = |post: &Value| match text(&post["state"]) {
            "published" => {
                text(&post["payload"][self.case.member]).split("\n\n<!--").next().unwrap().to_owned()
            }
            state => state.to_owned(),
        };
        self.posts().await.iter().map(shown).collect()
    }

    async fn assert_holds(&self, texts: &[&str], creates: usize) {
        assert_eq!(self.texts().await, texts, "{}", self.case.name);
        assert_eq!(self.requests(&["create"]).await.len(), creates, "{}", self.case.name);
    }

    /// The transaction that a command prints.
    async fn pubtx(&self, words: &str, code: i32) -> Value {
        let output = self.server.pubtx(&Vec::from_iter(words.split_whitespace().chain(["--json"]))).await;
        assert_eq!(output.code, code, "{}: {output:?}", self.case.name);
        output.json()
    }

    async fn send(&self, intent: &str, words: &str, payload: Value, code: i32) -> Value {
        self.pubtx(
            &format!("publish {}/alice {words} --intent {intent} --payload {payload}", self.case.name),
            code,
        )
        .await
    }

    /// The text is its intent id too.
    async fn publish(&self, text: &str, flags: &str, code: i32) -> Value {
        self.send(text, &format!("{} {flags}", self.case.words), json!({ self.case.member: text }), code)
            .await
    }

    async fn retry(&self, held: &Value) {
        let id = text(&held["publish_transaction_id"]);
        self.server.cli("oncall", &format!("resolve retry {id} --note safe --yes"), 0).await;
        self.server.cli("oncall", &format!("watch {id}"), 0).await;
    }

    /// Writes `demo.bin`, and returns its digest.
    fn write_file(&self) -> String {
        std::fs::write(self.folder.path().join("demo.bin"), noise(1, 1024)).unwrap();
        digest_of(noise(1, 1024))
    }
}

#[tokio::test]
async fn a_lost_response_is_found() {
    for case in ALL {
        let played = Played::start(case, json!({ "creates": ["lose_response"] })).await;
        let made = played.publish("Hello", "", 0).await;
        played.assert_holds(&["Hello"], 1).await;
        assert_eq!(made["provider_resource_id"], played.posts().await[0]["id"]);
    }
}

#[tokio::test]
async fn a_lost_response_is_replayed_when_the_list_trails() {
    let stripe = Played::start(STRIPE, json!({ "creates": ["lose_response"] })).await;
    stripe.control(Method::PUT, "conditions", json!({ "lag_ms": 600_000 })).await;
    stripe.publish("Hello", "", 0).await;
    stripe.assert_holds(&["Hello"], 2).await;
}

#[tokio::test]
async fn a_lost_request_is_resent_with_a_key_or_a_settle() {
    for case in [STRIPE, GITEA, BOARD] {
        let played = Played::start(case, json!({ "creates": ["lose_request"] })).await;
        played.publish("Hello", "", 0).await;
        played.assert_holds(&["Hello"], 2).await;
    }
}

#[tokio::test]
async fn a_lost_request_is_held_with_neither() {
    for case in [GITHUB, SLACK] {
        let played = Played::start(case, json!({ "creates": ["lose_request"] })).await;
        // It goes on looking for as long as its budget lasts.
        assert_has(text(&played.publish("Hello", "--max-reads 3", HELD).await["reason"]), "NO_SAFE_RETRY");
        played.assert_holds(&[], 1).await;
    }
}

#[tokio::test]
async fn refusals_mean_what_the_profile_says() {
    for case in ALL {
        let refusals = ["rejected", "unauthorized", "throttled"].map(|class| json!({ "refuse": class }));
        let played = Played::start(case, json!({ "creates": refusals })).await;
        assert_has(text(&played.publish("Rejected", "", NOT_PUBLISHED).await["reason"]), "PROVIDER_REJECTED");
        let held = played.publish("Hello", "", HELD).await;
        assert_has(text(&held["reason"]), "CREDENTIALS_REFUSED");
        played.assert_holds(&[], 2).await;
        played.retry(&held).await;
        played.assert_holds(&["Hello"], 4).await;
    }
}

#[tokio::test]
async fn a_name_is_resent_and_then_taken() {
    for case in [GITHUB, GITEA] {
        let played = Played::start(case, json!({ "creates": ["lose_request", "lose_response"] })).await;
        let release = async |body, code| {
            played
                .send(body, &format!("release {DEMO}"), json!({ "tag_name": "v1", "body": body }), code)
                .await
        };
        release("Ours", 0).await;
        let posts = played.posts().await;
        assert_eq!((posts.len(), played.requests(&["create"]).await.len()), (1, 2));
        assert_has(text(&release("Another", HELD).await["state"]), "DUPLICATE_BLOCKED");
        assert_eq!(played.posts().await, posts);
    }
}

#[tokio::test]
async fn changes_outlast_lost_responses() {
    for case in [GITHUB, SLACK, STRIPE, GITEA] {
        let played = Played::start(case, json!({ "first_tries": ["lose_response"] })).await;
        played.publish("Bystander", "", 0).await;
        played.publish("Frist", "", 0).await;
        played
            .pubtx(&format!("amend Frist --intent fix --payload {}", json!({ case.member: "First" })), 0)
            .await;
        assert_eq!(played.texts().await, ["Bystander", "First"]);
        if case == GITEA {
            played.pubtx("withdraw Frist", 0).await;
        } else {
            // With no `settle`, the unanswered amendment could still land, so a person has to let the next change go.
            let held = played.pubtx("withdraw Frist", HELD).await;
            assert_has(text(&held["reason"]), "NO_SAFE_RETRY");
            assert_eq!(played.texts().await, ["Bystander", "First"]);
            played.retry(&held).await;
        }
        assert_eq!(played.texts().await, ["Bystander", "deleted"]);
        let writes = played.requests(&["create", "change"]).await;
        // With no declared `lag`, GitHub's 404 could be a stale replica's, so it takes an answer too.
        let faulted = Vec::from_iter([true; 4].into_iter().chain((case == GITHUB).then_some(false)));
        assert_eq!(Vec::from_iter(writes.iter().map(|write| write["faulted"] == true)), faulted);
    }
}

#[tokio::test]
async fn a_file_is_stored_once() {
    for (case, part) in [(GITHUB, "content"), (GITEA, "attachment")] {
        let played = Played::start(case, json!({ "creates": ["lose_response"] })).await;
        let digest = played.write_file();
        played
            .send("one", &format!("asset {DEMO} --param release=1 --file {part}=demo.bin"), json!({}), 0)
            .await;
        let [asset] = played.posts().await.try_into().unwrap();
        assert_eq!(
            (&asset["files"], played.requests(&["create"]).await.len()),
            (&json!({ "demo.bin": digest }), 1)
        );
    }
}

#[tokio::test]
async fn slacks_upload_takes_three_steps() {
    let slack = Played::start(SLACK, json!({})).await;
    for board in ["boards/upload_url", "boards/upload"] {
        slack.control(Method::PUT, board, json!({ "creates": ["lose_response"] })).await;
    }
    let digest = slack.write_file();
    let steps = r#"name = "upload"
        steps.address = { to = "slack/alice", operation = "upload_url", payload = { filename = "demo.bin", length = 1024 } }
        steps.bytes = { to = "slack/alice", operation = "upload", params.url = "${address.upload_url}", files.file = "demo.bin" }
        [steps.share]
        to = "slack/alice"
        operation = "file"
        after = "bytes"
        payload = { files = [{ id = "${address.id}", title = "Demo" }], channel_id = "C1" }"#;
    std::fs::write(slack.folder.path().join("upload.toml"), steps).unwrap();
    slack.server.cli("oncall", "apply upload.toml", 0).await;
    let posts = slack.posts().await;
    // Nobody sees an unused upload, so those two steps are simply repeated.
    assert_eq!(each(&posts, "operation"), ["upload_url", "upload_url", "upload", "upload", "file"]);
    assert_eq!(Vec::from_iter(posts[3]["files"].as_object().unwrap().values()), [&digest]);
    assert_eq!(posts[4]["payload"]["files"], json!([{ "id": posts[1]["id"], "title": "Demo" }]));
}

#[tokio::test]
async fn a_lookup_pages_past_a_hundred_resources() {
    for case in ALL {
        let (played, client) = (Played::start(case, json!({})).await, http_client());
        let others = Vec::from_iter((0..120).map(|number| format!("Other{number}")));
        for text in &others {
            let body = match case {
                STRIPE => format!("name={text}"),
                SLACK => {
                    json!({ "text": text, "channel": "C1", "metadata": { "event_type": "pubtx_publish" } })
                        .to_string()
                }
                _ => json!({ case.member: text }).to_string(),
            };
            let request = client.post(played.url.clone() + case.path).header("authorization", "any");
            request
                .header("content-type", "application/x-www-form-urlencoded")
                .body(body)
                .send()
                .await
                .unwrap();
        }
        played.control(Method::PUT, "boards/*", json!({ "creates": ["lose_response"] })).await;
        played.publish("Hello", "", 0).await;
        played.assert_holds(&Vec::from_iter(others.iter().map(String::as_str).chain(["Hello"])), 121).await;
        assert!(played.requests(&["lookup"]).await.len() >= 2);
    }
}

#[tokio::test]
async fn s3_is_named_as_unplayable() {
    let refused =
        run(command(&std::env::temp_dir(), &["mock", "--profile=s3", "--listen=127.0.0.1:0"])).await;
    assert_has(&refused.stderr, "cannot play object: it speaks XML");
    assert_has(&refused.stderr, "--upstream");
    refused.ends(1);
}
