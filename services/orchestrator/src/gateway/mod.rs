//! The API as HTTP and JSON. A call is handed to the gRPC services as it is, and their answer is translated back.

mod openapi;

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt};
use prost_reflect::MethodDescriptor;
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::codec::{DecodeBuf, Decoder};
use tonic::{Code, Status, Streaming};

use tower::ServiceExt;

pub use self::openapi::openapi;
use crate::api::Api;
use crate::api::errors::{ErrorReason, info_of, invalid};
use crate::api::wire::json::{self, methods, path_of};
use crate::grpc::{Calls, Transcoded};

/// With no callers, another site could reach the server by pointing its own name at loopback.
pub(crate) fn may_reach(api: &Api, headers: &HeaderMap) -> bool {
    let is_loopback = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
    };
    let authority = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    api.config().callers.local().is_none() || authority.is_some_and(|authority| is_loopback(authority.host()))
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>(api: &Arc<Api>, calls: &Calls) -> Router<S> {
    let mut router = Router::new().route("/openapi.json", get(async || axum::Json(openapi())));
    for method in methods() {
        let (api, calls) = (api.clone(), calls.clone());
        router = router.route(
            &path_of(&method),
            post(async move |request| call(&api, calls, method, request).await.unwrap_or_else(refusal))
                .fallback(async || unknown_method()),
        );
    }
    router
}

pub(crate) fn unknown_method() -> Response {
    refusal(
        ErrorReason::UnknownMethod
            .status("this server has no such method; each is a POST, and /openapi.json lists them", []),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Upload {
    #[serde(default)]
    digest: String,
}

async fn call(
    api: &Api,
    calls: Calls,
    method: MethodDescriptor,
    mut request: Request,
) -> Result<Response, Status> {
    if !may_reach(api, request.headers()) {
        return Err(
            ErrorReason::TokenRefused.status("with no callers configured, call this server as localhost", [])
        );
    }
    let content_type = request.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    if content_type.is_some_and(|name| name.starts_with(b"multipart/form-data")) {
        let problem =
            "the request is a form; send the JSON or the file itself as the body, as `curl -d` or `-T` does";
        return Err(ErrorReason::MalformedCall.status(problem, []));
    }
    let form = if method.is_client_streaming() {
        Transcoded::File(
            Query::<Upload>::try_from_uri(request.uri())
                .map_err(|_| invalid("digest", "is all that the query may have"))?
                .0
                .digest,
        )
    } else {
        Transcoded::Json(method.input())
    };
    if let Some(size) = request.headers().get(header::CONTENT_LENGTH).cloned() {
        request.headers_mut().insert(pubtx_proto::FILE_SIZE_KEY, size);
    }
    request.extensions_mut().insert(form);
    request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    let Ok(response) = calls.oneshot(request.map(tonic::body::Body::new)).await;
    if let Some(status) =
        Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok)
    {
        return Err(status);
    }
    let (output, is_stream) = (method.output(), method.is_server_streaming());
    let messages =
        Streaming::new_response(Undecoded, response.into_body(), StatusCode::OK, None, Some(usize::MAX));
    let messages = messages
        .map(move |message| Ok::<_, Status>(json::of(output.full_name(), &message?).unwrap_or_default()));
    if !is_stream {
        // Read to its end, where the call's status is.
        let only: Vec<Value> = messages.try_collect().await?;
        return Ok(answer(StatusCode::OK, only.first().unwrap_or(&Value::Null)));
    }
    let lines = messages.map(|message| {
        Ok::<_, std::convert::Infallible>(format!("{}\n", message.unwrap_or_else(|status| error(&status))))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

struct Undecoded;

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

fn answer(status: StatusCode, body: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}

fn error(status: &Status) -> Value {
    let (reason, metadata) = info_of(status);
    json!({ "error": { "code": status.code() as i32, "reason": reason, "message": status.message(), "metadata": metadata } })
}

fn refusal(status: Status) -> Response {
    answer(http_status(&status), &error(&status))
}

pub(crate) fn http_status(status: &Status) -> StatusCode {
    match status.code() {
        Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound | Code::Unimplemented => StatusCode::NOT_FOUND,
        Code::FailedPrecondition | Code::Aborted => StatusCode::CONFLICT,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}
