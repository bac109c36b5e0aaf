//! Requests and answers as text, for a person who writes a profile.

use pubtx_contract::{Json, Preview, Purpose};

use crate::credential::Credential;
use crate::request::Request;
use crate::response::{Response, cut, without_query};
use crate::scrubber::MASK;

const MAX_BODY_BYTES: usize = 4096;
const LONGEST_WORD: usize = 24;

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
    let url = if request.is_redirected { request.shown_url().into() } else { url };
    let first = format!("{}: {method} {}", purpose.name(), clean(&url));
    if purpose != Purpose::Token {
        return lines(
            ">",
            first,
            headers.into_iter().map(|(name, value)| (name, clean(&value))),
            &clean(&body),
        );
    }
    // A login may encode its secrets in ways that the scrubber does not know, so its values are masked.
    let headers = headers.into_iter().map(|(name, value)| {
        let is_media_type = matches!(&*name, "accept" | "content-type");
        (name, if is_media_type { value } else { MASK.into() })
    });
    lines(">", first, headers, &clean(&outline(Json::parse_response(&body).ok().as_ref(), &|_| false)))
}

/// A body with its names, and only those of its texts that are `harmless`.
fn outline(body: Option<&Json>, harmless: &dyn Fn(&str) -> bool) -> String {
    fn hide(value: &Json, harmless: &dyn Fn(&str) -> bool) -> Json {
        match value {
            Json::Object(members) => Json::Object(
                members.iter().map(|(name, value)| (name.clone(), hide(value, harmless))).collect(),
            ),
            Json::Array(items) => Json::Array(items.iter().map(|item| hide(item, harmless)).collect()),
            Json::String(text) if harmless(text) => value.clone(),
            _ => Json::String(MASK.into()),
        }
    }
    body.map_or(MASK.into(), |body| hide(body, harmless).canonical())
}

/// A sentence or an error's code, which a token with its digits and signs is not.
fn is_words(text: &str) -> bool {
    text.split([' ', '_'])
        .map(|word| word.trim_end_matches(['.', ',', ':']))
        .all(|word| word.len() <= LONGEST_WORD && word.chars().all(char::is_alphabetic))
}

fn server_of(url: &str) -> String {
    url::Url::parse(url).map_or(MASK.into(), |url| format!("{}/{MASK}", url.origin().ascii_serialization()))
}

pub(crate) fn of_response(credential: &Credential, purpose: Purpose, response: &Response) -> String {
    let (scrubber, status) = (&credential.scrubber, response.status.to_string());
    // It has tokens that no scrubber has seen yet.
    if purpose == Purpose::Token {
        let cookies =
            response.cookies().map(|cookie| ("set-cookie".into(), format!("{}={MASK}", cookie.name())));
        let body = outline(response.json.as_ref(), &|text| response.status >= 400 && is_words(text));
        return lines("<", status, cookies, &scrubber.clean(&body));
    }
    let headers = response.headers.iter().map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        let shown = match *name {
            http::header::SET_COOKIE => MASK,
            // A read is redirected to a file, whose address may grant access by its path too.
            http::header::LOCATION if purpose == Purpose::ReadBack => &server_of(&value),
            http::header::LOCATION => without_query(&value),
            _ => &value,
        };
        (name.to_string(), scrubber.clean(shown))
    });
    let is_redirect_page = (300..400).contains(&response.status) && response.json.is_none();
    let text = if is_redirect_page { "" } else { &response.text };
    lines("<", status, headers, &scrubber.clean_body(text, response.json.as_ref()))
}
