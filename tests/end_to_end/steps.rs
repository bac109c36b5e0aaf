//! Prerequisites, schedules and batches.

use std::time::{Duration, Instant, SystemTime};

use prost::Message;
use pubtx_mock::Fault;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, Reason, State};
use tonic::Code;

use crate::support::{PATIENCE, Site, assert_has, post, post_on, reason, reply_to, until};

fn from_now(time: Duration) -> Option<prost_types::Timestamp> {
    Some((SystemTime::now() + time).into())
}

fn next_century(post: pb::PublishRequest) -> pb::PublishRequest {
    pb::PublishRequest { send_after_time: from_now(Duration::from_hours(24 * 365 * 80)), ..post }
}

fn thread(provider: &str) -> [pb::PublishRequest; 3] {
    [post(provider, "one"), reply_to("one", post(provider, "two")), reply_to("two", post(provider, "three"))]
}

fn standings(steps: &[pb::Transaction]) -> Vec<(State, Reason)> {
    steps.iter().map(|step| (step.state(), step.reason())).collect()
}

#[tokio::test]
async fn a_followed_batch_is_reported_until_it_is_published() {
    let site = Site::new().await;
    let (server, mut last) = (site.start().await, Vec::new());
    let report = |outcomes: &[pubtx_client::Outcome]| {
        last = Vec::from_iter(outcomes.iter().map(|one| one.is_published()))
    };
    let outcomes = server
        .newsroom()
        .await
        .follow_batch(&thread("keyed"), Duration::from_secs(60), report)
        .await
        .unwrap();
    assert_eq!((outcomes.len(), last), (3, vec![true; 3]));
    site.assert_holds_one_of_each(3);
}

#[tokio::test]
async fn a_thread_goes_in_order_through_lost_answers_and_a_kill() {
    let mut site = Site::new().await;
    site.set("ledger.lease = '2s'\nproviders.keyed.overrides.post.timeout = '5s'");
    site.script("one", [Fault::LoseResponse]);
    site.script("two", [Fault::SlowResponse { ms: 3_600_000 }]);
    let server = site.start().await;
    server.newsroom().await.submit_batch(&thread("keyed"), Duration::from_secs(60)).await.unwrap();
    site.await_create("two").await;
    drop(server);

    site.start().await.await_rest().await;
    let posts: Vec<_> =
        site.provider.posts().iter().map(|post| (post.board.clone(), post.field("reply_to"))).collect();
    assert_eq!(
        posts,
        [("one".into(), None), ("two".into(), Some("1".into())), ("three".into(), Some("2".into()))]
    );
}

#[tokio::test]
async fn a_held_step_blocks_the_rest_and_is_shown_as_the_one_that_does() {
    let site = Site::new().await;
    site.script("one", [Fault::status(401)]);
    let server = site.start().await;
    let steps = server.publish_batch(&thread("keyed")).await;
    let waiting = (State::Pending, Reason::WaitingForPrerequisite);
    assert_eq!((steps[0].state(), &standings(&steps)[1..]), (State::Deferred, &[waiting; 2][..]));
    assert_has(&steps[1].explanation, "It waits for one.");
    let explained = server.pubtx(&["explain", &steps[2].publish_transaction_id]).await.stdout;
    let first = explained.lines().find(|line| line.contains(&steps[0].publish_transaction_id)).unwrap();
    assert_has(first, "blocks");
    assert_eq!(site.provider.posts().len(), 0);

    server.resolve(&steps[0].publish_transaction_id, Action::Retry, "").await.unwrap();
    server.await_rest().await;
    site.assert_holds_one_of_each(3);
}

#[tokio::test]
async fn a_batch_spends_no_wait_on_steps_behind_a_hold_but_does_on_the_rest() {
    let site = Site::new().await;
    site.script("one", [Fault::status(401)]);
    site.script("refused", [Fault::status(400)]);
    let doomed =
        pb::PublishRequest { after: vec!["one".into(), "refused".into()], ..post("keyed", "doomed") };
    let others =
        [post("keyed", "refused"), doomed, post("keyed", "free"), reply_to("free", post("keyed", "reply"))];
    let requests = thread("keyed").into_iter().chain(others).collect();
    let wait = Some(prost_types::Duration { seconds: 3600, nanos: 0 });
    let server = site.start().await;
    let mut api = server.api().await;
    let call = api.batch_publish(pb::BatchPublishRequest { requests, wait, ..Default::default() });
    let answer = tokio::time::timeout(PATIENCE, call).await.unwrap().unwrap().into_inner();
    let states: Vec<_> = answer.responses.into_iter().map(|one| one.transaction.unwrap().state()).collect();
    assert_eq!(states[..3], [State::Deferred, State::Pending, State::Pending]);
    assert_eq!(states[3..], [State::Failed, State::Cancelled, State::Verified, State::Verified]);
    site.assert_holds_one_of_each(2);
}

#[tokio::test]
async fn a_failed_step_cancels_all_that_wait_for_it_however_many() {
    let site = Site::new().await;
    site.script("root", [Fault::status(400)]);
    let replies = (0..600).map(|number| reply_to("root", post_on("keyed", "replies", &number.to_string())));
    let requests: Vec<_> = [post("keyed", "root")]
        .into_iter()
        .chain(replies)
        .chain([reply_to("599", post("keyed", "last"))])
        .collect();
    let steps = site.start().await.publish_batch(&requests).await;
    assert_eq!(standings(&steps[1..]), [(State::Cancelled, Reason::PrerequisiteFailed); 601]);
    assert_eq!((site.tally("root"), site.tally("replies"), site.tally("last")), ((1, 0), (0, 0), (0, 0)));
}

#[tokio::test]
async fn a_scheduled_post_waits_through_a_restart_and_a_late_one_is_not_sent() {
    let site = Site::new().await;
    let (server, due) = (site.start().await, Instant::now() + Duration::from_millis(1500));
    let id = server
        .submit(pb::PublishRequest {
            send_after_time: from_now(due - Instant::now()),
            ..post("keyed", "timed")
        })
        .await;
    server.stop().await;
    let server = site.start().await;
    assert_eq!(server.outcome(&id).await.state(), State::Verified);
    assert!(site.provider.posts()[0].stored_at + Duration::from_millis(50) >= due);

    let late = server
        .publish(pb::PublishRequest {
            send_before_time: Some((SystemTime::now() - Duration::from_secs(1)).into()),
            ..post("keyed", "late")
        })
        .await;
    assert_eq!(
        (late.state(), late.reason(), site.tally("late")),
        (State::Cancelled, Reason::SendWindowPassed, (0, 0))
    );
}

#[tokio::test]
async fn what_is_scheduled_is_listed_and_one_cancel_stops_all_that_is_unsent() {
    let (site, [one, two, three]) = (Site::new().await, thread("keyed"));
    let server = site.start().await;
    let steps = server.publish_batch(&[one, next_century(two), three]).await;
    until("the second is scheduled", async || {
        server.get(&steps[1].publish_transaction_id).await.reason() == Reason::Scheduled
    })
    .await;
    let listed = server.pubtx(&["list", "--scheduled"]).await.ends(0);
    let is_listed = |step: &pb::Transaction| listed.contains(&step.publish_transaction_id);
    assert_eq!((is_listed(&steps[0]), is_listed(&steps[1])), (false, true), "{listed}");

    let said = server.pubtx(&["cancel", "--publication", &steps[2].publish_transaction_id]).await;
    assert_has(&said.stdout, "Of 3 steps, 1 have taken effect");
    server.await_rest().await;
    let states: Vec<_> =
        server.publish_batch(&thread("keyed")).await.iter().map(pb::Transaction::state).collect();
    assert_eq!(states, [State::Verified, State::Cancelled, State::Cancelled]);
    site.assert_holds_one_of_each(1);
}

#[tokio::test]
async fn a_batch_with_one_bad_member_records_nothing() {
    let site = Site::new().await;
    let server = site.start().await;
    server.publish(post("keyed", "taken")).await;
    let changed = pb::PublishRequest { payload: r#"{"text": "other"}"#.into(), ..post("keyed", "taken") };
    for (bad, expected) in
        [(changed, "DUPLICATE_BLOCKED"), (reply_to("nobody", post("keyed", "orphan")), "INVALID_FIELD")]
    {
        let batch =
            pb::BatchPublishRequest { requests: vec![post("keyed", "good"), bad], ..Default::default() };
        let refusal = server.api().await.batch_publish(batch).await;
        assert_has(refusal.as_ref().unwrap_err().message(), "requests[1]");
        assert_eq!(reason(refusal), expected);
    }
    assert_eq!((server.list(Default::default()).await.len(), site.tally("good")), (1, (0, 0)));
}

#[tokio::test]
async fn one_call_fans_out_to_a_thousand_accounts_each_with_its_own_outcome() {
    let mut site = Site::new().await;
    let mut accounts = String::from("[providers.keyed.accounts]\n");
    for number in 0..1000 {
        let secret =
            if number == 7 { "revoked".into() } else { pubtx_mock::secret_of(&format!("user{number}")) };
        site.write(&format!("{number}.secret"), secret);
        accounts += &format!("user{number} = {{ id = 'user{number}', secret.file = '{number}.secret' }}\n");
    }
    site.set(&accounts);
    let to = |number| pb::PublishRequest {
        publish_intent_id: format!("launch/{number}"),
        target_account: format!("user{number}"),
        ..post("keyed", "launch")
    };
    let steps = site.start().await.publish_batch(&(0..1000).map(to).collect::<Vec<_>>()).await;
    let unverified: Vec<_> = steps
        .iter()
        .filter(|step| step.state() != State::Verified)
        .map(|step| &step.target_account)
        .collect();
    let authors: std::collections::BTreeSet<_> =
        site.provider.posts().iter().map(|post| post.field("author")).collect();
    assert_eq!(
        (unverified, authors.len(), site.tally("launch")),
        (vec![&"user7".to_owned()], 999, (1000, 999))
    );
}

#[tokio::test]
async fn a_field_of_a_later_release_is_refused_and_not_passed_over() {
    let site = Site::new().await;
    let server = site.start().await;
    let known = post("keyed", "later").encode_to_vec();
    // Field 99, a number.
    let later = [&known[..], &[0x98, 0x06, 1]].concat();
    for (method, message) in [
        ("Publish", Verbatim(later.clone())),
        ("BatchPublish", Verbatim([&[0x0a, later.len() as u8][..], &later].concat())),
    ] {
        let mut grpc = tonic::client::Grpc::new(server.channel().await);
        grpc.ready().await.unwrap();
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert("authorization", "Bearer long-token-of-the-newsroom".parse().unwrap());
        let path = format!("/pubtx.v1.PublishService/{method}").parse().unwrap();
        let refusal =
            grpc.unary(request, path, tonic_prost::ProstCodec::<Verbatim, ()>::default()).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument, "{refusal}");
        assert_has(refusal.message(), "does not know");
    }
    assert_eq!(server.list(Default::default()).await.len(), 0);
}

/// A message that is these bytes.
struct Verbatim(Vec<u8>);

impl Message for Verbatim {
    fn encode_raw(&self, buffer: &mut impl prost::bytes::BufMut) {
        buffer.put_slice(&self.0);
    }

    fn merge_field(
        &mut self,
        _: u32,
        _: prost::encoding::WireType,
        _: &mut impl prost::bytes::Buf,
        _: prost::encoding::DecodeContext,
    ) -> Result<(), prost::DecodeError> {
        unreachable!("it is only sent")
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {}
}
