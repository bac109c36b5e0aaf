//! The small values of the profile language.

use pubtx_contract::{Invalid, Json};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use crate::literal::Literal;
pub(crate) use crate::pointer::Pointer;
use crate::template::{Template, Values};

/// A value of the profile whose strings may have placeholders.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
    Plain(Json),
    Text(Template),
    List(Vec<Self>),
}

impl TryFrom<&Literal> for Constant {
    type Error = String;

    fn try_from(literal: &Literal) -> Result<Self, String> {
        let one = |value: &Json| match value {
            Json::String(text) => Template::try_from(text.clone()).map(Self::Text),
            other => Ok(Self::Plain(other.clone())),
        };
        match &literal.0 {
            Json::Array(items) => items.iter().map(one).collect::<Result<_, _>>().map(Self::List),
            value => one(value),
        }
    }
}

impl Constant {
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Plain(_) => Vec::new(),
            Self::Text(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
        }
    }

    pub fn fill(&self, values: &Values<'_>) -> Result<Literal, Invalid> {
        Ok(Literal(match self {
            Self::Plain(value) => value.clone(),
            Self::Text(template) => Json::String(template.text(values)?),
            Self::List(items) => Json::Array(
                items.iter().map(|item| Ok(item.fill(values)?.0)).collect::<Result<_, Invalid>>()?,
            ),
        }))
    }
}

/// # Default
///
/// A value that pubtx works out for a payload that lacks it.
///
/// - `"{time}"` is the start of the first attempt, in RFC 3339. A resend has the same.
/// - `"{facets./POINTER}"` is the AT Protocol's facets for that text: hashtags, mentions, and links that
///   start with `http://` or `https://`. A mention's handle is looked up once for each intent and process,
///   and stays text if nobody has it.
///
/// Defaults are not compared, are no part of the intent's identity, and are not shown by `--dry-run`. With a
/// `key` they need `unique` too, since a replay could differ.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) enum DefaultValue {
    Time,
    /// The AT Protocol's links, hashtags and mentions in the text at this pointer.
    Facets(Pointer),
}

impl TryFrom<String> for DefaultValue {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix("{facets.").and_then(|rest| rest.strip_suffix('}')) {
            Some(pointer) => pointer.to_owned().try_into().map(Self::Facets),
            None if text == "{time}" => Ok(Self::Time),
            None => {
                Err("a default is \"{time}\" or \"{facets./POINTER}\"; put other values in `fields`".into())
            }
        }
    }
}

/// Where a response names a resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) enum IdSource {
    Body(IdParts),
    /// The last path segment of the URL in this header.
    Header(String),
}

/// One part, or several that are joined by colons.
#[derive(Clone, Debug)]
pub(crate) struct IdParts(Vec<IdPart>);

#[derive(Clone, Debug)]
enum IdPart {
    Body(Pointer),
    Known(Template),
}

impl TryFrom<toml::Value> for IdSource {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let forms = || {
            "an id is a pointer like \"/id\", a list of pointers and placeholders, or { header = \"Location\" }".to_owned()
        };
        let part = |value: &toml::Value| match value.as_str().ok_or_else(forms)? {
            text if text.starts_with('{') => Template::try_from(text.to_owned()).map(IdPart::Known),
            text => Pointer::try_from(text.to_owned()).map(IdPart::Body),
        };
        let parts: Vec<_> = match &value {
            toml::Value::Table(table) => {
                let header = table.get("header").and_then(toml::Value::as_str).filter(|_| table.len() == 1);
                return header.map(|header| Self::Header(header.to_owned())).ok_or_else(forms);
            }
            toml::Value::Array(items) => items.iter().map(part).collect::<Result<_, _>>()?,
            one => vec![part(one)?],
        };
        (!parts.is_empty()).then_some(Self::Body(IdParts(parts))).ok_or_else(forms)
    }
}

impl IdParts {
    /// It is made only of placeholders, so the client has chosen it.
    pub fn is_chosen(&self) -> bool {
        self.0.iter().all(|part| matches!(part, IdPart::Known(_)))
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.0
            .iter()
            .filter_map(|part| if let IdPart::Known(template) = part { Some(template) } else { None })
    }

    /// For each part, where a response shows it. `None` for one that is known beforehand.
    pub fn pointers(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(|part| if let IdPart::Body(pointer) = part { Some(&**pointer) } else { None })
    }

    pub fn known(&self, place: usize) -> Option<&Template> {
        if let IdPart::Known(template) = self.0.get(place)? { Some(template) } else { None }
    }

    pub fn find(&self, body: &Json, values: &Values<'_>) -> Option<String> {
        let text = |part: &IdPart| match part {
            IdPart::Body(pointer) => body.at(pointer)?.scalar().map(str::to_owned),
            IdPart::Known(template) => template.text(values).ok(),
        };
        let escaped = |part| {
            text(part)
                .filter(|text| !text.is_empty())
                .map(|text| text.replace('%', "%25").replace(':', "%3A"))
        };
        match self.0.as_slice() {
            [one] => text(one),
            several => Some(several.iter().map(escaped).collect::<Option<Vec<_>>>()?.join(":")),
        }
    }
}

impl IdSource {
    pub fn chosen(&self) -> Option<&IdParts> {
        self.in_body().filter(|parts| parts.is_chosen())
    }

    pub fn in_body(&self) -> Option<&IdParts> {
        if let Self::Body(parts) = self { Some(parts) } else { None }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.in_body().into_iter().flat_map(IdParts::templates)
    }
}

/// Where an operation's output comes from.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) enum Output {
    At(Pointer),
    /// An address that the resource does not show, made of what it does.
    Url(Template),
}

impl TryFrom<String> for Output {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.starts_with("https://") || text.starts_with("http://") {
            text.try_into().map(Self::Url)
        } else {
            text.try_into().map(Self::At)
        }
    }
}

pubtx_config::schema_of!(IdSource, {
    "title": "Id",
    "description": "Where an answer names a resource. It has one of four forms:\n\
        - A pointer, such as `\"/id\"`, takes the string or number there. A number keeps every digit.\n\
        - A list, such as `[\"{params.channel}\", \"/ts\"]`, joins its parts with `:`. Requests use them as \
          `{id.0}` and `{id.1}`.\n\
        - Placeholders alone, such as `\"{key}\"` or `\"{params.name}\"`, are an id that the client chooses. This \
          needs `unique`, since such an id would pass against any answer.\n\
        - `{ header = \"Location\" }` takes the last path segment of that URL, which must keep the provider's \
          origin. This form is not for reads.\n\n\
        A value is not taken as an id if it is empty, `.` or `..`, is longer than 1,024 bytes, or holds a control \
        character or the secret.",
    "type": ["string", "array", "object"],
    "items": { "type": "string" },
    "properties": { "header": { "description": "The header that has the resource's URL.", "type": "string" } },
    "additionalProperties": false
});
