//! `pubtx apply`, and the commands that run the engine themselves.

use std::time::{Duration, Instant, SystemTime};

use pubtx_mock::Fault;

use crate::support::{Site, assert_has, command, until_past};

const LAUNCH: &str = r#"name = "launch"

[steps.post]
to = "media/alice"
operation = "post"
params = { board = "news" }
payload = { text = "Hello", images = ["${photos.number}"] }

[steps.photos]
to = "media/alice"
operation = "image"
params = { board = "news" }
files = { file = "photos/*.png" }

[steps.echo]
to = "keyed/alice"
operation = "post"
params = { board = "echo" }
payload = { text = "See ${post.url}, for $${5}" }
"#;
const ROWS: [&str; 6] =
    ["apply", "rows.csv", "--to=keyed/alice", "--operation=post", "--param=board=rows", "--wait=3m"];

/// The file is in a folder of its own, so that its paths are not the command's.
async fn site() -> Site {
    let site = Site::with_media().await;
    std::fs::create_dir_all(site.path("launch/photos")).unwrap();
    site.write("launch/photos/a.png", "first");
    site.write("launch/photos/b 2.png", "second");
    site.write("launch/steps.toml", LAUNCH);
    site
}

async fn site_without_callers() -> Site {
    let mut site = site().await;
    site.config.remove("callers");
    site.set("");
    site
}

#[track_caller]
fn assert_is_published_once(site: &Site) -> String {
    let [post, echo] = ["news", "echo"].map(|board| site.provider.posts_on(board));
    let (mut images, url) = (site.provider.posts_on("news/images"), post[0].field("url").unwrap());
    images.sort_by_key(|image| image.field("name"));
    assert_has(&post[0].json, &format!(r#""images":[{},{}]"#, images[0].id, images[1].id));
    assert_eq!(echo[0].field("text"), Some(format!("See {url}, for ${{5}}")));
    site.assert_holds_one_of_each(4);
    url
}

#[tokio::test]
async fn a_dry_run_sends_nothing_and_a_second_run_nothing_more() {
    let site = site().await;
    let server = site.start().await;
    let plan = server.pubtx(&["apply", "launch/steps.toml", "--dry-run"]).await.ends(0);
    assert_has(&plan, "/media/news/images?name=b%202.png");
    assert_eq!((server.list(Default::default()).await.len(), site.path("store").exists()), (0, false));
    for _ in 0..2 {
        let said = server.pubtx(&["apply", "launch/steps.toml"]).await.ends(0);
        assert_has(&said, &assert_is_published_once(&site));
    }
    site.write("launch/photos/a.png", "changed");
    assert_has(&server.pubtx(&["apply", "launch/steps.toml"]).await.ends(1), "DUPLICATE_BLOCKED");
    assert_is_published_once(&site);
}

#[tokio::test]
async fn with_a_config_it_needs_no_server_and_can_be_killed() {
    let mut site = site_without_callers().await;
    site.set("ledger.lease = '2s'\nproviders.media.overrides.post.timeout = '5s'");
    site.script("news", [Fault::SlowResponse { ms: 3_600_000 }]);
    let apply = ["apply", "launch/steps.toml", "--config", "pubtx.toml"];
    let mut first = command(&site.path(""), &apply).stderr(std::process::Stdio::null()).spawn().unwrap();
    site.await_create("news").await;
    first.kill().unwrap();
    first.wait().unwrap();
    site.pubtx(&apply).await.ends(0);
    assert_is_published_once(&site);

    let reply =
        ["publish", "media/alice", "image", "--config=pubtx.toml", "--intent=late", "--after=launch/post"];
    site.pubtx(
        &[&reply[..], &["--param=board=late", "--file=file=launch/photos/a.png", "--at=in 1s"]].concat(),
    )
    .await
    .ends(0);
    assert_eq!(site.tally("late/images"), (1, 1));
}

#[tokio::test]
async fn the_exit_code_tells_held_from_partly_published() {
    for (status, code) in [(401, 3), (400, 7)] {
        let site = site().await;
        site.script("news", [Fault::status(status)]);
        assert_has(
            &site.start().await.pubtx(&["apply", "launch/steps.toml"]).await.ends(code),
            "2 of 4 published",
        );
        assert_eq!(site.tally("echo"), (0, 0));
    }
}

#[tokio::test]
async fn an_error_names_its_line_and_nothing_is_recorded() {
    let site = site().await;
    let server = site.start().await;
    for (written, mistake, line, cause) in [
        ("photos/*.png", "photos/*.jpg", 13, "matches no file"),
        ("${post.url}", "${psot.url}", 19, "psot"),
        ("${post.url}", "${post.address}", 15, "has the outputs id, number, url"),
        ("keyed/alice", "keyed/nobody", 16, "nobody"),
        ("operation = \"image\"", "operaton = \"image\"", 11, "operaton"),
        ("files = {", "after = \"echo\"\nfiles = {", 16, "wait for each other"),
        ("files = {", "at = 2030-01-31 09:00:00\nfiles = {", 13, "no time zone"),
    ] {
        site.write("launch/steps.toml", LAUNCH.replace(written, mistake));
        let said = server.pubtx(&["apply", "launch/steps.toml"]).await.ends(1);
        assert_has(&said, cause);
        assert_has(&said, &format!("steps.toml:{line}"));
    }
    assert_eq!((server.list(Default::default()).await.len(), site.path("store").exists()), (0, false));
}

#[tokio::test]
async fn rows_are_the_same_intents_however_a_spreadsheet_saves_them() {
    let site = Site::new().await;
    let server = site.start().await;
    let clean = "intent,payload.text\na,\"One, \"\"two\"\"\nthree\"\nb,é = 1\n";
    for saved in [
        clean.into(),
        format!("\u{feff}{}\r\n,\r\n", clean.replace('\n', "\r\n")).into_bytes(),
        " Intent ;Payload.text;\nb ;é = 1;\na;\"One, \"\"two\"\"\nthree\";".into(),
        "sep=;\r\n;;\r\nintent;payload.text\r\nb;é = 1".into(),
        "intent\tpayload.text\r\nb\té = 1\r\n".into(),
    ] {
        site.write("rows.csv", saved);
        server.pubtx(&ROWS).await.ends(0);
        assert_eq!(site.copies(), [("One, \"two\"\nthree".into(), 1), ("é = 1".into(), 1)].into());
    }
    site.write("rows.csv", b"intent,payload.text\nc,\xe9\n");
    assert_has(&server.pubtx(&ROWS).await.ends(1), "save it as UTF-8");
    site.write("rows.jsonl", r#"{"intent": "b", "to": "keyed/alice", "operation": "post", "params": {"board": "rows"}, "payload": {"text": "é = 1"}}"#);
    server.pubtx(&["apply", "rows.jsonl"]).await.ends(0);
    for (rows, said) in [
        ("c,1\nd,\"2\ne,3", "rows.csv:3"),
        ("c,\"1\nd,2\ne,\"3\"\nf,4", "rows.csv:2: a cell starts"),
        ("c,1\nd,\"Hi\" she said", "rows.csv:3"),
        ("c,1\n\nc,2", "rows.csv:4"),
        ("c,1\nd,2,3", "rows.csv:3"),
    ] {
        site.write("rows.csv", format!("intent,payload.text\n{rows}\n"));
        assert_has(&server.pubtx(&ROWS).await.ends(1), said);
    }
    assert_eq!(site.tally("rows"), (2, 2));
}

#[tokio::test]
async fn rows_past_one_batch_go_in_one_command_with_a_result_for_each() {
    let (site, count) = (Site::new().await, 2100);
    site.script("rows", [Fault::status(400)]);
    let rows: String = (0..count).map(|number| format!("row-{number},text {number}\n")).collect();
    site.write("rows.csv", format!("intent,payload.text\n{rows}"));
    assert_has(
        &site.start().await.pubtx(&ROWS).await.ends(7),
        &format!("{} of {count} published", count - 1),
    );
    site.assert_holds_one_of_each(count - 1);
    let results = std::fs::read_to_string(site.path("rows.results.csv")).unwrap();
    for post in site.provider.posts() {
        assert_has(
            &results,
            &format!("\n{},VERIFIED,,{},", post.field("text").unwrap().replace("text ", "row-"), post.id),
        );
    }
    assert_eq!((results.lines().count(), results.matches(",FAILED,").count()), (count + 1, 1));
}

#[tokio::test]
async fn with_a_config_a_dry_run_and_a_cancel_send_nothing_that_is_due() {
    let site = site_without_callers().await;
    site.write(
        "launch/steps.toml",
        LAUNCH.replace("keyed/alice\"", "keyed/alice\"\nat = 2100-01-01T00:00:00Z"),
    );
    let apply = async |flag| site.pubtx(&["apply", "launch/steps.toml", "--config=pubtx.toml", flag]).await;
    apply("--dry-run").await.ends(0);
    assert!(!site.path("pubtx.db").exists());
    assert_has(&apply("--wait=3m").await.ends(5), "PENDING SCHEDULED");

    // Its time has to come while no pubtx runs. If the run that records it lasts that long, a later one is tried.
    let mut lead = Duration::from_secs(2);
    let board = loop {
        let (board, seconds) = (format!("fan-{}", lead.as_secs()), lead.as_secs());
        let fan_out = format!(
            "name = '{board}'\n[steps.a]\nto = ['keyed/alice', 'listed/alice']\noperation = 'post'
             at = 'in {seconds}s'\nparams.board = '{board}'\npayload.text = 'fan'"
        );
        site.write("launch/steps.toml", fan_out);
        let began = Instant::now();
        apply("--no-wait").await.ends(0);
        if began.elapsed() < lead / 2 {
            break board;
        }
        lead *= 2;
    };
    until_past(SystemTime::now() + lead).await;
    apply("--dry-run").await.ends(0);
    assert_eq!(apply("--cancel").await.stdout.matches("CANCELLED").count(), 2);
    let _server = site.start().await;
    site.database.await_heartbeats(1).await;
    assert_eq!(site.tally(&board), (0, 0));
}

#[tokio::test]
async fn a_step_that_becomes_a_list_is_not_published_again() {
    let site = site().await;
    let server = site.start().await;
    let apply = async |to: &str, file: &str| {
        let step = format!(
            "name = 'n'\n[steps.s]\noperation = 'image'\nparams.board = 'b'\nto = {to}\nfiles.file = {file}"
        );
        site.write("launch/steps.toml", step);
        server.pubtx(&["apply", "launch/steps.toml"]).await
    };
    apply("'media/alice'", "'photos/a.png'").await.ends(0);
    for (to, file) in [("['media/alice']", "'photos/a.png'"), ("['media/alice']", "['photos/a.png']")] {
        apply(to, file).await.ends(0);
        site.assert_holds_one_of_each(1);
    }
    apply("'media/alice'", "'photos/*'").await.ends(0);
    site.assert_holds_one_of_each(2);
}

const DRAFT: &str = "name = 'n'
[steps.draft]
to = 'media/alice'
operation = 'post'
params.board = 'news'
payload.text = 'draft'
";
const CORRECTION: &str = "[steps.fix]\namends = 'draft'\npayload.text = 'final'\n";

#[tokio::test]
async fn an_amendment_of_a_withdrawn_step_is_shown_as_withdrawn() {
    let site = site().await;
    let server = site.start().await;
    site.write("steps.toml", [DRAFT, CORRECTION].concat());
    let apply = async |flag| server.pubtx(&["apply", "steps.toml", flag]).await;
    assert_has(&apply("--wait=3m").await.ends(0), "2 of 2 published.");
    apply("--withdraw").await.ends(0);
    let said = apply("--wait=3m").await.ends(7) + &apply("--dry-run").await.ends(0);
    assert_has(&said, "0 of 2 published, and 2 withdrawn.");
    assert!(!said.contains("VERIFIED"), "{said}");
}

#[tokio::test]
async fn a_dry_run_says_what_a_stand_in_is() {
    let site = site().await;
    let server = site.start().await;
    for (steps, has_stand_in) in [(DRAFT.to_owned(), false), ([DRAFT, CORRECTION].concat(), true)] {
        site.write("steps.toml", steps);
        let plan = server.pubtx(&["apply", "steps.toml", "--dry-run"]).await.ends(0);
        assert_eq!(plan.contains("stands for a value that is not known yet"), has_stand_in, "{plan}");
    }
}

#[tokio::test]
async fn pruning_names_a_removed_step_that_stays_published() {
    let site = site().await;
    let server = site.start().await;
    let extra =
        "[steps.extra]\nto = 'media/alice'\noperation = 'post'\nparams.board = 'extra'\npayload.text = 'x'";
    site.write("steps.toml", [DRAFT, extra].concat());
    server.pubtx(&["apply", "steps.toml"]).await.ends(0);
    site.write("steps.toml", DRAFT);
    let prune = async |flag| server.pubtx(&["apply", "steps.toml", "--prune", flag]).await.ends(0);
    for flag in ["--dry-run", "--wait=3m"] {
        let said = prune(flag).await;
        assert_has(&said, "n/extra is gone from the file, and stays published");
        assert_eq!(said.matches("gone from the file").count(), 1, "{said}");
    }
    assert_eq!(server.list(Default::default()).await.len(), 2);

    server.pubtx(&["withdraw", "n/extra"]).await.ends(0);
    assert!(!prune("--wait=3m").await.contains("gone from the file"));
}

const MEDIA_ROWS: [&str; 5] =
    ["apply", "rows.csv", "--to=media/alice", "--operation=post", "--param=board=rows"];

#[tokio::test]
async fn a_change_is_checked_with_its_subject_from_an_earlier_batch() {
    let site = site().await;
    let server = site.start().await;
    let rows: String = (0..1000).map(|number| format!("row-{number},,,text\n")).collect();
    let dry_run = async |changes: &str| {
        site.write("rows.csv", format!("intent,amends,withdraws,payload.text\n{rows}{changes}"));
        server.pubtx(&[&MEDIA_ROWS[..], &["--dry-run"]].concat()).await
    };
    let plan = dry_run("fix,row-0,,better\nundo,,row-1,\n").await.ends(0);
    assert_has(&plan, "== fix: amends row-0");
    assert_has(&plan, "== undo: withdraws row-1");
    assert_eq!(plan.matches("== row-0:").count(), 1);
    assert_has(&dry_run("fix,row-0,,better\nundo,,nothing,\n").await.ends(1), "rows.csv:1003: ");
}

#[tokio::test]
async fn with_a_config_a_dry_run_shows_a_change_of_a_recorded_intent() {
    let site = site_without_callers().await;
    let apply = async |flag| site.pubtx(&[&MEDIA_ROWS[..], &["--config=pubtx.toml", flag]].concat()).await;
    site.write("rows.csv", "intent,payload.text\nfirst,text\n");
    apply("--wait=3m").await.ends(0);
    site.write("rows.csv", "intent,amends,payload.text\nfix,first,better\n");
    assert_has(&apply("--dry-run").await.ends(0), "== fix: amends first");
    assert_eq!(site.provider.posts_on("rows")[0].field("text").unwrap(), "text");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_run_with_no_server_listens_nowhere() {
    let site = site_without_callers().await;
    site.script("news", [Fault::SlowResponse { ms: 3_600_000 }]);
    let mut run = command(&site.path(""), &["apply", "launch/steps.toml", "--config", "pubtx.toml"]);
    let mut child = run.stderr(std::process::Stdio::null()).spawn().unwrap();
    site.await_create("news").await;
    let open = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap();
    let open = Vec::from_iter(open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok()));
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    let sockets = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let own = sockets.filter(|socket| open.contains(&format!("socket:[{}]", socket[9]).into()));
    let states = Vec::from_iter(own.map(|socket| socket[3]));
    // 01 is established, and 0A is listening.
    assert!(states.contains(&"01") && !states.contains(&"0A"), "{states:?}");
}
