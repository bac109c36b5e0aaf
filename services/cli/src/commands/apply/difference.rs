//! How a payload differs from what was published, and the least that has to be sent for it.

use std::collections::BTreeSet;

use pubtx_client::Error;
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

#[derive(Default)]
pub struct Difference {
    /// What to send.
    pub fields: Object,
    /// For a person.
    pub lines: Vec<String>,
    /// The fields that differ, and are left out for a later step's sake.
    pub overruled: Vec<String>,
    unchanged: Vec<(String, Json)>,
    /// Retention has dropped what was published, so every field may differ.
    is_blind: bool,
}

impl Difference {
    /// It leaves out the fields that are `set_later`, which would undo a later step's amendment.
    pub fn of(
        before: Option<Published>,
        wanted: Object,
        set_later: &BTreeSet<String>,
    ) -> anyhow::Result<Self> {
        let mut difference = Self { is_blind: before.is_none(), ..Self::default() };
        difference.lines.extend(before.is_none().then(|| "(retention has dropped what it was)".to_owned()));
        let Published { confirmed, unsure } = before.unwrap_or_default();
        if let Some(name) = confirmed.keys().find(|name| !wanted.contains_key(*name)) {
            anyhow::bail!(
                "DUPLICATE_BLOCKED: it was published with the field {name:?}, and an amendment cannot take one away; give it an empty value, which in a table takes a `payload` column of JSON"
            );
        }
        for (name, value) in wanted {
            match confirmed.get(&name) {
                old if set_later.contains(&name) => {
                    difference.overruled.extend((old != Some(&value)).then_some(name))
                }
                old if old != Some(&value) => difference.change(name, old, value),
                _ if unsure.contains(&name) => {
                    difference.repeat(name, value, "an unfinished edit has another")
                }
                _ => difference.unchanged.push((name, value)),
            }
        }
        Ok(difference)
    }

    fn change(&mut self, name: String, old: Option<&Json>, value: Json) {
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
        self.lines.extend(old.iter().map(|old| line('-', old)).chain([line('+', &new)]));
        self.fields.insert(name, value);
    }

    fn repeat(&mut self, name: String, value: Json, why: &str) {
        self.lines.push(format!("= {name}: {} ({why})", excerpt(&value.canonical(), 0)));
        self.fields.insert(name, value);
    }

    /// Makes `fields` something that the profile takes, if it can. A profile may want a field that it compares, or
    /// all of them. No more is added than that, since each could undo what someone else has changed.
    pub async fn fit(&mut self, refusal_of: impl AsyncFn(&Object) -> Option<Error>) {
        loop {
            let Some(Error::Refused(status)) = refusal_of(&self.fields).await else { return };
            let refused = pubtx_client::error_metadata(&status, "refused_field");
            let is_named = |name: &&String| refused == Some(Json::pointer_to(name));
            let Some(fixed) = self.fields.keys().find(is_named).filter(|_| self.is_blind).cloned() else {
                break;
            };
            self.lines.push(format!("({fixed} cannot be amended, so it is taken to be as it was)"));
            self.fields.remove(&fixed);
        }
        let unchanged = std::mem::take(&mut self.unchanged);
        for more in unchanged.chunks(1).chain([&unchanged[..]]) {
            let mut fields = self.fields.clone();
            for (name, value) in more {
                fields.insert(name.clone(), value.clone());
            }
            if refusal_of(&fields).await.is_none() {
                return more
                    .iter()
                    .cloned()
                    .for_each(|(name, value)| self.repeat(name, value, "the profile needs it"));
            }
        }
    }
}

fn excerpt(text: &str, start: usize) -> String {
    let (start, end) = (text.floor_char_boundary(start), text.floor_char_boundary(start + MAX_SHOWN_BYTES));
    [if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" }].concat()
}
