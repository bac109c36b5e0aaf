//! A place in the profile's file, and the checks that name it when they fail.

use std::collections::BTreeMap;
use std::fmt::Display;

use http::{HeaderName, HeaderValue};
use pubtx_config::{FileError, TomlFile};

use crate::profile::rules::Condition;
use crate::profile::values::{Constant, Literal, Pointer};
use crate::profile::written;
use crate::template::Template;

pub(super) type Compiled<T = ()> = Result<T, FileError>;

#[derive(Clone)]
pub(super) struct Place<'a> {
    file: &'a TomlFile,
    keys: Vec<String>,
}

impl<'a> Place<'a> {
    pub fn root(file: &'a TomlFile) -> Self {
        Self { file, keys: Vec::new() }
    }

    pub fn key(&self, key: impl ToString) -> Self {
        Self { file: self.file, keys: [&self.keys[..], &[key.to_string()]].concat() }
    }

    /// `fix` says how to mend it.
    pub fn error(&self, fix: impl Display) -> FileError {
        self.file.error_at(&self.keys.iter().map(String::as_str).collect::<Vec<_>>(), fix)
    }

    pub fn require(&self, holds: bool, fix: impl Display) -> Compiled {
        if holds { Ok(()) } else { Err(self.error(fix)) }
    }

    /// The one choice that is set.
    pub fn one_of<T, const N: usize>(&self, choices: [Option<T>; N], names: &str) -> Compiled<T> {
        let mut set = choices.into_iter().flatten();
        set.next()
            .filter(|_| set.next().is_none())
            .ok_or_else(|| self.error(format!("set exactly one of {names}")))
    }

    pub fn header(&self, name: &str, value: Option<&Template>) -> Compiled<HeaderName> {
        let parsed =
            HeaderName::try_from(name).map_err(|_| self.error(format!("{name:?} is not a header name")))?;
        let is_reserved = ["host", "content-length", "transfer-encoding"].contains(&parsed.as_str());
        self.require(!is_reserved, format!("pubtx sets {name} itself; remove it"))?;
        let is_text = value.is_none_or(|value| HeaderValue::try_from(value.source()).is_ok());
        self.require(is_text, "a header is one line of text").map(|()| parsed)
    }

    pub fn path(&self, path: &Template) -> Compiled {
        self.require(
            (path.source().is_empty() || path.source().starts_with('/')) && !path.source().contains('#'),
            "a path starts with / and has no #; the host is the provider's base_url",
        )
    }

    pub fn constants(&self, written: &BTreeMap<Pointer, Literal>) -> Compiled<Vec<(Pointer, Constant)>> {
        let each = written.iter().map(|(pointer, literal)| Ok((pointer.clone(), literal.try_into()?)));
        each.collect::<Result<_, String>>().map_err(|problem| self.error(problem))
    }

    /// What a rule matches, whatever it means.
    pub fn matching(&self, rule: &written::Rule) -> Compiled<Condition> {
        let written::Rule { status, header, body, contains, null, present, .. } = rule.clone();
        let condition = Condition { status, header, body, contains, null, present };
        let names_something = !condition.status.is_empty() || condition.looks_past_status();
        self.require(
            names_something,
            "it would match every response; add status, header, body, contains, null or present",
        )
        .map(|()| condition)
    }

    pub fn condition(&self, rule: &written::Rule) -> Compiled<Condition> {
        self.require(rule.means.is_none(), "only a create's rules have `means`; remove it")?;
        self.matching(rule)
    }

    pub fn optional_condition(&self, rule: Option<&written::Rule>) -> Compiled<Option<Condition>> {
        rule.map(|rule| self.condition(rule)).transpose()
    }
}
