//! Values that an intent takes from earlier ones, and how they are put into its request.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};

use crate::{Intent, Invalid, Json};

/// The output that every published transaction has: its resource's id, as a string.
pub const ID_OUTPUT: &str = "id";
pub const MAX_OUTPUTS: usize = 16;
pub const MAX_OUTPUT_BYTES: usize = 4096;
/// What an input is until its prerequisite is published. It fits a path, a name and a number alike.
const STAND_IN: &str = r#""0""#;

/// By name, each as canonical JSON.
pub type Outputs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Input {
    #[n(0)]
    pub intent_id: String,
    #[n(1)]
    pub output: String,
    #[n(2)]
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(flat)]
pub enum Target {
    #[n(0)]
    Param(#[n(0)] String),
    /// The null at this pointer of the payload.
    #[n(1)]
    Slot(#[n(0)] String),
    /// Each occurrence of `text` in the string at `pointer`.
    #[n(2)]
    Placeholder {
        #[n(0)]
        pointer: String,
        #[n(1)]
        text: String,
    },
}

fn unfit(problem: String) -> Invalid {
    Invalid::new("inputs", problem)
}

impl Intent {
    /// The intent ids that it waits for.
    pub fn prerequisites(&self) -> BTreeSet<&str> {
        let givers = self.inputs.iter().map(|input| &input.intent_id);
        let subject = self.change.iter().map(|change| &change.subject);
        self.after.iter().chain(givers).chain(subject).map(String::as_str).collect()
    }

    /// Values under which the request can be checked and shown before the real ones are known.
    pub fn stand_ins(&self) -> Vec<String> {
        vec![STAND_IN.to_owned(); self.inputs.len()]
    }

    /// Its params with those that inputs fill. `None` while their `values` are not known.
    pub fn params_with(&self, values: &[String]) -> Option<BTreeMap<String, String>> {
        let mut params = self.params.clone();
        for (place, input) in self.inputs.iter().enumerate() {
            if let Target::Param(name) = &input.target {
                params.insert(
                    name.clone(),
                    Json::parse_response(values.get(place)?).ok()?.scalar()?.to_owned(),
                );
            }
        }
        Some(params)
    }

    /// The intent and payload that an adapter is given. `values` has canonical JSON for each input, in order. A
    /// value is data: it is never searched for placeholders or pointers itself.
    pub fn fill(
        &self,
        mut payload: Json,
        values: &[String],
        max_bytes: usize,
    ) -> Result<(Self, Json), Invalid> {
        let (mut filled, mut slots, mut texts) =
            (self.clone(), BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (input, value) in self.inputs.iter().zip(values) {
            let value = Json::parse_response(value).unwrap_or(Json::Null);
            let not_text = || {
                unfit(format!(
                    "take {:?} of {:?} as text, but it is no string or number",
                    input.output, input.intent_id
                ))
            };
            let text = || value.scalar().map(str::to_owned).ok_or_else(not_text);
            match &input.target {
                Target::Param(name) if filled.params.insert(name.clone(), text()?).is_some() => {
                    return Err(unfit(format!("fill the param {name:?}, which is given already")));
                }
                Target::Param(_) => {}
                Target::Slot(pointer) if payload.at(pointer) != Some(&Json::Null) => {
                    return Err(unfit(format!("fill {pointer:?}, where the payload has no null")));
                }
                Target::Slot(pointer) => {
                    if slots.insert(address_of(&payload, pointer), (pointer, value)).is_some() {
                        return Err(unfit(format!("fill {pointer:?} twice")));
                    }
                }
                Target::Placeholder { pointer, text: placeholder } => texts
                    .entry(address_of(&payload, pointer))
                    .or_default()
                    .push((pointer, placeholder.as_str(), text()?)),
            }
        }
        for replacements in texts.into_values() {
            let pointer = replacements[0].0;
            let Some(Json::String(text)) = payload.at(pointer) else {
                return Err(unfit(format!(
                    "look for a placeholder at {pointer:?}, where the payload has no string"
                )));
            };
            let pairs: Vec<_> =
                replacements.iter().map(|(_, placeholder, value)| (*placeholder, value.as_str())).collect();
            let replaced = Json::String(
                replace(text, &pairs, max_bytes)
                    .map_err(|problem| unfit(format!("at {pointer:?} {problem}")))?,
            );
            if let Some(slot) = payload.slot(pointer) {
                *slot = replaced;
            }
        }
        for (pointer, value) in slots.into_values() {
            if let Some(slot) = payload.slot(pointer) {
                *slot = value;
            }
        }
        if !self.inputs.is_empty() && payload.canonical().len() > max_bytes {
            return Err(unfit("make the payload larger than its limit".into()));
        }
        Ok((filled, payload))
    }
}

/// Identifies a place by its value's address, since two pointers can name one: `/list/1` and `/list/01`.
fn address_of(payload: &Json, pointer: &str) -> Option<usize> {
    payload.at(pointer).map(|value| std::ptr::from_ref(value).addr())
}

/// Replaces every placeholder in one pass over the original text.
fn replace(text: &str, pairs: &[(&str, &str)], max_bytes: usize) -> Result<String, String> {
    let mut found = Vec::new();
    for (placeholder, value) in pairs {
        if placeholder.is_empty() || !text.contains(placeholder) {
            return Err(format!("look for the placeholder {placeholder:?}, which is not there"));
        }
        found.extend(
            text.match_indices(placeholder).map(|(start, _)| (start, start + placeholder.len(), *value)),
        );
        if found.len() > text.len() {
            break;
        }
    }
    found.sort_unstable();
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, end, value) in found {
        replaced.extend([
            text.get(done..start).ok_or("have placeholders that overlap, so two would fill one place")?,
            value,
        ]);
        if replaced.len() > max_bytes {
            return Err("make the payload larger than its limit".into());
        }
        done = end;
    }
    Ok(replaced + &text[done..])
}
