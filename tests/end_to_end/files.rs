//! Files as people save and type them.

use std::fs;

use pubtx_mock::KEYED_PROFILE;
use pubtx_proto::State;

use crate::support::{Site, assert_has, command, post, project, run};

fn as_windows_saves(text: &str) -> String {
    format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn the_contracts_files_load_as_they_are() {
    let site = Site::new().await;
    for name in ["pubtx.toml", "keyed.toml", "listed.toml"] {
        fs::copy(project("tests/fixtures/contract").join(name), site.path(name)).unwrap();
    }
    let config = fs::read_to_string(site.path("pubtx.toml")).unwrap();
    for (profile, mechanism) in [("listed.toml", "read before retry"), ("keyed.toml", "idempotency key")] {
        site.write("pubtx.toml", config.replace("listed.toml", profile));
        let mut check = command(&site.path(""), &["check"]);
        check.envs([
            ("NEWSROOM_TOKEN", "the-newsrooms-token"),
            ("ONCALL_TOKEN", "the-token-on-call"),
            ("BLOG_TOKEN", "three"),
        ]);
        assert_has(&run(check).await.ends(0), mechanism);
    }
}

#[tokio::test]
async fn windows_files_in_awkward_folders_give_the_same_transaction() {
    let mut site = Site::new().await;
    site.set("ledger.url = 'sqlite://clean.db'");
    let clean = site.start().await.publish(post("keyed", "a")).await;

    fs::create_dir(site.path("Mes données #1 %20")).unwrap();
    site.write("Mes données #1 %20/clé secrète.txt", as_windows_saves("secret-of-alice"));
    site.write("Mes données #1 %20/profil.toml", as_windows_saves(KEYED_PROFILE));
    site.write("Mes données #1 %20/charge utile.json", as_windows_saves("{\n  \"text\": \"a\"\n}"));
    site.write("newsroom.token", as_windows_saves("long-token-of-the-newsroom "));
    site.set("ledger.url = 'sqlite://Mes données #1 %20/grand livre.db'");
    site.set("providers.keyed = { profile = 'Mes données #1 %20/profil.toml', accounts.alice.secret.file = 'Mes données #1 %20/clé secrète.txt' }");
    site.write("pubtx.toml", as_windows_saves(&site.config.to_string()));
    let server = site.start().await;
    let arguments = [
        "publish",
        "keyed/alice",
        "post",
        "--intent",
        "a",
        "--param",
        "board=a",
        "--token-file",
        "newsroom.token",
    ];
    server
        .pubtx(&[&arguments[..], &["--payload-file", "Mes données #1 %20/charge utile.json"]].concat())
        .await
        .ends(0);

    let saved = server.publish(post("keyed", "a")).await;
    assert_eq!(
        (saved.state(), saved.payload_hash, saved.contract_version),
        (State::Verified, clean.payload_hash, clean.contract_version)
    );
    assert_eq!(site.tally("a"), (2, 1), "both ledgers sent the same key and bytes");
    assert!(site.path("Mes données #1 %20/grand livre.db").exists());
}

#[tokio::test]
async fn a_file_that_cannot_be_used_names_the_cause() {
    for (name, content, cause) in [
        ("pubtx.toml", utf16("[ledger]"), "pubtx.toml: cannot be read: it is not UTF-8"),
        ("keyed.toml", utf16(KEYED_PROFILE), "keyed.toml: cannot be read: it is not UTF-8"),
        ("alice.secret", utf16("secret"), "alice.secret cannot be read: it is not UTF-8"),
        ("alice.secret", b"\r\n".to_vec(), "alice.secret is empty"),
        ("alice.secret", b"user\npassword\n".to_vec(), "more than one line"),
        (
            "keyed.toml",
            KEYED_PROFILE.replace("window", "widnow").into(),
            "keyed.toml:30: unknown field `widnow`",
        ),
    ] {
        let site = Site::new().await;
        site.write(name, content);
        // A server would start, and hold that account.
        assert_has(
            &site.pubtx(&[if name == "alice.secret" { "check" } else { "serve" }]).await.ends(1),
            cause,
        );
    }
}

#[tokio::test]
async fn a_bad_config_stops_the_start_with_file_line_and_cause() {
    let head = "ledger.url = 'sqlite://own.db'\n[providers.blog]\nprofile = 'keyed.toml'\nbase_url = 'http://127.0.0.1:1'\naccounts.alice = { id = 7, secret = { file = 'alice.secret' } }\n";
    let site = Site::new().await;
    for (line, cause) in [
        ("onwer = 'x'", "unknown field `onwer`"),
        ("owner = “web”", "quoted"),
        ("owner\u{a0}= 'web'", "U+00A0"),
        ("budget.deadline = 30", "write it in quotes with a unit"),
        ("budget.deadline = '30'", "not a duration"),
        ("budget.deadline = '5M'", "minutes or months"),
        ("budget.max_sends = 0", "nonzero"),
        ("limits.rate = '10'", "not a rate"),
        ("provenance.checked = '25/12/2026'", "year-month-day"),
        ("overrides.post.lag = '1s'", "has no lookup"),
        ("overrides.put.timeout = '1s'", "operations are post"),
        ("accounts.bob = { id = 'bob', secret = 'hunter2' }", "a secret is not written in the config"),
        ("accounts.bob = { id = 'bob', secret = { env = 'UNSET_SECRET' } }", "UNSET_SECRET is not set"),
        ("accounts.bob = { id = 'bob' }", "needs a secret"),
    ] {
        site.write("pubtx.toml", format!("{head}{line}\n"));
        let told = site.pubtx(&[if line.contains("UNSET") { "check" } else { "serve" }]).await.ends(1);
        assert!(
            told.contains("pubtx.toml:6: ") && told.contains(cause) && !told.contains("hunter2"),
            "{line}: {told}"
        );
    }
    site.write("pubtx.toml", format!("server.listen = '0.0.0.0:0'\n{head}"));
    assert_has(
        &site.pubtx(&["check"]).await.ends(1),
        "pubtx.toml:1: server.listen: with no callers pubtx serves loopback only",
    );
    assert!(!site.path("own.db").exists());
}
