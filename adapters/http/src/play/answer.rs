//! Answers that meet a profile's conditions.

use bytes::Bytes;
use pubtx_contract::{Class, Json, Object};

use super::tree::put;
use crate::profile::{Condition, Rule};

#[derive(Clone, Debug)]
pub struct MockResponse {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub json: Json,
    /// In place of the JSON.
    pub file: Option<Bytes>,
}

impl MockResponse {
    pub(super) fn ok() -> Self {
        Self { status: 200, headers: Vec::new(), json: Json::Object(Object::new()), file: None }
    }

    pub(super) fn error(status: u16, message: &str) -> Self {
        Self { status, ..Self::ok() }.with("/message", Json::String(message.to_owned()))
    }

    pub(super) fn not_found() -> Self {
        Self::error(404, "not found")
    }

    pub(super) fn file(bytes: Bytes) -> Self {
        Self { file: Some(bytes), ..Self::ok() }
    }

    pub(super) fn with(mut self, pointer: &str, value: Json) -> Self {
        put(&mut self.json, pointer, value);
        self
    }

    pub(super) fn with_header(mut self, name: &str, value: String) -> Self {
        self.headers.push((name.to_owned(), value));
        self
    }

    /// Gives `other` this one's status, headers and members, unless `other` is a list.
    pub(super) fn merged_into(self, mut other: Self) -> Self {
        if matches!(other.json, Json::Object(_)) {
            other.json.merge(&self.json);
        }
        Self { json: other.json, ..self }
    }

    pub(super) fn meeting<'a>(mut self, conditions: impl IntoIterator<Item = &'a Condition>) -> Self {
        for condition in conditions {
            self.status = condition.status.first().copied().unwrap_or(self.status);
            let headers =
                condition.header.iter().map(|(name, value)| (name.clone(), value.replace('*', "1")));
            self.headers.extend(headers);
            let values = (condition.body.iter().map(|(place, value)| (place, first_choice(&value.0))))
                .chain(condition.contains.iter().map(|(place, text)| (place, Json::String(text.clone()))))
                .chain(condition.present.iter().map(|place| (place, Json::String("mock".into()))))
                .chain(condition.null.iter().map(|place| (place, Json::Null)));
            for (place, value) in values {
                put(&mut self.json, place, value);
            }
        }
        self
    }
}

/// In a condition, a list means any one of its items.
pub(super) fn first_choice(value: &Json) -> Json {
    if let Json::Array(choices) = value { choices.first().unwrap_or(value) } else { value }.clone()
}

/// `status` is for a condition that names none.
pub(super) fn matching(condition: &Condition, status: u16) -> MockResponse {
    MockResponse::error(status, "as the profile describes it").meeting([condition])
}

pub(super) fn success(rules: &[Rule]) -> MockResponse {
    MockResponse::ok().meeting(rules.iter().find(|rule| rule.means == Class::Accepted).map(|rule| &rule.when))
}

/// A provider whose success is told by its body has its refusals there too.
pub(super) fn meaning(rules: &[Rule], class: Class) -> Option<MockResponse> {
    let is_told_by_body =
        rules.iter().any(|rule| rule.means == Class::Accepted && rule.when.looks_past_status());
    let of_class = rules.iter().filter(|rule| rule.means == class);
    // The plainest, since a rate limit's details can ask for a long wait.
    let rule = of_class.min_by_key(|rule| rule.when.looks_past_status())?;
    Some(matching(&rule.when, if is_told_by_body { 200 } else { 400 }))
}
