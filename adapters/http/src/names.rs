//! Names that a provider may rewrite.

use pubtx_contract::{File, Invalid};
use unicode_normalization::UnicodeNormalization;

/// The one spelling of all that Unicode takes for the same text.
pub(crate) fn composed(text: &str) -> String {
    text.nfc().collect()
}

/// Names that differ only in this are one name.
pub(crate) fn as_name(text: &str) -> String {
    composed(text.trim())
}

/// What is left of a name however a server changes its case, its accents and its signs.
pub(crate) fn skeleton(name: &str) -> String {
    name.nfkd().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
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
