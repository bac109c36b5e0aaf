//! The one description of a request, which serves creates, lookups, read-backs, polls, tokens and `whoami`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_TYPE, PRAGMA};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::utf8_percent_encode;
use pubtx_contract::{Invalid, Json, Purpose};
use url::Url;

use crate::body::{Body, Missing};
use crate::codec::{Answers, Codec, form_fields};
use crate::pointer::Slot;
use crate::template::{MAX_URL_BYTES, Template, UNRESERVED, Values, Variable};
use crate::upload::Upload;
use crate::urls::set_param;

/// A request with its placeholders still open.
#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub purpose: Purpose,
    pub method: Method,
    pub path: Template,
    /// A later one replaces an earlier one of the same name.
    pub headers: Vec<(HeaderName, Template)>,
    /// `None` if it has no body.
    pub codec: Option<Codec>,
    /// In place of the bare payload.
    pub body: Option<Body>,
    pub is_graphql: bool,
    pub answers: Answers,
    /// Its errors are XML, even if a success is only headers.
    pub speaks_xml: bool,
    /// In a multipart body, the part that has the whole payload as JSON.
    pub payload_part: Option<String>,
    /// One of the profile's `origins`, in place of the base URL.
    pub origin: Option<String>,
}

/// What a profile says of all its requests.
#[derive(Clone, Debug, Default)]
pub(crate) struct Common {
    pub headers: Vec<(HeaderName, Template)>,
    pub answers: Answers,
}

/// A request that lacks only its credential.
#[derive(Clone)]
pub(crate) struct Request {
    pub endpoint: Arc<Endpoint>,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    /// Of a lookup: the body before it was encoded, for a cursor to be put into.
    pub tree: Option<Json>,
    /// Set if it moves a file, in which case `body` is not what is sent.
    pub transfer: Option<Transfer>,
    /// It goes to an origin that is not to see the credential.
    pub is_anonymous: bool,
    /// The provider has named its URL, which may itself grant access.
    pub is_redirected: bool,
    /// Part of the payload has been added to its URL.
    pub shows_content: bool,
}

#[derive(Clone)]
pub(crate) struct Transfer {
    pub direction: Direction,
    /// How long it may go without progress.
    pub patience: Duration,
}

#[derive(Clone)]
pub(crate) enum Direction {
    Up(Upload),
    /// The response's body is hashed instead of kept, and given up past this size.
    Down {
        size: u64,
        /// Its `Content-Encoding` is undone first.
        decodes: bool,
    },
}

fn fixed(name: HeaderName, value: &str) -> (HeaderName, Template) {
    (name, Template::literal(value))
}

impl Endpoint {
    /// `None` if the endpoint carries no files.
    pub fn upload(&self, values: &Values<'_>) -> Result<Option<Upload>, Invalid> {
        Ok(match self.codec {
            Some(Codec::Raw) => values.files.values().next().cloned().map(Upload::Raw),
            Some(Codec::Multipart) => {
                let content = self.content(values)?;
                let fields = match &self.payload_part {
                    Some(name) => vec![(name.clone(), content.canonical())],
                    None => form_fields(&content)?,
                };
                if let Some((name, _)) = fields.iter().find(|(name, _)| values.files.contains_key(name)) {
                    return Err(Invalid::new(
                        "payload",
                        format!("has {name:?}, which is the name of a file's part"),
                    ));
                }
                let files = values.files.clone().into_iter().collect();
                Some(Upload::Multipart { fields, has_json_field: self.payload_part.is_some(), files })
            }
            _ => None,
        })
    }

    /// The codec's media type replaces one among the `common` headers, but not one among its `own`. `answers` is
    /// `None` if they are as for the whole profile.
    pub fn new(
        (purpose, method, path): (Purpose, Method, Template),
        (codec, answers): (Option<Codec>, Option<Answers>),
        common: &Common,
        own: &[(HeaderName, Template)],
    ) -> Self {
        let answers =
            answers.unwrap_or(if method == Method::HEAD { Answers::Headers } else { common.answers });
        let speaks_xml =
            answers == Answers::Xml || (answers == Answers::Headers && common.answers == Answers::Xml);
        let mut headers = vec![fixed(ACCEPT, if speaks_xml { Codec::Xml } else { Codec::Json }.media_type())];
        headers.extend_from_slice(&common.headers);
        headers.extend(codec.map(|codec| fixed(CONTENT_TYPE, codec.media_type())));
        headers.extend_from_slice(own);
        if !purpose.writes() {
            // A cache that kept an earlier list would hide what has landed since.
            headers.extend([fixed(CACHE_CONTROL, "no-cache, max-age=0"), fixed(PRAGMA, "no-cache")]);
        }
        Self {
            purpose,
            method,
            path,
            headers,
            codec,
            body: None,
            is_graphql: false,
            answers,
            speaks_xml,
            payload_part: None,
            origin: None,
        }
    }

    /// A GET for a file's own bytes.
    pub fn download(path: &Template, common: &Common, origin: Option<String>) -> Arc<Self> {
        let own = [fixed(ACCEPT, "application/octet-stream"), fixed(ACCEPT_ENCODING, "identity")];
        Arc::new(Self {
            origin,
            ..Self::new((Purpose::ReadBack, Method::GET, path.clone()), (None, None), common, &own)
        })
    }

    fn templates_beyond_path(&self) -> impl Iterator<Item = &Template> {
        self.headers.iter().map(|(_, value)| value).chain(self.body.iter().flat_map(Body::templates))
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.templates_beyond_path().chain([&self.path]).flat_map(Template::variables)
    }

    pub fn has(&self, wanted: &Variable) -> bool {
        self.variables().any(|variable| variable == wanted)
    }

    /// Checks the placeholders that have values before there is a resource.
    pub fn check_known(&self, values: &Values<'_>) -> Result<(), Invalid> {
        self.path.known_early().iter().try_for_each(|path| path.url(values).map(drop))?;
        self.headers
            .iter()
            .filter_map(|(_, value)| value.known_early())
            .try_for_each(|value| value.header(values).map(drop))?;
        let in_body = self.body.iter().flat_map(Body::templates).filter_map(Template::known_early);
        in_body.map(Body::Text).try_for_each(|text| text.fill(values, Missing::Refused).map(drop))
    }

    /// What its codec encodes.
    pub fn content<'a>(&self, values: &Values<'a>) -> Result<Cow<'a, Json>, Invalid> {
        let missing = if self.purpose.writes() && self.purpose != Purpose::Token {
            Missing::LeftOut
        } else {
            Missing::Refused
        };
        Ok(match (&self.body, self.codec) {
            (Some(Body::Text(document)), Some(Codec::Xml)) => Cow::Owned(Json::String(document.xml(values)?)),
            (Some(body), _) => Cow::Owned(body.fill(values, missing)?),
            (None, _) => Cow::Borrowed(values.payload),
        })
    }

    /// `base_url` has no closing slash, unless the path is empty.
    pub fn url(&self, base_url: &str, values: &Values<'_>) -> Result<Url, Invalid> {
        if let Some(address) = self.path.address_at(base_url, values) {
            return address;
        }
        let url = Url::parse(&[base_url, &self.path.url(values)?].concat()).ok();
        url.filter(|url| url.as_str().len() <= MAX_URL_BYTES)
            .ok_or_else(|| Invalid::new("params", format!("make a URL longer than {MAX_URL_BYTES} bytes")))
    }

    /// Fills the placeholders.
    pub fn request(self: &Arc<Self>, base_url: &str, values: &Values<'_>) -> Result<Request, Invalid> {
        let content = self.content(values)?;
        let body = self.codec.map(|codec| codec.encode(&content)).transpose()?;
        let headers = HeaderMap::with_capacity(self.headers.len() + 2);
        let mut request = Request {
            endpoint: self.clone(),
            url: self.url(base_url, values)?,
            headers,
            tree: (self.purpose == Purpose::Lookup && body.is_some()).then(|| content.into_owned()),
            // Only a body can be kept back at the deadline, so a write has one even if it is empty.
            body: body.map(Bytes::from).or(self.purpose.writes().then(Bytes::new)),
            transfer: None,
            is_anonymous: false,
            is_redirected: false,
            shows_content: false,
        };
        for (name, value) in &self.headers {
            request.set_header(name, value.header(values)?)?;
        }
        Ok(request)
    }
}

impl Request {
    pub fn set_header(&mut self, name: &HeaderName, value: String) -> Result<(), Invalid> {
        let value = HeaderValue::try_from(value)
            .map_err(|_| Invalid::new("params", format!("do not fit the header {name}")))?;
        self.headers.insert(name, value);
        Ok(())
    }

    pub fn add_query(&mut self, name: &str, value: &str) {
        let [name, value] = [name, value].map(|text| utf8_percent_encode(text, UNRESERVED));
        let earlier = self.url.query().map(|query| format!("{query}&")).unwrap_or_default();
        self.url.set_query(Some(&format!("{earlier}{name}={value}")));
    }

    /// Sets a cursor or a filter, in place of any earlier value.
    pub fn with(mut self, slot: &Slot, value: Json) -> Result<Self, Invalid> {
        match slot {
            Slot::Param(name) => set_param(&mut self.url, name, value.scalar().unwrap_or_default()),
            Slot::Body(pointer) => {
                let tree = self.tree.get_or_insert(Json::Null);
                *tree.slot(pointer).ok_or_else(|| {
                    Invalid::new("the lookup's body", format!("has no place at {}", &**pointer))
                })? = value;
                self.body = Some(self.endpoint.codec.unwrap_or_default().encode(tree)?.into());
            }
        }
        Ok(self)
    }

    /// Of a URL that the provider named, only the server.
    pub fn shown_url(&self) -> Url {
        self.url.join("/").ok().filter(|_| self.is_redirected).unwrap_or_else(|| self.url.clone())
    }

    /// The body for a person to read.
    pub fn shown_body(&self) -> String {
        match &self.transfer {
            Some(Transfer { direction: Direction::Up(upload), .. }) => upload.describe(),
            _ => String::from_utf8_lossy(self.body.as_deref().unwrap_or_default()).into_owned(),
        }
    }

    /// Its URL holds part of the payload or may grant access, so it stays out of spans and logs.
    pub fn is_url_private(&self) -> bool {
        self.is_redirected
            || self.shows_content
            || self.endpoint.path.variables().any(Variable::is_content)
            || self.endpoint.path.address().is_some()
    }
}
