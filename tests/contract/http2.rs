//! HTTP/2, with no retry hidden in it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use h2::Reason;
use parking_lot::Mutex;
use pubtx_config::Secret;
use pubtx_contract::{Class, Unmetered};
use pubtx_http::{Connection, HttpAdapter, Provider};
use tokio::net::TcpListener;

use super::{Api, Wire, profile, send};
use crate::support::tls::{Front, certificate};
use crate::support::until;

#[derive(Clone, Copy)]
enum Fate {
    Answered,
    Refused,
    GoAway,
    /// Its stream stays open, and it is the only one that the server allows.
    Stalled,
}

type Respond = h2::server::SendResponse<&'static [u8]>;

/// A request counts once any of its body has arrived, even if it is then reset.
async fn await_body(
    mut request: http::Request<h2::RecvStream>,
    respond: Respond,
    arrived: tokio::sync::mpsc::UnboundedSender<(String, Respond)>,
) {
    if let Some(Ok(_)) = request.body_mut().data().await {
        let _ = arrived.send((request.uri().path().to_owned(), respond));
    }
}

/// An adapter for a server that speaks HTTP/2 alone and gives its requests these fates, and the paths that it got.
async fn api(fates: &'static [Fate]) -> (Api, Arc<Mutex<Vec<String>>>) {
    let (listener, paths) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (own, plain, seen) = (certificate(), listener.local_addr().unwrap().to_string(), paths.clone());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut connection = h2::server::Builder::new()
                .max_concurrent_streams(1)
                .handshake::<_, &[u8]>(stream)
                .await
                .unwrap();
            let (arrived, mut whole) = tokio::sync::mpsc::unbounded_channel();
            let mut stalled = Vec::new();
            loop {
                let (path, mut respond) = tokio::select! {
                Some(request) = whole.recv() => request,
                next = connection.accept() => {
                let Some(Ok((request, respond))) = next else { break };
                tokio::spawn(await_body(request, respond, arrived.clone()));
                continue;
                }
                };
                seen.lock().push(path);
                match fates[(seen.lock().len() - 1).min(fates.len() - 1)] {
                    Fate::Answered => drop(
                        respond
                            .send_response(http::Response::new(()), false)
                            .and_then(|mut body| body.send_data(br#"{"id": 7}"#, true)),
                    ),
                    Fate::Refused => respond.send_reset(Reason::REFUSED_STREAM),
                    Fate::GoAway => connection.abrupt_shutdown(Reason::NO_ERROR),
                    Fate::Stalled => stalled.push(respond),
                }
            }
        }
    });
    let (url, connection) = (
        Front::of(&own, b"h2").before(&plain).await,
        Connection { ca: Some(own.cert.pem().into()), ..Connection::default() },
    );
    let provider =
        Provider::new(profile("[post]\ncreate.path = '/{params.name}'").unwrap(), &url, &connection).unwrap();
    let adapter = HttpAdapter::new(provider, "alice", Some(Secret::fixed("secret"))).unwrap();
    (Api { adapter, wire: Wire::start().await }, paths)
}

fn named(api: &Api, name: &str) -> Box<dyn pubtx_contract::Prepared> {
    api.prepare(&[("name", name)], r#"{"text": "hello"}"#).unwrap()
}

#[tokio::test]
async fn a_refused_stream_is_unsent_a_goaway_is_unknown_and_neither_is_repeated() {
    let (api, paths) = api(&[Fate::Answered, Fate::Refused, Fate::GoAway, Fate::Answered]).await;
    for (name, class) in [("a", Class::Accepted), ("b", Class::NotSent), ("c", Class::Unknown)] {
        assert_eq!(send(&*named(&api, name)).await.class, class, "{name}");
    }
    assert_eq!(*paths.lock(), ["/a", "/b", "/c"]);
}

#[tokio::test]
async fn a_request_that_waited_for_a_stream_is_not_sent_after_its_deadline() {
    let (api, paths) = api(&[Fate::Answered, Fate::Stalled, Fate::Answered]).await;
    send(&*named(&api, "first")).await;
    let stalled = named(&api, "stalled");
    let queued = async {
        until("the one stream is taken", async || paths.lock().len() == 2).await;
        for name in ["late", "later"] {
            named(&api, name).create(Instant::now() + Duration::from_millis(200), &Unmetered).await;
        }
    };
    tokio::select! { _ = send(&*stalled) => panic!("it was answered"), () = queued => {} }
    assert_eq!(send(&*named(&api, "last")).await.class, Class::Accepted);
    assert_eq!(*paths.lock(), ["/first", "/stalled", "/last"]);
}
