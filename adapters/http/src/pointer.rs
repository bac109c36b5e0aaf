//! Places in a JSON document or a request.

use schemars::JsonSchema;
use serde::Deserialize;

/// # Pointer
///
/// An RFC 6901 JSON pointer: `"/user/login"`, `"/items/0"`, or `""` for the whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Pointer(String);

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || text.starts_with('/') {
            Ok(Self(text))
        } else {
            Err(format!("{text:?} is not a JSON pointer; write it like \"/{}\"", text.replace('.', "/")))
        }
    }
}

impl std::ops::Deref for Pointer {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub(crate) fn is_within(pointer: &str, outer: &str) -> bool {
    pointer.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Where a cursor or a filter goes in a request.
#[derive(Clone, Debug)]
pub(crate) enum Slot {
    Param(String),
    Body(Pointer),
}
