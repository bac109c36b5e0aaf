//! What a create has left, and how a read shows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use pubtx_contract::{File, Json, Object, Time, sha256_label};

use super::MockRequest;
use super::answer::first_choice;
use super::route::{ADDRESSES, Bound, Role, Route};
use super::tree::put;
use crate::codec::Codec;
use crate::profile::{FloorBy, IdParts, IdSource, KeyPlace, MarkerForm, Operation, Output, Owner};
use crate::template::{Values, Variable};
use crate::variable::FileFact;

pub(super) struct Resource {
    /// Each whose create it could be, by name.
    operations: Vec<(String, Arc<Operation>)>,
    pub serial: u64,
    pub id: String,
    id_parts: Vec<Json>,
    pub key: Option<String>,
    account: String,
    params: BTreeMap<String, String>,
    pub payload: Json,
    files: BTreeMap<String, File>,
    bytes: BTreeMap<String, Bytes>,
    /// The mock's own address for it.
    address: String,
    pub created: Time,
    revision: u32,
    pub is_gone: bool,
}

fn text(text: &str) -> Json {
    Json::String(text.to_owned())
}

fn key_of(operation: &Operation, bound: &Bound, request: &MockRequest) -> Option<String> {
    let placed = match operation.key.as_ref().map(|key| &key.place) {
        Some(KeyPlace::Header { name, .. }) => {
            request.headers.get(name).and_then(|key| Some(key.to_str().ok()?.trim_matches('"').to_owned()))
        }
        Some(KeyPlace::Query(name)) => request.param(name),
        Some(KeyPlace::Body(place)) => bound.payload.at(place).and_then(Json::scalar).map(str::to_owned),
        Some(KeyPlace::Path) | None => None,
    };
    placed.or_else(|| bound.get(&Variable::Key).map(str::to_owned))
}

impl Resource {
    pub fn new(routes: &[Route], serial: u64, bound: Bound, request: &MockRequest, created: Time) -> Self {
        let operations = Vec::from_iter(
            routes.iter().filter_map(|route| Some((route.name.clone(), route.operation.clone()?))),
        );
        let params = bound.values.iter().filter_map(|(variable, value)| match variable {
            Variable::Param(name) => Some((name.clone(), value.clone())),
            _ => None,
        });
        let first = operations.first().map(|(_, operation)| operation.clone());
        let mut new = Self {
            key: first.as_ref().and_then(|operation| key_of(operation, &bound, request)),
            operations,
            serial,
            id: serial.to_string(),
            id_parts: vec![Json::Number(serial.to_string())],
            account: request.account.clone(),
            params: params.collect(),
            payload: bound.payload.clone(),
            files: BTreeMap::new(),
            bytes: BTreeMap::new(),
            address: format!("{}{ADDRESSES}{serial}", request.url.origin().ascii_serialization()),
            created,
            revision: 1,
            is_gone: false,
        };
        if let Some(operation) = first {
            new.take_files(&operation, &bound, request);
            if let Some(parts) = operation.create.id.as_ref().and_then(IdSource::in_body) {
                new.id_parts = new.parts_of(&operation, parts);
                let mut answer = Json::Null;
                new.put_id(parts, &mut answer);
                new.id = parts.find(&answer, &new.values(&Json::Null)).unwrap_or_default();
            }
        }
        new
    }

    fn take_files(&mut self, operation: &Operation, bound: &Bound, request: &MockRequest) {
        for name in &operation.create.files {
            let part = request.parts.iter().find(|part| part.name == *name);
            let is_raw = operation.create.endpoint.codec == Some(Codec::Raw);
            let Some(bytes) = part.map(|part| &part.bytes).or(is_raw.then_some(&request.body)) else {
                continue;
            };
            let told = |fact| bound.get(&Variable::File(name.clone(), fact)).map(str::to_owned);
            let of_body =
                request.headers.get(http::header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let file = File {
                digest: sha256_label(bytes),
                name: told(FileFact::Name)
                    .or(part.and_then(|part| part.file_name.clone()))
                    .unwrap_or_default(),
                media_type: part.map(|part| &*part.media_type).or(of_body).unwrap_or_default().to_owned(),
                size: bytes.len() as u64,
            };
            self.files.insert(name.clone(), file);
            self.bytes.insert(name.clone(), bytes.clone());
        }
    }

    /// A part is what was sent, where the profile shows that. Otherwise the provider numbers it.
    fn parts_of(&self, operation: &Operation, id: &IdParts) -> Vec<Json> {
        let values = self.values(&Json::Null);
        let known = |parts: &IdParts, place| {
            parts.known(place).and_then(|template| template.text(&values).ok()).map(Json::String)
        };
        let part = |(place, pointer): (usize, Option<&str>)| {
            let compared = operation.compares().iter().find(|compare| Some(&*compare.read) == pointer);
            let sent = compared
                .map(|compare| &*compare.sent)
                .or(pointer)
                .and_then(|pointer| self.payload.at(pointer));
            known(id, place)
                .or_else(|| operation.lookup.as_ref().and_then(|lookup| known(&lookup.id, place)))
                .or(sent.filter(|sent| sent.scalar().is_some()).cloned())
                .unwrap_or_else(|| Json::Number(self.serial.to_string()))
        };
        id.pointers().enumerate().map(part).collect()
    }

    /// The last parts are matched up, since another operation's id for the same resource may have more before them.
    pub fn put_id(&self, id: &IdParts, tree: &mut Json) {
        for (pointer, part) in Vec::from_iter(id.pointers()).into_iter().rev().zip(self.id_parts.iter().rev())
        {
            if let Some(pointer) = pointer {
                put(tree, pointer, part.clone());
            }
        }
    }

    fn values<'a>(&'a self, read: &'a Json) -> Values<'a> {
        let (params, payload, files) = (&self.params, &self.payload, &self.files);
        let (key, account, id) = (self.key.as_deref().unwrap_or_default(), &*self.account, &*self.id);
        Values { params, key, account, payload, id, read, files, ..Values::NONE }
    }

    pub fn name(&self) -> &str {
        self.operations.first().map_or("", |(name, _)| name)
    }

    pub fn bytes_of(&self, file: &str) -> Bytes {
        self.bytes.get(file).cloned().unwrap_or_default()
    }

    /// What a key must not be used again with, unless it is the same.
    pub fn content(&self) -> String {
        format!("{:?} {} {:?}", self.params, self.payload.canonical(), self.files)
    }

    /// Operations that create at the same path, such as a release and its draft, see each other's resources.
    fn is_kind_of(&self, operation: &Operation) -> bool {
        let paths = |one: &Operation| {
            (one.create.endpoint.path.clone(), one.read_back.as_ref().map(|read| read.endpoint.path.clone()))
        };
        self.operations
            .iter()
            .any(|(_, own)| std::ptr::eq(&**own, operation) || paths(own) == paths(operation))
    }

    pub fn is_meant(&self, route: &Route, bound: &Bound) -> bool {
        let Some(operation) = &route.operation else { return false };
        let is_change = matches!(route.role, Role::Amend | Role::Withdraw | Role::Witness);
        let agrees = |(variable, given): &(Variable, String)| {
            let own = |read| variable.value(&self.values(read)).is_ok_and(|own| own == *given);
            match variable {
                Variable::Param(name) => self.params.get(name).is_none_or(|own| own == given),
                Variable::Payload(_) | Variable::Key if is_change => true,
                Variable::Key if self.key.is_none() => self.payload.canonical().contains(given),
                Variable::Id(Some(part)) if self.id_parts.len() == 1 => *part == 0 || self.id == *given,
                Variable::Read(_) => {
                    variable.value(&self.values(&self.shown())).is_ok_and(|own| own == *given)
                }
                Variable::Secret | Variable::Signing(_) | Variable::Null | Variable::Handle => true,
                _ => own(&Json::Null),
            }
        };
        bound.values.iter().all(agrees) && self.is_kind_of(operation)
    }

    pub fn has_name_of(&self, other: &Self, operation: &Operation) -> bool {
        let Some(lookup) = operation.lookup.as_ref().filter(|lookup| lookup.list().is_none()) else {
            return false;
        };
        let (own, others) = (self.values(&Json::Null), other.values(&Json::Null));
        let mut variables = lookup.endpoint.variables().filter(|variable| !variable.is_secret());
        variables.all(|variable| {
            variable.value(&own).is_ok_and(|own| variable.value(&others).is_ok_and(|other| other == own))
        }) && other.is_kind_of(operation)
    }

    pub fn amend(&mut self, operation: &Operation, change: Json, rewrite: Option<&Json>) {
        if operation.amend.as_ref().is_some_and(|amend| amend.replaces) {
            self.payload = Json::Object(Object::new());
        }
        self.payload.merge(&change);
        if let Some(fields) = rewrite {
            self.payload.merge(fields);
        }
        self.revision += 1;
    }

    /// It has just what the profile names.
    pub fn shown(&self) -> Json {
        let mut shown = Json::Object(Object::new());
        for (_, operation) in &self.operations {
            self.show_as(operation, &mut shown);
        }
        shown
    }

    fn show_as(&self, operation: &Operation, shown: &mut Json) {
        let values = self.values(&Json::Null);
        let (read, lookup) = (operation.read_back.as_ref(), operation.lookup.as_ref());
        let copy = |shown: &mut Json, from: &str, to: &str| {
            if let Some(sent) = self.payload.at(from) {
                put(shown, to, sent.clone());
            }
        };
        let amended = operation.amend.iter().flat_map(|amend| amend.compare.iter().flatten());
        for compare in operation.compares().iter().chain(amended) {
            copy(shown, &compare.sent, &compare.read);
        }
        if let Some(marker) = &operation.marker {
            match (&marker.form, &marker.field) {
                (MarkerForm::Name(name), _) => {
                    put(shown, &marker.shown_at, text(&name.text(&values).unwrap_or_default()))
                }
                (_, Some(field)) => copy(shown, field, &marker.shown_at),
                (_, None) => put(shown, &marker.shown_at, text(values.key)),
            }
        }
        for (id, owner) in read
            .map(|read| (&read.id, &read.account))
            .into_iter()
            .chain(lookup.map(|lookup| (&lookup.id, &lookup.owner)))
        {
            self.put_id(id, shown);
            if let Owner::Field(place) = owner {
                put(shown, place, text(&self.account));
            }
        }
        if let Some(floor) = lookup.and_then(|lookup| lookup.list()?.floor.as_ref())
            && let FloorBy::Field(place) = &floor.by
        {
            put(shown, place, floor.format.write(self.created));
        }
        if let Some(read) = read {
            for (place, wanted) in &read.require {
                if let Ok(wanted) = wanted.fill(&values) {
                    put(shown, place, first_choice(&wanted.0));
                }
            }
            if let Some(place) = &read.version {
                put(shown, place, text(&format!("v{}-{}", self.serial, self.revision)));
            }
            for (facts, file) in
                read.files.iter().filter_map(|(name, facts)| Some((facts, self.files.get(name)?)))
            {
                if let Some(place) = &facts.sha256 {
                    put(shown, place, text(file.hex_digest()));
                }
                if let Some(place) = &facts.size {
                    put(shown, place, Json::Number(file.size.to_string()));
                }
            }
        }
        for (place, is_address) in asked_of(operation) {
            if shown.at(place).is_none() {
                let made_up =
                    if is_address { text(&self.address) } else { text(&format!("mock-{}", self.serial)) };
                put(shown, place, self.payload.at(place).cloned().unwrap_or(made_up));
            }
        }
    }

    /// What it really is, for a test to judge by.
    pub fn report(&self) -> Json {
        Json::object([
            ("operation", text(self.name())),
            ("id", text(&self.id)),
            ("account", text(&self.account)),
            (
                "params",
                Json::Object(self.params.iter().map(|(name, value)| (name.clone(), text(value))).collect()),
            ),
            ("payload", self.payload.clone()),
            (
                "files",
                Json::Object(
                    self.files.values().map(|file| (file.name.clone(), text(&file.digest))).collect(),
                ),
            ),
            ("state", text(if self.is_gone { "deleted" } else { "published" })),
        ])
    }
}

/// The places that outputs and later requests read, and whether each holds an address.
fn asked_of(operation: &Operation) -> Vec<(&str, bool)> {
    let (mut asked, mut variables) = (Vec::new(), Vec::new());
    for (name, output) in &operation.outputs {
        match output {
            Output::At(place) => asked.push((&**place, name.contains("url") || place.contains("url"))),
            Output::Url(template) => variables.extend(template.variables().map(|variable| (variable, false))),
        }
    }
    let reads = operation.read_back.iter().flat_map(|read| {
        read.then
            .iter()
            .map(|(endpoint, _)| endpoint)
            .chain(read.files.values().flat_map(|file| &file.download))
    });
    for endpoint in
        reads.chain(operation.amend.iter().chain(&operation.withdraw).map(|change| &change.write.endpoint))
    {
        variables.extend(
            endpoint.variables().map(|variable| (variable, endpoint.path.address() == Some(variable))),
        );
    }
    let read = variables.into_iter().filter_map(|(variable, is_address)| match variable {
        Variable::Read(place) => Some((place.as_str(), is_address)),
        _ => None,
    });
    read.chain(asked).collect()
}
