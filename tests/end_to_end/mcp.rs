//! The tools of `pubtx mcp`.

use pubtx_mock::{Fault, Script};
use serde_json::{Value, json};

use crate::support::agent::{Agent, OWN_TOOLS, assert_refused, desk_with_replies, told};
use crate::support::desk::Desk;
use crate::support::json::{each, id, items, text, with};
use crate::support::{assert_has, digest_of};

const PUBLISHED: &str = "recorded published";
const WITHDRAWN: &str = "recorded withdrawn";

async fn start(settings: &str) -> (Desk, Agent) {
    let desk = desk_with_replies(settings).await;
    let agent = Agent::connect(&desk, &[]).await;
    (desk, agent)
}

fn receipt(answer: &Value) -> Value {
    json!({ "receipt": answer["receipt"] })
}

fn amendment(answer: &Value, text: &str) -> Value {
    with(&receipt(answer), json!({ "payload": { "text": text } }))
}

/// A post for each letter.
fn several(letters: &str, previous: &Value) -> Value {
    let payloads = Vec::from_iter(letters.chars().map(|letter| json!({ "text": letter })));
    json!({ "payloads": payloads, "previous": previous["receipt"] })
}

#[tokio::test]
async fn a_post_from_its_create_to_its_withdrawal() {
    let (desk, mut agent) = start("").await;
    assert_eq!(each(&agent.tools().await, "name"), [&["news_post", "news_reply"][..], &OWN_TOOLS].concat());
    let first = agent.post("one").await;
    assert_eq!(told(&first), PUBLISHED);
    assert_eq!(first["outputs"], json!({ "id": "1", "url": desk.posts("news")[0]["url"] }));
    assert_eq!(agent.post("one").await, first);
    assert_eq!(agent.call("pubtx_status", receipt(&first)).await, first);
    // Models also give an object as its text, and fill in what they could leave out.
    let loose = json!({ "payload": r#"{ "text": "one" }"#, "previous": "", "payloads": [] });
    assert_eq!(agent.call("news_post", loose).await, first);

    for previous in [None, Some("tx_made_up")] {
        let shown =
            agent.call("news_post", json!({ "payload": { "text": "two" }, "previous": previous })).await;
        assert_eq!((told(&shown), receipt(&shown)), ("unrecorded published".into(), receipt(&first)));
        assert_has(text(&shown["text"]), r#"{"text":"one"}"#);
        assert_has(text(&shown["next_step"]), text(&first["receipt"]));
        assert_has(text(&shown["next_step"]), "pubtx_amend can correct it");
    }
    assert_eq!(desk.texts("news"), ["one"]);
    // Equal text can be a second intent.
    let again = json!({ "payload": { "text": "one" }, "previous": first["receipt"] });
    assert_eq!(agent.call("news_post", again.clone()).await, agent.call("news_post", again).await);

    for text in ["mended", "mended", "other", "mended"] {
        assert_eq!(told(&agent.call("pubtx_amend", amendment(&first, text)).await), PUBLISHED);
        assert_eq!(each(&desk.posts("news"), "text"), [text, "one"]);
    }
    for tool in ["pubtx_withdraw", "pubtx_withdraw", "pubtx_status"] {
        assert_eq!(told(&agent.call(tool, receipt(&first)).await), WITHDRAWN);
    }
    assert_eq!(each(&desk.posts("news"), "id"), ["2"]);
    assert_eq!(desk.writes("news"), "POST POST PATCH PATCH PATCH DELETE");
}

#[tokio::test]
async fn an_agent_is_told_what_an_audit_has_found() {
    let (desk, mut agent) = start("").await;
    let thread = agent.call("news_post", several("abc", &Value::Null)).await;
    let amended = agent.call("pubtx_amend", amendment(&thread["items"][0], "A")).await;
    desk.site.provider.edit("news", "1", "state", "deleted");
    desk.site.provider.edit("news", "2", "text", "defaced");
    desk.cli("oncall", "audit", 4).await;

    let status = agent.call("pubtx_status", receipt(&thread)).await;
    assert_eq!(each(items(&status["items"]), "outcome"), ["unconfirmed", "published", "published"]);
    assert_has(text(&status["summary"]), "2 of 3 are published. Number 1: It was published, and an audit");
    assert_has(text(&status["next_step"]), "Do not send any of this again");
    assert_eq!(told(&agent.call("pubtx_status", receipt(&amended)).await), "recorded unconfirmed");
    let shown = agent.post("a, reworded").await;
    for finding in ["found it gone", "found it changed"] {
        assert_has(text(&shown["text"]), finding);
    }
    assert_refused(&agent.call("pubtx_amend", amendment(&status["items"][0], "back")).await, "found it gone");
    assert_eq!(told(&agent.call("pubtx_withdraw", receipt(&thread)).await), WITHDRAWN);
    assert_eq!(desk.writes("news"), "POST POST POST PATCH DELETE DELETE");
}

#[tokio::test]
async fn a_careless_call_does_nothing_and_says_why() {
    let (desk, mut agent) = start("callers.newsroom.accounts = ['news/*']").await;
    let theirs = desk.post_as("oncall", "theirs", json!({})).await;
    assert_eq!(
        agent.tools().await[0]["inputSchema"]["properties"]["account"]["enum"],
        json!(["alice", "bob"])
    );
    let post = |more| with(&json!({ "account": "alice", "payload": { "text": "x" } }), more);
    for (tool, arguments, words) in [
        ("news_post", json!({ "payload": { "text": "x" } }), "account"),
        ("news_post", post(json!({ "account": "carol" })), "carol"),
        ("news_post", json!({ "account": "alice" }), "payload"),
        ("news_post", post(json!({ "text": "x" })), "text"),
        ("news_post", post(json!({ "payload": "just words" })), "payload"),
        ("news_post", post(json!({ "payload": { "text": "x", "number": 1e30 } })), "number"),
        ("news_post", post(json!({ "payloads": [{ "text": "y" }] })), "payloads"),
        ("news_post", json!({ "account": "alice", "payloads": vec![json!({ "text": "y" }); 51] }), "50"),
        ("news_post", post(json!({ "previous": id(&theirs) })), "previous"),
        ("news_reply", post(json!({ "params": { "forum": "general" } })), "topic"),
        ("blog_post", post(json!({})), "blog_post"),
        ("pubtx_withdraw", json!({ "receipt": id(&theirs) }), ""),
        ("pubtx_status", json!({}), "receipt"),
    ] {
        assert_refused(&agent.call(tool, arguments).await, words);
    }
    assert_eq!(desk.writes(""), "POST");
}

#[tokio::test]
async fn no_change_is_offered_for_an_operation_that_has_none() {
    let (desk, mut agent) = start("callers.newsroom.operations.reply = { forum = 'general' }").await;
    assert_eq!(each(&agent.tools().await, "name"), ["news_reply", "pubtx_status"]);
    let first = agent.reply("one", json!("1")).await;
    let shown = agent.reply("reworded", json!("1")).await;
    assert_eq!(told(&shown), "unrecorded published");
    assert!(!text(&shown["text"]).contains("pubtx_amend"), "{shown}");
    let amended = agent.call("pubtx_amend", amendment(&first, "mended")).await;
    assert_refused(&amended, "what news_reply creates cannot be amended");
    let withdrawn = agent.call("pubtx_withdraw", receipt(&first)).await;
    assert_refused(&withdrawn, "what news_reply creates cannot be withdrawn");
    assert_eq!(desk.writes("news"), "POST");
}

#[tokio::test]
async fn a_refused_param_comes_with_its_allowed_values() {
    let rights = "callers.newsroom.operations.reply = { forum = 'general', topic = ['1', '2'] }";
    let (_desk, mut agent) = start(rights).await;
    assert_refused(
        &agent.reply("x", json!("3")).await,
        r#"may use; params.topic must be one of ["1", "2"]."#,
    );
}

#[tokio::test]
async fn several_payloads_go_out_in_order_and_stop_at_a_failure() {
    let (desk, mut agent) = start("").await;
    let whole = agent.call("news_post", several("cba", &Value::Null)).await;
    assert_eq!(told(&whole), PUBLISHED);
    assert_eq!(
        Vec::from_iter(items(&whole["items"]).iter().map(|item| &item["outputs"]["id"])),
        ["1", "2", "3"]
    );
    assert_eq!(agent.call("pubtx_status", receipt(&whole)).await, whole);
    let mut post =
        async |letters, previous: &Value| agent.call("news_post", several(letters, previous)).await;
    assert_eq!(post("cba", &Value::Null).await, whole);
    assert_eq!(post("cb", &Value::Null).await["recorded"], false);

    desk.site.script("news", [Fault::None, Fault::status(422)]);
    let part = post("dxf", &whole).await;
    assert_eq!(told(&part), "recorded unconfirmed");
    assert_eq!(each(items(&part["items"]), "outcome"), ["published", "not_published", "not_published"]);
    assert_has(text(&part["text"]), "1 of 3 are published. Number 2:");
    assert_has(text(&part["text"]), "422");
    assert_eq!(post("dxf", &whole).await, part);
    assert_eq!(post("def", &whole).await["recorded"], false);
    assert_eq!(told(&post("ef", &part).await), PUBLISHED);
    assert_eq!(each(&desk.posts("news"), "text").concat(), "cbadef");
}

#[tokio::test]
async fn the_receipt_of_several_payloads_withdraws_them_all() {
    let (desk, mut agent) = start("").await;
    let whole = agent.call("news_post", several("abc", &Value::Null)).await;
    for tool in ["pubtx_withdraw", "pubtx_withdraw", "pubtx_status"] {
        assert_eq!(told(&agent.call(tool, receipt(&whole)).await), WITHDRAWN);
    }
    assert!(desk.posts("news").is_empty());
    assert_eq!(desk.writes("news"), "POST POST POST DELETE DELETE DELETE");
}

#[tokio::test]
async fn one_of_several_payloads_is_changed_by_its_own_receipt() {
    let (desk, mut agent) = start("").await;
    let whole = agent.call("news_post", several("ab", &Value::Null)).await;
    let last = &whole["items"][1];
    assert_eq!(last["receipt"], format!("{}/last", text(&whole["receipt"])));
    assert_refused(&agent.call("pubtx_amend", amendment(&whole, "mended")).await, "several payloads");
    assert_eq!(told(&agent.call("pubtx_amend", amendment(last, "mended")).await), PUBLISHED);
    assert_eq!(desk.texts("news"), ["a", "mended"]);
    assert_eq!(told(&agent.call("pubtx_withdraw", receipt(last)).await), WITHDRAWN);
    assert_eq!(desk.texts("news"), ["a"]);
}

#[tokio::test]
async fn an_unapproved_post_that_is_withdrawn_was_never_published() {
    let (desk, mut agent) = start("providers.news.approval = true").await;
    let held = agent.post("one").await;
    let answer = agent.call("pubtx_withdraw", receipt(&held)).await;
    assert_eq!([told(&answer), desk.writes("news")], ["recorded not_published", ""]);
    assert_has(text(&answer["summary"]), "never published");
}

#[tokio::test]
async fn a_number_is_one_place_however_it_is_spelled_and_null_is_none() {
    let (desk, mut agent) = start("").await;
    let first = agent.reply("one", json!(1)).await;
    for topic in [json!(1.0), json!("1")] {
        assert_eq!(agent.reply("one", topic).await, first);
    }
    assert_eq!(told(&agent.reply("reworded", json!(1.0)).await), "unrecorded published");
    assert_refused(&agent.reply("one", Value::Null).await, "params.topic");
    assert_eq!(desk.texts("news"), ["one"]);
}

#[tokio::test]
async fn a_post_is_shown_as_amended() {
    let (_desk, mut agent) = start("").await;
    let first = agent.call("news_post", json!({ "payload": { "text": "frist", "title": "News" } })).await;
    for text in ["fisrt", "first"] {
        agent.call("pubtx_amend", amendment(&first, text)).await;
    }
    assert_eq!(
        each(items(&agent.post("another").await["items"]), "content"),
        [r#"{"text":"first","title":"News"}"#]
    );
}

#[tokio::test]
async fn a_rejected_post_needs_no_receipt_and_a_held_one_does() {
    let (desk, mut agent) = start("").await;
    desk.site.script("news", [Fault::status(422), Fault::rewrite("title", "long")]);
    let rejected = agent.post("bad").await;
    assert_eq!(told(&rejected), "recorded not_published");
    assert_has(text(&rejected["summary"]), "422");
    assert_eq!((agent.post("bad").await, desk.writes("news")), (rejected, "POST".into()));

    let cut = json!({ "payload": { "text": "good", "title": "longer" } });
    let held = agent.call("news_post", cut.clone()).await;
    assert_eq!(told(&held), "recorded held");
    assert_has(text(&held["next_step"]), "Do not send it again");
    assert_eq!(agent.call("news_post", cut).await, held);
    assert_eq!(agent.call("pubtx_status", receipt(&held)).await, held);
    assert_eq!(told(&agent.post("good, with no title").await), "unrecorded held");
    assert_eq!(desk.texts("news"), ["good"]);
}

#[cfg(unix)]
#[tokio::test]
async fn files_come_only_from_the_folder() {
    let (desk, mut without) = start("").await;
    let [private, chart] = ["out-private.png", "out/chart.png"].map(|name| desk.site.path(name));
    std::fs::create_dir(desk.site.path("out")).unwrap();
    std::fs::write(&chart, "a chart").unwrap();
    std::fs::write(&private, "private").unwrap();
    std::os::unix::fs::symlink(&private, desk.site.path("out/link.png")).unwrap();
    std::os::unix::fs::symlink(desk.site.path(""), desk.site.path("out/up")).unwrap();
    let file = |path: &str| json!({ "files": { "file": path } });

    let mut agent = Agent::connect(&desk, &["--files", "out"]).await;
    assert!(each(&agent.tools().await, "name").contains(&"news_image"));
    assert!(!each(&without.tools().await, "name").contains(&"news_image"));
    assert_refused(&without.call("news_image", file("out/chart.png")).await, "no tool");
    let attached = with(&file("out/chart.png"), json!({ "payload": { "text": "x" } }));
    assert_refused(&without.call("news_post", attached).await, "no folder");
    for path in [
        private.to_str().unwrap(),
        "../out-private.png",
        "link.png",
        "up/out-private.png",
        "missing.png",
        ".",
    ] {
        assert_refused(&agent.call("news_image", file(path)).await, "is no file in");
    }
    assert_eq!(desk.writes("news"), "");

    let first = agent.call("news_image", file("chart.png")).await;
    assert_eq!(told(&first), PUBLISHED);
    assert_eq!(agent.call("news_image", file(chart.to_str().unwrap())).await, first);
    std::fs::write(&chart, "another chart").unwrap();
    let shown = agent.call("news_image", file("chart.png")).await;
    assert_eq!(shown["recorded"], false);
    assert_has(text(&shown["text"]), "chart.png");
    let next = with(&file("chart.png"), json!({ "previous": first["receipt"] }));
    assert_eq!(agent.call("news_image", next).await["recorded"], true);
    assert_eq!(each(&desk.posts("news/images"), "sha256"), ["a chart", "another chart"].map(digest_of));
}

#[tokio::test]
async fn a_withdrawal_names_the_held_amendment_in_its_way() {
    let (desk, mut agent) = start("").await;
    let post = agent.post("one").await;
    desk.site.provider.script("news", Script { changes: [Fault::status(401)].into(), ..Script::default() });
    let held = agent.call("pubtx_amend", amendment(&post, "two")).await;
    let behind = agent.call("pubtx_withdraw", receipt(&post)).await;
    assert_eq!([told(&held), told(&behind)], ["recorded held"; 2]);
    assert_has(text(&behind["summary"]), text(&held["receipt"]));
    assert_eq!(desk.texts("news"), ["one"]);
}

#[tokio::test]
async fn a_receipt_that_the_ledger_has_lost_is_not_to_be_left_out() {
    let (_earlier_desk, mut earlier) = start("").await;
    let lost = earlier.post("one").await;
    let (desk, mut agent) = start("").await;
    let answer = agent.call("news_post", several("a", &lost)).await;
    assert_refused(&answer, "may have lost its ledger");
    assert_has(text(&answer["next_step"]), "do not go on without it");
    assert_eq!(desk.writes("news"), "");

    // A restored ledger has the posts before it.
    agent.post("kept").await;
    let shown = agent.call("news_post", several("a", &lost)).await;
    assert_has(text(&shown["next_step"]), "do not go on without it or with another");
    assert_eq!(desk.texts("news"), ["kept"]);
}

#[tokio::test]
async fn the_receipt_that_is_listed_for_the_last_of_several_takes_down_only_that() {
    let (desk, mut agent) = start("").await;
    agent.call("news_post", several("abc", &Value::Null)).await;
    let shown = agent.post("c again").await;
    let withdrawn = agent.call("pubtx_withdraw", receipt(&items(&shown["items"])[0])).await;
    agent.call("pubtx_withdraw", receipt(&withdrawn)).await;
    assert_eq!(desk.texts("news"), ["a", "b"]);
}

#[tokio::test]
async fn a_withdrawal_of_several_says_which_still_stand() {
    let (desk, mut agent) = start("").await;
    let whole = agent.call("news_post", several("ab", &Value::Null)).await;
    let changes = [Fault::None, Fault::status(422)].into();
    desk.site.provider.script("news", Script { changes, ..Script::default() });
    let part = agent.call("pubtx_withdraw", receipt(&whole)).await;
    assert_eq!((told(&part), receipt(&part)), ("recorded unconfirmed".into(), receipt(&whole)));
    let standing = items(&part["items"]).iter().filter(|item| item["outcome"] == "published");
    let standing = Vec::from_iter(standing.map(|item| text(&item["outputs"]["id"])));
    assert_eq!((standing.len(), standing), (1, each(&desk.posts("news"), "id")));
    assert_has(text(&part["text"]), "1 of 2 are taken down");
    assert_eq!(told(&agent.call("pubtx_withdraw", receipt(&part)).await), WITHDRAWN);
    assert!(desk.posts("news").is_empty());
}

#[tokio::test]
async fn the_status_of_a_post_tells_of_its_unfinished_withdrawal() {
    let (desk, mut agent) = start("").await;
    let post = agent.post("one").await;
    desk.site.provider.script("news", Script { changes: [Fault::status(401)].into(), ..Script::default() });
    agent.call("pubtx_withdraw", receipt(&post)).await;
    assert_has(text(&agent.call("pubtx_status", receipt(&post)).await["summary"]), "may be gone already");
}

#[tokio::test]
async fn neither_a_refused_withdrawal_nor_an_old_amendment_hides_how_the_post_stands() {
    let (desk, mut agent) = start("").await;
    let post = agent.post("one").await;
    let amended = agent.call("pubtx_amend", amendment(&post, "two")).await;
    desk.site.provider.script("news", Script { changes: [Fault::status(422)].into(), ..Script::default() });
    assert_eq!(told(&agent.call("pubtx_withdraw", receipt(&post)).await), "recorded unconfirmed");
    assert_eq!(desk.texts("news"), ["two"]);
    agent.call("pubtx_withdraw", receipt(&post)).await;
    assert_eq!(told(&agent.call("pubtx_status", receipt(&amended)).await), WITHDRAWN);
    assert!(desk.posts("news").is_empty());
}

#[tokio::test]
async fn a_thread_that_failed_halfway_and_was_withdrawn_stands_as_withdrawn() {
    let (desk, mut agent) = start("").await;
    desk.site.script("news", [Fault::None, Fault::status(422)]);
    let part = agent.call("news_post", several("abc", &Value::Null)).await;
    agent.call("pubtx_withdraw", receipt(&part)).await;
    let status = agent.call("pubtx_status", receipt(&part)).await;
    assert_eq!(
        (told(&status), text(&status["next_step"])),
        (WITHDRAWN.into(), "It was published, and has been taken down.")
    );
    assert!(desk.posts("news").is_empty());
}

#[tokio::test]
async fn a_repeat_of_a_failed_call_shows_the_later_one_that_has_published_it() {
    let (desk, mut agent) = start("").await;
    desk.site.script("news", [Fault::status(422)]);
    let failed = agent.post("x").await;
    let published = agent.call("news_post", several("x", &failed)).await;
    let repeated = agent.post("x").await;
    assert_eq!(receipt(&repeated), receipt(&failed));
    let newest = &items(&repeated["items"])[0];
    assert_eq!((receipt(newest), text(&newest["outcome"])), (receipt(&published), "published"));
    assert_eq!(desk.texts("news"), ["x"]);
}
