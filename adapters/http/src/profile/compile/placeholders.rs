//! The placeholders of an operation: where each may stand, and what they ask of a request.

use super::place::{Compiled, Place};
use crate::codec::Codec;
use crate::pointer::is_within;
use crate::profile::operation::ParamKind;
use crate::profile::values::{Constant, IdSource, Literal, Output, Pointer};
use crate::profile::written::{Operation, Request};
use crate::template::{Template, Variable};

const CREATE_BODY: [&str; 2] = ["create", "body"];

pub(super) fn check(operation_at: &Place<'_>, operation: &Operation) -> Compiled {
    for (([table, key], is_later), template) in templates(operation) {
        let (at, source) = (
            operation_at.key(table).key(if is_later && key != "files" { "then" } else { key }),
            template.source(),
        );
        let may_be_address = key == "files" || (table == "create" && operation.create.origin.is_some());
        if matches!(key, "path" | "files") && !(may_be_address && template.address().is_some()) {
            at.path(&template)?;
        }
        for variable in template.variables() {
            let fits = match variable {
                Variable::Secret | Variable::Signing(_) => {
                    return Err(at.error(
                        "{secret} belongs under [auth] alone, so that it stays out of URLs and bodies",
                    ));
                }
                // What is published has to stay readable once its parent is gone.
                Variable::Param(name)
                    if operation.parent.as_ref().is_some_and(|parent| parent.param == *name) =>
                {
                    matches!(table, "create" | "lookup" | "unique" | "poll")
                }
                Variable::Id(_) => matches!(table, "read_back" | "outputs"),
                Variable::Null => key == "body",
                Variable::Payload(pointer) if pointer.is_empty() => [table, key] == CREATE_BODY,
                Variable::Read(_) => is_later || table == "outputs",
                Variable::File(name, _) => operation.create.files.contains(name),
                Variable::Handle => table == "poll",
                Variable::Param(_) | Variable::Payload(_) | Variable::Key | Variable::Account => true,
            };
            at.require(fits, "it has a placeholder whose value is not known at this step; remove it")?;
        }
        // Percent-encoding does not stop a comma or an operator from changing what a selector means.
        let query = source.split_once('?').filter(|_| key != "body").map_or("", |(_, query)| query);
        let selectors = query
            .split('&')
            .filter_map(|pair| pair.split_once('='))
            .filter(|(name, _)| name.to_lowercase().contains("selector"));
        for selector in selectors.filter_map(|(_, value)| Template::try_from(value.to_owned()).ok()) {
            let is_limited = |variable: &Variable| match variable {
                Variable::Param(name) => operation.params.contains_key(name),
                other => *other == Variable::Key,
            };
            at.require(
                selector.variables().all(is_limited),
                "a selector takes only {key} and limited params; add params = { NAME = \"name\" }",
            )?;
        }
    }
    Ok(())
}

/// The params that the operation needs, with those of the profile's `headers`.
pub(super) fn params<'a>(
    operation: &Operation,
    headers: impl Iterator<Item = &'a Template>,
) -> Vec<(String, Option<ParamKind>)> {
    let own = templates(operation).into_iter().map(|(_, template)| template);
    let mut params: Vec<(String, _)> = Vec::new();
    for template in own.chain(headers.cloned()) {
        for variable in template.variables() {
            if let Variable::Param(name) = variable
                && params.iter().all(|(known, _)| known != name)
            {
                params.push((name.clone(), operation.params.get(name).copied()));
            }
        }
    }
    params
}

pub(super) fn sends_key(operation: &Operation) -> bool {
    let is_sent = |[table, key]: [&str; 2]| table == "create" && key != "id";
    templates(operation).iter().any(|((place, _), template)| is_sent(*place) && template.has(&Variable::Key))
}

/// The pointers of all that the create sends of a payload, unless it sends the whole.
pub(super) fn carried(at: &Place<'_>, operation: &Operation) -> Compiled<Option<Vec<String>>> {
    let request = operation.create.request();
    if operation.create.encoding == Codec::Raw {
        return Ok(Some(payload_pointers(operation)));
    }
    let (marker, carried) =
        (operation.marker.as_ref().and_then(|marker| marker.field.as_ref()), carried_by(&request));
    let added = operation
        .create
        .fields
        .keys()
        .chain(marker)
        .chain(operation.key.as_ref().and_then(|key| key.body.as_ref()));
    require_carried(at, carried.as_deref(), added).map(|()| carried)
}

pub(super) fn carried_by(request: &Request) -> Option<Vec<String>> {
    let pointers =
        Vec::from_iter(request.templates().flat_map(Template::payload_pointers).map(str::to_owned));
    let is_whole =
        (request.body.is_none() && request.graphql.is_none()) || pointers.iter().any(String::is_empty);
    (!is_whole).then_some(pointers)
}

pub(super) fn require_carried<'a>(
    at: &Place<'_>,
    carried: Option<&[String]>,
    mut added: impl Iterator<Item = &'a Pointer>,
) -> Compiled {
    let Some(carried) = carried else { return Ok(()) };
    let left_out = added.find(|pointer| !carried.iter().any(|outer| is_within(pointer, outer)));
    let Some(pointer) = left_out else { return Ok(()) };
    Err(at.key("body").error(format!(
        "it leaves out {0}, which pubtx adds to the payload; write {{payload}} or {{payload.{0}}} in it",
        &**pointer
    )))
}

/// The pointers of its `{payload./…}` placeholders, but for those in the create's body.
pub(super) fn payload_pointers(operation: &Operation) -> Vec<String> {
    let templates = templates(operation);
    let of_poll = operation.poll.iter().flat_map(|poll| poll.handle.templates().chain(poll.id.templates()));
    let all = templates
        .iter()
        .filter(|((place, _), _)| *place != CREATE_BODY)
        .map(|(_, template)| template)
        .chain(of_poll);
    all.flat_map(Template::payload_pointers).map(str::to_owned).collect()
}

fn in_literal(literal: &Literal) -> Vec<Template> {
    Constant::try_from(literal).iter().flat_map(Constant::templates).cloned().collect()
}

/// A table and a key in it, and whether the template is filled after the resource has been read.
type Site = ([&'static str; 2], bool);

/// The templates of every request and check.
fn templates(operation: &Operation) -> Vec<(Site, Template)> {
    let mut found = Vec::new();
    let mut add = |place, is_later, templates: Vec<Template>| {
        found.extend(templates.into_iter().map(|template| ((place, is_later), template)))
    };
    let of_request = |request: Request| {
        let body = request.body_templates().cloned().collect();
        [
            ("path", Vec::from_iter(request.path)),
            ("headers", request.headers.into_values().collect()),
            ("body", body),
        ]
    };
    let ids = |id: &Option<IdSource>| id.iter().flat_map(IdSource::templates).cloned().collect();
    let (create, read_back) = (&operation.create, operation.read_back.as_ref());
    let requests = [
        ("parent", operation.parent.as_ref().map(|parent| parent.request())),
        ("create", Some(create.request())),
        ("unique", operation.unique.as_ref().map(|unique| unique.request())),
        ("poll", operation.poll.as_ref().map(|poll| poll.request())),
        ("lookup", operation.lookup.as_ref().map(|lookup| lookup.request())),
        ("read_back", read_back.map(|read_back| read_back.request())),
    ];
    for (table, request) in requests {
        for (key, templates) in request.into_iter().flat_map(of_request) {
            add([table, key], false, templates);
        }
    }
    add(["create", "fields"], false, create.fields.values().flat_map(in_literal).collect());
    add(["create", "id"], false, ids(&create.id));
    add(
        ["marker", "name"],
        false,
        operation.marker.iter().filter_map(|marker| marker.name.clone()).collect(),
    );
    if let Some(lookup) = &operation.lookup {
        add(["lookup", "id"], false, ids(&lookup.id));
    }
    if let Some(read_back) = read_back {
        add(["read_back", "id"], false, ids(&read_back.id));
        for (key, templates) in read_back.then.iter().flat_map(|step| of_request(step.request())) {
            add(["read_back", key], true, templates);
        }
        add(
            ["read_back", "files"],
            true,
            read_back.files.values().filter_map(|shown| shown.download.clone()).collect(),
        );
        add(["read_back", "require"], false, read_back.require.values().flat_map(in_literal).collect());
    }
    let urls = operation
        .outputs
        .values()
        .filter_map(|output| if let Output::Url(url) = output { Some(url.clone()) } else { None });
    add(["outputs", "url"], false, urls.collect());
    found
}
