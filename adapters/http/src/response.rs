//! Reading a provider's response.

use std::time::UNIX_EPOCH;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use pubtx_contract::{Json, MAX_SPAN, Millis, millis};
use url::Url;

use crate::profile::{IdSource, RetryHint, Rule, Unit};
use crate::template::Values;

pub(crate) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `None` if the body is not JSON.
    pub json: Option<Json>,
}

impl Response {
    pub fn new(status: u16, headers: HeaderMap, body: Vec<u8>) -> Self {
        let (json, text) = match String::from_utf8(body) {
            Ok(text) => (Json::parse_response(&text).ok(), text),
            Err(error) => (None, String::from_utf8_lossy(error.as_bytes()).into_owned()),
        };
        Self { status, headers, text, json }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    pub fn at(&self, pointer: &str) -> Option<&Json> {
        self.json.as_ref()?.at(pointer)
    }

    pub fn matches(&self, rule: &Rule) -> bool {
        let header_is = |name: &str, wanted: &str| {
            self.header(name).is_some_and(|value| wanted == "*" || value.eq_ignore_ascii_case(wanted))
        };
        (rule.status.is_empty() || rule.status.contains(&self.status))
            && rule.header.iter().all(|(name, wanted)| header_is(name, wanted))
            && rule.body.iter().all(|(pointer, wanted)| {
                self.at(pointer).is_some_and(|value| wanted.choices().contains(value))
            })
            && rule.contains.iter().all(|(pointer, part)| {
                self.at(pointer).and_then(Json::scalar).is_some_and(|text| text.contains(part))
            })
    }

    /// `url` is the request's, against which a relative Location is resolved.
    pub fn id(&self, source: &IdSource, url: &Url, values: &Values<'_>) -> Option<String> {
        let IdSource::Header(name) = source else { return source.in_body(self.json.as_ref()?, values) };
        let location = same_origin(url, self.header(name)?)?;
        let segment = location.path_segments()?.rfind(|segment| !segment.is_empty())?;
        Some(percent_decode_str(segment).decode_utf8().ok()?.into_owned())
    }

    /// The target of the Link header's `rel="next"`. An error if the header cannot be read, since it
    /// might hide another page.
    pub fn next_link(&self) -> Result<Option<&str>, ()> {
        for header in self.headers.get_all(http::header::LINK) {
            let mut links = header.to_str().or(Err(()))?.split('<');
            if links.next().is_some_and(|before| !before.trim().is_empty()) {
                return Err(());
            }
            for link in links {
                let (target, parameters) = link.split_once('>').ok_or(())?;
                let parameters =
                    parameters.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
                let relations = parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"));
                if relations
                    .flat_map(|(_, value)| value.split(['"', ' ', '\t']))
                    .any(|word| word.eq_ignore_ascii_case("next"))
                {
                    return Ok(Some(target));
                }
            }
        }
        Ok(None)
    }

    /// How long the provider asks us to wait: the longest of the profile's hints and Retry-After,
    /// or failing those a fixed wait.
    pub fn retry_after(&self, hints: &[RetryHint], now: Millis) -> Option<Millis> {
        let hints = || hints.iter().filter(|hint| hint.when.as_ref().is_none_or(|when| self.matches(when)));
        let hinted = hints().filter_map(|hint| {
            let text = hint.header.as_ref().and_then(|name| self.header(name));
            wait(text.or_else(|| self.at(hint.body.as_ref()?)?.scalar())?, hint.unit, now)
        });
        let standard = self.header("retry-after");
        let standard = standard
            .and_then(|text| wait(text, Unit::Seconds, now).or_else(|| wait(text, Unit::HttpDate, now)));
        hinted.chain(standard).max().or_else(|| hints().find_map(|hint| hint.wait.map(|wait| wait.0)))
    }
}

fn wait(text: &str, unit: Unit, now: Millis) -> Option<Millis> {
    let scaled = |factor: f64| {
        text.parse::<f64>()
            .ok()
            .filter(|number| number.is_finite())
            .map(|number| (number * factor).ceil() as Millis)
    };
    let wait = match unit {
        Unit::Seconds => scaled(1000.0)?,
        Unit::Milliseconds => scaled(1.0)?,
        Unit::Epoch => scaled(1000.0)?.saturating_sub(now),
        Unit::Rfc3339 => text.parse::<jiff::Timestamp>().ok()?.as_millisecond() + 1 - now,
        Unit::HttpDate => {
            millis(httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?) - now
        }
    };
    Some(wait.clamp(0, MAX_SPAN))
}

/// Resolves a URL that a provider gave. It must not lead our credentials elsewhere.
pub(crate) fn same_origin(base: &Url, reference: &str) -> Option<Url> {
    base.join(reference)
        .ok()
        .filter(|url| url.origin() == base.origin() && url.username().is_empty() && url.password().is_none())
}

/// The first `limit` bytes, ending at a character's boundary.
pub(crate) fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
