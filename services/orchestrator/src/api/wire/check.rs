//! The limits on a request's fields.

use std::collections::BTreeMap;

use pubtx_contract::{MAX_ID_BYTES, Span};
use tonic::Status;

use crate::api::errors::{invalid, too_many_steps};

const MAX_TEXT_BYTES: usize = 1024;
const MAX_ENTRIES: usize = 32;
const MAX_ENTRY_NAME_BYTES: usize = 64;
const DEFAULT_PAGE_SIZE: usize = 50;
pub(in crate::api) const MAX_PAGE_SIZE: usize = 1000;

fn within(field: &str, text: &str, limit: usize) -> Result<(), Status> {
    if text.len() > limit { Err(invalid(field, format!("is longer than {limit} bytes"))) } else { Ok(()) }
}

/// Free text. PostgreSQL cannot store a NUL, so neither ledger takes one.
pub(in crate::api) fn text(field: &str, text: &str) -> Result<(), Status> {
    within(field, text, MAX_TEXT_BYTES)?;
    if text.contains('\0') { Err(invalid(field, "holds a NUL character")) } else { Ok(()) }
}

/// An id or a name, which may be empty.
pub(in crate::api) fn id(field: &str, id: &str) -> Result<(), Status> {
    within(field, id, MAX_ID_BYTES)?;
    text(field, id)
}

pub(in crate::api) fn required(field: &str, value: &str) -> Result<(), Status> {
    if value.is_empty() { Err(invalid(field, "is required")) } else { id(field, value) }
}

/// Whether the ledger can be asked for this name.
pub(in crate::api) fn is_id(name: &str) -> bool {
    required("", name).is_ok()
}

pub(in crate::api) fn note(note: &str) -> Result<(), Status> {
    if note.trim().is_empty() { Err(invalid("note", "is required: say why")) } else { text("note", note) }
}

pub(in crate::api) fn entries(field: &str, entries: &BTreeMap<String, String>) -> Result<(), Status> {
    if entries.len() > MAX_ENTRIES {
        return Err(invalid(field, format!("has more than {MAX_ENTRIES} entries")));
    }
    for (name, value) in entries {
        if !(1..=MAX_ENTRY_NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(invalid(
                field,
                format!(
                    "has a name that is empty, over {MAX_ENTRY_NAME_BYTES} bytes, or holds a control character"
                ),
            ));
        }
        text(&format!("{field}.{name}"), value)?;
    }
    Ok(())
}

pub(in crate::api) fn batch<T>(field: &str, entries: &[T]) -> Result<(), Status> {
    if (1..=pubtx_proto::MAX_BATCH_REQUESTS).contains(&entries.len()) {
        Ok(())
    } else {
        Err(too_many_steps(field))
    }
}

/// Rounded up to a millisecond.
pub(in crate::api) fn span(field: &str, span: prost_types::Duration) -> Result<Span, Status> {
    if span.seconds < 0 || span.nanos < 0 {
        return Err(invalid(field, "is negative"));
    }
    Ok((Span::seconds(span.seconds) + Span::millis((i64::from(span.nanos) + 999_999) / 1_000_000)).bounded())
}

/// `None` for zero, which is how an unset field arrives.
pub(in crate::api) fn count(field: &str, count: i32) -> Result<Option<u32>, Status> {
    let count = u32::try_from(count).map_err(|_| invalid(field, "is negative"))?;
    Ok((count > 0).then_some(count))
}

/// A size above the limit is lowered to it, not refused.
pub(in crate::api) fn page_size(size: i32) -> Result<usize, Status> {
    Ok(count("page_size", size)?.map_or(DEFAULT_PAGE_SIZE, |size| MAX_PAGE_SIZE.min(size as usize)))
}
