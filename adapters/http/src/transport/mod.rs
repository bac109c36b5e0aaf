//! The one send site. It never retries and never follows a redirect.

mod failure;
mod room;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use pubtx_contract::{Call, Digester, Exchange, Json};

pub(crate) use self::failure::{Failure, FailureKind};
use self::failure::{file_failure, timed_out};
use self::room::Places;
pub(crate) use self::room::Room;
use crate::credential::{Credential, Signed};
use crate::pool::{Transport, root_cause};
use crate::relay::{Relay, Relayed, Undelivered};
use crate::request::{Direction, Request, Transfer};
use crate::response::{MAX_QUOTE_BYTES, Response, cut};
use crate::transcript;
use crate::upload::Progress;

const MAX_RESPONSE_BYTES: usize = 8 << 20;
/// A larger answer would hold up every other request on its thread.
const PARSED_IN_PLACE: usize = 256 << 10;

type Head = (u16, http::HeaderMap);

impl Transport {
    pub async fn send(
        &self,
        credential: &Credential,
        request: Request,
        (deadline, room): (Instant, &Room),
        call: &dyn Call,
    ) -> Result<Response, Failure> {
        let (scrubber, started) = (&credential.scrubber, SystemTime::now());
        let Signed { url, headers } = credential
            .sign(&request)
            .map_err(|problem| Failure::new(FailureKind::Connect, format!("the account {problem}")))?;
        call.narrate(&|| transcript::of_request(credential, &request));
        let mut outgoing = reqwest::Request::new(request.endpoint.method.clone(), url);
        *outgoing.headers_mut() = headers;
        // From here on the URL is the unsigned one, which has no secret in it.
        let (is_url_private, Request { endpoint, url, body, transfer, is_redirected, .. }) =
            (request.is_url_private(), request);
        let mut head = None;
        let exchange = tokio::time::timeout_at(deadline.into(), async {
            if let Some(relay) = self.relay() {
                let request = str::from_utf8(body.as_deref().unwrap_or_default())
                    .ok()
                    .and_then(|text| Json::parse_response(text).ok());
                let message = Relayed {
                    purpose: endpoint.purpose,
                    request: request.unwrap_or(Json::Null),
                    secret: credential.token(),
                    files: Vec::new(),
                    deadline,
                };
                return Box::pin(relayed(relay, message, transfer, call)).await;
            }
            *outgoing.body_mut() =
                body.map(|bytes| reqwest::Body::wrap(Perishable { bytes: Some(bytes), deadline }));
            match transfer {
                Some(transfer) => {
                    Box::pin(self.transfer(outgoing, transfer, (deadline, room), &mut head, call)).await
                }
                None => read_whole(self.client.execute(outgoing).await?, &mut head, room).await,
            }
        });
        let result = exchange.await.unwrap_or_else(|_| Err(timed_out("no answer within the timeout")));
        let result = result.map(|mut response| {
            // A bucket's error quotes the signature.
            if is_redirected {
                (response.text, response.json) = (String::new(), None);
            }
            response.read_as(&endpoint)
        });
        call.narrate(&|| match &result {
            Ok(response) => transcript::of_response(credential, endpoint.purpose, response),
            Err(failure) => format!("< {}", scrubber.clean(&failure.detail)),
        });
        call.exchanged(Exchange {
            purpose: endpoint.purpose,
            method: endpoint.method.as_str(),
            template: endpoint.path.source(),
            url: Some(url.as_str()).filter(|url| !is_url_private && !scrubber.finds(url)),
            host: url.host_str().unwrap_or_default(),
            port: url.port_or_known_default().unwrap_or_default(),
            started,
            outcome: result.as_ref().map(|response| response.status).map_err(|failure| failure.kind.name()),
        });
        result.map_err(|failure| {
            let mut detail = cut(&scrubber.clean(&failure.detail), MAX_QUOTE_BYTES).to_owned();
            if let Some(name) = self.unused_proxy.filter(|_| failure.kind == FailureKind::Connect) {
                detail += &format!(" ({name} is set, but pubtx uses only the provider's `proxy` setting)");
            }
            Failure {
                detail,
                head: head.map(|(status, headers)| Response::new(status, headers, Vec::new()).into()),
                ..failure
            }
        })
    }

    /// An exchange that may take long, and so ends once it stands still.
    async fn transfer(
        &self,
        mut request: reqwest::Request,
        transfer: Transfer,
        (deadline, room): (Instant, &Room),
        head: &mut Option<Head>,
        call: &dyn Call,
    ) -> Result<Response, Failure> {
        let progress = Progress::start();
        let exchange = async {
            let mut client = &self.client;
            let size = match transfer.direction {
                Direction::Down { size, decodes: true } => Some(size),
                Direction::Down { size, decodes: false } => {
                    client = self
                        .undecoded_client()
                        .map_err(|error| Failure::new(FailureKind::Connect, error.to_string()))?;
                    Some(size)
                }
                Direction::Up(upload) => {
                    let open_by = Instant::now()
                        + transfer.patience.min(deadline.saturating_duration_since(Instant::now())) / 2;
                    let attached =
                        upload.attach(&self.client, request, (open_by, deadline), &progress, call).await;
                    request =
                        attached.map_err(|error| Failure::new(FailureKind::Connect, root_cause(&error)))?;
                    None
                }
            };
            let response = client.execute(request).await?;
            match size.filter(|_| response.status().is_success()) {
                Some(size) => read_digest(response, size, &progress).await,
                None => read_whole(response, head, room).await,
            }
        };
        let standstill = async {
            while progress.last_moved().elapsed() < transfer.patience {
                tokio::time::sleep_until((progress.last_moved() + transfer.patience).into()).await;
            }
        };
        let result = tokio::select! {
            result = exchange => result,
            () = standstill => Err(timed_out("the transfer made no progress within the timeout")),
        };
        // A provider that accepts a request without its end has still made something, so that answer stands.
        match file_failure(&progress).filter(|_| !result.as_ref().is_ok_and(Response::is_success)) {
            Some(failure) => Err(failure),
            None => result,
        }
    }
}

async fn relayed(
    relay: &dyn Relay,
    mut message: Relayed<'_>,
    transfer: Option<Transfer>,
    call: &dyn Call,
) -> Result<Response, Failure> {
    if let Some(Transfer { direction: Direction::Up(upload), .. }) = transfer {
        let progress = Progress::start();
        let files = upload.read(message.deadline, &progress, call).await;
        message.files = files.map_err(|error| {
            file_failure(&progress).unwrap_or(Failure::new(FailureKind::Connect, error.to_string()))
        })?;
    }
    match relay.call(message).await {
        Ok((status, body)) => Ok(Response::new(status, Default::default(), body.into())),
        Err(Undelivered::NotSent(detail)) => Err(Failure::new(FailureKind::Connect, detail)),
        Err(Undelivered::Declined(detail)) => Err(Failure::new(FailureKind::Declined, detail)),
        Err(Undelivered::Lost(detail)) => Err(Failure::new(FailureKind::ConnectionLost, detail)),
    }
}

/// A compressed body is decoded as it comes, so the cap is on what it decodes to. `head` keeps what has come
/// if the body does not.
async fn read_whole(
    mut response: reqwest::Response,
    head: &mut Option<Head>,
    room: &Room,
) -> Result<Response, Failure> {
    *head = Some((response.status().as_u16(), std::mem::take(response.headers_mut())));
    let (mut body, mut places) = (Vec::new(), Places::new(room));
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            return Err(Failure::new(FailureKind::ResponseTooLarge, "the response is larger than 8 MiB"));
        }
        places.grow_to(body.len() + chunk.len()).await;
        body.extend_from_slice(&chunk);
    }
    if body.len() <= PARSED_IN_PLACE {
        let (status, headers) = head.take().unwrap_or_default();
        return Ok(Response::new(status, headers, body));
    }
    let (status, headers) = head.clone().unwrap_or_default();
    let parsed = tokio::task::spawn_blocking(move || Response::new(status, headers, body)).await;
    parsed.map_err(|_| Failure::new(FailureKind::ConnectionLost, "the server is stopping"))
}

/// Once it is longer than `size`, the rest cannot make it the same file.
async fn read_digest(
    mut response: reqwest::Response,
    size: u64,
    progress: &Progress,
) -> Result<Response, Failure> {
    let mut digest = Digester::default();
    while digest.size <= size
        && let Some(chunk) = response.chunk().await?
    {
        digest.add(&chunk);
        progress.moved();
    }
    let mut head =
        Response::new(response.status().as_u16(), std::mem::take(response.headers_mut()), Vec::new());
    head.digest = Some(digest.label());
    Ok(head)
}

/// A body that checks the deadline when the connection asks for it, which is the last moment before
/// the write. A process that wakes from a freeze then breaks the request off rather than sending it.
struct Perishable {
    bytes: Option<Bytes>,
    deadline: Instant,
}

impl http_body::Body for Perishable {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let is_late = Instant::now() >= self.deadline;
        let late =
            || io::Error::new(io::ErrorKind::TimedOut, "the deadline passed before the body was written");
        Poll::Ready(self.bytes.take().map(|bytes| if is_late { Err(late()) } else { Ok(Frame::data(bytes)) }))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
    }
}
