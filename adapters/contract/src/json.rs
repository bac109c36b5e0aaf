//! JSON that keeps every digit of a number, and its canonical text.

use std::borrow::Cow;

use litemap::LiteMap;
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

/// How many arrays and objects may be nested.
pub const MAX_DEPTH: usize = 64;
/// No payload of 1 MiB has more.
const MAX_PAYLOAD_VALUES: usize = 1 << 19;

/// A JSON value. `serde_json::Value` would round large numbers and hide repeated keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Json {
    Null,
    Bool(bool),
    /// The number as it was written.
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(Object),
}

/// A sorted list: a B-tree would take 600 bytes for each `{"":0}` of a payload.
pub type Object = LiteMap<String, Json>;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("repeats the object key {0:?}")]
    RepeatedKey(String),
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("has too many values")]
    TooMany,
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        Tokens::of(text)?.value(MAX_DEPTH)
    }

    /// With room for the envelope around a payload, and for a byte-order mark.
    pub fn parse_response(text: &str) -> Result<Self, JsonError> {
        Tokens::of(text.trim_start_matches('\u{feff}'))?.value(2 * MAX_DEPTH)
    }

    /// A request with at most `most` values around its payloads, which are the members `payload` of the objects that are
    /// `depth` deep. Each becomes its canonical text as soon as it is read, since a tree takes sixteen times as much.
    pub fn parse_request(text: &str, depth: Option<usize>, most: usize) -> Result<Self, JsonError> {
        let payloads_at = depth.map(|depth| (2 * MAX_DEPTH).saturating_sub(depth));
        Tokens { room: most, payloads_at, ..Tokens::of(text.trim_start_matches('\u{feff}'))? }
            .value(2 * MAX_DEPTH)
    }

    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// Keys sorted by their UTF-8 bytes, no whitespace, minimal escapes, numbers digit for digit.
    /// Payload hashes rest on this form, so it is permanent.
    pub fn canonical(&self) -> String {
        // Only a `Number` built by hand from other text can fail, and that is no JSON at all.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// The value at an RFC 6901 pointer.
    pub fn at(&self, pointer: &str) -> Option<&Self> {
        tokens(pointer).try_fold(self, |value, token| match value {
            Self::Object(members) => members.get(&*token),
            Self::Array(items) => items.get(token.parse::<usize>().ok()?),
            _ => None,
        })
    }

    /// The place for a pointer, made `null` along with any objects above it if it is missing.
    /// `None` if something other than an object is in the way.
    pub fn slot(&mut self, pointer: &str) -> Option<&mut Self> {
        tokens(pointer).try_fold(self, |value, token| {
            if *value == Self::Null {
                *value = Self::Object(LiteMap::new());
            }
            match value {
                Self::Object(members) => Some(members.entry(token.into_owned()).or_insert(Self::Null)),
                Self::Array(items) => items.get_mut(token.parse::<usize>().ok()?),
                _ => None,
            }
        })
    }

    /// Applies an RFC 7386 merge patch.
    pub fn merge(&mut self, patch: &Self) {
        let Self::Object(changes) = patch else { return *self = patch.clone() };
        let mut members = if let Self::Object(members) = std::mem::replace(self, Self::Null) {
            members
        } else {
            Object::new()
        };
        for (name, change) in changes.iter() {
            if *change == Self::Null {
                members.remove(name);
            } else {
                members.entry(name.clone()).or_insert(Self::Null).merge(change);
            }
        }
        *self = Self::Object(members);
    }

    /// The pointer to a member of this name.
    pub fn pointer_to(name: &str) -> String {
        format!("/{}", name.replace('~', "~0").replace('/', "~1"))
    }

    /// A string's content or a number's digits, as ids and account names come in both forms.
    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Number(text) => Some(text),
            _ => None,
        }
    }
}

fn tokens(pointer: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let tokens = pointer.split('/').skip(1);
    tokens.map(|token| {
        if token.contains('~') { token.replace("~1", "/").replace("~0", "~").into() } else { token.into() }
    })
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(digits) => {
                serde_json::from_str::<&RawValue>(digits).map_err(S::Error::custom)?.serialize(serializer)
            }
            Self::String(text) => text.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(members) => serializer.collect_map(members),
        }
    }
}

/// What is left of a text that serde_json has found well-formed. Its own tree builder shows a number's
/// digits only by reading each level again, which makes a deep payload cost its size times its depth.
struct Tokens<'a> {
    rest: &'a str,
    /// For how many more values.
    room: usize,
    /// The levels that are left in an object whose `payload` is kept as text.
    payloads_at: Option<usize>,
}

impl<'a> Tokens<'a> {
    fn of(text: &'a str) -> Result<Self, JsonError> {
        Ok(Self { rest: serde_json::from_str::<&RawValue>(text)?.get(), room: usize::MAX, payloads_at: None })
    }

    /// The first byte of the next token. In a well-formed text, commas and colons say nothing.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        self.rest.bytes().next()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (token, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.rest = rest;
        token
    }

    /// Whether the array or object has another item. If not, its closing bracket is taken.
    fn has_item(&mut self) -> bool {
        let has_item = !matches!(self.peek(), Some(b']' | b'}') | None);
        self.take((!has_item).into());
        has_item
    }

    fn string(&mut self) -> Result<String, JsonError> {
        let inside = self.rest.get(1..).unwrap_or_default();
        if let Some(end) = memchr::memchr2(b'"', b'\\', inside.as_bytes())
            && let Some((text, rest)) = inside.split_at_checked(end)
            && let Some(rest) = rest.strip_prefix('"')
        {
            // It has no escape.
            self.rest = rest;
            return Ok(text.to_owned());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter();
        let text = strings.next().transpose()?.unwrap_or_default();
        self.take(strings.byte_offset());
        Ok(text)
    }

    fn value(&mut self, levels_left: usize) -> Result<Json, JsonError> {
        self.room = self.room.checked_sub(1).ok_or(JsonError::TooMany)?;
        Ok(match self.peek() {
            Some(b'{' | b'[') if levels_left == 0 => return Err(JsonError::TooDeep),
            Some(b'{') => Json::Object(self.object(levels_left - 1)?),
            Some(b'[') => Json::Array(self.array(levels_left - 1)?),
            Some(b'"') => Json::String(self.string()?),
            _ => {
                let is_end = |byte: u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b']' | b'}');
                match self.take(self.rest.bytes().position(is_end).unwrap_or(self.rest.len())) {
                    "null" => Json::Null,
                    "true" => Json::Bool(true),
                    "false" => Json::Bool(false),
                    digits => Json::Number(digits.to_owned()),
                }
            }
        })
    }

    fn payload(&mut self, levels_left: usize) -> Result<Json, JsonError> {
        let outer = std::mem::replace(&mut self.room, MAX_PAYLOAD_VALUES);
        let payload = self.value(levels_left)?;
        self.room = outer;
        Ok(if matches!(payload, Json::String(_) | Json::Null) {
            payload
        } else {
            Json::String(payload.canonical())
        })
    }

    fn array(&mut self, levels_left: usize) -> Result<Vec<Json>, JsonError> {
        let mut items = Vec::new();
        self.take(1);
        while self.has_item() {
            items.push(self.value(levels_left)?);
        }
        items.shrink_to_fit();
        Ok(items)
    }

    fn object(&mut self, levels_left: usize) -> Result<Object, JsonError> {
        let mut members = Vec::new();
        self.take(1);
        while self.has_item() {
            let name = self.string()?;
            let is_payload = self.payloads_at == Some(levels_left) && name == "payload";
            members
                .push((name, if is_payload { self.payload(levels_left)? } else { self.value(levels_left)? }));
        }
        members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        let mut object = LiteMap::with_capacity(members.len());
        for (key, value) in members {
            if let Some((repeated, _)) = object.try_append(key, value) {
                return Err(JsonError::RepeatedKey(repeated.chars().take(64).collect()));
            }
        }
        Ok(object)
    }
}
