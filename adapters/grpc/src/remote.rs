//! Turns one request of an adapter's profile into one call, and its outcome into a status and a body.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use pubtx_contract::{Class, Json, Purpose};
use pubtx_http::{Relay, Relayed, Undelivered};
use pubtx_proto::adapter_service_client::AdapterServiceClient;
use pubtx_proto::{self as pb, SendOutcome};
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use crate::Address;

/// The HTTP status that stands for each outcome of a send, and the class that the profile's rules give it.
pub(crate) const OUTCOMES: [(SendOutcome, u16, Class); 5] = [
    (SendOutcome::Accepted, 200, Class::Accepted),
    (SendOutcome::Unauthorized, 401, Class::Unauthorized),
    (SendOutcome::KeyConflict, 409, Class::KeyConflict),
    (SendOutcome::Rejected, 422, Class::Rejected),
    (SendOutcome::Throttled, 429, Class::Throttled),
];
const UNKNOWN: u16 = 502;

pub struct Remote {
    pub address: Address,
    pub base_url: String,
    settings: BTreeMap<String, String>,
    destination: String,
    /// Made at the first call, since a config is loaded outside the runtime that serves it.
    client: OnceLock<AdapterServiceClient<Channel>>,
    trial: Mutex<Option<Trial>>,
}

/// How the probe has sends go wrong.
#[derive(Clone)]
pub enum Trial {
    /// They go to this `base_url`.
    Detour(String),
    /// Their deadline has passed when they arrive, as after a stall.
    Late,
}

impl Remote {
    pub fn new(address: Address, base_url: &str, settings: BTreeMap<String, String>) -> Self {
        let base_url = base_url.trim().to_owned();
        Self {
            destination: serde_json::json!([base_url, settings]).to_string(),
            address,
            base_url,
            settings,
            client: OnceLock::new(),
            trial: Mutex::default(),
        }
    }

    pub fn set_trial(&self, trial: Option<Trial>) {
        *self.trial.lock() = trial;
    }

    fn call_of(&self, message: &Relayed<'_>, time_left: Duration) -> pb::AdapterCall {
        let text = |pointer| text_at(&message.request, pointer);
        let params = match message.request.at("/call/params") {
            Some(Json::Object(params)) => {
                params.iter().map(|(name, value)| (name.clone(), text_at(value, ""))).collect()
            }
            _ => BTreeMap::new(),
        };
        let (base_url, deadline) =
            match self.trial.lock().clone().filter(|_| message.purpose == Purpose::Create) {
                Some(Trial::Detour(base_url)) => (base_url, SystemTime::now() + time_left),
                Some(Trial::Late) => (self.base_url.clone(), SystemTime::now() - Duration::from_secs(60)),
                None => (self.base_url.clone(), SystemTime::now() + time_left),
            };
        pb::AdapterCall {
            operation: text("/call/operation"),
            params,
            key: text("/call/key"),
            base_url,
            settings: self.settings.clone(),
            account_id: text("/call/account"),
            secret: message.secret.to_owned(),
            deadline: Some(deadline.into()),
        }
    }

    /// The inner error says why nothing was sent: the adapter's word, or that it has no such call.
    async fn exchange(&self, message: Relayed<'_>) -> Result<Result<(u16, Json), String>, Status> {
        let mut client = self.client.get_or_init(|| self.address.client()).clone();
        let time_left = message.deadline.saturating_duration_since(Instant::now());
        let (call, request) = (Some(self.call_of(&message, time_left)), &message.request);
        Ok(Ok(match message.purpose {
            Purpose::Create => {
                let files = message.files.into_iter().map(|(part, file, content)| {
                    (part, pb::AdapterFile { name: file.name, media_type: file.media_type, content })
                });
                let payload = request.at("/payload").map(Json::canonical).unwrap_or_default();
                let sent = client
                    .send(within(time_left, pb::SendRequest { call, payload, files: files.collect() }))
                    .await?;
                return Ok(outcome(sent.into_inner()));
            }
            Purpose::Lookup => {
                let since = text_at(request, "/since")
                    .parse()
                    .ok()
                    .map(|seconds| prost_types::Timestamp { seconds, nanos: 0 });
                let asked = pb::LookupRequest { call, since, page_token: text_at(request, "/page_token") };
                let page = client.lookup(within(time_left, asked)).await?.into_inner();
                let resources = page.resources.into_iter().map(resource).collect::<Result<_, _>>()?;
                (
                    200,
                    Json::object([
                        ("resources", Json::Array(resources)),
                        ("next", Json::String(page.next_page_token)),
                    ]),
                )
            }
            Purpose::ReadBack => {
                let asked = pb::ReadBackRequest { call, resource_id: text_at(request, "/id") };
                let found = client.read_back(within(time_left, asked)).await?.into_inner().resource;
                found
                    .map(resource)
                    .transpose()?
                    .map_or((404, detailed("it has no resource of this id")), |found| (200, found))
            }
            Purpose::Amend | Purpose::Withdraw | Purpose::Poll | Purpose::Token | Purpose::WhoAmI => {
                return Ok(Err(format!("an adapter has no call for {}", message.purpose.name())));
            }
        }))
    }
}

#[async_trait]
impl Relay for Remote {
    fn destination(&self) -> &str {
        &self.destination
    }

    async fn call(&self, message: Relayed<'_>) -> Result<(u16, String), Undelivered> {
        let is_read = !message.purpose.writes();
        let (status, body) = match self.exchange(message).await {
            Ok(answer) => answer.map_err(Undelivered::Declined)?,
            Err(status) if is_unconnected(&status) => {
                return Err(Undelivered::NotSent(format!(
                    "could not connect to the adapter at {}",
                    self.address.url
                )));
            }
            Err(status) if is_read && status.code() == Code::Unauthenticated => {
                (401, detailed(status.message()))
            }
            Err(status) if is_read && status.code() == Code::ResourceExhausted => {
                (429, detailed(status.message()))
            }
            // The adapter's own error becomes a response's body. It may quote the payload, which a failure's detail
            // must not.
            Err(status) if status.source().is_none() => {
                (UNKNOWN, detailed(&format!("{:?}: {}", status.code(), status.message())))
            }
            Err(status) => {
                return Err(Undelivered::Lost(format!(
                    "the call to the adapter was lost: {}",
                    status.message()
                )));
            }
        };
        Ok((status, body.canonical()))
    }
}

/// Whether there was no connection for the call to leave by. An adapter cannot fake this with a status code.
pub(crate) fn is_unconnected(status: &Status) -> bool {
    std::iter::successors(status.source(), |error| (*error).source())
        .any(|error| error.is::<tonic::ConnectError>())
}

fn within<T>(time: Duration, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.set_timeout(time);
    request
}

fn text_at(value: &Json, pointer: &str) -> String {
    value.at(pointer).and_then(Json::scalar).unwrap_or_default().to_owned()
}

fn detailed(detail: &str) -> Json {
    Json::object([("detail", Json::String(detail.to_owned()))])
}

fn outcome(sent: pb::SendResponse) -> Result<(u16, Json), String> {
    if sent.outcome() == SendOutcome::NotSent {
        return Err(format!("the adapter sent nothing: {}", sent.detail).trim_end_matches(": ").to_owned());
    }
    let status = OUTCOMES
        .iter()
        .find(|(outcome, ..)| *outcome == sent.outcome())
        .map_or(UNKNOWN, |(_, status, _)| *status);
    let mut body = detailed(&sent.detail);
    let wait = sent
        .retry_after
        .and_then(|wait| Duration::try_from(wait).ok())
        .map(|wait| Json::Number(wait.as_millis().to_string()));
    let id = Some(sent.resource_id).filter(|id| !id.is_empty()).map(Json::String);
    for (pointer, value) in [("/id", id), ("/retry_after_ms", wait)] {
        if let Some(value) = value
            && let Some(slot) = body.slot(pointer)
        {
            *slot = value;
        }
    }
    Ok((status, body))
}

fn resource(shown: pb::AdapterResource) -> Result<Json, Status> {
    let content = if shown.content.is_empty() { Ok(Json::Null) } else { Json::parse(&shown.content) };
    let files = shown.file_digests.into_iter().map(|(name, digest)| (name, Json::String(digest)));
    Ok(Json::object([
        ("id", Json::String(shown.id)),
        ("account", Json::String(shown.account_id)),
        ("key", Json::String(shown.key)),
        ("content", content.map_err(|error| Status::data_loss(format!("a resource's content {error}")))?),
        ("files", Json::Object(files.collect())),
    ]))
}
