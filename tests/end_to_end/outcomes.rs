//! One outcome, through the client and the exit code.

use std::time::Duration;

use pubtx_client::{Error, Outcome, error_metadata};
use pubtx_mock::Fault;
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action;

use super::changes::withdrawal;
use crate::support::{PATIENCE, Site, assert_has, post};

const IN_2100: i64 = 4_102_444_800_000;

#[tokio::test]
async fn the_client_the_exit_code_and_a_conflict_all_tell_the_outcome() {
    let site = Site::with_media().await;
    site.script("accepted", [Fault::rewrite("text", "cut")]);
    site.script("held", [Fault::status(401)]);
    site.script("refused", [Fault::status(400)]);
    site.script("closed", [Fault::LoseResponse]);
    let server = site.start().await;
    for (request, action) in
        [(post("media", "accepted"), Action::Accept), (post("blind", "closed"), Action::Close)]
    {
        server.resolve(&server.publish(request).await.publish_transaction_id, action, "").await.unwrap();
    }
    server.publish_batch(&[post("media", "gone"), withdrawal("gone")]).await;

    for (request, outcome, code) in [
        (post("media", "verified"), pb::Outcome::Published, 0),
        (post("media", "accepted"), pb::Outcome::Published, 0),
        (
            pb::PublishRequest { send_after_time: Some(pb::timestamp(IN_2100)), ..post("media", "later") },
            pb::Outcome::Working,
            5,
        ),
        (post("media", "held"), pb::Outcome::Held, 3),
        (post("media", "refused"), pb::Outcome::NotPublished, 4),
        (post("blind", "closed"), pb::Outcome::Unconfirmed, 7),
        (post("media", "gone"), pb::Outcome::Withdrawn, 7),
    ] {
        let seen = match server.newsroom().await.ensure_published(request.clone(), PATIENCE).await {
            Ok(transaction) if code == 0 => transaction,
            Err(Error::Outcome(outcome)) if code != 0 => outcome.transaction().clone(),
            other => panic!("{other:?}"),
        };
        assert_eq!(seen.outcome(), outcome);
        server.pubtx(&["get", &seen.publish_transaction_id]).await.ends(code);

        let other = pb::PublishRequest { payload: r#"{"text":"other"}"#.into(), ..request };
        let conflict = server.api().await.publish(other).await.unwrap_err();
        assert_eq!(
            format!("OUTCOME_{}", error_metadata(&conflict, "outcome").unwrap()),
            outcome.as_str_name()
        );
    }
}

#[tokio::test]
async fn a_batch_is_at_rest_behind_a_hold_outside_it() {
    let site = Site::new().await;
    site.script("held", [Fault::status(401)]);
    let server = site.start().await;
    let held = server.publish(post("keyed", "held")).await;
    let after =
        |earlier: &str, name| pb::PublishRequest { after: vec![earlier.into()], ..post("keyed", name) };
    server.submit(after("held", "between")).await;
    let (steps, for_ever) = ([post("keyed", "free"), after("between", "last")], Duration::from_secs(86_400));
    let follow = server.newsroom().await.follow(&steps, for_ever, |_| ());
    let batch = tokio::time::timeout(PATIENCE, follow).await.unwrap().unwrap();
    assert!(matches!(batch.outcomes[..], [Outcome::Verified(_), Outcome::Active(_)]), "{batch:?}");
    assert_eq!(
        Vec::from_iter(batch.blockers.iter().map(|one| &one.publish_intent_id)),
        [&held.publish_intent_id]
    );
}

#[tokio::test]
async fn a_second_apply_renews_what_is_spent_and_a_withdrawn_file_is_not_published() {
    let site = Site::with_media().await;
    site.script("a", [Fault::status(401)]);
    site.write("rows.csv", "intent,payload.text\nrow,text\n");
    let server = site.start().await;
    let apply = async |more: &[&str]| {
        let arguments = ["apply", "rows.csv", "--to=media/alice", "--operation=post", "--param=board=a"];
        server.pubtx_as("newsroom", &[&arguments, more].concat()).await
    };
    apply(&[]).await.ends(3);
    apply(&[]).await.ends(0);
    apply(&["--withdraw"]).await.ends(0);
    assert_has(&apply(&["--results=out.csv"]).await.ends(7), "0 of 1 published");
    assert_has(&std::fs::read_to_string(site.path("out.csv")).unwrap(), ",WITHDRAWN");
    assert_eq!(site.tally("a").0, 2);
}
