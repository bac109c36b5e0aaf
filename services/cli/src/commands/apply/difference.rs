//! How a payload differs from what was published.

use std::collections::BTreeSet;

use pubtx_contract::{Json, Object};

const MAX_SHOWN_BYTES: usize = 300;

#[derive(Default)]
pub struct Published {
    confirmed: Object,
    /// The fields that an edit which is not confirmed may have changed since.
    unsure: BTreeSet<String>,
}

impl Published {
    pub fn add(&mut self, payload: Object, is_confirmed: bool) {
        for (name, value) in payload {
            if is_confirmed {
                self.unsure.remove(&name);
                self.confirmed.insert(name, value);
            } else {
                self.unsure.insert(name);
            }
        }
    }
}

/// The fields that differ, and lines that show how.
pub fn compare(before: Option<&Published>, wanted: &Json) -> anyhow::Result<(Object, Vec<String>)> {
    let Json::Object(wanted) = wanted else { return Ok(Default::default()) };
    if let Some(name) =
        before.iter().flat_map(|before| before.confirmed.keys()).find(|name| !wanted.contains_key(*name))
    {
        anyhow::bail!(
            "DUPLICATE_BLOCKED: it was published with the field {name:?}, and an amendment cannot take one away; give it an empty value, which in a table takes a `payload` column of JSON"
        );
    }
    let (mut fields, mut lines) = (
        Object::new(),
        Vec::from_iter(before.is_none().then(|| "(retention has dropped what it was)".to_owned())),
    );
    for (name, value) in wanted.iter() {
        let old = before.and_then(|before| before.confirmed.get(name));
        if old != Some(value) {
            let (old, new) = (old.map(Json::canonical), value.canonical());
            // A long text is shown from just before the place where the two part.
            let shared = old
                .iter()
                .flat_map(|old| old.bytes().zip(new.bytes()))
                .take_while(|(old, new)| old == new)
                .count();
            let line = |sign: char, text: &str| {
                format!("{sign} {name}: {}", excerpt(text, shared.saturating_sub(MAX_SHOWN_BYTES / 3)))
            };
            lines.extend(old.iter().map(|old| line('-', old)).chain([line('+', &new)]));
        } else if before.is_some_and(|before| before.unsure.contains(name)) {
            lines.push(format!("= {name}: {}, against an unfinished edit", excerpt(&value.canonical(), 0)));
        } else {
            continue;
        }
        fields.insert(name.clone(), value.clone());
    }
    Ok((fields, lines))
}

fn excerpt(text: &str, start: usize) -> String {
    let (start, end) = (text.floor_char_boundary(start), text.floor_char_boundary(start + MAX_SHOWN_BYTES));
    [if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" }].concat()
}
