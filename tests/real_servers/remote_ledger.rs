//! A ledger in a real Gitea, over HTTP with a token, and in MinIO. And the README's release on disks that are not kept.

use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use axum::http::{Method, Uri};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use pubtx_mock::{Conditions, Fault, Oracle};
use serde_json::json;

use super::server::RealServer;
use crate::end_to_end::recovery::impatient_site;
use crate::support::runner::{APPLY, Runner, step};
use crate::support::{Site, assert_has, project_text, until};

struct Remote(RealServer);

fn is_write(method: &Method, uri: &Uri) -> bool {
    uri.path().ends_with("git-receive-pack") || (method == Method::PUT && uri.path().ends_with("/ledger"))
}

impl Remote {
    /// For a ledger of its own, which it reaches at `url`. With `may_write` false its credential can only read.
    async fn runner<'a>(&self, site: &'a Site, url: &str, steps: &[String], may_write: bool) -> Runner<'a> {
        let (real, name) = (&self.0, format!("run-{:08x}", fastrand::u32(..)));
        if real.fact("BUCKET").is_empty() {
            real.ask("/api/v1/user/repos", Some(json!({ "name": name, "auto_init": true }))).await;
            let token = real.fact(if may_write { "TOKEN" } else { "TOKEN2" });
            return Runner::new(
                site,
                &format!("git:{}/alice/{name}.git", url.replace("//", &format!("//job:{token}@"))),
                steps,
            );
        }
        let (key, secret) =
            if may_write { ("alice", real.fact("TOKEN")) } else { ("reader", real.fact("READER_TOKEN")) };
        let runner = Runner::new(site, &format!("s3://demo/{name}/ledger"), steps).with("AWS_ENDPOINT", url);
        runner.with("AWS_ACCESS_KEY_ID", key).with("AWS_SECRET_ACCESS_KEY", secret)
    }

    async fn proxy(&self, oracle: impl Fn(&Method, &Uri) -> Fault + Send + Sync + 'static) -> String {
        self.proxy_before(self.0.fact("BASE_URL"), Box::new(oracle)).await
    }

    /// It lasts as long as the test.
    async fn proxy_before(&self, url: &str, oracle: Oracle) -> String {
        Box::leak(Box::new(self.0.mock_before(url, Some(oracle)).await)).url()
    }

    /// Kills a run as its nth request to the remote or the provider arrives, and runs it again. False if it makes fewer.
    async fn is_killed_at(&self, number: usize) -> bool {
        let (victim, requests) = (Arc::<Mutex<Option<Child>>>::default(), Arc::<AtomicUsize>::default());
        let (shared_victim, shared_requests) = (victim.clone(), requests.clone());
        let oracle = move |_: &Method, _: &Uri| {
            if shared_requests.fetch_add(1, SeqCst) == number {
                shared_victim.lock().as_mut().unwrap().kill().unwrap();
            }
            Fault::None
        };
        let mut site = impatient_site().await;
        let provider = self.proxy_before(&site.provider.url(), Box::new(oracle.clone())).await;
        site.set(&format!(
            "providers.listed.base_url = '{provider}'\nproviders.blind.base_url = '{provider}'"
        ));
        let steps = [step("one", "listed", &[]), step("two", "blind", &["one"])];
        let runner = self.runner(&site, &self.proxy(oracle).await, &steps, true).await;
        let mut first = runner.command(&runner.folder(), &APPLY);
        victim.lock().get_or_insert_with(|| first.stdout(Stdio::null()).spawn().unwrap());
        until("the first run ends", async || victim.lock().as_mut().unwrap().try_wait().unwrap().is_some())
            .await;
        let was_killed = requests.fetch_add(1 << 20, SeqCst) > number;

        // With no key and no list, only the remote can know that the second step may have been sent.
        let (second, (creates, posts)) = (runner.apply().await, site.tally("two"));
        assert_eq!(site.tally("one").1, 1, "killed at {number}: {second:?}");
        assert!(
            creates <= 1 && [(0, 1), (3, 0), (3, 1)].contains(&(second.code, posts)),
            "killed at {number}: {second:?}"
        );
        was_killed
    }

    async fn survives_a_kill_at_every_request(&self) {
        let kills = stream::iter(0..).map(|number| self.is_killed_at(number)).buffered(4);
        let kills = kills.take_while(|was_killed| std::future::ready(*was_killed)).count().await;
        println!("killed at each of {kills} requests");
        assert!(kills >= 10);
    }

    async fn finds_out_what_became_of_a_write(&self) {
        for fate in [Fault::LoseResponse, Fault::LoseRequest, Fault::LateCommit { ms: 900 }] {
            let (site, writes, fault) = (Site::new().await, AtomicUsize::new(0), fate.clone());
            let url = self
                .proxy(move |method, uri| {
                    if is_write(method, uri) && writes.fetch_add(1, SeqCst).is_multiple_of(2) {
                        fault.clone()
                    } else {
                        Fault::None
                    }
                })
                .await;
            let runner = self
                .runner(&site, &url, &[step("one", "blind", &[]), step("two", "blind", &["one"])], true)
                .await;
            for _ in 0..2 {
                runner.apply().await.ends(0);
                assert_eq!([site.tally("one"), site.tally("two")], [(1, 1); 2], "{fate:?}");
            }
        }
    }

    async fn lets_one_of_three_runs_publish(&self) {
        let (site, steps) = (Site::new().await, ten_steps());
        let runner = self.runner(&site, self.0.fact("BASE_URL"), &steps, true).await;
        for output in join_all((0..3).map(|_| runner.apply())).await {
            output.ends(0);
        }
        site.assert_holds_one_of_each(10);
    }

    async fn sends_nothing_with_a_credential_that_cannot_write(&self) {
        let site = Site::new().await;
        let runner = self.runner(&site, self.0.fact("BASE_URL"), &ten_steps(), false).await;
        let printed = runner.apply().await.ends(1);
        assert_has(&printed, "cannot write the remote ledger");
        assert!(
            ["permission denied", "403 Forbidden"].iter().any(|cause| printed.contains(cause)),
            "{printed}"
        );
        assert!(!printed.contains(self.0.fact("TOKEN2")));
        site.assert_holds_one_of_each(0);
    }

    async fn passes(&self) {
        self.sends_nothing_with_a_credential_that_cannot_write().await;
        self.lets_one_of_three_runs_publish().await;
        self.finds_out_what_became_of_a_write().await;
        self.survives_a_kill_at_every_request().await;
    }

    /// The median of five runs on a ledger that exists, and the most writes that one made.
    async fn cost(remote: Option<&Self>) -> (Duration, usize) {
        let (site, writes) = (Site::new().await, Arc::<AtomicUsize>::default());
        site.provider.set_conditions(Conditions { latency_ms: 100, ..Conditions::default() });
        let (counted, steps) = (writes.clone(), ten_steps());
        let count = move |method: &Method, uri: &Uri| {
            counted.fetch_add(is_write(method, uri).into(), SeqCst);
            Fault::None
        };
        let mut runner = match remote {
            Some(remote) => remote.runner(&site, &remote.proxy(count).await, &steps, true).await,
            None => Runner::new(&site, "sqlite://pubtx.db", &steps),
        };
        let mut costs = Vec::new();
        for run in 0..6 {
            runner.steps = format!("name = 'run-{run}'\n{}", steps.concat());
            let (folder, began) = (runner.folder(), Instant::now());
            runner.run_in(&folder, &APPLY).await.ends(0);
            costs.push((began.elapsed(), writes.swap(0, SeqCst)));
        }
        costs.remove(0);
        costs.sort();
        (costs[2].0, costs.iter().map(|(_, writes)| *writes).max().unwrap())
    }
}

/// In three waves, as a release, its eight files and an announcement are.
fn ten_steps() -> Vec<String> {
    let files = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let waves = files.map(|name| step(name, "blind", &["release"]));
    [&[step("release", "blind", &[])][..], &waves, &[step("announcement", "blind", &files)]].concat()
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn a_ledger_in_gitea() {
    Remote(RealServer::start("gitea").await).passes().await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn a_ledger_in_minio() {
    Remote(RealServer::start("s3").await).passes().await;
}

#[tokio::test]
#[ignore = "a measurement, which needs Gitea and MinIO"]
async fn what_a_release_of_ten_steps_costs() {
    println!("a local file: {:.2?}", Remote::cost(None).await.0);
    for script in ["gitea", "s3"] {
        let (time, writes) = Remote::cost(Some(&Remote(RealServer::start(script).await))).await;
        println!("{script}: {time:.2?}, at most {writes} writes");
        assert!(writes >= 4, "each wave's attempts, and the last outcome, need a write");
    }
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn the_readmes_release_is_found_again_from_an_empty_disk_and_can_be_amended_and_withdrawn() {
    let (real, mut site) = (RealServer::start("gitea").await, Site::new().await);
    site.add_provider("gitea", "gitea", real.fact("BASE_URL"), "alice");
    site.write("alice.secret", real.fact("TOKEN"));
    site.write("demo.txt", "the build");
    let mut runner = Runner::new(&site, "sqlite://pubtx.db", &[]).with("CI", "true");
    let example =
        project_text("README.md").split("```toml\n").nth(1).unwrap().split("```").next().unwrap().to_owned();
    runner.steps = example.replace("gitea/main", "gitea/alice").replace("demo.tar.gz", "demo.txt");
    let releases =
        async || real.ask("/api/v1/repos/alice/demo/releases", None).await.as_array().unwrap().clone();
    let folders = [runner.folder(), runner.folder()];
    for folder in &folders {
        assert_has(&runner.run_in(folder, &APPLY).await.ends(0), "2 of 2 published");
        assert_eq!(
            Vec::from_iter(releases().await.iter().map(|one| one["assets"].as_array().unwrap().len())),
            [1]
        );
    }
    std::fs::write(folders[1].join("steps.toml"), runner.steps.replace("first", "best")).unwrap();
    runner.run_in(&folders[1], &["apply", "steps.toml", "--amend"]).await.ends(0);
    assert_has(releases().await[0]["body"].as_str().unwrap(), "The best release.");
    runner.run_in(&folders[1], &["apply", "steps.toml", "--withdraw"]).await.ends(0);
    assert!(releases().await.is_empty());

    runner.steps = runner.steps.replace("1.0", "2.0");
    runner.apply().await.ends(0);
    assert_has(&runner.run(&["apply", "steps.toml", "--withdraw"]).await.ends(0), "2 of 2 withdrawn");
    assert_has(
        &runner.run(&["apply", "steps.toml", "--withdraw"]).await.ends(7),
        "may stay: this ledger is new, and has not found it",
    );
    assert!(releases().await.is_empty());
}
