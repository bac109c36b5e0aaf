//! Checks what an operation says of its files, outputs and origins.

use std::collections::BTreeMap;

use pubtx_contract::{ID_OUTPUT, MAX_OUTPUTS};

use super::place::{Compiled, Place};
use crate::codec::Codec;
use crate::profile::{Origin, written};

pub(super) fn check(
    at: &Place<'_>,
    operation: &written::Operation,
    origins: &BTreeMap<String, Origin>,
) -> Compiled {
    let (create, at_create) = (&operation.create, at.key("create"));
    let is_listed = |at: Place<'_>, origin: &Option<String>| {
        at.key("origin").require(
            origin.as_ref().is_none_or(|name| origins.contains_key(name)),
            "list it under [origins] first",
        )
    };
    is_listed(at_create.clone(), &create.origin)?;
    at.key("outputs")
        .require(operation.outputs.len() <= MAX_OUTPUTS, format!("there can be {MAX_OUTPUTS} at most"))?;
    at.key("outputs").require(
        !operation.outputs.contains_key(ID_OUTPUT),
        "`id` is always the resource's id; choose another name",
    )?;

    at_create.key("files").require(
        create.files.is_empty() || create.encoding.carries_files(),
        "files need encoding = \"multipart\" or \"raw\"",
    )?;
    at_create.key("encoding").require(
        create.encoding != Codec::Raw || create.files.len() == 1,
        "a raw body is one file; name it, as in files = [\"content\"]",
    )?;
    at_create.key("files").require(
        !create.files.is_empty() || (create.max_file_size.is_none() && create.media_types.is_empty()),
        "max_file_size and media_types are for an operation with files",
    )?;
    at_create.key("payload_part").require(
        create.payload_part.is_none() || create.encoding == Codec::Multipart,
        "only a multipart body has parts",
    )?;
    let in_payload = !create.fields.is_empty()
        || operation.key.as_ref().is_some_and(|key| key.body.is_some())
        || operation.marker.as_ref().is_some_and(|marker| marker.field.is_some());
    at_create.key("encoding").require(
        create.encoding != Codec::Raw || !in_payload,
        "a raw body has no payload to carry fields, a key or a marker; put them in the path or a header",
    )?;
    at_create.key("orphans").require(
        create.orphans.is_none()
            || (operation.key.is_none() && operation.lookup.is_none() && operation.unique.is_none()),
        "harmless orphans need no key, lookup or unique name; remove one or the other",
    )?;

    for (name, shown) in operation.read_back.iter().flat_map(|read_back| &read_back.files) {
        let at = at.key("read_back").key("files").key(name);
        at.require(create.files.contains(name), "it is not among create.files")?;
        at.require(
            shown.sha256.is_some() || shown.size.is_some() || shown.download.is_some(),
            "set sha256, size or download",
        )?;
        is_listed(at, &shown.origin)?;
    }
    Ok(())
}
