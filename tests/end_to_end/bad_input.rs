use pubtx_mock::Kind;
use pubtx_proto::{self as pb, State};
use tonic_types::StatusExt;

use crate::support::{Site, post, post_on, reason};

fn nested(levels: usize) -> String {
    format!(r#"{{"text":"a","deep":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1))
}

fn sized(bytes: usize) -> String {
    format!(r#"{{"text":"{}"}}"#, "x".repeat(bytes - r#"{"text":""}"#.len()))
}

#[tokio::test]
async fn a_bad_request_names_its_field_and_leaves_no_trace() {
    type Spoil = fn(&mut pb::PublishRequest);
    let cases: &[(&str, Spoil)] = &[
        ("publish_intent_id", |request| request.publish_intent_id.clear()),
        ("publish_intent_id", |request| request.publish_intent_id = "x".repeat(257)),
        ("publish_intent_id", |request| request.publish_intent_id = "a\0b".into()),
        ("provider", |request| request.provider = "other".into()),
        ("target_account", |request| request.target_account = "bob".into()),
        ("operation", |request| request.operation = "delete".into()),
        ("params.board", |request| request.params.clear()),
        ("params.board", |request| _ = request.params.insert("board".into(), "..".into())),
        ("params.board", |request| _ = request.params.insert("board".into(), "x".repeat(1025))),
        ("params.extra", |request| _ = request.params.insert("extra".into(), "1".into())),
        ("labels", |request| request.labels = (0..33).map(|n| (n.to_string(), String::new())).collect()),
        ("labels.team", |request| _ = request.labels.insert("team".into(), "\0".into())),
        ("approval_ref", |request| request.approval_ref = "\0".into()),
        ("wait", |request| request.wait = Some(pb::span(-1000))),
        ("execution_budget.max_sends", |request| {
            request.execution_budget.get_or_insert_default().max_sends = -1
        }),
        ("payload", |request| request.payload.clear()),
        ("payload", |request| request.payload = "{text: 1}".into()),
        ("payload", |request| request.payload = r#"{"text":"a","text":"b"}"#.into()),
        ("payload", |request| request.payload = r#"{"text":"\ud800"}"#.into()),
        ("payload", |request| request.payload = r#"{"title":"nothing to compare"}"#.into()),
        ("payload", |request| request.payload = r#"{"text":"a","client_ref":"mine"}"#.into()),
        ("payload", |request| request.payload = "[1]".into()),
        ("payload", |request| request.payload = nested(65)),
        ("payload", |request| request.payload = nested(200_000)),
        ("payload", |request| request.payload = sized((1 << 20) + 1)),
        ("payload", |request| request.payload = sized(8 << 20)),
    ];
    let site = Site::new().await;
    let server = site.start().await;
    for (number, (field, spoil)) in cases.iter().enumerate() {
        let mut request = post("listed", "a");
        spoil(&mut request);
        let status = server.api().await.publish(request).await.unwrap_err();
        let info = status.get_details_error_info().unwrap();
        let told = (status.code(), &*info.reason, &*info.metadata["field"]);
        assert_eq!(told, (tonic::Code::InvalidArgument, "INVALID_FIELD", *field), "case {number}: {status}");
    }
    assert!(server.list(Default::default()).await.is_empty());
    assert!(site.provider.received(Kind::Create).is_empty());
}

#[tokio::test]
async fn entries_past_a_limit_are_refused_before_they_are_decoded() {
    let site = Site::new().await;
    let server = site.start().await;
    let crowded =
        pb::PublishRequest { after: vec![String::new(); pb::MAX_ENTRIES / 2], ..Default::default() };
    for (requests, cause) in
        [(vec![Default::default(); 10_000], "1 to 1000"), (vec![crowded; 2], "300,000 entries")]
    {
        let json =
            Vec::from_iter(requests.iter().map(|request| serde_json::json!({ "after": request.after })));
        let call = crate::support::http_client()
            .post(format!("{}/pubtx.v1.PublishService/BatchPublish", server.http));
        let call = call
            .bearer_auth("long-token-of-the-newsroom")
            .body(serde_json::json!({ "requests": json }).to_string());
        crate::support::assert_has(&call.send().await.unwrap().text().await.unwrap(), cause);
        let batch = pb::BatchPublishRequest { requests, ..Default::default() };
        crate::support::assert_has(
            server.api().await.batch_publish(batch).await.unwrap_err().message(),
            cause,
        );
    }
}

#[tokio::test]
async fn a_file_over_the_limit_is_refused_by_a_check() {
    let mut site = Site::with_media().await;
    site.set("files.max_size = '1KiB'");
    site.write("large.png", [0; 1025]);
    let publish = [
        "publish",
        "media/alice",
        "image",
        "--intent",
        "a",
        "--param",
        "board=b",
        "--file",
        "file=large.png",
    ];
    let told =
        site.start().await.pubtx_as("newsroom", &[&publish[..], &["--dry-run"]].concat()).await.ends(1);
    crate::support::assert_has(&told, "files.max_size");
}

#[tokio::test]
async fn input_at_each_limit_is_published() {
    let site = Site::new().await;
    let server = site.start().await;
    for (name, payload) in [("deep", nested(64)), ("large", sized(1 << 20))] {
        let publish_intent_id = format!("{name:x<256}");
        let transaction =
            server.publish(pb::PublishRequest { publish_intent_id, payload, ..post("keyed", name) }).await;
        assert_eq!((transaction.state(), site.tally(name)), (State::Verified, (1, 1)));
    }
}

#[tokio::test]
async fn text_stays_text_all_the_way_to_the_provider_and_the_ledger() {
    let awkward = "a/../b?c=1#d {key} %2F '); DROP TABLE transactions; -- é\u{1b}[2J\r\n";
    let site = Site::new().await;
    let server = site.start().await;
    let request = pb::PublishRequest {
        payload: r#"{"text":"NUL \u0000 here","amount":12345678901234567890.10}"#.into(),
        labels: [("who's".into(), awkward.into())].into(),
        ..post_on("listed", awkward, awkward)
    };
    assert_eq!(server.publish(request.clone()).await.state(), State::Verified);
    let [stored] = &site.provider.posts_on(awkward)[..] else { panic!("not on its own board") };
    assert_eq!(stored.field("text").unwrap(), "NUL \0 here");
    assert_eq!(stored.field("amount").unwrap(), "12345678901234567890.10");

    let listed =
        server.list(pb::TransactionFilter { labels: request.labels.clone(), ..Default::default() }).await;
    assert_eq!((listed.len(), &*listed[0].publish_intent_id), (1, awkward));
    let snapshot = server.publish(request).await.read_back_snapshot.unwrap();
    assert_eq!(snapshot.body, stored.json);
}

#[tokio::test]
async fn a_page_token_fits_its_own_list_only() {
    let site = Site::new().await;
    let server = site.start().await;
    server.publish_all(["a", "b"].map(|name| post("keyed", name))).await;
    let first = pb::ListTransactionsRequest { page_size: 1, ..Default::default() };
    let page_token =
        server.api().await.list_transactions(first.clone()).await.unwrap().into_inner().next_page_token;
    let next = pb::ListTransactionsRequest { page_token, ..first };
    assert_eq!(
        server.api().await.list_transactions(next.clone()).await.unwrap().get_ref().transactions.len(),
        1
    );
    let reversed = pb::ListTransactionsRequest { oldest_first: true, ..next };
    assert_eq!(reason(server.api().await.list_transactions(reversed).await), "INVALID_FIELD");
}
