//! Takes secrets out of what a provider says.

use std::borrow::Cow;

use percent_encoding::utf8_percent_encode;
use pubtx_contract::Json;
use secrecy::{ExposeSecret, SecretString};

use crate::template::UNRESERVED;

/// Anything shorter is no secret, and would match by chance.
const MIN_SCRUBBED_LENGTH: usize = 4;
pub(crate) const MASK: &str = "[secret]";

/// Every spelling in which a provider could echo a credential.
#[derive(Clone, Default)]
pub(crate) struct Scrubber(Vec<SecretString>);

impl Scrubber {
    pub fn add(&mut self, secret: &str) {
        if secret.len() < MIN_SCRUBBED_LENGTH {
            return;
        }
        self.0.push(secret.into());
        if !secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            let quoted = Json::String(secret.to_owned()).canonical();
            let escaped = &quoted[1..quoted.len() - 1];
            let encoded = utf8_percent_encode(secret, UNRESERVED).to_string();
            self.0.extend([
                escaped.into(),
                escaped.replace('/', "\\/").into(),
                encoded.into(),
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>().into(),
            ]);
        }
    }

    pub fn include(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn finds(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret.expose_secret()))
    }

    pub fn clean(&self, text: &str) -> String {
        self.cleaned(text).into_owned()
    }

    pub fn cleaned<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.iter().map(SecretString::expose_secret).fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASK).into() } else { text }
        })
    }

    /// JSON and XML can spell any character as an escape, which only the parsed form undoes.
    pub fn clean_body(&self, text: &str, parsed: Option<&Json>) -> String {
        let canonical =
            parsed.filter(|_| memchr::memchr2(b'\\', b'&', text.as_bytes()).is_some()).map(Json::canonical);
        self.clean(canonical.as_deref().filter(|canonical| self.finds(canonical)).unwrap_or(text))
    }
}
