//! A proxy that loses requests and responses.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use pubtx_mock::hang_up;

/// What befalls each create's first try, in turn. One read in ten is lost too.
const FATES: [&str; 5] = ["request lost", "response lost", "landed late", "response lost", "passed"];

/// Is asked for each request's fate.
type Oracle = Box<dyn Fn(&Method, &Uri) -> &'static str + Send + Sync>;

pub struct LossyProxy {
    upstream: String,
    oracle: Option<Oracle>,
    client: reqwest::Client,
    seen: Mutex<HashSet<(Uri, String)>>,
    pub fates: Mutex<BTreeMap<&'static str, usize>>,
}

impl LossyProxy {
    /// Returns its URL too.
    pub async fn start(upstream: &str, client: reqwest::Client) -> (Arc<Self>, String) {
        Self::start_with(upstream, client, None).await
    }

    pub async fn start_with(
        upstream: &str,
        client: reqwest::Client,
        oracle: Option<Oracle>,
    ) -> (Arc<Self>, String) {
        let proxy = Arc::new(Self {
            oracle,
            upstream: upstream.into(),
            client,
            seen: Mutex::default(),
            fates: Mutex::default(),
        });
        let (listener, shared) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), proxy.clone());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new()
            .fallback(async move |method, uri, headers, body| shared.relay(method, uri, headers, body).await);
        tokio::spawn(axum::serve(listener, router).into_future());
        (proxy, url)
    }

    fn fate(&self, method: &Method, uri: &Uri, body: String) -> &'static str {
        let (mut seen, mut fates) = (self.seen.lock(), self.fates.lock());
        let reads: usize = ["read", "read lost"].iter().filter_map(|fate| fates.get(fate)).sum();
        let fate = match *method {
            _ if let Some(oracle) = &self.oracle => oracle(method, uri),
            Method::GET | Method::HEAD if reads.is_multiple_of(10) => "read lost",
            Method::GET | Method::HEAD => "read",
            _ if seen.insert((uri.clone(), body)) => FATES[seen.len() % FATES.len()],
            _ => "repeat",
        };
        *fates.entry(fate).or_default() += 1;
        fate
    }

    async fn relay(&self, method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes) -> Response {
        // A multipart body has another boundary each time that it is sent.
        let boundary =
            headers.get("content-type").and_then(|value| value.to_str().ok()?.split_once("boundary="));
        let fate = self.fate(
            &method,
            &uri,
            String::from_utf8_lossy(&body).replace(boundary.unwrap_or_default().1, ""),
        );
        // SigV4 covers it.
        if !headers.contains_key("x-amz-date") {
            headers.remove("host");
        }
        let request =
            self.client.request(method, format!("{}{uri}", self.upstream)).headers(headers).body(body);
        match fate {
            "request lost" | "read lost" => {}
            "response lost" => drop(request.send().await),
            "landed late" => drop(tokio::spawn(async {
                tokio::time::sleep(Duration::from_millis(900)).await;
                request.send().await
            })),
            _ => {
                let Ok(response) = request.send().await else { return hang_up() };
                let (status, mut headers) = (response.status(), response.headers().clone());
                headers.remove("transfer-encoding");
                return (status, headers, response.bytes().await.unwrap()).into_response();
            }
        }
        hang_up()
    }
}
