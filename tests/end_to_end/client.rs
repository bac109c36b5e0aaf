use std::time::Duration;

use pubtx_client::{Client, Error, Outcome};
use pubtx_mock::Fault;
use pubtx_proto::State;

use super::changes::amendment;
use super::recovery::impatient_site;
use crate::support::{PATIENCE, Site, post, post_on};

const HANG: Fault = Fault::SlowResponse { ms: 3_600_000 };

#[tokio::test]
async fn it_waits_through_a_kill_and_a_restart() {
    let mut site = impatient_site().await;
    let server = site.start().await;
    let client = server.client("newsroom").await;
    site.script("a", [HANG]);
    let publishing = tokio::spawn(async move { client.publish(post("listed", "a"), PATIENCE).await });
    site.await_create("a").await;
    site.set(&format!("server.listen = '{}'", server.address));
    drop(server);
    let _server = site.start().await;
    assert!(matches!(publishing.await.unwrap(), Ok(Outcome::Verified(_))));
    assert_eq!(site.tally("a"), (1, 1));
}

#[tokio::test]
async fn it_repeats_what_was_shed() {
    let mut site = Site::new().await;
    site.set("server.max_calls = 4");
    let server = site.start().await;
    let published = server.publish_all((0..30).map(|n| post_on("blind", "a", &n.to_string()))).await;
    assert!(published.iter().all(|one| one.state() == State::Verified));
    site.assert_holds_one_of_each(30);
}

#[tokio::test]
async fn it_tells_a_refusal_from_a_wait_and_from_silence() {
    let site = Site::new().await;
    let server = site.start().await;
    let (client, briefly) = (server.client("newsroom").await, Duration::from_millis(200));
    site.script("a", [HANG]);
    assert!(matches!(client.publish(post("nowhere", "a"), PATIENCE).await, Err(Error::Refused(_))));
    assert!(matches!(client.publish(post("keyed", "a"), briefly).await, Ok(Outcome::Active(_))));
    drop(server);
    assert!(matches!(client.publish(post("keyed", "b"), briefly).await, Err(Error::NoAnswer(_))));
}

#[tokio::test]
async fn it_does_not_wait_for_a_change_whose_subject_is_held() {
    let site = Site::with_media().await;
    site.script("a", [Fault::status(401)]);
    let (server, batch) = (site.start().await, [post("media", "a"), amendment("a", "corrected")]);
    let found = tokio::time::timeout(PATIENCE / 2, server.publish_batch(&batch)).await.unwrap();
    assert_eq!([found[0].state(), found[1].state()], [State::Deferred, State::Pending]);
}

#[tokio::test]
async fn it_never_drops_a_ca_for_plain_text() {
    let connected = Client::builder("http://127.0.0.1:1").ca_pem("any").token("secret").connect().await;
    assert!(matches!(connected, Err(Error::NotTls { .. })));
}
