//! Whether an item with no marker has our text, or a start of it that a length limit has left.

use pubtx_contract::Json;

use crate::normalize::{Normalizer, Spelling};
use crate::number;
use crate::requester::Requester;

/// The most texts of one payload that are compared. More would cost time, and not change the answer.
const MAX_TEXTS: usize = 64;
/// Applied whatever the profile says. A wrong match only holds a transaction, while a missed one could duplicate
/// it.
const ALWAYS: [Normalizer; 4] =
    [Normalizer::Unicode, Normalizer::Newlines, Normalizer::HtmlEntities, Normalizer::Trim];
/// What a provider leaves where it has cut a text.
const CUT_MARKS: [&str; 6] = ["[…]", "[...]", "(…)", "…", "...", "\u{fffd}"];

/// The texts and numbers of a payload that the read-back compares.
pub(crate) struct Texts<'a> {
    key: &'a str,
    texts: Vec<Text>,
}

struct Text {
    /// Which `compare` entry it is of, and where within that entry's value.
    entry: usize,
    pointer: String,
    sent: String,
    can_be_cut: bool,
    spelling: Spelling,
}

impl<'a> Texts<'a> {
    pub fn of(requester: &'a Requester, sent: &Json) -> Self {
        let mut texts = Vec::new();
        for (entry, compare) in requester.operation.compares().iter().enumerate() {
            let extra = ALWAYS.into_iter().filter(|normalizer| !compare.normalize.contains(normalizer));
            let normalizers = compare.normalize.iter().copied().chain(extra).collect();
            let spelling = Spelling { normalizers, hosts: requester.own_hosts(compare, &Json::Null) };
            let mut scalars = Vec::new();
            if let Some(value) = compare.sent_in(sent) {
                collect(value, String::new(), &mut scalars);
            }
            texts.extend(scalars.into_iter().map(|(pointer, value)| Text {
                entry,
                pointer,
                sent: spelling.normal(value.scalar().unwrap_or_default()),
                can_be_cut: matches!(value, Json::String(_)),
                spelling: spelling.clone(),
            }));
        }
        Self { key: &requester.key, texts }
    }

    /// `compared` is what an item shows for each `compare` entry. A field that it lacks or has left empty
    /// says nothing either way.
    pub fn resemble(&self, compared: &[Option<Json>]) -> bool {
        let verdict = |text: &Text| {
            let shown = compared.get(text.entry)?.as_ref()?.at(&text.pointer)?.scalar()?;
            let shown = Some(text.spelling.normal(shown)).filter(|shown| !shown.is_empty())?;
            // Our bare key counts too, since a sanitiser may have mangled the rest of the marker.
            let is_alike = shown == text.sent
                || (!text.can_be_cut && number::are_equal(&shown, &text.sent))
                || shown.contains(self.key);
            let start = Some(before_cut(&shown)).filter(|start| text.can_be_cut && !start.is_empty());
            Some(is_alike || start.is_some_and(|start| text.sent.starts_with(start)))
        };
        let mut verdicts = self.texts.iter().filter_map(verdict).peekable();
        verdicts.peek().is_some() && verdicts.all(|is_alike| is_alike)
    }
}

fn collect<'a>(value: &'a Json, pointer: String, scalars: &mut Vec<(String, &'a Json)>) {
    match value {
        _ if scalars.len() >= MAX_TEXTS => {}
        Json::String(_) | Json::Number(_) => scalars.push((pointer, value)),
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate().take(MAX_TEXTS) {
                collect(item, format!("{pointer}/{index}"), scalars);
            }
        }
        Json::Object(members) => {
            for (name, member) in members {
                collect(member, pointer.clone() + &Json::pointer_to(name), scalars);
            }
        }
        Json::Null | Json::Bool(_) => {}
    }
}

/// The text without the mark of a cut, and without an entity that the cut has broken.
fn before_cut(text: &str) -> &str {
    let text = CUT_MARKS.iter().fold(text, |text, mark| text.trim_end_matches(mark).trim_end());
    let is_entity_start =
        |tail: &str| tail.len() < 10 && tail.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'#');
    text.rsplit_once('&')
        .filter(|(before, tail)| !before.is_empty() && is_entity_start(tail))
        .map_or(text, |(before, _)| before)
}
