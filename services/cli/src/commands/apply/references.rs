//! A step's params and payload, in which `${STEP.OUTPUT}` becomes an input.

use std::collections::BTreeMap;

use pubtx_contract::Json;
use pubtx_proto as pb;
use pubtx_proto::input::Target;
use serde_json::Value;

use super::variables::{Piece, Scope, split};

/// What has become of a step.
pub enum Earlier {
    /// It has several intents if it has a glob or several accounts.
    Intents(Vec<String>),
    /// By its `if`. Whatever waits for it waits for these, as it would have.
    LeftOut(Vec<String>),
}

/// What each `${NAME.…}` in a value starts with.
pub fn steps_in(value: &toml::Value) -> Vec<&str> {
    match value {
        toml::Value::String(text) => {
            split(text).into_iter().filter_map(|part| Some(part.err()?.split_once('.')?.0)).collect()
        }
        toml::Value::Array(items) => items.iter().flat_map(steps_in).collect(),
        toml::Value::Table(table) => table.values().flat_map(steps_in).collect(),
        _ => Vec::new(),
    }
}

/// Turns one step's references into inputs.
pub struct Inputs<'a> {
    pub scope: Scope<'a>,
    pub earlier: &'a BTreeMap<&'a str, Earlier>,
    /// Of a step that goes to several accounts: `PROVIDER/ACCOUNT`.
    pub account: Option<&'a str>,
    pub found: Vec<pb::Input>,
}

impl<'a> Inputs<'a> {
    /// Only those for the same account, if there are any: an account can seldom use another's upload.
    fn intents_of(&self, step: &str) -> Result<Vec<String>, String> {
        let Some(Earlier::Intents(all)) = self.earlier.get(step) else {
            return Err(format!(
                "the step {step:?} is left out, so only an item of a list can refer to it; give this step an `if` too"
            ));
        };
        let is_own = |id: &&String| self.account.is_some_and(|to| id.ends_with(&format!("/{to}")));
        let own = Vec::from_iter(all.iter().filter(is_own).cloned());
        Ok(if own.is_empty() { all.clone() } else { own })
    }

    fn is_left_out(&self, item: &toml::Value) -> bool {
        steps_in(item).iter().any(|step| matches!(self.earlier.get(step), Some(Earlier::LeftOut(_))))
    }

    fn add(&mut self, intent_id: String, output: &str, target: Target, placeholder: String) {
        self.found.push(pb::Input {
            publish_intent_id: intent_id,
            output: output.to_owned(),
            target: Some(target),
            placeholder,
        });
    }

    fn add_one(
        &mut self,
        step: &str,
        output: &str,
        target: Target,
        placeholder: String,
    ) -> Result<(), String> {
        let [intent_id] = <[_; 1]>::try_from(self.intents_of(step)?).map_err(|all| {
            format!(
                "the step {step:?} is {} intents, so ${{{step}.{output}}} can only be an item of a list",
                all.len()
            )
        })?;
        self.add(intent_id, output, target, placeholder);
        Ok(())
    }

    /// `None` if an input fills it.
    pub fn param(&mut self, name: &str, value: &'a toml::Value) -> Result<Option<String>, String> {
        match value {
            toml::Value::String(text) => match self.scope.pieces(text, false)?[..] {
                [Piece::Reference { step, output }] => {
                    self.add_one(step, output, Target::Param(name.to_owned()), String::new()).map(|()| None)
                }
                _ => self.scope.plain(text).map(Some),
            },
            toml::Value::Integer(number) => Ok(Some(number.to_string())),
            _ => Err(format!("the param {name} must be text or a whole number")),
        }
    }

    /// A string that is all of one reference takes the output's own JSON type.
    pub fn payload(&mut self, value: &'a toml::Value, pointer: &str) -> Result<Value, String> {
        Ok(match value {
            toml::Value::String(text) => match &self.scope.pieces(text, false)?[..] {
                [Piece::Reference { step, output }] => self
                    .add_one(step, output, Target::Pointer(pointer.to_owned()), String::new())
                    .map(|()| Value::Null)?,
                pieces => self.text(text, pieces, pointer)?.into(),
            },
            toml::Value::Array(items) => self.list(items, pointer)?.into(),
            toml::Value::Table(table) => self.table(table, pointer)?,
            toml::Value::Integer(number) => (*number).into(),
            toml::Value::Float(number) => {
                serde_json::Number::from_f64(*number).ok_or(format!("JSON has no number {number}"))?.into()
            }
            toml::Value::Boolean(value) => (*value).into(),
            toml::Value::Datetime(time) => time.to_string().into(),
        })
    }

    /// An inner table goes with the last item of its list, as an embed does that has no image.
    fn table(&mut self, table: &'a toml::Table, pointer: &str) -> Result<Value, String> {
        let mut members = serde_json::Map::new();
        for (name, value) in table {
            if name.contains("${") {
                return Err(format!("the field {name:?} has ${{ in its name, where nothing is filled in"));
            }
            let is_emptied = |items: &Vec<toml::Value>| {
                !items.is_empty() && items.iter().all(|item| self.is_left_out(item))
            };
            if !value
                .as_table()
                .is_some_and(|inner| inner.values().filter_map(toml::Value::as_array).any(is_emptied))
            {
                members
                    .insert(name.clone(), self.payload(value, &[pointer, &Json::pointer_to(name)].concat())?);
            }
        }
        Ok(members.into())
    }

    /// An item that refers to a step of several intents becomes an item for each.
    fn list(&mut self, items: &'a [toml::Value], pointer: &str) -> Result<Vec<Value>, String> {
        let mut list = Vec::new();
        for item in Vec::from_iter(items.iter().filter(|item| !self.is_left_out(item))) {
            let pieces = item.as_str().map(|text| self.scope.pieces(text, false)).transpose()?;
            if let Some([Piece::Reference { step, output }]) = pieces.as_deref() {
                for intent_id in self.intents_of(step)? {
                    self.add(
                        intent_id,
                        output,
                        Target::Pointer(format!("{pointer}/{}", list.len())),
                        String::new(),
                    );
                    list.push(Value::Null);
                }
            } else {
                list.push(self.payload(item, &format!("{pointer}/{}", list.len()))?);
            }
        }
        Ok(list)
    }

    fn text(&mut self, text: &str, pieces: &[Piece<'_>], pointer: &str) -> Result<String, String> {
        let literal = |piece: &Piece<'_>| match piece {
            Piece::Text(text) => (*text).to_owned(),
            Piece::Value(value) => value.text.clone(),
            Piece::Reference { .. } => String::new(),
        };
        // The text may also have a reference escaped or in a value, which must not be filled in. Private-use characters
        // then tell the placeholders from it.
        let plain = String::from_iter(pieces.iter().map(literal));
        let marks = if text.contains("$${") || plain.contains("${") {
            1 + plain.matches('\u{e000}').count()
        } else {
            0
        };
        let mut written = String::new();
        for piece in pieces {
            written += &literal(piece);
            if let Piece::Reference { step, output } = piece {
                let placeholder = format!("${{{}{step}.{output}}}", "\u{e000}".repeat(marks));
                written += &placeholder;
                self.add_one(step, output, Target::Pointer(pointer.to_owned()), placeholder)?;
            }
        }
        Ok(written)
    }
}
