//! Compiles an operation's `marker`.

use super::place::{Compiled, Place};
use super::placeholders;
use crate::pointer::is_within;
use crate::profile::marker::{Marker, MarkerForm, Wrapping};
use crate::profile::written;
use crate::template::Template;

pub(super) fn compile(
    at: &Place<'_>,
    marker: &written::Marker,
    operation: &written::Operation,
) -> Compiled<Marker> {
    at.key("field").require(
        marker.field.as_ref().is_none_or(|field| !field.is_empty()),
        "name a field, as in \"/client_ref\"",
    )?;
    let shown_at = marker.read.clone().or_else(|| marker.field.clone());
    let shown_at =
        shown_at.ok_or_else(|| at.error("name the `field` that carries it, or say where to `read` it"))?;

    if marker.name.is_some() {
        at.require(
            marker.field.is_none() && marker.suffix.is_none() && marker.label.is_none(),
            "a name takes the key's place; remove field, suffix and label",
        )?;
        at.require(
            operation.unique.is_none(),
            "whatever has a unique name would count as ours; use the key as the marker",
        )?;
    } else if marker.field.is_none() {
        at.require(
            placeholders::sends_key(operation),
            "with no `field`, write {key} in create.path, a header or the body, where it travels",
        )?;
    }
    let mut steps = operation.read_back.iter().flat_map(|read_back| &read_back.then);
    let is_read_later = steps.any(|step| is_within(&shown_at, &step.into));
    at.require(
        !is_read_later || (operation.lookup.is_none() && operation.unique.is_none()),
        "a lookup makes no `then` reads, so it would never see this marker; use a field that it shows",
    )?;
    let wrapping = |template: &Template| {
        let is_the_key =
            operation.key.as_ref().is_some_and(|key| key.body.is_some() && key.body == marker.field);
        at.require(!is_the_key, "this field holds the bare key; remove suffix and label")?;
        let sides = template
            .source()
            .split_once("{key}")
            .filter(|_| template.source().matches(['{', '}']).count() == 2);
        let (before, after) =
            sides.ok_or_else(|| at.error("write {key} once, and no other placeholder or brace"))?;
        Compiled::Ok(Wrapping { before: before.into(), after: after.into() })
    };
    let form = match (&marker.suffix, &marker.label) {
        (None, None) if let Some(name) = &marker.name => MarkerForm::Name(name.clone()),
        (Some(_), Some(_)) => return Err(at.error("set suffix or label, not both")),
        (Some(suffix), None) => {
            let suffix = wrapping(suffix)?;
            at.key("suffix").require(
                !suffix.before.trim().is_empty(),
                "put some text before {key} to find it by, as in \" pubtx:{key}\"",
            )?;
            MarkerForm::Suffix(suffix)
        }
        (None, Some(label)) => MarkerForm::Label(wrapping(label)?),
        (None, None) => MarkerForm::WholeField,
    };
    Ok(Marker { field: marker.field.clone(), shown_at, form })
}
