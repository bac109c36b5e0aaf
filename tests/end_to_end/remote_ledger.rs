//! A ledger in a git repository on this disk, and in a store that is unfit. `real_servers` has Gitea and MinIO.

use std::process::Stdio;

use futures_util::future::join_all;
use pubtx_mock::Fault;
use pubtx_proto::State;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::recovery::impatient_site;
use crate::support::runner::{APPLY, Runner, git, step};
use crate::support::{Site, assert_has, post};

const REF: &str = "refs/pubtx/ledger";

/// Its ledger's URL.
async fn add_repository(site: &Site) -> String {
    git(&site.path(""), &["init", "--quiet", "--bare", "origin.git"]).await;
    format!("git:{}", site.path("origin.git").display())
}

async fn refs(site: &Site) -> String {
    git(&site.path("origin.git"), &["for-each-ref"]).await
}

fn before_each_push(site: &Site, script: &str) {
    let hook = site.path("origin.git/hooks/pre-receive");
    std::fs::create_dir_all(hook.parent().unwrap()).unwrap();
    std::fs::write(&hook, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(&hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

fn thread() -> [String; 3] {
    [step("one", "blind", &[]), step("two", "blind", &["one"]), step("embargoed", "blind", &["two"])]
}

#[tokio::test]
async fn it_outlives_its_runners_sealed_and_a_run_with_nothing_to_do_writes_nothing() {
    let site = Site::new().await;
    let runner = Runner::new(&site, &add_repository(&site).await, &thread()).with("CI", "true");
    runner.run(&["status"]).await.ends(0);
    assert_eq!(refs(&site).await, "");
    runner.apply().await.ends(0);
    let written = refs(&site).await;
    assert!(written.ends_with(REF) && written.lines().count() == 1, "{written}");
    for arguments in [&APPLY[..], &["list"], &["explain", "job/two"]] {
        assert_has(&runner.run(arguments).await.ends(0), "job/two");
    }
    assert_eq!((refs(&site).await, site.copies().len(), site.tally("embargoed")), (written, 3, (1, 1)));
    assert_eq!(git(&site.path("origin.git"), &["rev-list", "--count", REF]).await, "1");
    let stored = std::process::Command::new("git")
        .args(["show", &format!("{REF}:ledger")])
        .current_dir(site.path("origin.git"))
        .output();
    let stored = stored.unwrap().stdout;
    assert!(stored.len() > 1000 && !stored.windows(9).any(|word| word == b"embargoed"));
}

#[tokio::test]
async fn a_named_remote_is_found_from_a_subfolder_and_its_clone_is_left_alone() {
    let site = Site::new().await;
    for place in [&["--bare", "origin.git"][..], &[]] {
        git(&site.path(""), &[&["init", "--quiet", "--object-format=sha256"], place].concat()).await;
    }
    let runner = Runner::new(&site, "git:origin", &thread());
    assert_has(&runner.apply().await.ends(1), r#"there is no git remote "origin""#);
    git(&site.path(""), &["remote", "add", "origin", "origin.git"]).await;
    runner.apply().await.ends(0);
    assert!(refs(&site).await.ends_with(REF));
    assert_has(&git(&site.path(""), &["count-objects", "-v"]).await, "count: 0\nsize: 0\nin-pack: 0");
}

#[tokio::test]
async fn three_runs_that_race_publish_once() {
    let site = Site::new().await;
    let runner = Runner::new(&site, &add_repository(&site).await, &thread());
    for output in join_all((0..3).map(|_| runner.apply())).await {
        assert_has(&output.ends(0), "3 of 3 published");
    }
    assert_eq!(["one", "two", "embargoed"].map(|board| site.tally(board)), [(1, 1); 3]);
}

#[tokio::test]
async fn a_run_that_another_has_forestalled_starts_over_with_all_of_its_steps() {
    let site = Site::new().await;
    let (runner, origin) =
        (Runner::new(&site, &add_repository(&site).await, &thread()), site.path("origin.git"));
    // With nothing left to record, the run first writes when it is about to send.
    runner.run(&["pause", "blind", "--note=test"]).await.ends(0);
    runner.run(&["apply", "steps.toml", "--no-wait"]).await.ends(0);
    runner.run(&["resume", "blind"]).await.ends(0);
    let recorded = git(&origin, &["rev-parse", REF]).await;
    runner.run(&["pause", "keyed", "--note=test"]).await.ends(0);
    let others = git(&origin, &["rev-parse", REF]).await;
    git(&origin, &["update-ref", REF, &recorded]).await;
    assert_eq!(site.tally("one"), (0, 0));

    // The other run's write lands just ahead of this one's first.
    let script = format!("rm \"$0\"; unset GIT_QUARANTINE_PATH; git update-ref {REF} {others}; exit 1");
    before_each_push(&site, &script);
    assert_has(&runner.run(&["apply", "steps.toml", "--prune"]).await.ends(0), "3 of 3 published");
    assert!(!origin.join("hooks/pre-receive").exists());
    assert_eq!(["one", "two", "embargoed"].map(|board| site.tally(board)), [(1, 1); 3]);
}

#[tokio::test]
async fn a_killed_runs_attempt_is_in_the_remote_and_a_later_run_brings_its_files() {
    let mut site = impatient_site().await;
    site.add_mock("media", pubtx_mock::MEDIA_PROFILE);
    site.write("image.txt", "bytes");
    site.script("one", [Fault::SlowResponse { ms: 3_600_000 }]);
    let image = "[steps.image]\nto = 'media/alice'\noperation = 'image'\nparams.board = 'a'\nfiles.file = 'image.txt'\nafter = ['one']\n";
    let runner = Runner::new(&site, &add_repository(&site).await, &[step("one", "blind", &[]), image.into()]);
    let mut first =
        runner.command(&runner.folder(), &APPLY).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    site.await_create("one").await;
    let _ = (first.kill(), first.wait());
    runner.apply().await.ends(3);
    let is_a_copy = |entry: std::io::Result<std::fs::DirEntry>| {
        entry.unwrap().file_name().to_string_lossy().starts_with("pubtx-ledger-")
    };
    assert!(
        !std::fs::read_dir(site.path("")).unwrap().any(is_a_copy),
        "the killed run's copy is still there"
    );
    let found = site.provider.posts_on("one")[0].id.to_string();
    runner
        .run(&["resolve", "bind", "job/one", "--resource-id", &found, "--note=seen", "--yes"])
        .await
        .ends(0);
    runner.apply().await.ends(0);
    assert_eq!(site.tally("one"), (1, 1));
    site.assert_holds_one_of_each(2);
}

#[tokio::test]
async fn a_server_keeps_it_too_and_sends_nothing_once_another_has_taken_it() {
    let mut site = impatient_site().await;
    let url = add_repository(&site).await;
    site.write("sealing.key", data_encoding::BASE64.encode(&[1; 32]));
    site.set(&format!("ledger.url = '{url}'\nsecrets.keys = [{{ file = 'sealing.key' }}]"));
    let temporary = site.path("");
    let start = async || site.start_with(&[("TMPDIR", temporary.to_str().unwrap())]).await;
    let frozen = start().await;
    let first = frozen.publish(post("blind", "first")).await;
    frozen.signal("STOP");
    let successor = start().await;
    assert_eq!(successor.publish(post("blind", "first")).await, first);
    assert_eq!(successor.publish(post("blind", "second")).await.state(), State::Verified);
    frozen.signal("CONT");
    let again =
        pubtx_client::Client::builder(&frozen.address).token("long-token-of-the-newsroom").connect().await;
    if let Ok(client) = again {
        assert!(client.publish_service().publish(post("blind", "second")).await.is_err());
    }
    assert_has(&frozen.end().await.1, "another run has taken over");
    assert_eq!([site.tally("first"), site.tally("second")], [(1, 1); 2]);
}

#[tokio::test]
async fn a_run_whose_ledger_is_deleted_or_put_back_under_it_does_not_start_over() {
    for is_deleted in [true, false] {
        let site = Site::new().await;
        let url = add_repository(&site).await;
        let (runner, origin) = (Runner::new(&site, &url, &thread()), site.path("origin.git"));
        runner.run(&["pause", "keyed", "--note=test"]).await.ends(0);
        let older = git(&origin, &["rev-parse", REF]).await;

        let meddle = async {
            site.await_create("one").await;
            git(&origin, &if is_deleted { ["update-ref", "-d", REF] } else { ["update-ref", REF, &older] })
                .await;
        };
        site.script("one", [Fault::SlowResponse { ms: 5000 }]);
        let (output, ()) = tokio::join!(runner.apply(), meddle);
        assert_has(&output.ends(1), "was deleted or put back during this run");
        assert_eq!([site.tally("one"), site.tally("two")], [(1, 1), (0, 0)]);
    }
}

#[tokio::test]
async fn a_push_that_takes_longer_than_a_sends_timeout_does_not_keep_it_from_being_sent() {
    let mut site = Site::new().await;
    site.set("providers.keyed.overrides.post.timeout = '2s'");
    let url = add_repository(&site).await;
    before_each_push(&site, "sleep 2");
    Runner::new(&site, &url, &[step("one", "keyed", &[])]).apply().await.ends(0);
    site.assert_holds_one_of_each(1);
}

#[tokio::test]
async fn a_remote_that_cannot_be_used_is_named_and_left_as_it_is() {
    let site = Site::new().await;
    let url = add_repository(&site).await;
    let runner = |url: &str| Runner::new(&site, url, &thread());
    for url in [
        "http://the-token@127.0.0.1:1/a.git",
        "http://job:the-token@127.0.0.1:1/a.git",
        "http://127.0.0.1:1/a.git?key=the-token",
        "http//job:the-token@127.0.0.1:1/a.git",
    ] {
        let unreachable = runner(&format!("git:{url}")).apply().await.ends(1);
        assert!(
            unreachable.contains("cannot read the remote ledger") && !unreachable.contains("the-token"),
            "{unreachable}"
        );
    }

    runner(&url).run(&["pause", "keyed", "--note=test"]).await.ends(0);
    let written = refs(&site).await;
    let other_key = data_encoding::BASE64.encode(&[2; 32]);
    assert_has(&runner(&url).with("PUBTX_KEY", &other_key).apply().await.ends(1), "sealed with another");
    assert_eq!(refs(&site).await, written);

    let blob = git(&site.path("origin.git"), &["hash-object", "-w", "config"]).await;
    git(&site.path("origin.git"), &["update-ref", REF, &blob]).await;
    assert_has(&runner(&url).apply().await.ends(1), "is not a pubtx ledger");
    assert!(refs(&site).await.starts_with(&blob));
    site.assert_holds_one_of_each(0);
}

#[tokio::test]
async fn a_store_that_ignores_conditions_or_holds_too_much_is_refused() {
    let site = Site::new().await;
    let too_much = ResponseTemplate::new(200).set_body_bytes(vec![0; 97 << 20]).insert_header("etag", "1");
    let too_much = too_much.insert_header("last-modified", "Wed, 21 Oct 2015 07:28:00 GMT");
    for (stored, cause) in
        [(ResponseTemplate::new(404), "ignores conditional writes"), (too_much, "too large")]
    {
        let store = MockServer::start().await;
        Mock::given(matchers::method("GET")).respond_with(stored).mount(&store).await;
        Mock::given(matchers::any())
            .respond_with(ResponseTemplate::new(200).insert_header("etag", "1"))
            .mount(&store)
            .await;
        let runner = Runner::new(&site, "s3://bucket/ledger", &thread()).with("AWS_ENDPOINT", &store.uri());
        let runner = runner.with("AWS_ACCESS_KEY_ID", "id").with("AWS_SECRET_ACCESS_KEY", "secret");
        assert_has(&runner.apply().await.ends(1), cause);
        let requests = store.received_requests().await.unwrap();
        assert!(
            requests.iter().all(|request| request.method == "GET" || request.url.path() != "/bucket/ledger")
        );
    }
    site.assert_holds_one_of_each(0);
}

#[tokio::test]
async fn a_full_ledger_takes_no_new_intent_loses_none_and_can_be_moved() {
    let site = Site::new().await;
    let url = add_repository(&site).await;
    let runner = Runner::new(&site, &url, &thread());
    runner.apply().await.ends(0);
    // Two batches, of which the second would pass the limit.
    let row = |number| {
        format!(
            "{{\"intent\": \"{number}\", \"at\": \"2100-01-01 00:00 UTC\", \"payload\": {{\"text\": \"{}\"}}}}\n",
            "a".repeat(1_000_000)
        )
    };
    site.write("rows.jsonl", String::from_iter((0..36).map(row)));
    let rows = site.path("rows.jsonl");
    let apply = [
        "apply",
        rows.to_str().unwrap(),
        "--to=keyed/alice",
        "--operation=post",
        "--param=board=rows",
        "--no-wait",
    ];
    assert_has(&runner.run(&apply).await.ends(1), "set ledger.retention, or move to PostgreSQL");
    runner.apply().await.ends(0);

    let local = Runner::new(&site, "sqlite://pubtx.db", &thread());
    let folder = local.folder();
    assert_has(
        &local.run_in(&folder, &["restore", "begin", "--newer", &url]).await.ends(0),
        "Took in 35 transactions",
    );
    local.run_in(&folder, &APPLY).await.ends(0);
    assert_eq!(site.tally("one"), (1, 1));
}
