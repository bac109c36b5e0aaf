//! Compiles an operation: its create, its key and its marker.

use std::sync::Arc;

use http::header::CONTENT_TYPE;

use pubtx_contract::{Class, Json, KeyPromise, Purpose, fingerprint};

use super::changes::Changes;
use super::place::{Compiled, Place};
use super::reads::Reads;
use super::{placeholders, request};
use crate::codec::Codec;
use crate::profile::marker::{Marker, MarkerForm, Wrapping};
use crate::profile::operation::{Bounds, Create, Key, KeyFormat, KeyPlace, Operation};
use crate::profile::rules::Rule;
use crate::profile::written;
use crate::request::Common;
use crate::template::{Template, Variable};

/// 80 bits. With fewer, two intents could share a key.
const MIN_KEY_LENGTH: usize = 16;
const UUID_LENGTH: usize = 36;
const TID_LENGTH: usize = 13;
/// What a signed 64-bit integer holds, and what a double does.
const DIGITS: usize = 18;
const MIN_DIGITS: usize = 15;
const DEFAULT_MIN_RATE: u64 = 256 << 10;

pub(super) fn compile(
    at: &Place<'_>,
    written: &written::Operation,
    as_json: &Json,
    common: &Common,
) -> Compiled<Operation> {
    let create = create(&at.key("create"), written, common)?;
    placeholders::check(at, written)?;
    let key =
        written.key.as_ref().map(|written_key| key(&at.key("key"), written_key, written)).transpose()?;
    let marker = written
        .marker
        .as_ref()
        .map(|written_marker| marker(&at.key("marker"), written_marker, written))
        .transpose()?;
    let reads = Reads { at, written, common };
    let changes = Changes { at, written, create: &create, common };
    let (amend, withdraw, removal) = (changes.amend()?, changes.withdraw()?, changes.removal()?);
    Ok(Operation {
        description: written.description.clone(),
        example: written.example.clone(),
        params: placeholders::params(written, common.headers.iter().map(|(_, value)| value)),
        outputs: written.outputs.clone(),
        create,
        key,
        key_format: key_format(at, written)?,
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
    (endpoint.payload_part, endpoint.origin) = (create.payload_part.clone(), create.origin.clone());
    let fields = at.key("fields").constants(&create.fields)?;
    let rules = create
        .rules
        .iter()
        .enumerate()
        .map(|(index, written)| rule(&at.key("rules").key(index), written, operation));
    let rules: Vec<_> = rules.collect::<Compiled<_>>()?;
    at.key("rules").require(
        operation.unique.is_none() || rules.iter().any(|rule| rule.means == Class::Exists),
        "a unique name needs a rule with means = \"exists\"",
    )?;
    at.key("id").require(
operation.unique.is_some() || create.id.as_ref().is_none_or(|id| id.chosen().is_none()),
"an id is a pointer, since placeholders alone would pass against any response; if the client chooses it, add [unique]",
)?;
    Ok(Create {
        carried: placeholders::carried(at, operation)?,
        endpoint: Arc::new(endpoint),
        timeout: create.timeout,
        settle: create.settle,
        id: create.id.clone(),
        rules,
        fields,
        refuse: create.refuse.clone(),
        max_bytes: create.max_bytes.clone(),
        files: create.files.clone(),
        min_rate: create.min_rate.map_or(DEFAULT_MIN_RATE, |rate| rate.0),
        has_harmless_orphans: create.orphans.is_some(),
    })
}

pub(super) fn rule(at: &Place<'_>, rule: &written::Rule, operation: &written::Operation) -> Compiled<Rule> {
    let means = rule.means.ok_or_else(|| at.error("say what it means, as in means = \"rejected\""))?;
    at.require(rule.status.iter().all(|status| (100..600).contains(status)), "a status is from 100 to 599")?;
    let when = at.matching(rule)?;
    let is_clear_by =
        |test: fn(u16) -> bool| when.looks_past_status() || when.status.iter().copied().all(test);
    match means {
        Class::NotSent => return Err(at.error("a response shows that the request was sent; use \"throttled\"")),
        Class::Accepted => at.require(is_clear_by(|status| status < 400), "an error status alone cannot mean accepted; remove the rule")?,
        // 307 and 308 ask for the same request again elsewhere, so this one was not carried out.
        Class::Rejected | Class::Unauthorized | Class::Throttled | Class::KeyConflict | Class::Exists => at.require(
            is_clear_by(|status| matches!(status, 307 | 308 | 400..=407 | 409..=498)),
            "this status alone can follow a write that took effect; match a header or body too, or remove the rule",
        )?,
        Class::InFlight | Class::ReplayedError | Class::Unknown => {}
    }
    let can_read_name = means != Class::Exists || operation.unique.is_some();
    at.require(can_read_name, "\"exists\" needs a way to read what exists; add [unique] with its path")?;
    Ok(Rule { when, means })
}

fn key(at: &Place<'_>, key: &written::Key, operation: &written::Operation) -> Compiled<Key> {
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

fn key_format(at: &Place<'_>, operation: &written::Operation) -> Compiled<KeyFormat> {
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

fn marker(at: &Place<'_>, marker: &written::Marker, operation: &written::Operation) -> Compiled<Marker> {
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
    let is_read_later =
        steps.any(|step| format!("{}/", &*shown_at).starts_with(&format!("{}/", &*step.into)));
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
    let more =
        Vec::from_iter(more.filter_map(|pointer| Some(operation.at(&pointer)?.canonical() + &pointer)));
    fingerprint(parts.iter().chain(&more).map(String::as_bytes))
}
