//! Changes to `[callers]` that would publish again, or let the wrong person in.

use pubtx_proto::resolve_transaction_request::Action;

use crate::support::{Site, assert_has, post, reason};

#[tokio::test]
async fn a_renamed_caller_is_refused_until_it_names_its_scope() {
    let mut site = Site::new().await;
    let server = site.start().await;
    server.publish(post("blind", "a")).await;
    let callers = site.config["callers"].as_table_mut().unwrap();
    let caller = callers.remove("newsroom").unwrap();
    callers.insert("desk".into(), caller);
    site.set("");
    server.reload().await;
    assert_has(&server.status().await.reload_problem, r#"intent_scope = "newsroom""#);
    server.stop().await;
    assert_has(&site.pubtx(&["serve"]).await.ends(1), r#"intent_scope = "newsroom""#);

    site.set("callers.desk.intent_scope = 'newsroom'");
    site.start().await.publish(post("blind", "a")).await;
    assert_eq!(site.tally("a"), (1, 1));
}

#[tokio::test]
async fn the_first_caller_is_refused_until_it_names_its_scope() {
    let mut site = Site::new().await;
    let callers = site.config.remove("callers").unwrap();
    site.set("");
    let server = site.start().await;
    server.publish(post("blind", "a")).await;
    server.stop().await;
    site.config.insert("callers".into(), callers);
    site.set("");
    assert_has(&site.pubtx(&["serve"]).await.ends(1), r#"intent_scope = "local""#);

    site.set("callers.newsroom.intent_scope = 'local'");
    site.start().await.publish(post("blind", "a")).await;
    assert_eq!(site.tally("a"), (1, 1));
}

#[tokio::test]
async fn a_short_token_is_refused() {
    let site = Site::new().await;
    site.write("shop.token", "fifteen-letters");
    assert_has(&site.pubtx(&["check"]).await.ends(1), "at least 16 characters");
}

#[tokio::test]
async fn a_person_with_two_names_cannot_approve_their_own_intent() {
    let mut site = Site::new().await;
    site.set("providers.keyed.approval = true");
    site.set("callers = { newsroom.person = 'alice@example.test', oncall.person = 'Alice@example.test' }");
    let server = site.start().await;
    let id = server.publish(post("keyed", "a")).await.publish_transaction_id;
    assert_eq!(reason(server.resolve(&id, Action::Approve, "").await), "ACTION_NOT_ALLOWED");

    site.set("callers.oncall.person = 'bob@example.test'");
    server.reload().await;
    server.resolve(&id, Action::Approve, "").await.unwrap();
}
