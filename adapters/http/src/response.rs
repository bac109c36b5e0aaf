//! Reading a provider's response.

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use pubtx_contract::{Format, Json, Purpose, Span, Time};
use url::Url;

use crate::codec::Answers;
use crate::profile::{Condition, HintSource, IdSource, RetryHint, Unit};
use crate::request::Endpoint;
use crate::scrubber::Scrubber;
use crate::template::Values;
use crate::urls::same_origin;

pub(crate) const MAX_QUOTE_BYTES: usize = 300;
/// How much a header that counts whole seconds may have rounded off.
const ROUNDED_OFF: Span = Span::millis(999);

pub(crate) struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    is_utf8: bool,
    /// `None` if the body is not in the form that was due.
    pub json: Option<Json>,
    /// Of a download, whose body is not kept.
    pub digest: Option<String>,
    /// It has GraphQL errors, so any of its data may be missing.
    pub is_partial: bool,
}

impl Response {
    pub fn new(status: u16, headers: HeaderMap, body: Vec<u8>) -> Self {
        let text = String::from_utf8(body);
        let is_utf8 = text.is_ok();
        let (json, text) = match text {
            Ok(text) => (Json::parse_response(&text).ok(), text),
            Err(error) => (None, String::from_utf8_lossy(error.as_bytes()).into_owned()),
        };
        Self { status, headers, text, json, is_utf8, digest: None, is_partial: false }
    }

    /// In the form in which this endpoint answers.
    pub fn read_as(mut self, endpoint: &Endpoint) -> Self {
        if endpoint.speaks_xml {
            // Bytes that are not UTF-8 have been replaced in the text, which is then not what the provider holds.
            self.json = crate::xml::parse(&self.text).filter(|_| self.is_utf8);
        }
        let is_a_page = endpoint.purpose.writes() && self.json.is_none() && self.is_markup();
        if endpoint.answers == Answers::Headers && self.is_success() && !is_a_page {
            let json = self.headers_as_json();
            self.text = json.canonical();
            self.json = Some(json);
        }
        let has_data =
            self.at("/data").is_some() && (endpoint.purpose == Purpose::Lookup || endpoint.body.is_some());
        self.is_partial = self.at("/errors/0").is_some() && (endpoint.is_graphql || has_data);
        self
    }

    /// A cookie may be a session's, and this goes into a snapshot.
    fn headers_as_json(&self) -> Json {
        let names = self.headers.keys().filter(|name| *name != http::header::SET_COOKIE);
        let member = |name: &http::HeaderName| {
            let values =
                self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), Json::String(Vec::from_iter(values).join(", ")))
        };
        Json::Object(names.map(member).collect())
    }

    /// The last one of that name, since a login may end the old session before it sets the new.
    pub fn cookie(&self, name: &str) -> Option<String> {
        self.cookies().filter(|cookie| cookie.name() == name).last().map(|cookie| cookie.value().to_owned())
    }

    pub fn cookies(&self) -> impl Iterator<Item = cookie::Cookie<'_>> {
        let set = self.headers.get_all(http::header::SET_COOKIE).iter();
        set.filter_map(|value| cookie::Cookie::parse(value.to_str().ok()?).ok())
    }

    /// A success that leaves nothing out.
    pub fn is_whole(&self) -> bool {
        self.is_success() && !self.is_partial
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

    pub fn format(&self) -> Format {
        let text = self.text.trim();
        match &self.json {
            Some(Json::Object(_) | Json::Array(_) | Json::String(_)) => Format::Providers,
            _ if text.is_empty() || text.starts_with('{') || text.ends_with('}') => Format::Unclear,
            _ => Format::Foreign,
        }
    }

    pub fn is_markup(&self) -> bool {
        self.text.trim_start().starts_with('<')
    }

    /// Whether it matches, and no proxy can have written it. A proxy's 404 may well be empty.
    pub fn is_providers_own(&self, rule: &Condition) -> bool {
        let is_own = match self.format() {
            Format::Providers => true,
            Format::Unclear => !matches!(self.status, 404 | 405),
            Format::Foreign => false,
        };
        // Beside an error, a null stands for whatever could not be read.
        self.matches(rule)
            && (is_own || rule.looks_past_status())
            && (!self.is_partial || rule.names_errors())
    }

    /// Its first words, after where it redirects to and, unless it is JSON, its media type.
    pub fn quote(&self, scrubber: &Scrubber) -> String {
        let target = self.header("location").filter(|_| (300..400).contains(&self.status)).map(without_query);
        // A redirect's own page repeats its target.
        let text = if target.is_some() && self.json.is_none() { "" } else { &self.text };
        let media_type = self.header("content-type").filter(|_| self.json.is_none() && !text.is_empty());
        let lead = [target.map(|target| format!("redirects to {target}")), media_type.map(str::to_owned)];
        let body = scrubber.clean_body(text, self.json.as_ref());
        let words = cut(body.trim(), 4 * MAX_QUOTE_BYTES);
        let words = match self.json {
            Some(_) => words.to_owned(),
            None => words.split_whitespace().collect::<Vec<_>>().join(" "),
        };
        let parts = lead.into_iter().flatten().map(|part| scrubber.clean(&part)).chain([words]);
        cut(&parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "), MAX_QUOTE_BYTES).to_owned()
    }

    /// The most that a cache can have kept it. `Age` is rounded down to a second.
    pub fn age(&self) -> Span {
        let ages = self.headers.get_all(http::header::AGE).iter().filter_map(|age| age.to_str().ok());
        let seconds = ages
            .flat_map(|ages| ages.split(','))
            .filter_map(|age| wait(age.trim(), Unit::Seconds, Time::EPOCH));
        seconds.max().map_or(Span::ZERO, |age| age + ROUNDED_OFF)
    }

    /// The provider's clock when the response left it, or up to a second earlier.
    pub fn providers_time(&self) -> Option<Time> {
        Some(http_date(self.header("date")?)? + (self.age() - ROUNDED_OFF).bounded())
    }

    pub fn matches(&self, rule: &Condition) -> bool {
        let header_is = |name: &str, wanted: &str| {
            self.header(name).is_some_and(|value| wanted == "*" || value.eq_ignore_ascii_case(wanted))
        };
        (rule.status.is_empty() || rule.status.contains(&self.status))
            && rule.header.iter().all(|(name, wanted)| header_is(name, wanted))
            && rule
                .body
                .iter()
                .all(|(pointer, wanted)| self.at(pointer).is_some_and(|value| wanted.allows(value)))
            && rule.null.iter().all(|pointer| self.at(pointer) == Some(&Json::Null))
            && rule.present.iter().all(|pointer| self.at(pointer).is_some_and(|value| *value != Json::Null))
            && rule.contains.iter().all(|(pointer, part)| {
                self.at(pointer).and_then(Json::scalar).is_some_and(|text| text.contains(part))
            })
    }

    /// `url` is the request's, against which a relative Location is resolved.
    pub fn id(&self, source: &IdSource, url: &Url, values: &Values<'_>) -> Option<String> {
        let location = match source {
            IdSource::Body(parts) => return parts.find(self.json.as_ref().unwrap_or(&Json::Null), values),
            IdSource::Header(name) => same_origin(url, self.header(name)?)?,
        };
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
    /// or failing those a fixed wait. A time that it names is on its own clock.
    pub fn retry_after(&self, hints: &[RetryHint], now: Time) -> Option<Span> {
        let now = self.providers_time().map_or(now, |theirs| now.clamp(theirs, theirs + ROUNDED_OFF));
        let standard = self.header("retry-after");
        let mut named = standard
            .and_then(|text| wait(text, Unit::Seconds, now).or_else(|| wait(text, Unit::HttpDate, now)));
        let mut fixed = None;
        for hint in hints.iter().filter(|hint| hint.when.as_ref().is_none_or(|when| self.matches(when))) {
            let (text, unit) = match &hint.source {
                HintSource::Header(name, unit) => (self.header(name), *unit),
                HintSource::Body(pointer, unit) => (self.at(pointer).and_then(Json::scalar), *unit),
                HintSource::Fixed(wait) => {
                    fixed.get_or_insert(*wait);
                    continue;
                }
            };
            named = named.max(text.and_then(|text| wait(text, unit, now)));
        }
        named.or(fixed)
    }
}

/// A signed URL has its signature there.
pub(crate) fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

fn http_date(text: &str) -> Option<Time> {
    httpdate::parse_http_date(text).ok().map(Time::from)
}

fn wait(text: &str, unit: Unit, now: Time) -> Option<Span> {
    let number = || text.parse::<f64>().ok().filter(|number| number.is_finite());
    let wait = match unit {
        Unit::Seconds => Span::from_seconds_f64(number()?),
        Unit::Milliseconds => Span::millis(number()?.ceil() as i64),
        Unit::Epoch => Time::EPOCH + Span::from_seconds_f64(number()?) - now,
        Unit::EpochMilliseconds => Time::from_millis(number()? as i64) - now,
        Unit::Rfc3339 => {
            Time::from_millis(text.parse::<jiff::Timestamp>().ok()?.as_millisecond()) + Span::TICK - now
        }
        Unit::HttpDate => http_date(text)? - now,
    };
    Some(wait.bounded())
}

/// The first `limit` bytes, ending at a character's boundary.
pub(crate) fn cut(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
