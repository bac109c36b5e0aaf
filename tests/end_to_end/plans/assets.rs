//! Files under a unique name, where a new one needs the old one withdrawn first.

use pubtx_config::TomlFile;
use pubtx_http::Profile;
use pubtx_http::play::Player;
use pubtx_mock::{Fault, Kind, MockProvider, Script, StandIn};
use serde_json::Value;

use super::{LATER, MUCH_LATER, THREAD};
use crate::support::desk::Desk;
use crate::support::json::{answer, items, text};
use crate::support::{assert_has, digest_of, http_client, project_text};

const RELEASE: &str = r#"
name = "v1"
steps.draft = { to = "news/alice", operation = "post", payload = { text = "Notes", title = "Draft" } }
steps.assets = { to = "shelf/alice", operation = "asset", after = "draft", params.name = "v1-${file.name}", files.file = "*.png" }
steps.show = { amends = "draft", after = "assets", payload.title = "Live" }
steps.tell = { to = "blog/alice", operation = "post", after = "show", payload.text = "Out" }
"#;

fn logo(when: &str) -> String {
    let step = "to = 'shelf/alice', operation = 'asset', params.name = 'v1-a.png', files.file = 'a.png'";
    format!("name = 'site'\nsteps.logo = {{ {step}, at = '{when}' }}")
}

/// With the provider `shelf`, and these files.
async fn start(files: &[(&str, &str)]) -> (Desk, MockProvider) {
    start_with(project_text("tests/fixtures/shelf.toml"), files).await
}

async fn start_with(profile: String, files: &[(&str, &str)]) -> (Desk, MockProvider) {
    let mut desk = Desk::unstarted().await;
    let player = Player::new(&Profile::parse(&TomlFile::new("shelf.toml", &profile)).unwrap());
    let shelf = MockProvider::standing_in(StandIn::playing(player, "alice")).await.unwrap();
    desk.site.write("shelf.toml", profile);
    desk.site.add_provider("shelf", "shelf.toml", &shelf.url(), "alice");
    for (name, content) in files {
        desk.site.write(name, content);
    }
    desk.restart("").await;
    (desk, shelf)
}

async fn assert_holds(shelf: &MockProvider, files: &[(&str, &str)]) {
    let (_, held) = answer(http_client().get(shelf.url() + "/_mock/posts")).await;
    let asset = |one: &Value| {
        let digest = one["files"].as_object().unwrap().values().next().unwrap();
        (text(&one["params"]["name"]).to_owned(), text(digest).to_owned())
    };
    let mut held =
        Vec::from_iter(items(&held[0]["posts"]).iter().filter(|one| one["state"] == "published").map(asset));
    held.sort();
    assert_eq!(
        held,
        Vec::from_iter(files.iter().map(|(name, content)| (format!("v1-{name}"), digest_of(content))))
    );
}

/// With the withdrawal that is to make room for it.
async fn schedule_a_new_logo() -> (Desk, MockProvider, Value) {
    let (desk, shelf) = start(&[("a.png", "old")]).await;
    desk.apply_steps(&logo(""), "", 0).await;
    desk.site.write("a.png", "new");
    desk.apply_steps(&logo(LATER), "--amend", 5).await;
    let withdrawal = desk.step("site/logo#withdrawal-1").await;
    (desk, shelf, withdrawal)
}

#[tokio::test]
async fn a_file_that_is_published_anew_is_no_copy_of_the_one_that_someone_removed() {
    // As at GitHub, a file is known by its name in a list.
    let by_name = "marker = { read = '/name', name = '{params.name}' }\n\
                   lookup = { path = '/assets', items = '', single_page = true, scope = 'account' }\n#";
    let profile = project_text("tests/fixtures/shelf.toml")
        .replace("marker.read = \"/marker\"\n", by_name)
        .replace("&marker={key}", "")
        .replace("{ status = [409], means = \"exists\" }, ", "");
    let (desk, shelf) = start_with(profile, &[("a.png", "A")]).await;
    desk.apply_steps(&logo(""), "", 0).await;
    let (_, held) = answer(http_client().get(shelf.url() + "/_mock/posts")).await;
    let removal =
        http_client().delete(format!("{}/assets/{}", shelf.url(), text(&held[0]["posts"][0]["id"])));
    assert!(removal.bearer_auth("secret-of-alice").send().await.unwrap().status().is_success());
    desk.pubtx(&["audit"]).await.ends(4);
    desk.apply_steps(&logo("").replace("steps.logo", "steps.anew"), "", 0).await;
    assert_has(&desk.pubtx(&["audit"]).await.ends(4), "1 unchanged, 1 gone");
    desk.cli("newsroom", "withdraw site/logo", 0).await;
    assert_holds(&shelf, &[("a.png", "A")]).await;
}

#[tokio::test]
async fn a_file_is_added_to_a_glob_and_replaced_in_it() {
    let mut files = [("a.png", "A"), ("b.png", "B"), ("c.png", "C")];
    let (desk, shelf) = start(&files[..2]).await;
    desk.apply_steps(RELEASE, "", 0).await;
    desk.site.write("c.png", "C");
    desk.apply_steps(RELEASE, "", 0).await;
    desk.site.write("b.png", "mended");
    assert_has(&desk.apply_steps(RELEASE, "", 1).await, "--amend");
    assert_holds(&shelf, &files).await;
    files[1].1 = "mended";
    for flags in ["--amend", ""] {
        desk.apply_steps(RELEASE, flags, 0).await;
        assert_holds(&shelf, &files).await;
    }
    assert_eq!(desk.writes("news"), "POST PATCH");
    assert_eq!(desk.texts("blog"), ["Out"]);
    // The new file is neither a copy of the one that it has replaced, nor that one come back.
    desk.pubtx(&["audit"]).await.ends(0);
    assert_has(&desk.pubtx(&["audit", "--intent=v1/assets/b.png"]).await.ends(0), "2 unchanged");
    // The release, its announcement and three files; the replaced file went earlier.
    assert_has(&desk.apply_steps(RELEASE, "--withdraw", 0).await, "5 of 5");
    assert_holds(&shelf, &[]).await;
    assert!(desk.posts("news").is_empty() && desk.posts("blog").is_empty());
}

#[tokio::test]
async fn two_files_with_one_unique_name_are_refused() {
    let ((desk, shelf), steps) =
        (start(&[("a.png", "A"), ("b.png", "B")]).await, RELEASE.replace("${file.name}", "key"));
    let writes =
        || (desk.writes("news"), [Kind::Create, Kind::Change].map(|kind| shelf.received(kind).len()));
    assert_has(&desk.apply_steps(&steps, "", 1).await, "same unique name");
    assert_eq!(writes(), (String::new(), [0, 0]));

    std::fs::remove_file(desk.site.path("a.png")).unwrap();
    desk.apply_steps(&steps, "", 0).await;
    desk.site.write("a.png", "A");
    assert_has(&desk.apply_steps(&steps, "", 1).await, "same unique name as v1/assets/b.png");
    assert_eq!(writes(), ("POST PATCH".into(), [1, 0]));
}

#[tokio::test]
async fn a_new_file_is_moved_with_the_withdrawal_of_the_old_one() {
    let (desk, shelf, withdrawal) = schedule_a_new_logo().await;
    desk.apply_steps(&logo(MUCH_LATER), "", 5).await;
    assert_eq!(desk.current(&withdrawal).await["sendAfterTime"], MUCH_LATER);
    assert_holds(&shelf, &[("a.png", "old")]).await;
    desk.apply_steps(&logo(""), "", 0).await;
    assert_holds(&shelf, &[("a.png", "new")]).await;
}

#[tokio::test]
async fn a_new_file_is_cancelled_or_pruned_with_the_withdrawal_of_the_old_one() {
    let without_it = THREAD.replace("launch", "site").replace("WHEN", "");
    for (steps, flag, code) in [(logo(LATER), "--cancel", 6), (without_it, "--prune", 0)] {
        let (desk, shelf, withdrawal) = schedule_a_new_logo().await;
        desk.apply_steps(&steps, flag, code).await;
        assert_eq!(desk.current(&withdrawal).await["state"], "STATE_CANCELLED");
        assert_holds(&shelf, &[("a.png", "old")]).await;
    }
}

#[tokio::test]
async fn a_release_outlasts_its_assets_though_one_was_withdrawn_earlier() {
    let (desk, shelf) = start(&[("a.png", "A"), ("b.png", "B"), ("c.png", "C")]).await;
    desk.apply_steps(RELEASE, "", 0).await;
    desk.cli("newsroom", "withdraw v1/assets/b.png", 0).await;
    shelf.script("*", Script { changes: vec![Fault::status(422); 100].into(), ..Script::default() });
    desk.apply_steps(RELEASE, "--withdraw", 7).await;
    assert_eq!([desk.texts("news"), desk.texts("blog")], [&["Notes"][..], &[]]);
    shelf.script("*", Script::default());
    desk.apply_steps(RELEASE, "--withdraw", 0).await;
    assert_holds(&shelf, &[]).await;
    assert!(desk.posts("news").is_empty());
    let [release, asset] =
        [&desk.site.provider, &shelf].map(|mock| mock.received(Kind::Change).pop().unwrap());
    assert!(release.board == "news" && release.at > asset.at);
}

#[tokio::test]
async fn the_limits_of_a_profile_are_checked_when_a_step_is_recorded() {
    let (desk, shelf) =
        start(&[("fits.png", &"x".repeat(1024)), ("big.png", &"x".repeat(1025)), ("text.txt", "x")]).await;
    let headings = "intent,operation,payload.text,params.name,files.file,at";
    let good = format!("{headings}\na,note,{},,,\nb,asset,,b,fits.png,\n", "e\u{301}".repeat(5));
    let bad = format!("c,note,sixsix,,,{LATER}\nd,asset,,d,big.png,{LATER}\ne,asset,,e,text.txt,{LATER}");
    desk.site.write("rows.csv", good.clone() + &bad);
    let shown = desk.apply("rows.csv --to shelf/alice", 1).await;
    for cause in ["6 characters", "1025 bytes", "is text/plain"] {
        assert_has(&shown, cause);
    }
    assert!(shelf.received(Kind::Create).is_empty());
    desk.site.write("rows.csv", good);
    desk.apply("rows.csv --to shelf/alice", 0).await;
    assert_eq!(shelf.received(Kind::Create).len(), 2);
}
