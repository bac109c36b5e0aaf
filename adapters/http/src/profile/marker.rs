//! Our key as a mark on the resource, by which a lookup knows it.

use memchr::memmem::Finder;
use pubtx_contract::Json;

use super::values::Pointer;
use crate::template::Template;

#[derive(Clone, Debug)]
pub(crate) struct Marker {
    /// The payload's field that carries it. `None` if it travels in the create's path or a header.
    pub field: Option<Pointer>,
    /// Where a resource shows that field.
    pub shown_at: Pointer,
    pub form: MarkerForm,
}

#[derive(Clone, Debug)]
pub(crate) enum MarkerForm {
    WholeField,
    /// Appended to the caller's text.
    Suffix(Wrapping),
    /// Added to the caller's list.
    Label(Wrapping),
    /// Where a resource has no room for the key, it is known by a name that the caller gave it.
    Name(Template),
}

/// The text on either side of the key.
#[derive(Clone, Debug)]
pub(crate) struct Wrapping {
    pub before: String,
    pub after: String,
}

impl Wrapping {
    pub fn around(&self, key: &str) -> String {
        [&self.before, key, &self.after].concat()
    }
}

impl Marker {
    /// The keys that a resource bears. A suffix counts anywhere in the text, since people append to it.
    pub fn keys_in<'a>(&self, resource: &'a Json, key_length: usize) -> Vec<&'a str> {
        let mut keys = match (&self.form, resource.at(&self.shown_at)) {
            (MarkerForm::Name(_), name) => return name.and_then(Json::scalar).into_iter().collect(),
            (MarkerForm::WholeField, Some(Json::String(key) | Json::Number(key))) => vec![key.as_str()],
            (MarkerForm::Suffix(suffix), Some(Json::String(text))) => {
                let lead = suffix.before.trim_start();
                starts_of(lead, text)
                    .filter_map(|start| text.get(start + lead.len()..)?.get(..key_length))
                    .collect()
            }
            (MarkerForm::Label(Wrapping { before, after }), Some(shown)) => {
                // XML shows a list of one as its item.
                let labels =
                    if let Json::Array(labels) = shown { labels } else { std::slice::from_ref(shown) };
                let names = labels.iter().filter_map(|label| label.at("/name").unwrap_or(label).scalar());
                names.filter_map(|name| name.strip_prefix(before)?.strip_suffix(after)).collect()
            }
            _ => Vec::new(),
        };
        // A key that a length limit has cut short does not count.
        let is_key_letter = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        keys.retain(|key| key.len() == key_length && key.bytes().all(is_key_letter));
        keys
    }

    /// Whether its field holds nothing of the caller's.
    pub fn is_all_of_field(&self, sent: &Json) -> bool {
        match (&self.form, self.field.as_ref().and_then(|field| sent.at(field))) {
            (MarkerForm::Suffix(suffix), Some(Json::String(text))) => {
                text.starts_with(suffix.before.trim_start())
            }
            (MarkerForm::Label(_), Some(Json::Array(labels))) => labels.len() == 1,
            _ => true,
        }
    }

    /// Whether a resource bears one of its `keys` just as pubtx would have put it there.
    pub fn is_intact(&self, resource: &Json, keys: &[&str]) -> bool {
        let (MarkerForm::Suffix(suffix), Some(key)) = (&self.form, keys.last()) else {
            return !keys.is_empty();
        };
        let text = resource.at(&self.shown_at).and_then(Json::scalar).unwrap_or_default();
        text.trim_end().ends_with(suffix.around(key).trim())
    }
}

/// Overlapping matches count too: with the lead `--`, a text that ends in a dash gives `---KEY`.
fn starts_of<'a>(lead: &'a str, text: &'a str) -> impl Iterator<Item = usize> + 'a {
    let finder = Finder::new(lead);
    let from = move |start: usize| Some(start + finder.find(text.as_bytes().get(start..)?)?);
    std::iter::successors(from(0), move |last| from(last + 1))
}
