//! The fields of a payload that a read-back says nothing about.

use pubtx_contract::{Json, Purpose};

use crate::profile::{MarkerForm, Operation, ReadBack};
use crate::response::cut;

const MAX_FIELDS: usize = 32;
const MAX_POINTER_BYTES: usize = 128;

/// Their pointers. What the profile itself has added to `sent` is not the caller's, and is left out.
pub(crate) fn uncompared(operation: &Operation, read_back: &ReadBack, sent: &Json) -> Vec<String> {
    // An amendment can take something away: by a field that holds only the marker, or by a list that ends sooner.
    let is_amendment = operation.create.endpoint.purpose == Purpose::Amend;
    let marker = operation.marker.as_ref().filter(|marker| {
        marker.is_all_of_field(sent) && (!is_amendment || matches!(marker.form, MarkerForm::WholeField))
    });
    let added = operation.create.fields.iter().map(|(pointer, _)| pointer).chain(operation.key_field());
    let covered = read_back
        .compare
        .iter()
        .map(|compare| &compare.sent)
        .chain(added)
        .chain(marker.and_then(|marker| marker.field.as_ref()));
    let covered: Vec<&str> = covered.map(|pointer| &**pointer).chain(read_back.required_fields()).collect();
    let mut found = Vec::new();
    if *sent != Json::Object(Default::default()) {
        walk(sent, "", &covered, !is_amendment, &mut found);
    }
    found
}

fn walk(value: &Json, pointer: &str, covered: &[&str], enters_lists: bool, found: &mut Vec<String>) {
    let is_below = |other: &&str| other.strip_prefix(pointer).is_some_and(|rest| rest.starts_with('/'));
    match value {
        _ if covered.contains(&pointer) || found.len() >= MAX_FIELDS => {}
        Json::Object(members) if covered.iter().any(is_below) => {
            for (name, member) in members.iter() {
                walk(member, &[pointer, &Json::pointer_to(name)].concat(), covered, enters_lists, found);
            }
        }
        Json::Array(items) if enters_lists && covered.iter().any(is_below) => {
            for (index, item) in items.iter().enumerate().take(MAX_FIELDS + covered.len()) {
                walk(item, &format!("{pointer}/{index}"), covered, enters_lists, found);
            }
        }
        _ => found.push(cut(pointer, MAX_POINTER_BYTES).to_owned()),
    }
}
