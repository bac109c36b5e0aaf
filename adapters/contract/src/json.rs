//! JSON that keeps every digit of a number, and its canonical text.

use std::fmt;

use litemap::LiteMap;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

/// How many arrays and objects may be nested.
pub const MAX_DEPTH: usize = 64;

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
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        Self::from_raw(serde_json::from_str(text)?, MAX_DEPTH)
    }

    /// With room for the envelope around a payload, and for a byte-order mark.
    pub fn parse_response(text: &str) -> Result<Self, JsonError> {
        Self::from_raw(serde_json::from_str(text.trim_start_matches('\u{feff}'))?, 2 * MAX_DEPTH)
    }

    fn from_raw(raw: &RawValue, levels_left: usize) -> Result<Self, JsonError> {
        let text = raw.get();
        let inner = |raw| Self::from_raw(raw, levels_left - 1);
        Ok(match text.as_bytes().first() {
            Some(b'{' | b'[') if levels_left == 0 => return Err(JsonError::TooDeep),
            Some(b'{') => {
                let mut members = serde_json::Deserializer::from_str(text).deserialize_map(Members)?;
                members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
                let mut object = LiteMap::with_capacity(members.len());
                for (key, value) in members {
                    if let Some((repeated, _)) = object.try_append(key, inner(value)?) {
                        return Err(JsonError::RepeatedKey(repeated.chars().take(64).collect()));
                    }
                }
                Self::Object(object)
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                let mut array = Vec::with_capacity(items.len());
                for item in items {
                    array.push(inner(item)?);
                }
                Self::Array(array)
            }
            Some(b'"') => Self::String(serde_json::from_str(text)?),
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'n') => Self::Null,
            _ => Self::Number(text.to_owned()),
        })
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
            Self::Object(members) => members.get(&token),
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
                Self::Object(members) => Some(members.entry(token).or_insert(Self::Null)),
                Self::Array(items) => items.get_mut(token.parse::<usize>().ok()?),
                _ => None,
            }
        })
    }

    /// A string's content or a number's digits, as ids and account names come in both forms.
    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Number(text) => Some(text),
            _ => None,
        }
    }
}

fn tokens(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~"))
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

/// Reads an object as a list, so that a repeated key shows.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
