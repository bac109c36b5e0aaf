//! Requests and answers as text, for a person who writes a profile.

use pubtx_contract::{Preview, Purpose};

use crate::credential::Credential;
use crate::request::Request;
use crate::response::{Response, cut};
use crate::scrubber::MASK;

const MAX_BODY_BYTES: usize = 4096;

fn lines(sign: &str, first: String, headers: impl Iterator<Item = (String, String)>, body: &str) -> String {
    let dots = if body.len() > MAX_BODY_BYTES { "…" } else { "" };
    let body = [cut(body, MAX_BODY_BYTES), dots].concat();
    let all = [first]
        .into_iter()
        .chain(headers.map(|(name, value)| format!("{name}: {value}")))
        .chain(body.lines().map(str::to_owned));
    Vec::from_iter(all.map(|line| format!("{sign} {line}"))).join("\n")
}

pub(crate) fn of_request(credential: &Credential, request: &Request) -> String {
    let (Preview { method, url, headers, body }, purpose) =
        (credential.show(request), request.endpoint.purpose);
    let clean = |text: &str| credential.scrubber.clean(text);
    let first = format!("{}: {method} {}", purpose.name(), clean(&url));
    // A login may encode its secrets in ways that the scrubber does not know, so all of it is masked.
    let hidden = |text: &str| if purpose == Purpose::Token { MASK.into() } else { clean(text) };
    lines(">", first, headers.into_iter().map(|(name, value)| (name, hidden(&value))), &hidden(&body))
}

pub(crate) fn of_response(credential: &Credential, purpose: Purpose, response: &Response) -> String {
    let (scrubber, status) = (&credential.scrubber, response.status.to_string());
    // It has tokens that no scrubber has seen yet.
    if purpose == Purpose::Token {
        return lines("<", status, [].into_iter(), MASK);
    }
    let headers = response.headers.iter().map(|(name, value)| {
        let is_cookie = name == http::header::SET_COOKIE;
        (
            name.to_string(),
            if is_cookie { MASK.into() } else { scrubber.clean(&String::from_utf8_lossy(value.as_bytes())) },
        )
    });
    lines("<", status, headers, &scrubber.clean_body(&response.text, response.json.as_ref()))
}
