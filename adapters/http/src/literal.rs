//! A value as a profile writes it.

use pubtx_contract::Json;
use serde::Deserialize;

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
}

pubtx_config::schema_of!(Literal, { "description": "Any value" });
