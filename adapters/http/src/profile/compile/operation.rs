//! Compiles an operation and its create, and fingerprints it as it is written.

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use pubtx_contract::{Class, Json, Purpose, fingerprint};

use super::changes::Changes;
use super::place::{Compiled, Place};
use super::reads::Reads;
use super::{key, marker, placeholders, request, rules};
use crate::codec::Codec;
use crate::profile::operation::{Bounds, Create, Operation};
use crate::profile::written;
use crate::request::Common;
use crate::template::Template;

const DEFAULT_MIN_RATE: u64 = 256 << 10;

pub(super) fn compile(
    at: &Place<'_>,
    written: &written::Operation,
    as_json: &Json,
    common: &Common,
) -> Compiled<Operation> {
    let create = create(&at.key("create"), written, common)?;
    placeholders::check(at, written)?;
    let key = written
        .key
        .as_ref()
        .map(|written_key| key::compile(&at.key("key"), written_key, written))
        .transpose()?;
    let marker = written
        .marker
        .as_ref()
        .map(|written_marker| marker::compile(&at.key("marker"), written_marker, written))
        .transpose()?;
    let reads = Reads { at, written, common };
    let changes = Changes { at, written, create: &create, common };
    let (amend, withdraw, removal) = (changes.amend()?, changes.withdraw()?, changes.removal()?);
    let mut params = placeholders::params(written, common.headers.iter().map(|(_, value)| value));
    params.retain(|(name, _)| written.parent.as_ref().is_none_or(|parent| parent.param != *name));
    Ok(Operation {
        description: written.description.clone(),
        example: written.example.clone(),
        params,
        parent: reads.parent()?,
        outputs: written.outputs.clone(),
        create,
        key,
        key_format: key::format_of(at, written)?,
        read_back: reads.read_back()?,
        poll: reads.poll()?,
        lookup: reads.lookup()?,
        marker,
        amend,
        withdraw,
        removal,
        named_fields: placeholders::payload_pointers(written),
        written: fingerprint([as_json.canonical().as_bytes()]),
        mechanism: mechanism_fingerprint(as_json),
    })
}

fn create(at: &Place<'_>, operation: &written::Operation, common: &Common) -> Compiled<Create> {
    let create = &operation.create;
    let max_pages = operation.lookup.as_ref().map(|lookup| lookup.max_pages);
    Bounds { timeout: Some(create.timeout), max_pages, ..Bounds::default() }
        .check()
        .map_err(|problem| at.error(problem))?;
    let mut implied = Vec::new();
    if let (Codec::Raw, [file]) = (create.encoding, &create.files[..]) {
        let media_type = Template::try_from(format!("{{file.{file}.media_type}}"));
        implied.push((CONTENT_TYPE, media_type.map_err(|problem| at.key("files").error(problem))?));
    }
    let mut endpoint = request::compile(at, Purpose::Create, &create.request(), common, &implied)?;
    endpoint.payload_part = create.payload_part.clone();
    endpoint.origin = create.origin.clone();
    let fields = at.key("fields").constants(&create.fields)?;
    let rules = rules::compile(&at.key("rules"), &create.rules, operation)?;
    at.key("rules").require(
        operation.unique.is_none() || rules.iter().any(|rule| rule.means == Class::Exists),
        "a unique name needs a rule with means = \"exists\"",
    )?;
    at.key("id").require(
        operation.unique.is_some() || create.id.as_ref().is_none_or(|id| id.chosen().is_none()),
        "an id is a pointer, since placeholders alone would pass against any response; \
         if the client chooses it, add [unique]",
    )?;
    at.key("defaults").require(
        create.defaults.is_empty() || operation.unique.is_some() || operation.key.is_none(),
        "a default may differ in a replay, which a provider refuses under the same key; put it in the payload",
    )?;
    Ok(Create {
        carried: placeholders::carried(at, operation)?,
        endpoint: Arc::new(endpoint),
        timeout: create.timeout,
        settle: create.settle,
        id: create.id.clone(),
        rules,
        fields,
        defaults: create.defaults.clone(),
        name_signs: create.name_signs.clone(),
        refuse: create.refuse.clone(),
        max_bytes: create.max_bytes.clone(),
        max_characters: create.max_characters.clone(),
        max_file_size: create.max_file_size.map(|size| size.0),
        media_types: create.media_types.iter().map(|name| name.to_ascii_lowercase()).collect(),
        files: create.files.clone(),
        min_rate: create.min_rate.map_or(DEFAULT_MIN_RATE, |rate| rate.0),
        quota_period: create.quota_period,
        has_harmless_orphans: create.orphans.is_some(),
    })
}

/// How the key travels and how it is looked for, as written. An attempt in doubt is tied to this, so
/// the list is permanent. It leaves out `max_pages`, which an operator may raise to finish a scan.
fn mechanism_fingerprint(operation: &Json) -> u64 {
    const PARTS: [&str; 15] = [
        "/key/header",
        "/key/query",
        "/key/body",
        "/key/path",
        "/key/scope",
        "/key/concurrent_safe",
        "/marker",
        "/lookup/path",
        "/lookup/items",
        "/lookup/next",
        "/lookup/more",
        "/lookup/floor",
        "/lookup/incomplete",
        "/lookup/account",
        "/unique/path",
    ];
    let parts = PARTS.map(|pointer| operation.at(pointer).map(Json::canonical).unwrap_or_default());
    // These count only where they are written, so that a profile without them keeps its fingerprint.
    let more = ["lookup", "unique"].into_iter().flat_map(|table| {
        ["body", "graphql", "variables", "headers", "absent"].map(|key| format!("/{table}/{key}"))
    });
    let more = more.chain(["/parent".into()]);
    let more =
        Vec::from_iter(more.filter_map(|pointer| Some(operation.at(&pointer)?.canonical() + &pointer)));
    fingerprint(parts.iter().chain(&more).map(String::as_bytes))
}
