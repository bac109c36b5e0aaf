//! A TOML file whose errors name the file, the line and the cause.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {cause}", .line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct FileError {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

#[derive(Clone, Debug)]
pub struct TomlFile {
    name: String,
    text: String,
}

impl TomlFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        // Or a multi-line string would differ by the system that the file was saved on.
        Self { name: name.into(), text: text.into().replace("\r\n", "\n") }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        let file = path.display().to_string();
        match crate::read_text(path) {
            Ok(text) => Ok(Self::new(file, text)),
            Err(error) => Err(FileError { file, line: None, cause: format!("cannot be read: {error}") }),
        }
    }

    /// The error quotes no line and no misplaced text, since that could be a secret in the wrong place.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error.message();
            // serde gives its errors no kind, and this is the one that quotes the value.
            let unquoted =
                message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected"));
            let cause = unquoted
                .map_or(message.into(), |(_, wanted)| format!("invalid type: string, expected{wanted}"));
            let mut error = self.error(error.span().map(|span| span.start), &cause);
            if let Some(code) = error.line.and_then(|line| self.odd_space_on(line)) {
                error.cause += &format!(" (the line has U+{code:04X}, which is not a plain space)");
            }
            error
        })
    }

    /// Text pasted from a web page brings these, and no editor shows them.
    fn odd_space_on(&self, line: usize) -> Option<u32> {
        let is_odd = |letter: &char| *letter == '\u{200b}' || letter.is_whitespace() && !letter.is_ascii();
        self.text.lines().nth(line - 1)?.chars().find(is_odd).map(u32::from)
    }

    /// An error at a key, or at the nearest table above it that the file has. An array's items go by number.
    pub fn error_at(&self, keys: &[&str], cause: impl Display) -> FileError {
        let root = DeTable::parse(&self.text).map(|root| DeValue::Table(root.into_inner())).ok();
        let (mut value, mut offset) = (root.as_ref(), None);
        for key in keys {
            let inner = match value {
                Some(DeValue::Table(table)) => table.get(*key),
                Some(DeValue::Array(items)) => key.parse().ok().and_then(|index: usize| items.get(index)),
                _ => None,
            };
            offset = inner.map(|inner| inner.span().start).or(offset);
            value = inner.map(toml::Spanned::get_ref);
        }
        self.error(offset, &format!("{}: {cause}", keys.join(".")))
    }

    fn error(&self, offset: Option<usize>, cause: &str) -> FileError {
        let line =
            offset.map(|offset| self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1);
        FileError { file: self.name.clone(), line, cause: cause.to_owned() }
    }
}
