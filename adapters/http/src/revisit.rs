//! Going back to a published resource, to change it or to audit it. The operation is narrowed to that purpose, and
//! then sent, read and compared by the same code as a create.

use std::sync::Arc;

use pubtx_contract::{ChangeKind, Contract, Invalid, Json, Key, Method, Revisit, Subject, Terms};

use crate::contract::contract;
use crate::payload;
use crate::pointer::is_within;
use crate::profile::{Compare, Operation, Pointer, ReadBack, Revision};
use crate::requester::Requester;
use crate::revisited::{Revisited, Write, stand_ins};
use crate::template::{Template, Values, Variable};

fn table_of<'a>(
    operation: &'a Operation,
    kind: ChangeKind,
    subject: &Subject,
) -> Result<&'a Revision, Invalid> {
    let (table, done) = match kind {
        ChangeKind::Amend => (&operation.amend, "amended"),
        ChangeKind::Withdraw => (&operation.withdraw, "withdrawn"),
    };
    table.as_ref().ok_or_else(|| {
        let name = &subject.intent.operation;
        Invalid::new(
            kind.field(),
            format!("names an intent of the operation {name:?}, which cannot be {done}"),
        )
    })
}

pub(crate) fn prepare(
    mut requester: Requester,
    subject: &Subject,
    revisit: Revisit,
) -> Result<Revisited, Invalid> {
    let operation = requester.operation.clone();
    if let Revisit::Change { kind, .. } = &revisit {
        table_of(&operation, *kind, subject)?;
    }
    requester.files = subject.intent.files.clone();
    requester.chosen_id = subject.resource_id.clone().unwrap_or_else(|| stand_in_id(&operation));
    let mut first = subject.payload.clone().unwrap_or(Json::Null);
    if let Revisit::Audit { amendments } = &revisit {
        let replaces = operation.amend.as_ref().is_some_and(|amend| amend.replaces);
        for amendment in amendments.iter().filter(|_| subject.payload.is_some()) {
            if replaces { first = amendment.clone() } else { first.merge(amendment) }
        }
    }
    if subject.payload.is_some() {
        payload::add_fields(&operation, &mut first, &requester.values())?;
        payload::add_key(&operation, &mut first, &requester.key)?;
    }
    let read_back =
        operation.read_back.as_ref().ok_or_else(|| Invalid::new("operation", "has no read-back"))?;
    let named =
        requester.remember(&first).and_then(|()| requester.request(&read_back.endpoint, &requester.values()));
    named.map_err(|invalid| match subject.payload {
        Some(_) => invalid,
        None => Invalid::new("payload", "of the subject names its resource, and retention has dropped it"),
    })?;
    match revisit {
        Revisit::Audit { amendments } => Ok(audit(requester, first, &amendments)),
        Revisit::Change { kind, key, payload } => {
            let table = table_of(&operation, kind, subject)?;
            if kind == ChangeKind::Amend {
                require_whole(table, subject, &payload)?;
            }
            change(requester, table, key, (kind == ChangeKind::Amend).then_some(payload), first)
        }
    }
}

/// An id to check the requests with before the subject is published. It has a part for each `{id.N}` that they use.
fn stand_in_id(operation: &Operation) -> String {
    let writes = operation.amend.iter().chain(&operation.withdraw).map(|change| &change.write.endpoint);
    let variables = writes
        .chain(operation.read_back.iter().map(|read_back| &read_back.endpoint))
        .flat_map(|endpoint| endpoint.variables());
    let last =
        variables.filter_map(|variable| if let Variable::Id(part) = variable { *part } else { None }).max();
    vec!["0"; last.unwrap_or(0).min(16) + 1].join(":")
}

fn require_whole(amend: &Revision, subject: &Subject, payload: &Json) -> Result<(), Invalid> {
    let Some(Json::Object(members)) = subject.payload.as_ref().filter(|_| amend.replaces) else {
        return Ok(());
    };
    let lost = members.keys().map(|name| Json::pointer_to(name)).find(|pointer| {
        payload.at(pointer).is_none() && !amend.write.refuse.iter().any(|refused| **refused == **pointer)
    });
    lost.map_or(Ok(()), |pointer| {
        Err(Invalid::new(
            "payload",
            format!("lacks {pointer}, which the provider would clear; repeat it, or give it as null"),
        ))
    })
}

fn is_nothing(value: &Json) -> bool {
    *value == Json::Null || matches!(value, Json::Object(members) if members.is_empty())
}

/// A list that an amendment empties, and that the profile does not compare, must at least not show under its own name.
fn emptied_lists<'a>(read_back: &'a ReadBack, amendment: &'a Json) -> impl Iterator<Item = Compare> + 'a {
    let members = if let Json::Object(members) = amendment { Some(members) } else { None };
    let empty = members
        .into_iter()
        .flat_map(|members| members.iter())
        .filter(|(_, value)| **value == Json::Array(Vec::new()));
    let pointers = empty.map(|(name, _)| Json::pointer_to(name));
    let uncompared =
        pointers.filter(|list| !read_back.compare.iter().any(|compare| is_within(&compare.sent, list)));
    uncompared.filter_map(|list| Pointer::try_from(list + "/0").ok()).map(|first| Compare {
        sent: first.clone(),
        read: first,
        edited: None,
        normalize: Vec::new(),
        optional: true,
        own_urls: Vec::new(),
        is_removed: true,
    })
}

/// Whether an amendment takes away what is at `pointer`: by a null or an empty object there or above it, or by a list that lacks it.
fn removes(amendment: &Json, pointer: &str) -> bool {
    let ends = pointer.match_indices('/').map(|(end, _)| end).skip(1).chain([pointer.len()]);
    let given = Vec::from_iter(ends.map_while(|end| amendment.at(&pointer[..end])));
    match amendment.at(pointer) {
        Some(value) => is_nothing(value) && !pointer.is_empty(),
        None => given.iter().any(|value| is_nothing(value) || matches!(value, Json::Array(_))),
    }
}

/// Keeps the checks that `payload` has something to say about, and those of what the `amendments` took out of it.
fn narrow(read_back: &mut ReadBack, payload: &Json, amendments: &[Json]) {
    let has = |pointer: &str| payload.at(pointer).is_some_and(|value| *value != Json::Null);
    read_back.compare.retain_mut(|compare| {
        let is_given = has(&compare.sent)
            && (amendments.is_empty() || !payload.at(&compare.sent).is_some_and(is_nothing));
        compare.is_removed =
            !is_given && amendments.iter().any(|amendment| removes(amendment, &compare.sent));
        is_given || compare.is_removed
    });
    read_back
        .require
        .retain(|(_, wanted)| wanted.templates().into_iter().flat_map(Template::payload_pointers).all(has));
}

fn audit(mut requester: Requester, wanted: Json, amendments: &[Json]) -> Revisited {
    let operation = Arc::make_mut(&mut requester.operation);
    if let Some(read_back) = &mut operation.read_back {
        // Some fields can be set only by an amendment.
        for compare in operation.amend.iter().flat_map(|amend| amend.compare.iter().flatten()) {
            let is_new = read_back.compare.iter().all(|known| known.sent != compare.sent);
            if is_new && amendments.iter().any(|amendment| amendment.at(&compare.sent).is_some()) {
                read_back.compare.push(compare.clone());
            }
        }
        // Where retention has dropped the payload, what the amendments left is not known.
        narrow(read_back, &wanted, if wanted == Json::Null { &[] } else { amendments });
    }
    // A name that is unique has no second copy.
    operation.lookup = operation.lookup.take().filter(|lookup| lookup.list().is_some());
    let contract = Contract {
        timeout: operation.create.timeout,
        lookup: operation.lookup.as_ref().map(|lookup| lookup.promise),
        read_back: operation.read_back.is_some(),
        secret_owner: requester.secret_owner(),
        ..Contract::default()
    };
    Revisited { requester, contract, first: wanted.clone(), wanted, write: None, latest: None.into() }
}

/// `amended` is `None` in a withdrawal. `first` is the subject's payload.
fn change(
    mut requester: Requester,
    table: &Revision,
    key: Key,
    amended: Option<Json>,
    first: Json,
) -> Result<Revisited, Invalid> {
    let mut operation = Operation::clone(&requester.operation);
    let read_lag = operation.read_lag();
    let frees_name = amended.as_ref().map_or(!table.leaves_name, |amended| {
        operation
            .name_fields()
            .any(|field| amended.at(field).is_some_and(|name| Some(name) != first.at(field)))
    });
    let (timeout, settle) =
        (table.timeout.unwrap_or(operation.create.timeout), table.settle.or(operation.create.settle));
    operation.create = table.write.clone();
    operation.create.timeout = timeout;
    operation.create.settle = settle;
    operation.key = None;
    operation.lookup = None;
    operation.poll = None;
    if let Some(read_back) = &mut operation.read_back {
        read_back.files.clear();
        if let Some(compare) = &table.compare {
            read_back.compare.clone_from(compare);
        }
    }
    let (wanted, payload) = match amended {
        Some(payload) => {
            amendment(&mut operation, table, payload, &requester.values()).map(|sent| (sent.clone(), sent))?
        }
        None => {
            if let Some(read_back) = &mut operation.read_back {
                narrow(read_back, &Json::Null, &[]);
            }
            (Json::Null, first.clone())
        }
    };
    let (key, endpoint) = (operation.spell(key), operation.create.endpoint.clone());
    requester.operation = operation.into();

    let shown = requester.request(
        &endpoint,
        &Values { key: &key, payload: &payload, read: &stand_ins(&endpoint), ..requester.values() },
    )?;
    requester.credential.check(&shown).map_err(|problem| Invalid::new("target_account", problem))?;
    let of_create = contract(&requester, &shown);
    let terms = Terms { method: Method::HarmlessRepeat, key: key.clone(), ..Terms::clone(&of_create.terms) };
    // The subject's files are not sent again.
    let contract = Contract {
        terms: terms.into(),
        timeout,
        transfer: Default::default(),
        read_lag,
        frees_name,
        ..of_create
    };
    Ok(Revisited {
        requester,
        contract,
        wanted,
        first,
        write: Some(Write { key, payload, shown }),
        latest: None.into(),
    })
}

/// The payload as it is sent. `values.key` is the subject's.
fn amendment(
    operation: &mut Operation,
    table: &Revision,
    mut payload: Json,
    values: &Values<'_>,
) -> Result<Json, Invalid> {
    payload::check(operation, &payload)?;
    if let Some(mut read_back) = operation.read_back.clone() {
        narrow(&mut read_back, &payload, std::slice::from_ref(&payload));
        if read_back.compare.is_empty() && read_back.required_fields().next().is_none() {
            return Err(payload::nothing_to_compare(operation));
        }
    }
    payload::add_fields(operation, &mut payload, values)?;
    // A provider may replace a member whole, so giving any part of it could wipe a marker inside.
    let field = operation.marker.as_ref().and_then(|marker| marker.field.as_ref());
    let member =
        field.map(|field| field.match_indices('/').nth(1).map_or(&**field, |(end, _)| &field[..end]));
    if member.is_some_and(|member| table.replaces || payload.at(member).is_some()) {
        payload::add_key(operation, &mut payload, values.key)?;
    }
    // After the marker is added: a text that the amendment clears still holds the marker, and so is compared.
    if let Some(read_back) = &mut operation.read_back {
        narrow(read_back, &payload, std::slice::from_ref(&payload));
        let mut emptied = Vec::from_iter(emptied_lists(read_back, &payload));
        read_back.compare.append(&mut emptied);
    }
    Ok(payload)
}
