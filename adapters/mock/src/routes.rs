//! The provider's HTTP side.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use pubtx_contract::{Class, Digester, Json, fingerprint};
use serde::Deserialize;
use tokio::time::sleep;

use crate::store::{Draft, KeyUse, Store};
use crate::{Fault, Kind, Post};

type Shared = State<Arc<Mutex<Store>>>;

pub(crate) fn router(store: Arc<Mutex<Store>>) -> Router {
    Router::new()
        .route("/{style}/{board}/posts", post(create).get(list))
        .route("/{style}/{board}/posts/{id}", get(read).patch(change).delete(change))
        .route("/{style}/{board}/images", post(create_image))
        .route("/{style}/{board}/images/{id}", get(read_image))
        .layer(DefaultBodyLimit::max(8 << 20))
        .with_state(store)
}

pub(crate) fn json(status: u16, body: String) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

pub(crate) fn error(status: u16, code: &str) -> Response {
    json(status, format!(r#"{{"error":"{code}"}}"#))
}

/// A body that fails at once makes the server close the connection with nothing written.
pub fn hang_up() -> Response {
    let broken = futures_util::stream::iter([Err::<Vec<u8>, _>(io::Error::other("hanging up on purpose"))]);
    (StatusCode::BAD_GATEWAY, Body::from_stream(broken)).into_response()
}

/// What the client gets in place of the truth.
pub(crate) async fn distort(fault: &Fault, truth: Response) -> Response {
    match *fault {
        Fault::LoseRequest | Fault::LoseResponse | Fault::LateCommit { .. } | Fault::HeldBack { .. } => {
            hang_up()
        }
        Fault::SlowResponse { ms } => {
            sleep(Duration::from_millis(ms)).await;
            truth
        }
        Fault::Status { status, retry_after, .. } => {
            let mut response = error(status, "scripted_fault");
            response.headers_mut().extend(retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
            if (300..400).contains(&status) {
                response
                    .headers_mut()
                    .insert(header::LOCATION, header::HeaderValue::from_static("/listed/elsewhere/posts"));
            }
            response
        }
        Fault::KeyReused | Fault::Refuse(Class::KeyConflict) => error(422, "key_reused"),
        Fault::Refuse(Class::InFlight) => error(409, "key_in_use"),
        Fault::Refuse(Class::Throttled) => error(429, "scripted_fault"),
        Fault::Refuse(Class::Unauthorized) => error(401, "scripted_fault"),
        Fault::Refuse(Class::Rejected) => error(400, "scripted_fault"),
        Fault::Refuse(_) => error(500, "scripted_fault"),
        Fault::None | Fault::NeverSaved | Fault::Rewrite(_) => truth,
    }
}

fn author(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer secret-of-")?.split('#').next()
}

/// Keeps facts about the bytes and not the bytes, so a file can be of any size. One that breaks off is not kept.
async fn create_image(
    store: Shared,
    Path((_, board)): Path<(String, String)>,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let digest = body.into_data_stream().try_fold(Digester::default(), async |mut seen, piece| {
        seen.add(&piece);
        Ok(seen)
    });
    let Ok(seen) = digest.await else { return error(400, "broken_upload") };
    let facts = serde_json::json!({ "name": query.get("name"), "sha256": seen.label(), "size": seen.size });
    create(store, Path(("listed".into(), board + "/images")), Uri::default(), headers, facts.to_string())
        .await
}

async fn read_image(
    store: Shared,
    Path((style, board, id)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Response {
    read(store, Path((style, board + "/images", id)), headers).await
}

async fn create(
    State(store): Shared,
    Path((style, board)): Path<(String, String)>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok()).unwrap_or_default();
    let fingerprint = fingerprint([key, &board, &body].map(str::as_bytes));
    let fault = store.lock().receive(Kind::Create, &board, fingerprint);
    let Some(author) = author(&headers) else { return error(401, "unknown_token") };
    let Ok(Json::Object(mut fields)) = Json::parse(&body) else { return error(400, "not_an_object") };
    let text = |(name, value): (&str, &str)| (name.to_owned(), Json::String(value.to_owned()));
    fields.extend([("author", author), ("state", "published")].map(text));
    let delay = match &fault {
        _ if fault.keeps_it_out() => {
            return distort(&fault, hang_up()).await;
        }
        Fault::NeverSaved => return json(201, r#"{"id":999999999}"#.into()),
        Fault::LateCommit { ms } | Fault::HeldBack { ms } => *ms,
        _ => 0,
    };
    fields.extend(fault.rewritten().into_iter().flatten());
    let key = (matches!(&*style, "keyed" | "media") && !key.is_empty())
        .then(|| (author.to_owned(), key.to_owned()));
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(|_| style == "media");
    let draft = Draft { board, fields, list_url: host.map(|host| format!("http://{host}{}", uri.path())) };
    let (truth, latency) =
        (execute(&store, draft, key, fingerprint, delay), store.lock().conditions.latency_ms);
    if latency > 0 {
        sleep(Duration::from_millis(latency)).await;
    }
    distort(&fault, truth).await
}

/// Stores a post, now or after `delay`, unless its key has been seen.
fn execute(
    shared: &Arc<Mutex<Store>>,
    draft: Draft,
    key: Option<(String, String)>,
    fingerprint: u64,
    delay: u64,
) -> Response {
    let created = |post: &Post| json(201, post.json.clone());
    let mut store = shared.lock();
    match key.as_ref().and_then(|key| store.keys.get(key)) {
        Some(first) if first.fingerprint != fingerprint => return error(422, "key_reused"),
        Some(first) => return first.post.as_deref().map_or_else(|| error(409, "key_in_use"), created),
        None => {}
    }
    let remember = move |store: &mut Store, post| {
        store.keys.extend(key.clone().map(|key| (key, KeyUse { fingerprint, post })))
    };
    if delay == 0 {
        let post = store.add(draft);
        remember(&mut store, Some(post.clone()));
        return created(&post);
    }
    remember(&mut store, None);
    let shared = shared.clone();
    tokio::spawn(async move {
        sleep(Duration::from_millis(delay)).await;
        let mut store = shared.lock();
        let post = store.add(draft);
        remember(&mut store, Some(post));
    });
    hang_up()
}

async fn read(
    State(store): Shared,
    Path((_, board, id)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Response {
    let fault = store.lock().receive(Kind::Read, &board, fingerprint([board.as_bytes(), id.as_bytes()]));
    let truth = match (author(&headers), store.lock().get(&board, &id)) {
        (None, _) => error(401, "unknown_token"),
        (_, None) => error(404, "not_found"),
        (_, Some(post)) => json(200, post.json.clone()),
    };
    distort(&fault, truth).await
}

/// A withdrawal leaves a tombstone.
async fn change(
    State(store): Shared,
    Path((_, board, id)): Path<(String, String, String)>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> Response {
    let fault =
        store.lock().receive(Kind::Change, &board, fingerprint([&board, &id, &body].map(String::as_bytes)));
    if author(&headers).is_none() {
        return error(401, "unknown_token");
    }
    let body = if method == Method::DELETE { r#"{"state": "deleted"}"# } else { &body };
    let Ok(Json::Object(mut fields)) = Json::parse(body) else { return error(400, "not_an_object") };
    fields.extend(fault.rewritten().into_iter().flatten());
    let edit = move || {
        store
            .lock()
            .edit(&board, &id, fields)
            .map_or_else(|| error(404, "not_found"), |post| json(200, post.json.clone()))
    };
    let truth = match fault {
        _ if fault.keeps_it_out() => hang_up(),
        Fault::NeverSaved => json(200, "{}".into()),
        Fault::LateCommit { ms } | Fault::HeldBack { ms } => {
            tokio::spawn(async move {
                sleep(Duration::from_millis(ms)).await;
                edit();
            });
            hang_up()
        }
        _ => edit(),
    };
    distort(&fault, truth).await
}

#[derive(Deserialize)]
struct Paging {
    cursor: Option<usize>,
}

async fn list(
    State(store): Shared,
    Path((_, board)): Path<(String, String)>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Response {
    let fault = store.lock().receive(Kind::Lookup, &board, fingerprint([board.as_bytes()]));
    let truth = author(&headers)
        .map_or_else(|| error(401, "unknown_token"), |_| json(200, store.lock().page(&board, paging.cursor)));
    distort(&fault, truth).await
}
