//! How a payload is written into a request's body.

use pubtx_contract::{Invalid, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use url::form_urlencoded::Serializer;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Codec {
    #[default]
    Json,
    Form,
    /// A part for each field of the payload, and one for each file.
    Multipart,
    /// The body is the one file.
    Raw,
    /// The profile's `body` is a document with placeholders.
    Xml,
}

/// The form of a provider's answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answers {
    #[default]
    Json,
    Xml,
    /// A success is its headers, by their names in lower case.
    Headers,
}

fn invalid(problem: String) -> Invalid {
    Invalid::new("payload", problem)
}

impl Codec {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Form => "application/x-www-form-urlencoded",
            Self::Multipart => "multipart/form-data",
            Self::Raw => "application/octet-stream",
            Self::Xml => "application/xml",
        }
    }

    pub fn carries_files(self) -> bool {
        matches!(self, Self::Multipart | Self::Raw)
    }

    /// Where files are carried, this stands for the payload in the request's fingerprint and is not sent.
    pub fn encode(self, payload: &Json) -> Result<String, Invalid> {
        match self {
            Self::Json | Self::Multipart | Self::Raw => Ok(payload.canonical()),
            Self::Xml => Ok(payload.scalar().unwrap_or_default().to_owned()),
            Self::Form => Ok(Serializer::new(String::new()).extend_pairs(form_fields(payload)?).finish()),
        }
    }
}

pub(crate) fn form_fields(payload: &Json) -> Result<Vec<(String, String)>, Invalid> {
    if !matches!(payload, Json::Object(_)) {
        return Err(invalid("is sent as a form, so it must be an object".into()));
    }
    let mut form = Form { fields: Vec::new(), room: MAX_FORM_TEXT };
    form.add("", payload).map(|()| form.fields)
}

/// A form repeats a parent's name for each child, so it can be far larger than its JSON.
const MAX_FORM_TEXT: usize = 4 << 20;

struct Form {
    fields: Vec<(String, String)>,
    room: usize,
}

impl Form {
    /// Nested values become `outer[inner]` and `list[0]`.
    fn add(&mut self, name: &str, value: &Json) -> Result<(), Invalid> {
        let too_large = || invalid("is larger than 4 MiB as a form".into());
        self.room =
            self.room.checked_sub(name.len() + value.scalar().map_or(0, str::len)).ok_or_else(too_large)?;
        let inner = |part: &str| if name.is_empty() { part.to_owned() } else { format!("{name}[{part}]") };
        let text = match value {
            Json::Object(members) => {
                return members.iter().try_for_each(|(part, value)| {
                    if part.is_empty() || part.contains(['[', ']']) {
                        return Err(invalid(
                            "is sent as a form, so its keys cannot be empty or hold [ or ]".into(),
                        ));
                    }
                    self.add(&inner(part), value)
                });
            }
            Json::Array(items) => {
                return items
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, item)| self.add(&inner(&index.to_string()), item));
            }
            Json::String(text) | Json::Number(text) => text,
            Json::Bool(true) => "true",
            Json::Bool(false) => "false",
            Json::Null => "",
        };
        self.fields.push((name.to_owned(), text.to_owned()));
        Ok(())
    }
}
