use std::fs;

use pubtx_mock::Fault;

use crate::support::{Output, Server, Site, assert_has, command, post_on, run};

async fn publish(server: &Server, target: &str, name: &str, more: &[&str]) -> Output {
    let board = format!("board={name}");
    let arguments =
        ["publish", target, "post", "--intent", name, "--param", &board, "--payload", r#"{"text": "hi"}"#];
    server.pubtx(&[&arguments, more].concat()).await
}

#[tokio::test]
async fn the_demo_tells_every_story() {
    let folder = tempfile::tempdir().unwrap();
    let told = run(command(folder.path(), &["demo"])).await.ends(0);
    for state in [
        "VERIFIED (provider_exactly_once true)",
        "VERIFIED (provider_exactly_once false)",
        "AMBIGUOUS",
        "DUPLICATE_BLOCKED",
        "FAILED",
        "UNVERIFIED",
        "DEFERRED",
        "STALE_EVIDENCE",
        "UNKNOWN",
    ] {
        assert_has(&told, &format!("pubtx says:    {state}"));
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn exit_codes_tell_the_outcomes_apart() {
    let site = Site::new().await;
    site.script("held", [Fault::LoseResponse]);
    site.script("failed", [Fault::status(400)]);
    let server = site.start().await;
    for (name, code, state) in
        [("verified", 0, "VERIFIED"), ("held", 3, "AMBIGUOUS"), ("failed", 4, "FAILED")]
    {
        assert_has(&publish(&server, "blind/alice", name, &[]).await.ends(code), state);
        let got = server.pubtx(&["get", "--intent", name, "--json"]).await;
        assert_eq!((got.code, &got.json()["state"]), (code, &format!("STATE_{state}").into()));
        let id = got.json()["publish_transaction_id"].as_str().unwrap().to_owned();
        assert_has(&server.pubtx(&["watch", &id]).await.ends(code), state);
        server.pubtx(&["cancel", &id]).await.ends(if name == "held" { 3 } else { 6 });
        assert_eq!(site.tally(name).0, 1);
    }
    server.pubtx(&["pause", "keyed", "--note", "test"]).await.ends(0);
    let active = publish(&server, "keyed/alice", "active", &["--wait", "0s", "--json"]).await;
    server.pubtx(&["cancel", active.json()["publish_transaction_id"].as_str().unwrap()]).await.ends(0);
    assert_eq!((active.code, site.tally("active")), (5, (0, 0)));
    assert_has(&publish(&server, "other/alice", "x", &[]).await.ends(1), "INVALID_FIELD: provider");
    assert_has(
        &publish(&server, "blind/alice", "dry", &["--dry-run"]).await.ends(0),
        "authorization: [secret]",
    );
    assert_eq!(site.tally("dry"), (0, 0));
}

#[tokio::test]
async fn explain_shows_what_differs_and_no_text_reaches_the_terminal_raw() {
    let hostile = "\u{1b}]0;title\u{7}\u{9b}2J\u{202e}";
    let site = Site::new().await;
    site.script("a", [Fault::rewrite("text", &format!("rewritten{hostile}"))]);
    let server = site.start().await;
    let id = server.publish(post_on("keyed", "a", &format!("sent{hostile}"))).await.publish_transaction_id;
    let explained = server.pubtx(&["explain", &id]).await.ends(0);
    for part in [
        "PAYLOAD_MISMATCH",
        "attempt 1: accepted",
        "DIFFERS",
        "web-platform",
        &format!("pubtx resolve recheck {id}"),
    ] {
        assert_has(&explained, part);
    }
    assert_has(&server.pubtx(&["evidence", &id]).await.ends(0), "rewritten");
    for arguments in [
        &["explain", &id][..],
        &["evidence", &id],
        &["explain", &id, "--json"],
        &["get", &id],
        &["list"],
        &["list", "--json"],
    ] {
        let printed = server.pubtx(arguments).await.stdout;
        assert_has(&printed, "sent");
        assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{arguments:?}");
    }
}

#[tokio::test]
async fn init_writes_a_config_that_checks_for_every_profile_and_overwrites_nothing() {
    let mut tokens = std::collections::BTreeSet::new();
    for (name, _) in pubtx_http::BUILT_IN {
        let folder = tempfile::tempdir().unwrap();
        let pubtx = |arguments: &[&str]| command(folder.path(), arguments);
        let next = run(pubtx(&["init", name, "--account-id", "1"])).await.ends(0);
        assert_has(&next, &format!("pubtx publish {name}/main"));
        assert_eq!(next.contains("gitea/main issue"), *name == "gitea", "the tutorial's first try");
        let variables: Vec<_> = next.split_whitespace().filter_map(|word| word.strip_suffix("=…")).collect();
        assert_has(&run(pubtx(&["check"])).await.ends(1), &format!("{} is not set", variables[0]));
        let mut check = pubtx(&["check"]);
        check.envs(
            variables.iter().map(|variable| {
                (variable, if *name == "webhook" { "whsec_c2VjcmV0" } else { "user:password" })
            }),
        );
        assert_has(&run(check).await.ends(0), "means unknown");

        let token = fs::read_to_string(folder.path().join("pubtx.token")).unwrap();
        assert_has(&run(pubtx(&["init", name])).await.ends(1), "overwrites nothing");
        assert_eq!(fs::read_to_string(folder.path().join("pubtx.token")).unwrap(), token);
        assert!(tokens.insert(token), "each token is fresh");
    }
}

#[tokio::test]
async fn init_asks_for_the_id_and_adds_a_provider_from_a_file() {
    let (folder, forge) = (tempfile::tempdir().unwrap(), wiremock::MockServer::start().await);
    let answer =
        wiremock::ResponseTemplate::new(200).set_body_json(serde_json::json!({ "login": "al\"ice" }));
    wiremock::Mock::given(wiremock::matchers::path("/api/v1/user")).respond_with(answer).mount(&forge).await;
    fs::write(folder.path().join("my-board.toml"), pubtx_mock::LISTED_PROFILE).unwrap();
    let pubtx = async |arguments: &[&str]| {
        let mut command = command(folder.path(), arguments);
        command.envs([("GITEA_SECRET", "a secret"), ("MY_BOARD_SECRET", "another")]);
        run(command).await.ends(0)
    };
    pubtx(&["init", "gitea", "--base-url", &forge.uri()]).await;
    pubtx(&["init", "my-board.toml", "--base-url", &forge.uri(), "--account-id", "bob"]).await;
    assert_has(&pubtx(&["check"]).await, "my-board");
    let config: toml::Table = fs::read_to_string(folder.path().join("pubtx.toml")).unwrap().parse().unwrap();
    assert_eq!(config["providers"]["gitea"]["accounts"]["main"]["id"].as_str(), Some("al\"ice"));
    assert_eq!(config["callers"]["admin"]["accounts"], vec!["gitea/*", "my-board/*"].into());
}

#[tokio::test]
async fn check_says_what_a_timeout_leads_to_and_how_to_renew() {
    let mut site = Site::new().await;
    site.add_mock("unread", pubtx_mock::KEYED_PROFILE.split("[operations.post.read_back]").next().unwrap());
    site.add_provider("old", "gitea", "http://127.0.0.1:1", "alice");
    site.set("providers.old.provenance = { checked = 2001-01-01, valid_for = '1d' }");
    let told = site.pubtx(&["check"]).await.ends(0);
    for part in [
        "replays the request under the same key",
        "sends again once a complete scan",
        "is held for an operator",
        "It can never be VERIFIED",
        "old: the contract has expired",
        "under [providers.old]",
    ] {
        assert_has(&told, part);
    }
    assert!(site.provider.received(pubtx_mock::Kind::Create).is_empty());
}

#[tokio::test]
async fn check_says_when_a_change_has_no_settle() {
    const SENTENCE: &str = "a change that times out holds the next one";
    let mut site = Site::with_media().await;
    assert!(!site.pubtx(&["check"]).await.ends(0).contains(SENTENCE));
    site.add_mock("unbounded", &pubtx_mock::MEDIA_PROFILE.replace("settle =", "# settle ="));
    assert_has(&site.pubtx(&["check"]).await.ends(0), SENTENCE);
    site.set("providers.unbounded.overrides.post.settle = '1s'");
    assert!(!site.pubtx(&["check"]).await.ends(0).contains(SENTENCE));
}

#[tokio::test]
async fn profiles_are_listed_and_printed_to_copy() {
    let site = Site::new().await;
    let listed = site.pubtx(&["profiles"]).await.ends(0);
    for (name, text) in pubtx_http::BUILT_IN {
        assert_has(&listed, name);
        assert_eq!(site.pubtx(&["profiles", "show", name]).await.ends(0), *text);
    }
    assert_has(&site.pubtx(&["profiles", "show", "other"]).await.ends(1), "gitea, github");
    assert_has(&site.pubtx(&["completions", "bash"]).await.ends(0), "--dry-run");
}

#[tokio::test]
async fn bench_reports_its_figures_and_spares_a_real_ledger() {
    let site = Site::new().await;
    let figures = site.pubtx(&["bench", "--duration", "300ms", "--in-flight", "4", "--json"]).await.json();
    assert!(
        ["verified", "commits_per_job", "ledger_bytes_per_job", "p99_ms"]
            .iter()
            .all(|name| figures[name].as_f64() > Some(0.0)),
        "{figures}"
    );
    site.start().await.publish(post_on("keyed", "a", "real")).await;
    let refusal =
        if site.database.is_postgres() { "holds real transactions" } else { "takes a PostgreSQL URL" };
    assert_has(&site.pubtx(&["bench", "--ledger", &site.database.url]).await.ends(1), refusal);
}

#[tokio::test]
async fn an_empty_account_does_not_mean_every_account() {
    let site = Site::new().await;
    assert_has(&site.pubtx(&["resume", "keyed/"]).await.ends(2), "no account after the /");
}

#[tokio::test]
async fn no_wait_succeeds_once_the_intent_is_recorded() {
    let site = Site::new().await;
    let server = site.start().await;
    server.pubtx(&["pause", "keyed", "--note", "test"]).await.ends(0);
    let publish = [
        "publish",
        "keyed/alice",
        "post",
        "--intent",
        "a",
        "--param",
        "board=a",
        "--payload",
        r#"{"text":"a"}"#,
    ];
    assert_has(&server.pubtx(&[&publish[..], &["--no-wait"]].concat()).await.ends(0), "PENDING");
    server.pubtx(&[&publish[..], &["--wait", "0s"]].concat()).await.ends(5);

    for filter in [&["--provider", "keyed"][..], &["--troubled"]] {
        let status = server.pubtx(&[&["status", "--json"], filter].concat()).await.json();
        assert_eq!(
            (status["accounts"].as_array().unwrap().len(), &status["accounts"][0]["provider"]),
            (1, &"keyed".into())
        );
    }
    assert_has(&server.pubtx(&["status", "--account", "alise"]).await.ends(1), "no account matches");
}

#[tokio::test]
async fn the_address_to_listen_on_can_be_given_as_a_flag() {
    let mut site = Site::new().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--http-listen"] {
        assert_has(
            &site.pubtx(&["serve", flag, &address]).await.ends(1),
            &format!("cannot listen on {address}"),
        );
    }
    assert_has(&site.pubtx(&["init", "gitea", "--dir", "new", "--listen", &address]).await.ends(0), &address);
    assert_has(
        &std::fs::read_to_string(site.path("new/pubtx.toml")).unwrap(),
        &format!("\nlisten = \"{address}\""),
    );
    site.config.remove("callers");
    site.set("");
    assert_has(&site.pubtx(&["serve", "--listen", "0.0.0.0:0"]).await.ends(1), "loopback only");
}

#[tokio::test]
async fn a_slip_that_would_pass_for_success_is_named() {
    let site = Site::new().await;
    let init = ["init", "gitea", "--dir", "new", "--base-url", "gitea.example"];
    assert_has(&site.pubtx(&init).await.ends(1), "base_url must be like");
    assert!(!site.path("new/pubtx.toml").exists());
    assert_has(&site.pubtx(&["restore", "begin"]).await.ends(0), "the ledger was empty");
    let server = site.start().await;
    for command in [&["list"][..], &["resolve", "retry", "--note", "x", "--yes"]] {
        for (provider, is_warned) in [("keyd", true), ("keyed", false)] {
            let output = server.pubtx(&[command, &["--provider", provider]].concat()).await;
            assert_eq!((output.code, output.stderr.contains("no account")), (0, is_warned), "{output:?}");
        }
    }
}
