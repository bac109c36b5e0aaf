//! Undoes what a provider is known to rewrite. None of these lets a shortened text pass.

mod emoji;
pub(crate) mod entities;
mod markdown;
mod mentions;

use pubtx_contract::Json;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::number;

/// # Normalizer
///
/// A difference that a comparison ignores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Normalizer {
    /// Drops whitespace at both ends.
    Trim,
    /// Drops whitespace at both ends, and makes each run of it one space.
    Spaces,
    /// Keeps only the words and the targets of links, without emphasis, bullets, escapes or line breaks.
    Markdown,
    /// Makes CRLF and CR into LF.
    Newlines,
    /// Ignores case.
    Lowercase,
    /// Treats composed and decomposed letters as the same (NFC).
    Unicode,
    /// Decodes `&amp;`, `&lt;`, `&gt;`, `&quot;`, `&apos;` and numeric references, once. Others, such as
    /// `&copy;`, stay text. A sent `&lt;` equals both a read `<` and a read `&amp;lt;`.
    HtmlEntities,
    /// Makes `<https://a.example>` and `<http://a.example|a.example>` into the bare address.
    UnwrapLinks,
    /// Treats `:tada:` as the emoji of that name, in the set that Slack uses.
    EmojiNames,
    /// Ignores case in mentions, and treats `@bob@here.example` as `@bob` if that domain is the provider's
    /// own. Its own domains are the host of `base_url`, the hosts of `own_urls`, and their parent domains.
    LocalMentions,
    /// Treats numbers and booleans as their text, as after a form.
    Stringify,
    /// Lets an object that is read have members that were not sent.
    Subset,
    /// Treats an empty text, list or object as the same as null, and as a missing field.
    EmptyIsUnset,
}

/// The ways in which one field may be spelled and still be the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub normalizers: Vec<Normalizer>,
    /// The provider's own names, for [`Normalizer::LocalMentions`].
    pub hosts: Vec<String>,
}

impl Spelling {
    fn has(&self, normalizer: Normalizer) -> bool {
        self.normalizers.contains(&normalizer)
    }

    pub fn matches(&self, sent: &Json, read: Option<&Json>) -> bool {
        match (sent, read) {
            _ if Some(sent) == read => true,
            _ if self.has(Normalizer::EmptyIsUnset) && is_unset(sent) && read.is_none_or(is_unset) => true,
            (Json::Number(sent), Some(Json::Number(read))) => number::are_equal(sent, read),
            (Json::Number(sent), Some(Json::String(read)))
            | (Json::String(sent), Some(Json::Number(read)))
                if self.has(Normalizer::Stringify) && number::are_equal(sent, read) =>
            {
                true
            }
            (Json::Array(sent), Some(Json::Array(read))) => {
                sent.len() == read.len()
                    && sent.iter().zip(read).all(|(sent, read)| self.matches(sent, Some(read)))
            }
            (Json::Object(sent), Some(Json::Object(read))) => {
                (self.has(Normalizer::Subset) || read.keys().all(|name| sent.contains_key(name)))
                    && sent.iter().all(|(name, sent)| self.matches(sent, read.get(name)))
            }
            _ => self.text(sent).zip(read.and_then(|read| self.text(read))).is_some_and(|(sent, read)| {
                // A provider that escapes every `&` keeps an entity that was typed as text.
                let read = self.normal(&read);
                read == self.normal(&sent) || read == self.apply(&sent, Some(Normalizer::HtmlEntities))
            }),
        }
    }

    fn text(&self, value: &Json) -> Option<String> {
        match value {
            Json::String(text) => Some(text.clone()),
            Json::Number(_) | Json::Bool(_) if self.has(Normalizer::Stringify) => Some(value.canonical()),
            _ => None,
        }
    }

    pub fn normal(&self, text: &str) -> String {
        self.apply(text, None)
    }

    fn apply(&self, text: &str, except: Option<Normalizer>) -> String {
        let normalizers = self.normalizers.iter().filter(|normalizer| Some(**normalizer) != except);
        normalizers.fold(text.to_owned(), |text, normalizer| match normalizer {
            Normalizer::Trim => text.trim().to_owned(),
            Normalizer::Spaces => Vec::from_iter(text.split_whitespace()).join(" "),
            Normalizer::Markdown => markdown::shown(&text),
            Normalizer::Newlines => text.replace("\r\n", "\n").replace('\r', "\n"),
            Normalizer::Lowercase => text.to_lowercase(),
            Normalizer::Unicode => crate::names::composed(&text),
            Normalizer::HtmlEntities => entities::decode(&text),
            Normalizer::UnwrapLinks => unwrap_links(&text),
            Normalizer::EmojiNames => emoji::decode(&text),
            Normalizer::LocalMentions => mentions::shorten(&text, &self.hosts),
            Normalizer::Stringify | Normalizer::Subset | Normalizer::EmptyIsUnset => text,
        })
    }
}

pub(crate) fn is_unset(value: &Json) -> bool {
    match value {
        Json::Null => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.values().all(is_unset),
        Json::Bool(_) | Json::Number(_) => false,
    }
}

/// Rewrites what follows each `lead`. `rewrite` is given the text before and after it, and says what takes
/// the place of the lead and of how many bytes after it. No rewritten text is looked at again.
fn rewrite_after(text: &str, lead: char, rewrite: impl Fn(&str, &str) -> Option<(String, usize)>) -> String {
    let (mut output, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once(lead) {
        output.push_str(before);
        let (new, length) = rewrite(&output, after).unwrap_or((lead.into(), 0));
        output.push_str(&new);
        rest = after.get(length..).unwrap_or_default();
    }
    output + rest
}

/// What comes before `end`, if that is near.
fn up_to(text: &str, end: u8) -> Option<&str> {
    const LONGEST_NAME: usize = 80;
    text.get(..text.bytes().take(LONGEST_NAME).position(|byte| byte == end)?)
}

fn unwrap_links(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut output = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('>').and_then(|(link, after)| Some((bare_address(link)?, after))) {
            Some((address, after)) => output.extend([address, after]),
            None => output.extend(["<", piece]),
        }
    }
    output
}

/// A link with a label of its own stays as it is, so that a changed target shows.
fn bare_address(link: &str) -> Option<&str> {
    let (target, label) = link.split_once('|').unwrap_or((link, link));
    let rest = ["https://", "http://", "mailto:"].iter().find_map(|scheme| target.strip_prefix(scheme))?;
    (label == target || label == rest).then_some(label)
}
