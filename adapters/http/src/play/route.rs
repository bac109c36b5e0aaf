//! Which of a profile's requests one is, and what its placeholders stood for.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::Method;
use percent_encoding::percent_decode_str;
use pubtx_contract::{Json, Object, Purpose};

use super::MockRequest;
use super::tree::{of_form, put};
use crate::body::Body;
use crate::codec::{Answers, Codec};
use crate::profile::auth::TokenPlace;
use crate::profile::{Auth, Constant, Create, Operation, Pointer, Profile, Rule};
use crate::request::{Common, Endpoint};
use crate::template::{Template, Variable};

/// Starts the addresses that the mock hands out, each of which ends in a resource's serial number.
pub(super) const ADDRESSES: &str = "/_at/";

#[derive(Clone)]
pub(super) enum Role {
    Create,
    List,
    Name,
    Read,
    /// A further read, whose answer is this part of the resource.
    Then(Pointer),
    Download(String),
    Amend,
    Withdraw,
    Witness,
    Parent,
    WhoAmI(Pointer),
    Login(TokenPlace),
}

#[derive(Clone)]
pub(super) struct Route {
    /// Among all routes.
    pub place: usize,
    pub name: String,
    pub operation: Option<Arc<Operation>>,
    pub role: Role,
    pub endpoint: Arc<Endpoint>,
    path: Template,
    query: Vec<(String, Template)>,
}

/// What a request has said.
#[derive(Clone)]
pub(super) struct Bound {
    pub values: Vec<(Variable, String)>,
    pub payload: Json,
    /// Its body, decoded.
    pub body: Json,
    /// How much of it the profile spells out. The route that does the most is the one meant.
    pub fit: usize,
}

fn obstacle(
    profile: &Profile,
    operation: &Operation,
    endpoints: &[(Role, Arc<Endpoint>)],
) -> Option<&'static str> {
    let is_json =
        |endpoint: &Endpoint| endpoint.answers == Answers::Json && endpoint.codec != Some(Codec::Xml);
    if profile.is_an_adapters() {
        Some("an adapter makes its requests")
    } else if matches!(&profile.auth, Auth::OAuth2 { token_url, .. } if !token_url.starts_with('/')) {
        Some("its tokens come from another server")
    } else if !endpoints.iter().all(|(role, endpoint)| is_json(endpoint) || matches!(role, Role::Download(_)))
    {
        Some("it speaks XML, or answers in headers")
    } else if operation.poll.is_some() && operation.create.id.is_none() {
        Some("only a poll names its resource")
    } else if endpoints.iter().any(|(_, endpoint)| matches!(endpoint.path.address(), Some(Variable::Id(_)))) {
        Some("its ids are addresses")
    } else {
        None
    }
}

fn endpoints(operation: &Operation) -> Vec<(Role, Arc<Endpoint>)> {
    let mut all = vec![(Role::Create, &operation.create.endpoint)];
    all.extend(
        operation
            .lookup
            .iter()
            .map(|lookup| (if lookup.list().is_some() { Role::List } else { Role::Name }, &lookup.endpoint)),
    );
    if let Some(read) = &operation.read_back {
        // Before the lookup, which can be the same request.
        all.insert(1, (Role::Read, &read.endpoint));
        all.extend(read.then.iter().map(|(endpoint, place)| (Role::Then(place.clone()), endpoint)));
        all.extend(
            read.files
                .iter()
                .filter_map(|(name, file)| Some((Role::Download(name.clone()), file.download.as_ref()?))),
        );
    }
    all.extend(operation.amend.iter().map(|change| (Role::Amend, &change.write.endpoint)));
    all.extend(operation.withdraw.iter().map(|change| (Role::Withdraw, &change.write.endpoint)));
    all.extend(
        operation
            .removal
            .iter()
            .flat_map(|removal| &removal.witness)
            .map(|endpoint| (Role::Witness, endpoint)),
    );
    all.extend(operation.parent.iter().map(|parent| (Role::Parent, &parent.endpoint)));
    all.into_iter().map(|(role, endpoint)| (role, endpoint.clone())).collect()
}

/// A request, with its operation's name and the operation whose rules it goes by.
type Listed<'a> = (&'a str, Option<&'a Arc<Operation>>, Role, Arc<Endpoint>);

/// With the operations that are left out, and why.
pub(super) fn all(profile: &Profile) -> (Vec<Route>, Vec<(String, &'static str)>) {
    let (mut listed, mut unplayable) = (Vec::new(), Vec::new());
    for (name, operation) in &profile.operations {
        let own = endpoints(operation);
        match obstacle(profile, operation, &own) {
            Some(cause) => unplayable.push((name.clone(), cause)),
            None => listed.extend(
                own.into_iter().map(|(role, endpoint)| (name.as_str(), Some(operation), role, endpoint)),
            ),
        }
    }
    // Its answer goes by an operation's rules.
    let any = profile.operations.values().next();
    listed.extend(
        profile
            .whoami
            .iter()
            .map(|who| ("whoami", any, Role::WhoAmI(who.account.clone()), who.endpoint.clone())),
    );
    let mut prefix = "";
    match &profile.auth {
        Auth::Scheme(scheme) => {
            prefix = scheme.prefix.as_ref().map_or("", Template::source);
            listed.extend(
                scheme
                    .login
                    .iter()
                    .map(|login| ("token", None, Role::Login(login.token.clone()), login.endpoint.clone())),
            );
        }
        Auth::OAuth2 { token_url, .. } => {
            let request = (Purpose::Token, Method::POST, Template::literal(token_url));
            let endpoint = Arc::new(Endpoint::new(request, (None, None), &Common::default(), &[]));
            let place = Pointer::try_from("/access_token".to_owned()).unwrap_or_default();
            listed.push(("token", None, Role::Login(TokenPlace::Body(place)), endpoint));
        }
        Auth::None | Auth::Relayed => {}
    }
    let route = |(place, (name, operation, role, endpoint)): (usize, Listed<'_>)| {
        let template =
            |text: String| Template::try_from(text.clone()).unwrap_or_else(|_| Template::literal(&text));
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (path, query) = endpoint.path.source().split_once('?').unwrap_or((endpoint.path.source(), ""));
        let pairs = query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let query = pairs.map(|(name, value)| (plain(name), template(plain(value)))).collect();
        let path = template([prefix, path].concat());
        Route { place, name: name.to_owned(), operation: operation.cloned(), role, path, query, endpoint }
    };
    (listed.into_iter().enumerate().map(route).collect(), unplayable)
}

impl Route {
    fn write(&self) -> Option<&Create> {
        let operation = self.operation.as_ref()?;
        match self.role {
            Role::Create => Some(&operation.create),
            Role::Amend => operation.amend.as_ref().map(|change| &change.write),
            Role::Withdraw => operation.withdraw.as_ref().map(|change| &change.write),
            _ => None,
        }
    }

    /// A read goes by its create's.
    pub fn rules(&self) -> &[Rule] {
        self.write()
            .or(self.operation.as_ref().map(|operation| &operation.create))
            .map_or(&[], |write| &write.rules)
    }

    pub fn is_about_one(&self) -> bool {
        matches!(
            self.role,
            Role::Name | Role::Read | Role::Then(_) | Role::Download(_) | Role::Amend | Role::Withdraw
        )
    }

    pub fn bind(&self, request: &MockRequest) -> Option<Bound> {
        if request.method != self.endpoint.method {
            return None;
        }
        let mut bound =
            Bound { values: Vec::new(), payload: Json::Object(Object::new()), body: Json::Null, fit: 0 };
        match self.endpoint.path.address() {
            Some(variable) if request.url.path().starts_with(ADDRESSES) => {
                bound.values.push((variable.clone(), request.url.to_string()))
            }
            Some(_) => return None,
            None if self.path.source().is_empty() && request.url.path() == "/" => {}
            None => bound.text(&self.path, request.url.path(), true)?,
        }
        let given: BTreeMap<_, _> = request.url.query_pairs().collect();
        for (name, template) in &self.query {
            bound.fit += name.len();
            bound.text(template, given.get(name.as_str())?, false)?;
        }
        for (name, template) in &self.endpoint.headers {
            let value = request.headers.get(name).and_then(|value| value.to_str().ok());
            bound.values.extend(value.and_then(|value| template.unfill(value, false)).unwrap_or_default());
        }
        let body = self.decode(request)?;
        match &self.endpoint.body {
            Some(shape) => bound.shaped(shape, Some(&body))?,
            None if body != Json::Null => bound.payload = body.clone(),
            None => {}
        }
        bound.body = body;
        for (variable, text) in bound.values.clone() {
            if let Variable::Payload(place) = variable
                && bound.payload.at(&place).is_none()
            {
                put(&mut bound.payload, &place, Json::String(text));
            }
        }
        if let Some(write) = self.write() {
            let is_create = matches!(self.role, Role::Create);
            if is_create && write.refuse.iter().any(|place| bound.payload.at(place).is_some()) {
                return None;
            }
            for (place, constant) in &write.fields {
                match (constant, bound.payload.at(place).cloned()) {
                    (_, None) if self.endpoint.body.is_none() => return None,
                    (Constant::Text(template), Some(value)) => {
                        bound.text(template, value.scalar()?, false)?
                    }
                    (Constant::Plain(wanted), Some(value)) => bound.fixed(wanted, &value)?,
                    _ => {}
                }
                bound.fit += 1;
            }
        }
        Some(bound)
    }

    fn decode(&self, request: &MockRequest) -> Option<Json> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut fields = request.parts.iter().filter(|part| part.file_name.is_none());
        match (self.endpoint.codec, &self.endpoint.payload_part) {
            (Some(Codec::Json), _) => Json::parse_response(&text(&request.body)).ok(),
            (Some(Codec::Form), _) => Some(of_form(url::form_urlencoded::parse(&request.body).into_owned())),
            (Some(Codec::Multipart), Some(name)) => {
                Json::parse_response(&text(&fields.find(|part| part.name == *name)?.bytes)).ok()
            }
            (Some(Codec::Multipart), None) => {
                Some(of_form(fields.map(|part| (part.name.clone(), text(&part.bytes)))))
            }
            _ => Some(Json::Null),
        }
    }
}

impl Bound {
    pub fn get(&self, wanted: &Variable) -> Option<&str> {
        self.values.iter().find(|(variable, _)| variable == wanted).map(|(_, text)| text.as_str())
    }

    fn text(&mut self, template: &Template, text: &str, is_path: bool) -> Option<()> {
        self.values.extend(template.unfill(text, is_path)?);
        self.fit += template.spelled_out();
        Some(())
    }

    /// A form has every value as text.
    fn fixed(&mut self, wanted: &Json, given: &Json) -> Option<()> {
        self.fit += 1;
        (wanted == given || given.scalar() == Some(&wanted.canonical())).then_some(())
    }

    fn shaped(&mut self, shape: &Body, given: Option<&Json>) -> Option<()> {
        match (shape, given) {
            (Body::Text(template), _) if let Some(Variable::Payload(place)) = template.address() => {
                let as_json = given.and_then(Json::scalar).filter(|_| template.source().ends_with("|json}"));
                let value = as_json.and_then(|text| Json::parse(text).ok()).or(given.cloned());
                self.values.extend(
                    value
                        .iter()
                        .flat_map(Json::scalar)
                        .map(|text| (Variable::Payload(place.clone()), text.to_owned())),
                );
                if let Some(value) = value {
                    put(&mut self.payload, place, value);
                }
                Some(())
            }
            (Body::Text(template), _) => match given.and_then(Json::scalar) {
                Some(text) => self.text(template, text, false),
                None => template.address().map(drop),
            },
            (Body::Fixed(wanted), _) => self.fixed(wanted, given?),
            (Body::List(items), _) => items.iter().enumerate().try_for_each(|(index, item)| {
                self.shaped(item, given.and_then(|list| list.at(&format!("/{index}"))))
            }),
            (Body::Object(members), _) => members.iter().try_for_each(|(name, member)| {
                self.shaped(member, given.and_then(|object| object.at(&Json::pointer_to(name))))
            }),
        }
    }
}
