//! The mock in another provider's place: it plays a profile, or stands before a real server.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use pubtx_contract::{Class, Json, Purpose, fingerprint};
use pubtx_http::play::{MockRequest, MockResponse, Options, Part, Player};
use tokio::time::sleep;

use crate::routes::{distort, error, hang_up};
use crate::store::Store;
use crate::{Fault, Kind};

/// Picks each request's fault, in place of the scripts.
pub type Oracle = Box<dyn Fn(&Method, &Uri) -> Fault + Send + Sync>;

pub enum StandIn {
    /// `account` owns what is made with any secret but a `secret-of-NAME`.
    Played {
        player: Box<Mutex<Player>>,
        account: String,
    },
    Upstream {
        url: String,
        client: reqwest::Client,
        oracle: Option<Oracle>,
    },
}

impl StandIn {
    pub fn playing(player: Player, account: &str) -> Self {
        Self::Played { player: Box::new(player.into()), account: account.to_owned() }
    }

    /// Redirects and compressed answers are passed on as they are.
    pub fn before(
        url: &str,
        client: reqwest::ClientBuilder,
        oracle: Option<Oracle>,
    ) -> reqwest::Result<Self> {
        let client = client.redirect(reqwest::redirect::Policy::none()).no_gzip().no_deflate().build()?;
        Ok(Self::Upstream { url: url.trim_end_matches('/').to_owned(), client, oracle })
    }

    pub(crate) fn player(&self) -> Option<&Mutex<Player>> {
        if let Self::Played { player, .. } = self { Some(player) } else { None }
    }
}

pub(crate) struct Stage {
    pub stand_in: StandIn,
    pub store: Arc<Mutex<Store>>,
    pub held_back: tokio::sync::Mutex<Vec<HeldBack>>,
}

pub(crate) struct HeldBack {
    request: MockRequest,
    uri: Uri,
    due: Instant,
    is_resent: bool,
}

fn text_of(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn parts_of(boundary: &str, body: Bytes) -> multer::Result<Vec<Part>> {
    let mut form =
        multer::Multipart::new(futures_util::stream::iter([Ok::<_, std::io::Error>(body)]), boundary);
    let mut parts = Vec::new();
    while let Some(field) = form.next_field().await? {
        parts.push(Part {
            name: field.name().unwrap_or_default().to_owned(),
            file_name: field.file_name().map(str::to_owned),
            media_type: field.content_type().map(ToString::to_string).unwrap_or_default(),
            bytes: field.bytes().await?,
        });
    }
    Ok(parts)
}

fn account_in(uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Option<String> {
    let login = str::from_utf8(body).ok().filter(|_| !headers.contains_key(header::AUTHORIZATION));
    let places = headers
        .values()
        .filter_map(|value| value.to_str().ok())
        .chain(uri.path_and_query().map(|all| all.as_str()));
    let (_, rest) = places.chain(login).find_map(|text| text.split_once("secret-of-"))?;
    rest.split(['#', '/', '&', '"', ';', ':', '%', ' ']).next().map(str::to_owned)
}

fn response(MockResponse { status, headers, json, file }: MockResponse) -> Response {
    let mut response =
        file.map_or_else(|| crate::routes::json(status, json.canonical()), IntoResponse::into_response);
    let fit = headers.into_iter().filter_map(|(name, value)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    });
    response.headers_mut().extend(fit);
    response
}

impl Stage {
    pub async fn serve(
        self: Arc<Self>,
        method: Method,
        uri: Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Response {
        let Ok(url) = format!("http://{}{uri}", text_of(&headers, header::HOST)).parse() else {
            return error(400, "no_host");
        };
        let parts = match multer::parse_boundary(text_of(&headers, header::CONTENT_TYPE)) {
            Ok(boundary) => parts_of(&boundary, body.clone()).await.unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        // A multipart body has another boundary each time that it is sent.
        let content = parts.iter().map(|part| &*part.bytes).chain(parts.is_empty().then_some(&*body));
        let (address, key) = (uri.to_string(), text_of(&headers, HeaderName::from_static("idempotency-key")));
        let fingerprint =
            fingerprint([method.as_str(), &address, key].map(str::as_bytes).into_iter().chain(content));
        let account = match &self.stand_in {
            StandIn::Played { account, .. } => {
                account_in(&uri, &headers, &body).unwrap_or_else(|| account.clone())
            }
            StandIn::Upstream { .. } => String::new(),
        };
        let request = MockRequest { method, url, headers, body, parts, account };
        let class = self.classify(&request);
        let is_write = matches!(class, Some((Kind::Create | Kind::Change, _)));
        self.land(|late| {
            late.is_resent |= is_write;
            late.is_resent && late.due <= Instant::now()
        })
        .await;
        let fault = match (class, &self.stand_in) {
            (_, StandIn::Upstream { oracle: Some(oracle), .. }) => oracle(&request.method, &uri),
            (Some((kind, board)), _) => {
                let (fault, latency) = {
                    let mut store = self.store.lock();
                    (store.receive(kind, &board, fingerprint), store.conditions.latency_ms)
                };
                if kind == Kind::Create && latency > 0 {
                    sleep(Duration::from_millis(latency)).await;
                }
                fault
            }
            (None, _) => Fault::None,
        };
        let refusal = |class| self.stand_in.player()?.lock().refusal(&request, class).map(response);
        let truth = match fault {
            Fault::Refuse(class) if let Some(refusal) = refusal(class) => return refusal,
            Fault::KeyReused if let Some(refusal) = refusal(Class::KeyConflict) => return refusal,
            Fault::NeverSaved | Fault::Rewrite(_) if self.stand_in.player().is_none() => {
                error(501, "needs_a_profile")
            }
            _ if fault.keeps_it_out() => hang_up(),
            Fault::LateCommit { ms } => {
                tokio::spawn(async move {
                    sleep(Duration::from_millis(ms)).await;
                    self.perform(request, &uri, &Fault::None).await
                });
                hang_up()
            }
            Fault::HeldBack { ms } => {
                let due = Instant::now() + Duration::from_millis(ms.min(u32::MAX.into()));
                self.held_back.lock().await.push(HeldBack { request, uri, due, is_resent: false });
                hang_up()
            }
            // A task of its own, since a real server goes on when its client hangs up.
            _ => {
                let fault = fault.clone();
                tokio::spawn(async move { self.perform(request, &uri, &fault).await })
                    .await
                    .unwrap_or_else(|_| hang_up())
            }
        };
        distort(&fault, truth).await
    }

    /// Carries out the writes that are held back and pass the test. Every other request waits meanwhile.
    pub async fn land(&self, is_due: impl FnMut(&mut HeldBack) -> bool) {
        let mut held_back = self.held_back.lock().await;
        for HeldBack { request, uri, .. } in Vec::from_iter(held_back.extract_if(.., is_due)) {
            self.perform(request, &uri, &Fault::None).await;
        }
    }

    /// Its board is its operation, or with no profile its path. Logging in and `whoami` meet no faults.
    fn classify(&self, request: &MockRequest) -> Option<(Kind, String)> {
        let Some(player) = self.stand_in.player() else {
            let kind = match request.method {
                Method::GET | Method::HEAD => Kind::Read,
                Method::PATCH | Method::DELETE => Kind::Change,
                _ => Kind::Create,
            };
            return Some((kind, request.url.path().trim_start_matches('/').to_owned()));
        };
        let (purpose, operation) = player.lock().classify(request)?;
        let kind = match purpose {
            Purpose::Create => Kind::Create,
            Purpose::Amend | Purpose::Withdraw => Kind::Change,
            Purpose::Lookup => Kind::Lookup,
            Purpose::ReadBack | Purpose::Poll => Kind::Read,
            Purpose::Token | Purpose::WhoAmI => return None,
        };
        Some((kind, operation))
    }

    async fn perform(&self, request: MockRequest, uri: &Uri, fault: &Fault) -> Response {
        match &self.stand_in {
            StandIn::Upstream { url, client, .. } => {
                self.relay(url, client, request, uri).await.unwrap_or_else(|_| hang_up())
            }
            StandIn::Played { player, .. } => {
                let options = Options {
                    now: SystemTime::now().into(),
                    lag: Duration::from_millis(self.store.lock().conditions.lag_ms).into(),
                    rewrite: fault.rewritten().map(Json::Object),
                    is_forgotten: *fault == Fault::NeverSaved,
                };
                response(player.lock().answer(&request, &options))
            }
        }
    }

    async fn relay(
        &self,
        upstream: &str,
        client: &reqwest::Client,
        request: MockRequest,
        uri: &Uri,
    ) -> reqwest::Result<Response> {
        let create = self.classify(&request).filter(|(kind, _)| *kind == Kind::Create);
        let MockRequest { method, url, mut headers, body, .. } = request;
        // SigV4 covers it.
        if !headers.contains_key("x-amz-date") {
            headers.remove(header::HOST);
        }
        headers.remove(header::TRANSFER_ENCODING);
        let answer =
            client.request(method, format!("{upstream}{uri}")).headers(headers).body(body).send().await?;
        let (status, mut headers): (StatusCode, _) = (answer.status(), answer.headers().clone());
        headers.remove(header::TRANSFER_ENCODING);
        // pubtx follows no link to another origin.
        for (_, value) in
            headers.iter_mut().filter(|(name, _)| [header::LINK, header::LOCATION].contains(name))
        {
            let moved =
                value.to_str().map(|text| text.replace(upstream, &url.origin().ascii_serialization()));
            *value = moved.ok().and_then(|text| text.parse().ok()).unwrap_or(value.clone());
        }
        if let Some((_, board)) = create.filter(|_| status.is_success()) {
            let fields = [
                ("path".into(), Json::String(url.path().into())),
                ("status".into(), Json::Number(status.as_str().into())),
            ];
            self.store.lock().add(crate::store::Draft {
                board,
                fields: fields.into_iter().collect(),
                list_url: None,
            });
        }
        Ok((status, headers, answer.bytes().await?).into_response())
    }
}
