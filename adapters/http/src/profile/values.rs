//! The small values of the profile language.

use pubtx_contract::{Invalid, Json};
use serde::Deserialize;

use crate::template::{Template, Values};

/// An RFC 6901 JSON pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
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

/// A TOML value as JSON.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "toml::Value")]
pub(crate) struct Literal(pub Json);

impl From<toml::Value> for Literal {
    fn from(value: toml::Value) -> Self {
        let inner = |value| Self::from(value).0;
        Self(match value {
            toml::Value::String(text) => Json::String(text),
            toml::Value::Boolean(value) => Json::Bool(value),
            toml::Value::Integer(number) => Json::Number(number.to_string()),
            toml::Value::Float(number) if number.is_finite() => Json::Number(format!("{number:?}")),
            toml::Value::Float(_) => Json::Null,
            toml::Value::Datetime(datetime) => Json::String(datetime.to_string()),
            toml::Value::Array(items) => Json::Array(items.into_iter().map(inner).collect()),
            toml::Value::Table(table) => {
                Json::Object(table.into_iter().map(|(key, value)| (key, inner(value))).collect())
            }
        })
    }
}

impl Literal {
    /// In a condition, an array means any one of its items.
    pub fn choices(&self) -> &[Json] {
        match &self.0 {
            Json::Array(items) => items,
            one => std::slice::from_ref(one),
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = Result<Template, String>> {
        self.choices().iter().filter_map(|choice| match choice {
            Json::String(text) => Some(Template::try_from(text.clone())),
            _ => None,
        })
    }

    /// Fills the placeholders of a string, or of an array's strings.
    pub fn fill(&self, values: &Values<'_>) -> Result<Self, Invalid> {
        let fill = |choice: &Json| match choice {
            Json::String(text) if text.contains(['{', '}']) => {
                let template =
                    Template::try_from(text.clone()).map_err(|problem| Invalid::new("operation", problem))?;
                template.text(values).map(Json::String)
            }
            other => Ok(other.clone()),
        };
        Ok(Self(match &self.0 {
            Json::Array(items) => Json::Array(items.iter().map(fill).collect::<Result<_, _>>()?),
            one => fill(one)?,
        }))
    }
}

/// Where a response names a resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) enum IdSource {
    /// One part, or several that are joined by colons.
    Parts(Vec<IdPart>),
    /// The last path segment of the URL in this header.
    Header(String),
}

#[derive(Clone, Debug)]
pub(crate) enum IdPart {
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
        // An id made only of what we already know would pass its check against any response.
        parts
            .iter()
            .any(|part| matches!(part, IdPart::Body(_)))
            .then_some(Self::Parts(parts))
            .ok_or_else(forms)
    }
}

impl IdSource {
    pub fn in_body(&self, body: &Json, values: &Values<'_>) -> Option<String> {
        let Self::Parts(parts) = self else { return None };
        let text = |part: &IdPart| match part {
            IdPart::Body(pointer) => body.at(pointer)?.scalar().map(str::to_owned),
            IdPart::Known(template) => template.text(values).ok(),
        };
        let escaped = |part| {
            text(part)
                .filter(|text| !text.is_empty())
                .map(|text| text.replace('%', "%25").replace(':', "%3A"))
        };
        match parts.as_slice() {
            [one] => text(one),
            several => Some(several.iter().map(escaped).collect::<Option<Vec<_>>>()?.join(":")),
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let parts = if let Self::Parts(parts) = self { parts.as_slice() } else { &[] };
        parts.iter().filter_map(|part| if let IdPart::Known(template) = part { Some(template) } else { None })
    }
}
