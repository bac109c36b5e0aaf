//! Adds to the caller's payload what the profile asks for: constants, key and marker.

use pubtx_contract::{Invalid, Json};
use unicode_segmentation::UnicodeSegmentation;

use crate::pointer::is_within;
use crate::profile::{MarkerForm, Operation};
use crate::template::Values;

fn invalid(problem: String) -> Invalid {
    Invalid::new("payload", problem)
}

/// The payload with all that the profile adds. `values.payload` is not used.
pub(crate) fn complete(
    operation: &Operation,
    mut payload: Json,
    values: &Values<'_>,
) -> Result<Json, Invalid> {
    check(operation, &payload)?;
    add_fields(operation, &mut payload, values)?;
    check_compared(operation, &payload)?;
    add_key(operation, &mut payload, values.key).map(|()| payload)
}

pub(crate) fn check(operation: &Operation, payload: &Json) -> Result<(), Invalid> {
    if let Some(pointer) = operation.create.refuse.iter().find(|pointer| payload.at(pointer).is_some()) {
        let problem = format!("has {}, which this operation cannot publish safely", &**pointer);
        return Err(Invalid { refused_field: Some((**pointer).to_owned()), ..invalid(problem) });
    }
    if let Some(lost) =
        operation.create.carried.as_ref().and_then(|carried| left_behind(payload, "", carried))
    {
        return Err(invalid(format!(
            "has {:?}, which would be lost: the request has no place for it",
            &lost[1..]
        )));
    }
    for (pointer, limit) in &operation.create.max_bytes {
        if payload.at(pointer).and_then(Json::scalar).is_some_and(|text| text.len() > *limit) {
            return Err(invalid(format!(
                "has more than {limit} bytes at {}, which the provider would not keep whole",
                &**pointer
            )));
        }
    }
    for (pointer, limit) in &operation.create.max_characters {
        let text = payload.at(pointer).and_then(Json::scalar).filter(|text| text.len() > *limit);
        if let Some(length) = text.map(|text| text.graphemes(true).count()).filter(|length| length > limit) {
            return Err(invalid(format!(
                "has {length} characters at {}, and the provider takes at most {limit}",
                &**pointer
            )));
        }
    }
    Ok(())
}

pub(crate) fn add_fields(
    operation: &Operation,
    payload: &mut Json,
    values: &Values<'_>,
) -> Result<(), Invalid> {
    for (pointer, constant) in &operation.create.fields {
        let constant = constant.fill(&Values { payload, ..*values })?.0;
        if payload.at(pointer) != Some(&constant) {
            *free_slot(payload, pointer, "a value of the profile")? = constant;
        }
    }
    Ok(())
}

/// Before the marker is added, which is none of the caller's content.
fn check_compared(operation: &Operation, payload: &Json) -> Result<(), Invalid> {
    let compares = operation.compares();
    if let Some(missing) = compares.iter().find(|compare| {
        !compare.optional
            && payload.at(&compare.sent).is_none()
            && !operation.create.defaults.contains_key(&compare.sent)
    }) {
        return Err(invalid(format!("lacks {}, which the read-back compares", &*missing.sent)));
    }
    if operation.read_back.is_some()
        && operation.create.files.is_empty()
        && compares.iter().all(|compare| compare.sent_in(payload).is_none())
    {
        return Err(nothing_to_compare(operation));
    }
    Ok(())
}

/// The refusal of a payload that no read-back could verify.
pub(crate) fn nothing_to_compare(operation: &Operation) -> Invalid {
    let fields: Vec<_> = operation.compares().iter().map(|compare| &*compare.sent).collect();
    invalid(format!("has none of the fields that the read-back compares: {}", fields.join(", ")))
}

pub(crate) fn add_key(operation: &Operation, payload: &mut Json, key: &str) -> Result<(), Invalid> {
    let key_field = operation.key_field();
    if let Some(pointer) = key_field {
        *free_slot(payload, pointer, "the idempotency key")? = Json::String(key.to_owned());
    }
    if let Some(marker) = &operation.marker
        && let Some(field) = marker.field.as_ref().filter(|field| Some(*field) != key_field)
    {
        add_marker(&marker.form, field, payload, key)?;
    }
    Ok(())
}

/// The pointer of a member that none of `carried` takes along.
fn left_behind(value: &Json, pointer: &str, carried: &[String]) -> Option<String> {
    match carried.iter().filter(|carried| is_within(carried, pointer)).map(String::len).min() {
        Some(length) if length == pointer.len() => return None,
        None if !pointer.is_empty() => return Some(pointer.to_owned()),
        _ => {}
    }
    let within =
        |name: &str, member| left_behind(member, &[pointer, &Json::pointer_to(name)].concat(), carried);
    match value {
        Json::Object(members) => members.iter().find_map(|(name, member)| within(name, member)),
        Json::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| within(&index.to_string(), item))
        }
        Json::Null => None,
        // A placeholder reaches into it, and finds nothing.
        _ => (!pointer.is_empty()).then(|| pointer.to_owned()),
    }
}

/// A payload of only the values at these pointers.
pub(crate) fn pick(payload: &Json, pointers: &[String]) -> Json {
    let mut picked = Json::Null;
    for pointer in pointers {
        if let Some(value) = payload.at(pointer)
            && let Some(slot) = picked.slot(pointer)
        {
            *slot = value.clone();
        }
    }
    picked
}

fn slot<'a>(payload: &'a mut Json, pointer: &str, purpose: &str) -> Result<&'a mut Json, Invalid> {
    let is_container = matches!(payload, Json::Object(_) | Json::Array(_));
    let slot = payload.slot(pointer).filter(|_| is_container);
    slot.ok_or_else(|| {
        invalid(format!("has no place for {purpose} at {pointer}; what leads there must be objects"))
    })
}

fn free_slot<'a>(payload: &'a mut Json, pointer: &str, purpose: &str) -> Result<&'a mut Json, Invalid> {
    if payload.at(pointer).is_some() {
        return Err(invalid(format!("already uses {pointer}, which carries {purpose}")));
    }
    slot(payload, pointer, purpose)
}

fn add_marker(form: &MarkerForm, field: &str, payload: &mut Json, key: &str) -> Result<(), Invalid> {
    const PURPOSE: &str = "the marker";
    let unfit = |kind: &str| Err(invalid(format!("cannot carry the marker: {} must be {kind}", field)));
    match form {
        MarkerForm::Name(_) => {}
        MarkerForm::WholeField => *free_slot(payload, field, PURPOSE)? = Json::String(key.to_owned()),
        MarkerForm::Suffix(suffix) => match slot(payload, field, PURPOSE)? {
            Json::String(text) => text.push_str(&suffix.around(key)),
            empty @ Json::Null => *empty = Json::String(suffix.around(key).trim_start().to_owned()),
            _ => return unfit("text"),
        },
        MarkerForm::Label(label) => match slot(payload, field, PURPOSE)? {
            Json::Array(labels) => labels.push(Json::String(label.around(key))),
            empty @ Json::Null => *empty = Json::Array(vec![Json::String(label.around(key))]),
            _ => return unfit("a list"),
        },
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_no_placeholder_takes_is_named() {
        let carried = ["/text", "/tags/0", "/author/name"].map(String::from);
        for (payload, lost) in [
            (r#"{"text": {"any": [1]}, "tags": ["a"], "author": {"name": "b"}}"#, None),
            (r#"{"author": null, "tags": []}"#, None),
            (r#"{"title": "a"}"#, Some("/title")),
            (r#"{"tags": ["a", "b"]}"#, Some("/tags/1")),
            (r#"{"author": "b"}"#, Some("/author")),
        ] {
            assert_eq!(left_behind(&Json::parse(payload).unwrap(), "", &carried).as_deref(), lost);
        }
    }
}
