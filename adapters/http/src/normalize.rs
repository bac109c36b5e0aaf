//! Undoes what a provider is known to rewrite. None of these lets a shortened text pass.

use pubtx_contract::Json;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Normalizer {
    Trim,
    /// CRLF and CR are LF.
    Newlines,
    Lowercase,
    /// The five entities that escaping makes are their characters. Others, such as `&copy;`, are text.
    HtmlEntities,
    /// `<https://a.example>` and `<http://a.example|a.example>` are the bare address.
    UnwrapLinks,
    /// Numbers and booleans are their text, as after a form.
    Stringify,
    /// Objects that are read may have members that were not sent.
    Subset,
}

/// `&amp;` comes last, so that nothing is decoded twice.
const ESCAPES: [(&str, &str); 6] =
    [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&#039;", "'"), ("&amp;", "&")];

pub(crate) fn matches(sent: &Json, read: &Json, normalizers: &[Normalizer]) -> bool {
    if sent == read {
        return true;
    }
    match (sent, read) {
        (Json::Array(sent), Json::Array(read)) => {
            sent.len() == read.len()
                && sent.iter().zip(read).all(|(sent, read)| matches(sent, read, normalizers))
        }
        (Json::Object(sent), Json::Object(read)) => {
            (sent.len() == read.len() || normalizers.contains(&Normalizer::Subset))
                && sent
                    .iter()
                    .all(|(name, sent)| read.get(name).is_some_and(|read| matches(sent, read, normalizers)))
        }
        _ => normal_text(sent, normalizers).is_some_and(|sent| Some(sent) == normal_text(read, normalizers)),
    }
}

fn normal_text(value: &Json, normalizers: &[Normalizer]) -> Option<String> {
    let text = match value {
        Json::String(text) => text.clone(),
        Json::Number(_) | Json::Bool(_) if normalizers.contains(&Normalizer::Stringify) => value.canonical(),
        _ => return None,
    };
    Some(normalizers.iter().fold(text, |text, normalizer| match normalizer {
        Normalizer::Trim => text.trim().to_owned(),
        Normalizer::Newlines => text.replace("\r\n", "\n").replace('\r', "\n"),
        Normalizer::Lowercase => text.to_lowercase(),
        Normalizer::HtmlEntities => {
            ESCAPES.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain))
        }
        Normalizer::UnwrapLinks => unwrap_links(&text),
        Normalizer::Stringify | Normalizer::Subset => text,
    }))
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
