//! Names that a provider may rewrite.

use pubtx_contract::{File, Invalid};
use unicode_normalization::UnicodeNormalization;

use crate::normalize::entities;

/// The one spelling of all that Unicode takes for the same text.
pub(crate) fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// Names that differ only in this are one name.
pub(crate) fn as_name(text: &str) -> String {
    composed(text.trim())
}

/// What is left of a name however a server changes its case, its accents and its signs.
#[derive(Clone, Debug)]
pub(crate) struct Skeleton {
    without_accents: String,
    /// For a server that takes every other letter for a sign.
    ascii: String,
}

/// No server cuts a name shorter, while `app.zip` is the start of `app.zip.sha256`.
const LEAST_CUT: usize = 24;

impl Skeleton {
    pub fn of(name: &str) -> Self {
        let name = composed(&entities::decode(name)).to_lowercase();
        Self {
            without_accents: name.nfkd().filter(|letter| letter.is_alphanumeric()).collect(),
            ascii: name.chars().filter(char::is_ascii_alphanumeric).collect(),
        }
    }

    pub fn may_come_from(&self, sent: &Self) -> bool {
        let shown = &self.without_accents;
        *shown == sent.without_accents
            || *shown == sent.ascii
            || (shown.len() >= LEAST_CUT && sent.without_accents.starts_with(shown))
    }
}

/// Refuses a name that the provider is known to rewrite, since the file could not be found under it.
pub(crate) fn check(part: &str, file: &File, signs: &str) -> Result<(), Invalid> {
    let rewritten = file.name.chars().find(|sign| !sign.is_ascii_alphanumeric() && !signs.contains(*sign));
    let outer_dot = (file.name.starts_with('.') || file.name.ends_with('.')).then_some('.');
    let Some(sign) = rewritten.or(outer_dot) else { return Ok(()) };
    let problem = format!(
        "has {sign:?} in its name, which the provider would change; rename the file with ASCII letters, digits and \
         {signs}, and no dot at either end"
    );
    Err(Invalid::new(format!("files.{part}"), problem))
}
