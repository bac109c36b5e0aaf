//! Compiles an operation's idempotency key: where it travels, and how it is spelled.

use pubtx_contract::KeyPromise;

use super::place::{Compiled, Place};
use crate::profile::operation::{Key, KeyFormat, KeyPlace};
use crate::profile::written;
use crate::template::Variable;

/// 80 bits. With fewer, two intents could share a key.
const MIN_KEY_LENGTH: usize = 16;
const UUID_LENGTH: usize = 36;
const TID_LENGTH: usize = 13;
/// A signed 64-bit integer holds any number of 18 digits, and a double any of 15.
const DIGITS: usize = 18;
const MIN_DIGITS: usize = 15;

pub(super) fn compile(at: &Place<'_>, key: &written::Key, operation: &written::Operation) -> Compiled<Key> {
    let header = key.header.as_ref().map(|name| at.key("header").header(name, None)).transpose()?;
    let places = [
        header.map(|name| KeyPlace::Header { name, is_quoted: key.quoted }),
        key.query.clone().map(KeyPlace::Query),
        key.body.clone().map(KeyPlace::Body),
        key.path.then_some(KeyPlace::Path),
    ];
    let place = at.one_of(places, "header, query, body and path = true")?;
    at.require(
        !key.path || operation.create.path.has(&Variable::Key),
        "write {key} in create.path where it travels",
    )?;
    at.key("quoted").require(!key.quoted || key.header.is_some(), "only a header is quoted; remove it")?;
    let account_scoped = key.scope == written::Scope::Account;
    Ok(Key {
        place,
        promise: KeyPromise { window: key.window, concurrent_safe: key.concurrent_safe, account_scoped },
    })
}

pub(super) fn format_of(at: &Place<'_>, operation: &written::Operation) -> Compiled<KeyFormat> {
    let of_name = operation.unique.as_ref().filter(|name| name.format.is_some() || name.max_length.is_some());
    let (at, format, cap) = match (&operation.key, of_name) {
        (Some(_), Some(_)) => {
            return Err(at.key("unique").error("there is one key; give its format under [key] alone"));
        }
        (Some(key), None) => (at.key("key"), key.format, key.max_length),
        (None, name) => (
            at.key("unique"),
            name.and_then(|name| name.format).unwrap_or_default(),
            name.and_then(|name| name.max_length),
        ),
    };
    let cap = cap.unwrap_or(usize::MAX);
    let (format, shortest) = match format {
        written::KeyFormat::Base32 => {
            (KeyFormat::Base32 { length: cap.min(pubtx_contract::Key::DEFAULT_LENGTH) }, MIN_KEY_LENGTH)
        }
        written::KeyFormat::Uuid => (KeyFormat::Uuid, UUID_LENGTH),
        written::KeyFormat::Digits => (KeyFormat::Digits { length: cap.min(DIGITS) as u32 }, MIN_DIGITS),
        written::KeyFormat::Tid => (KeyFormat::Tid, TID_LENGTH),
    };
    at.key("max_length")
        .require(cap >= shortest, format!("this key needs at least {shortest} characters"))?;
    Ok(format)
}
