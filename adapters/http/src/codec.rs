//! How a payload is written into a request's body.

use pubtx_contract::{Invalid, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use url::form_urlencoded::Serializer;

/// # Encoding
///
/// How a request's body is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Codec {
    /// Canonical JSON.
    #[default]
    Json,
    /// A form, as in `outer[inner]=…&list[0]=…`. Null is sent as an empty value.
    Form,
    /// A part for each field of the payload, named as in a form, and then a part for each file under its name
    /// in `files`. This is for a create only.
    Multipart,
    /// The one file, with its media type as `Content-Type`. The payload is not sent, so a key or marker has
    /// to travel in the path or a header. This is for a create only.
    Raw,
    /// The `body` is the text of a well-formed document, with placeholders. The `Content-Type` is
    /// `application/xml`, unless the request's `headers` give another. The caller's payload is still JSON,
    /// and must have every value that the document names. `next.body` and `floor.body` cannot point into a
    /// document.
    Xml,
}

/// # Answer format
///
/// The form of a provider's answers.
///
/// XML is read as JSON, so pointers, conditions and comparisons work as usual:
///
/// - `<Note><Id>7</Id></Note>` is `{"Note": {"Id": "7"}}`, so a pointer starts with the root element.
/// - `<Tag>a</Tag><Tag>b</Tag>` is `"Tag": ["a", "b"]`, and `<Text/>` is `"Text": ""`.
/// - `<Text lang="en">Hi</Text>` is `"Text": {"@lang": "en", "#text": "Hi"}`.
/// - Prefixes, `xmlns` attributes and whitespace between elements are dropped. CDATA and character references
///   are decoded.
/// - Every value is a string. Write `"404"` in a condition, and compare a sent number with `stringify`.
///
/// XML cannot tell a list of one from its item, so `"/Tags/Tag/0"` finds nothing if there is one tag. Only
/// `lookup.items` takes one element for a list of one, and no element for an empty list if the parent is
/// there. The scan is inconclusive if that parent instead holds a repeated element or one that shows an id,
/// or if the document has a usual sign of an error, such as an `Error` element. Give any other error that
/// comes with a 200 as `lookup.incomplete`.
///
/// An unreadable body never counts as absence or failure. In a create, no condition on the body matches, but
/// the status and headers still count. In a lookup, one unreadable item makes the whole scan inconclusive,
/// whoever wrote it. A read-back is read again, and then held as UNVERIFIED.
///
/// A gzip or deflate answer is decoded. One that is over 8 MiB once decoded counts as no answer. An account
/// reads at most 16 answers over 32 KiB at once, and 2 over 1 MiB. For a replica the limits are 96 and 12.
/// The others wait, within their timeouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answers {
    /// JSON in UTF-8. It is unreadable if it repeats an object key, holds a lone surrogate, or is nested more
    /// than 128 deep.
    #[default]
    Json,
    /// XML in UTF-8. It is unreadable if it is malformed or cut off, has a DTD, or is HTML.
    Xml,
    /// A 2xx is read as an object of its headers, by their names in lower case, such as `"/etag"`. Values are
    /// strings, a repeated header is joined by `, `, and `Set-Cookie` is left out. An error is still read
    /// from its body.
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
