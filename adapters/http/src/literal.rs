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
    pub fn allows(&self, value: &Json) -> bool {
        let choices = if let Json::Array(items) = &self.0 { items } else { std::slice::from_ref(&self.0) };
        choices.iter().any(|choice| match (choice, value) {
            (Json::Number(choice), Json::Number(value)) => crate::number::are_equal(choice, value),
            _ => choice == value,
        })
    }
}

pubtx_config::schema_of!(Literal, { "description": "Any value" });
