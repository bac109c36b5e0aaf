//! The built-in profiles against real servers: through a lossy proxy, and under the probe.

mod bluesky;
mod names;

mod remote_ledger;
mod server;
mod uploads;

use pubtx_mock::{Fault, Kind, Script};
use pubtx_proto::{self as pb, State};
use serde_json::{Value, json};

use self::server::RealServer;
use crate::support::{Output, Server, Site, assert_has, request};

const INTENTS: usize = 50;

/// Its name, params and payload.
type Operation<'a> = (&'a str, &'a [(&'a str, &'a str)], Value);

struct Trial {
    real: RealServer,
    site: Site,
    profile: &'static str,
}

impl Trial {
    /// The provider `direct` is the server itself.
    async fn new(script: &str, profile: &'static str, account_id: &str) -> Self {
        let (real, mut site) = (RealServer::start(script).await, Site::with_media().await);
        site.write("alice.secret", real.fact("TOKEN"));
        for provider in ["direct", "lossy"] {
            site.add_provider(provider, profile, real.fact("BASE_URL"), account_id);
            // These servers are set up to take more than a public one would.
            site.set(&format!("providers.{provider}.limits.rate = '500/s'"));
        }
        if !real.fact("CA").is_empty() {
            site.set(&format!("providers.direct.ca_file = '{}'", real.fact("CA")));
        }
        site.set("providers.lossy = { limits.concurrency = 4, budget = { initial_backoff = '200ms', max_backoff = '5s' } }");
        Self { real, site, profile }
    }

    /// Publishes through the proxy, under the profile's own bounds. Each payload has `text-N.` for `$TEXT`.
    async fn publish(&mut self, operations: &[Operation<'_>]) {
        let intents = operations.iter().flat_map(|(operation, params, payload)| {
            (0..INTENTS).map(move |number| {
                let payload = payload.to_string().replace("$NAME", &format!("name-{number}"));
                let payload = payload.replace(
                    "$BASE64",
                    &data_encoding::BASE64.encode(format!("{operation} {number}.").as_bytes()),
                );
                let payload =
                    payload.replace("$TEXT", &format!("{operation} {number}. Q&A: é \\\"1 < 2\\\""));
                pb::PublishRequest {
                    publish_intent_id: format!("{operation} {number}"),
                    params: params
                        .iter()
                        .map(|(name, value)| {
                            (name.to_string(), value.replace("$NAME", &format!("name {number}")))
                        })
                        .collect(),
                    ..request("lossy", operation, &[], payload)
                }
            })
        });
        for transaction in self.through_the_proxy(async |server| server.publish_all(intents).await).await {
            assert_eq!(transaction.state(), State::Verified, "{transaction:#?}");
        }
    }

    /// Checks that `work` met each kind of loss.
    async fn through_the_proxy<T>(&mut self, work: impl AsyncFnOnce(&Server) -> T) -> T {
        let (proxy, late) =
            (self.real.mock_before(self.real.fact("BASE_URL"), None).await, Fault::LateCommit { ms: 900 });
        let first_tries =
            [Fault::LoseResponse, late.clone(), Fault::LoseResponse, Fault::None, Fault::LoseRequest].into();
        let reads =
            (0..10_000).map(|read| if read % 10 == 0 { Fault::LoseRequest } else { Fault::None }).collect();
        proxy.script("*", Script { first_tries, reads, ..Script::default() });
        self.site.set(&format!("providers.lossy.base_url = '{}'", proxy.url()));
        let outcome = work(&self.site.start().await).await;
        let met = |kinds: &[Kind], fault: &Fault| {
            kinds
                .iter()
                .flat_map(|kind| proxy.received(*kind))
                .filter(|request| request.fault == *fault)
                .count()
        };
        let writes = [Fault::LoseRequest, Fault::LoseResponse, late]
            .map(|fault| met(&[Kind::Create, Kind::Change], &fault));
        assert!(
            writes.into_iter().chain([met(&[Kind::Read], &Fault::LoseRequest)]).all(|count| count >= 5),
            "{}: {writes:?}",
            self.profile
        );
        outcome
    }

    /// Asks the server for lists, and counts each intent's text at `field` of the items at `items`.
    async fn assert_one_of_each(&self, operation: &str, pages: &[String], (items, field): (&str, &str)) {
        let mut texts = Vec::new();
        for page in pages {
            let list = self.real.ask(page, None).await;
            let found = list
                .pointer(items)
                .unwrap()
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|item| item.pointer(field)?.as_str());
            texts.extend(found.map(str::to_owned));
        }
        let copies =
            |number| texts.iter().filter(|text| text.starts_with(&format!("{operation} {number}."))).count();
        assert_eq!((0..INTENTS).map(copies).collect::<Vec<_>>(), [1; INTENTS], "{operation}");
    }

    async fn probe(&self, target: &str, operation: &str, params: &[(&str, &str)]) -> Output {
        self.probe_with(target, operation, params, None).await
    }

    async fn probe_with(
        &self,
        target: &str,
        operation: &str,
        params: &[(&str, &str)],
        flag: Option<String>,
    ) -> Output {
        let params: Vec<_> =
            params.iter().map(|(name, value)| format!("--param={name}={value}")).chain(flag).collect();
        let arguments = ["probe", target, operation, "--yes", "--watch", "1s"]
            .into_iter()
            .chain(params.iter().map(String::as_str));
        self.site.pubtx(&arguments.collect::<Vec<_>>()).await
    }

    async fn publish_and_probe(&mut self, operations: &[Operation<'_>]) {
        self.publish(operations).await;
        for (operation, params, _) in operations {
            println!("{}", self.probe("direct/alice", operation, params).await.ends(0));
        }
    }
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn gitea() {
    let mut trial = Trial::new("gitea", "gitea", "alice").await;
    let (repo, api) = ([("owner", "alice"), ("repo", "demo"), ("issue", "1")], "/api/v1/repos/alice/demo");
    trial.real.ask(&format!("{api}/issues"), Some(json!({ "title": "for comments" }))).await;
    let operations = [
        ("issue", &repo[..2], json!({ "title": "$NAME", "body": "$TEXT" })),
        ("comment", &repo[..], json!({ "body": "$TEXT" })),
        ("release", &repo[..2], json!({ "tag_name": "$NAME", "body": "$TEXT" })),
    ];
    trial.publish_and_probe(&operations).await;
    let pages = |list: &str| [1, 2, 3].map(|page| format!("{api}/{list}limit=50&page={page}"));
    trial.assert_one_of_each("issue", &pages("issues?state=all&"), ("", "/body")).await;
    trial.assert_one_of_each("comment", &[format!("{api}/issues/1/comments")], ("", "/body")).await;
    trial.assert_one_of_each("release", &pages("releases?"), ("", "/body")).await;

    let claim =
        "\n[operations.issue.key]\nheader = 'Idempotency-Key'\nwindow = '24h'\nconcurrent_safe = true\n";
    trial.site.write("boastful.toml", pubtx_http::built_in("gitea").unwrap().to_owned() + claim);
    trial.site.add_provider("boastful", "boastful.toml", trial.real.fact("BASE_URL"), "alice");
    assert_has(&trial.probe("boastful/alice", "issue", &repo[..2]).await.ends(4), "BROKEN");
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn matrix() {
    let mut trial = Trial::new("synapse", "matrix", "@alice:localhost").await;
    let room = trial.real.fact("ROOM").to_owned();
    trial
        .publish_and_probe(&[(
            "message",
            &[("room", &room)],
            json!({ "msgtype": "m.text", "body": "$TEXT" }),
        )])
        .await;
    let timeline = format!("/_matrix/client/v3/rooms/{room}/messages?dir=b&limit=1000");
    trial.assert_one_of_each("message", &[timeline], ("/chunk", "/content/body")).await;
}

#[tokio::test]
#[ignore = "needs WordPress"]
async fn wordpress() {
    let mut trial = Trial::new("wordpress", "wordpress", "2").await;
    trial
        .publish_and_probe(&[(
            "post",
            &[],
            json!({ "title": "$NAME", "content": "$TEXT", "status": "draft" }),
        )])
        .await;
    let posts = "/wp-json/wp/v2/posts?context=edit&status=any&per_page=100".to_owned();
    trial.assert_one_of_each("post", &[posts], ("", "/content/raw")).await;
}

#[tokio::test]
#[ignore = "needs kube-apiserver"]
async fn kubernetes() {
    let mut trial = Trial::new("kube", "kubernetes", "cluster").await;
    let namespace = [("namespace", "default")];
    let operations = [
        (
            "configmap",
            &namespace[..],
            json!({ "metadata": { "name": "$NAME" }, "data": { "text": "$TEXT" } }),
        ),
        (
            "configmap_generated",
            &namespace[..],
            json!({ "metadata": { "generateName": "made-" }, "data": { "text": "$TEXT" } }),
        ),
    ];
    trial.publish_and_probe(&operations).await;
    for (operation, ..) in operations {
        trial
            .assert_one_of_each(
                operation,
                &["/api/v1/namespaces/default/configmaps".into()],
                ("/items", "/data/text"),
            )
            .await;
    }
}
