//! `${STEP.OUTPUT}` in a step's params and payload, which becomes an input.

use std::collections::BTreeMap;

use pubtx_contract::Json;
use pubtx_proto as pb;
use pubtx_proto::input::Target;
use serde_json::Value;

#[derive(PartialEq)]
enum Piece<'a> {
    Text(&'a str),
    Reference { step: &'a str, output: &'a str },
}

/// `$${` stands for `${`. What does not look like a reference, such as `${HOME}`, is text.
fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
    };
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        let named = after.split_once('}').and_then(|(inner, rest)| Some((inner.split_once('.')?, rest)));
        let (lead, piece, rest) = match (before.strip_suffix('$'), named) {
            (Some(before), _) => (before, Piece::Text("${"), after),
            (None, Some(((step, output), rest))) if is_name(step) && is_name(output) => {
                (before, Piece::Reference { step, output }, rest)
            }
            (None, _) => (before, Piece::Text("${"), after),
        };
        pieces.extend([Piece::Text(lead), piece]);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    pieces
}

/// The steps that a value refers to.
pub fn steps_in(value: &toml::Value) -> Vec<&str> {
    match value {
        toml::Value::String(text) => pieces(text)
            .into_iter()
            .filter_map(|piece| if let Piece::Reference { step, .. } = piece { Some(step) } else { None })
            .collect(),
        toml::Value::Array(items) => items.iter().flat_map(steps_in).collect(),
        toml::Value::Table(table) => table.values().flat_map(steps_in).collect(),
        _ => Vec::new(),
    }
}

/// Turns one step's references into inputs.
pub struct Inputs<'a> {
    /// The intent ids of each earlier step. A step has several if it has a glob or several accounts.
    pub earlier: &'a BTreeMap<String, Vec<String>>,
    /// Of a step that goes to several accounts: `PROVIDER/ACCOUNT`.
    pub account: Option<&'a str>,
    pub found: Vec<pb::Input>,
}

impl Inputs<'_> {
    /// Only those for the same account, if there are any: an account can seldom use another's upload.
    fn intents_of(&self, step: &str) -> Result<Vec<String>, String> {
        let all = self.earlier.get(step);
        let all =
            all.ok_or_else(|| format!("there is no step {step:?}; write $${{ for a ${{ that is only text"))?;
        let is_own = |id: &&String| self.account.is_some_and(|to| id.ends_with(&format!("/{to}")));
        let own = Vec::from_iter(all.iter().filter(is_own).cloned());
        Ok(if own.is_empty() { all.clone() } else { own })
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
    pub fn param(&mut self, name: &str, value: &toml::Value) -> Result<Option<String>, String> {
        match value {
            toml::Value::String(text) => match pieces(text)[..] {
                [Piece::Reference { step, output }] => {
                    self.add_one(step, output, Target::Param(name.to_owned()), String::new()).map(|()| None)
                }
                _ if !steps_in(value).is_empty() => {
                    Err(format!("the param {name} is either all of one reference, or has none"))
                }
                _ => self.text(text, "").map(Some),
            },
            toml::Value::Integer(number) => Ok(Some(number.to_string())),
            _ => Err(format!("the param {name} must be text or a whole number")),
        }
    }

    /// A string that is all of one reference takes the output's own JSON type.
    pub fn payload(&mut self, value: &toml::Value, pointer: &str) -> Result<Value, String> {
        Ok(match value {
            toml::Value::String(text) => match pieces(text)[..] {
                [Piece::Reference { step, output }] => self
                    .add_one(step, output, Target::Pointer(pointer.to_owned()), String::new())
                    .map(|()| Value::Null)?,
                _ => self.text(text, pointer)?.into(),
            },
            toml::Value::Array(items) => self.list(items, pointer)?.into(),
            toml::Value::Table(table) => {
                let members = table.iter().map(|(name, value)| {
                    Ok((name.clone(), self.payload(value, &[pointer, &Json::pointer_to(name)].concat())?))
                });
                Value::Object(members.collect::<Result<_, String>>()?)
            }
            toml::Value::Integer(number) => (*number).into(),
            toml::Value::Float(number) => {
                serde_json::Number::from_f64(*number).ok_or(format!("JSON has no number {number}"))?.into()
            }
            toml::Value::Boolean(value) => (*value).into(),
            toml::Value::Datetime(time) => time.to_string().into(),
        })
    }

    /// An item that refers to a step of several intents becomes an item for each.
    fn list(&mut self, items: &[toml::Value], pointer: &str) -> Result<Vec<Value>, String> {
        let mut list = Vec::new();
        for item in items {
            if let Some([Piece::Reference { step, output }]) = item.as_str().map(pieces).as_deref() {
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

    fn text(&mut self, text: &str, pointer: &str) -> Result<String, String> {
        // The text may also have the same reference escaped, which must not be filled in. A private-use character
        // then tells the placeholder from it.
        let (mut written, mark) = (String::new(), if text.contains("$${") { "\u{e000}" } else { "" });
        for piece in pieces(text) {
            match piece {
                Piece::Text(text) => written += text,
                Piece::Reference { step, output } => {
                    let placeholder = format!("${{{mark}{step}.{output}}}");
                    written += &placeholder;
                    self.add_one(step, output, Target::Pointer(pointer.to_owned()), placeholder)?;
                }
            }
        }
        Ok(written)
    }
}
