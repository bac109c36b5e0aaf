//! `${…}` in a steps file. It is read in one pass, so a value is text and is never expanded again.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::sheet;

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a text, or a table with one of env, file and column, and perhaps a default")]
pub enum Variable {
    Text(String),
    Number(i64),
    From(Origin),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    /// An environment variable.
    env: Option<String>,
    /// A text file, from the steps file's folder.
    file: Option<String>,
    /// A heading of the sheet that `--rows` names.
    column: Option<String>,
    /// For when that is missing or empty, which is otherwise an error.
    default: Option<String>,
}

#[derive(Clone, Default)]
pub struct Value {
    pub text: String,
    pub is_cell: bool,
    /// Why no step may use it. Where it is only `lack`ing, an `if` may.
    fault: Option<String>,
    lack: Option<String>,
}

pub type Values = BTreeMap<String, Value>;

pub enum Piece<'a> {
    Text(&'a str),
    Value(&'a Value),
    Reference { step: &'a str, output: &'a str },
}

/// Text, and what is inside each `${…}`. `$${` stands for `${`.
pub fn split(mut text: &str) -> Vec<Result<&str, &str>> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Ok(before), Ok("${")]);
            text = after;
        } else {
            let end = after.find(['}', '\n']).filter(|end| after[*end..].starts_with('}'));
            parts.extend([Ok(before), Err(end.map_or("", |end| &after[..end]))]);
            text = end.map_or(after, |end| &after[end + 1..]);
        }
    }
    parts.push(Ok(text));
    parts.retain(|part| *part != Ok(""));
    parts
}

impl Value {
    pub fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// By `--var`, whose shell may have had nothing to put in.
    pub fn given(name: &str, text: &str) -> Self {
        Self { lack: text.is_empty().then(|| format!("--var {name} is empty")), ..Self::of(text) }
    }

    fn faulty(cause: String) -> Self {
        Self { fault: Some(cause), ..Self::default() }
    }
}

impl Origin {
    fn value(&self, text: String, lack: impl FnOnce() -> String) -> Value {
        match &self.default {
            _ if !text.trim().is_empty() => Value::of(text),
            Some(default) => Value::of(default),
            None => Value { lack: Some(lack()), ..Value::default() },
        }
    }
}

impl Variable {
    pub fn column(&self) -> Option<&str> {
        if let Self::From(origin) = self { origin.column.as_deref() } else { None }
    }

    /// One whose path may use the others is read after them.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::From(Origin { file: Some(_), .. }))
    }

    /// Of one that is no column. A value that is missing is an error only for a step that uses it.
    pub fn value(&self, name: &str, folder: &Path, earlier: &Values) -> Result<Value, String> {
        let scope = Scope { values: earlier, file_name: None, is_step: &|_| false };
        let origin = match self {
            Self::Text(text) if split(text).iter().any(Result::is_err) => {
                return Err("a value is text, and is not expanded; write $${ for a ${ in it".into());
            }
            Self::Text(text) => return scope.plain(text).map(Value::of),
            Self::Number(number) => return Ok(Value::of(number.to_string())),
            Self::From(origin) => origin,
        };
        match (&origin.env, &origin.file, &origin.column) {
            (Some(variable), None, None) => Ok(match std::env::var(variable) {
                Err(std::env::VarError::NotUnicode(_)) => {
                    Value::faulty(format!("the environment variable {variable} is not UTF-8 text"))
                }
                text => origin.value(text.unwrap_or_default(), || {
                    format!(
                        "the environment variable {variable} is not set, or is empty; set it, or pass --var \
                         {name}=VALUE"
                    )
                }),
            }),
            (None, Some(path), None) => {
                let path = match scope.plain(path) {
                    Ok(path) => folder.join(path),
                    Err(cause) => return Ok(Value::faulty(cause)),
                };
                Ok(match sheet::text_of(&path) {
                    Err(_) if origin.default.is_some() && !path.exists() => {
                        origin.value(String::new(), String::new)
                    }
                    Err(cause) => Value::faulty(format!("{cause:#}")),
                    // Or the text would differ by the system that the file was checked out on.
                    Ok(text) => {
                        origin.value(text.replace("\r\n", "\n"), || format!("{} is empty", path.display()))
                    }
                })
            }
            (None, None, None) => {
                Ok(origin.value(String::new(), || format!("it has no value; pass --var {name}=VALUE")))
            }
            (None, None, Some(_)) => Err("a column needs a sheet; name one with --rows".into()),
            _ => Err("it has only one of env, file and column".into()),
        }
    }

    /// Of a column.
    pub fn value_in(&self, cell: &str) -> Value {
        let Self::From(origin @ Origin { column: Some(heading), .. }) = self else { return Value::default() };
        let value = match sheet::damage(cell) {
            Some(damage) => Value::faulty(format!("the cell {heading:?} {damage}")),
            None => origin.value(cell.to_owned(), || {
                format!(
                    "the cell {heading:?} is empty; fill it in, or give the step an `if` or the variable a \
                     `default`"
                )
            }),
        };
        Value { is_cell: true, ..value }
    }
}

/// What `${…}` can name in one place.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub values: &'a Values,
    pub file_name: Option<&'a Value>,
    pub is_step: &'a dyn Fn(&str) -> bool,
}

impl<'a> Scope<'a> {
    fn piece(&self, inner: &'a str, may_lack: bool) -> Result<Piece<'a>, String> {
        let value = match inner.split_once('.') {
            Some((step, output)) if (self.is_step)(step) => return Ok(Piece::Reference { step, output }),
            Some(("vars", name)) => {
                self.values.get(name).ok_or_else(|| format!("${{{inner}}} is not among the file's [vars]"))?
            }
            Some(("file", "name")) => self
                .file_name
                .ok_or("${file.name} is for the params and payload of a step with one file, glob or list")?,
            Some((step, _)) => {
                return Err(format!("there is no step {step:?}; write $${{ for a ${{ that is only text"));
            }
            None if inner.is_empty() => {
                return Err("a ${ is never closed; write $${ for one that is only text".into());
            }
            None => {
                return Err(format!(
                    "nothing fills ${{{inner}}}; declare it under [vars] and write ${{vars.NAME}}, or write \
                     $${{ for a ${{ that is only text"
                ));
            }
        };
        value.fault.clone().or(value.lack.clone().filter(|_| !may_lack)).map_or(Ok(Piece::Value(value)), Err)
    }

    pub fn pieces(&self, text: &'a str, may_lack: bool) -> Result<Vec<Piece<'a>>, String> {
        split(text)
            .into_iter()
            .map(|part| part.map(Piece::Text).or_else(|inner| self.piece(inner, may_lack)))
            .collect()
    }

    /// For any text but a payload's. Each value loses the spaces around it, and goes through `quote`.
    pub fn quoted(&self, text: &'a str, may_lack: bool, quote: fn(&str) -> String) -> Result<String, String> {
        let piece = |piece| match piece {
            Piece::Text(text) => Ok(text.to_owned()),
            Piece::Value(value) => Ok(quote(value.text.trim())),
            Piece::Reference { step, output } => {
                Err(format!("${{{step}.{output}}} can only be in a payload, or all of a param"))
            }
        };
        self.pieces(text, may_lack)?.into_iter().map(piece).collect()
    }

    fn joined(&self, text: &'a str, may_lack: bool) -> Result<String, String> {
        self.quoted(text, may_lack, str::to_owned)
    }

    pub fn plain(&self, text: &'a str) -> Result<String, String> {
        self.joined(text, false)
    }

    /// An unticked box is FALSE, and a column of answers has its "no".
    pub fn holds(&self, condition: &'a str) -> Result<bool, String> {
        Ok(!["", "false", "no", "0"].contains(&&*self.joined(condition, true)?.trim().to_lowercase()))
    }

    pub fn has_cell(&self, text: &'a str) -> bool {
        self.pieces(text, true).is_ok_and(|pieces| {
            pieces.iter().any(|piece| matches!(piece, Piece::Value(value) if value.is_cell))
        })
    }
}
