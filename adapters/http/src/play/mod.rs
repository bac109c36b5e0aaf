//! A profile read backwards: the provider that it describes, for `pubtx mock --profile`.
//!
//! It knows only what the profile says, so it shows how a caller fares under faults, and not that the profile is true.

mod answer;
mod list;
mod resource;
mod route;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, Method};
use pubtx_contract::{Class, Json, Purpose, Span, Time};
use url::Url;

pub use self::answer::MockResponse;
use self::resource::Resource;
use self::route::{Bound, Role, Route};
use self::tree::put;
use crate::profile::auth::TokenPlace;
use crate::profile::{Auth, IdSource, Operation, Profile, Search};

/// A request as the provider gets it.
pub struct MockRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Of a multipart body.
    pub parts: Vec<Part>,
    /// Whose credential it has.
    pub account: String,
}

impl MockRequest {
    fn param(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(given, _)| given == name).map(|(_, value)| value.into_owned())
    }
}

#[derive(Clone)]
pub struct Part {
    pub name: String,
    pub file_name: Option<String>,
    pub media_type: String,
    pub bytes: Bytes,
}

/// How a request is carried out.
#[derive(Default)]
pub struct Options {
    pub now: Time,
    /// Before a resource shows in a list.
    pub lag: Span,
    /// Merged into what is written.
    pub rewrite: Option<Json>,
    /// A write is answered as a success, and not kept.
    pub is_forgotten: bool,
}

pub struct Player {
    routes: Vec<Route>,
    /// The headers that carry a credential.
    credential: Vec<HeaderName>,
    unplayable: Vec<(String, &'static str)>,
    resources: Vec<Resource>,
    /// By account and key: what it was first used for, and the answer.
    keys: HashMap<(String, String), (String, MockResponse)>,
    /// It outlasts a reset, since a ledger remembers ids.
    last_serial: u64,
}

/// The routes that fit a request best.
struct Found<'a> {
    routes: Vec<&'a Route>,
    bound: Bound,
    resource: Option<usize>,
}

impl Player {
    pub fn new(profile: &Profile) -> Self {
        let (routes, unplayable) = route::all(profile);
        let credential = match &profile.auth {
            Auth::Scheme(scheme) => scheme
                .headers
                .iter()
                .map(|(name, _)| name.clone())
                .chain(scheme.basic.as_ref().map(|_| AUTHORIZATION))
                .collect(),
            Auth::OAuth2 { .. } => vec![AUTHORIZATION],
            Auth::None | Auth::Relayed => Vec::new(),
        };
        Self { routes, credential, unplayable, resources: Vec::new(), keys: HashMap::new(), last_serial: 0 }
    }

    /// Each operation that it cannot play, and why.
    pub fn unplayable(&self) -> &[(String, &'static str)] {
        &self.unplayable
    }

    pub fn operations(&self) -> Vec<&str> {
        self.routes
            .iter()
            .filter(|route| matches!(route.role, Role::Create))
            .map(|route| &*route.name)
            .collect()
    }

    pub fn reset(&mut self) {
        self.resources.clear();
        self.keys.clear();
    }

    /// All that was created, oldest first, each with its operation's name.
    pub fn holdings(&self) -> impl Iterator<Item = (&str, Json)> {
        self.resources.iter().map(|resource| (resource.name(), resource.report()))
    }

    /// What a request is for, and of which operation.
    pub fn classify(&self, request: &MockRequest) -> Option<(Purpose, String)> {
        let route = *self.find(request)?.routes.first()?;
        Some((route.endpoint.purpose, route.name.clone()))
    }

    /// The answer that the profile gives this meaning, if it has one.
    pub fn refusal(&self, request: &MockRequest, class: Class) -> Option<MockResponse> {
        answer::meaning(self.find(request)?.routes.first()?.rules(), class)
    }

    /// A place that only a witness or a parent's read asks for is taken to exist, unless another read knows better.
    fn find(&self, request: &MockRequest) -> Option<Found<'_>> {
        let fitting =
            Vec::from_iter(self.routes.iter().filter_map(|route| Some((route, route.bind(request)?))));
        let (assumed, known): (Vec<_>, Vec<_>) =
            fitting.into_iter().partition(|(route, _)| matches!(route.role, Role::Witness | Role::Parent));
        let best = known.iter().map(|(_, bound)| bound.fit).max();
        let known = Vec::from_iter(known.into_iter().filter(|(_, bound)| Some(bound.fit) == best));
        let newest = |route: &Route, bound: &Bound, is_gone: bool| {
            self.resources.iter().rposition(|one| one.is_gone == is_gone && one.is_meant(route, bound))
        };
        let alone = |(route, bound): &(&'_ Route, Bound), resource| (route.place, bound.clone(), resource);
        let is_about_one = |(route, _): &&(&Route, Bound)| route.is_about_one();
        let with_resource = [false, true].into_iter().find_map(|is_gone| {
            known
                .iter()
                .filter(is_about_one)
                .find_map(|one| Some(alone(one, Some(newest(one.0, &one.1, is_gone)?))))
        });
        if let Some((place, bound, resource)) = with_resource {
            return Some(Found { routes: vec![self.routes.get(place)?], bound, resource });
        }
        let is_owed = |(route, bound): &(&Route, Bound)| {
            matches!(route.role, Role::Witness) && newest(route, bound, true).is_some()
        };
        let is_witness = known.iter().all(|one| is_about_one(&one)) && assumed.iter().any(is_owed);
        let rest = match (is_witness, known.is_empty()) {
            (true, _) => assumed.into_iter().filter(is_owed).collect(),
            (false, true) => assumed,
            (false, false) => known,
        };
        Some(Found {
            bound: rest.first()?.1.clone(),
            routes: rest.iter().map(|(route, _)| *route).collect(),
            resource: None,
        })
    }

    pub fn answer(&mut self, request: &MockRequest, options: &Options) -> MockResponse {
        let Some(Found { routes, bound, resource }) = self.find(request) else {
            return MockResponse::error(404, "the profile has no such request, or none with such a body");
        };
        let routes = Vec::from_iter(routes.into_iter().cloned());
        let Some(route) = routes.first() else { return MockResponse::not_found() };
        let is_guarded = route.endpoint.origin.is_none() && !matches!(route.role, Role::Login(_));
        if is_guarded && !self.credential.iter().all(|name| request.headers.contains_key(name)) {
            return answer::meaning(route.rules(), Class::Unauthorized)
                .unwrap_or_else(|| MockResponse::error(401, "no credential"));
        }
        let mut response = answer::success(route.rules());
        let operation = match (&route.role, &route.operation) {
            (Role::WhoAmI(place), _) => return response.with(place, Json::String(request.account.clone())),
            (Role::Login(TokenPlace::Body(place)), _) => {
                return response.with(place, token_of(&request.account));
            }
            (Role::Login(TokenPlace::Cookie(name)), _) => {
                return response.with_header("set-cookie", format!("{name}=secret-of-{}", request.account));
            }
            (_, Some(operation)) => operation,
            (_, None) => return MockResponse::not_found(),
        };
        match (&route.role, resource.and_then(|place| self.resources.get_mut(place))) {
            (Role::Create, _) => self.create(&routes, operation, bound, request, options),
            (Role::List, _) => {
                let is_shown = |one: &&Resource| {
                    !one.is_gone && one.created + options.lag <= options.now && one.is_meant(route, &bound)
                };
                list::page(
                    operation,
                    self.resources.iter().filter(is_shown).collect(),
                    &bound,
                    request,
                    response,
                )
            }
            (Role::Witness, _) => {
                let removals =
                    routes.iter().flat_map(|route| &route.operation).flat_map(|operation| &operation.removal);
                response.meeting(removals.flat_map(|removal| &removal.witness_shows))
            }
            (Role::Parent, _) => {
                let id = pubtx_contract::fingerprint([request.url.as_str().as_bytes()]) % 1_000_000_000;
                match &operation.parent {
                    Some(parent) => response.with(&parent.id, Json::Number(id.to_string())),
                    None => response,
                }
            }
            (Role::Name, None | Some(Resource { is_gone: true, .. })) => {
                match operation.lookup.as_ref().map(|lookup| &lookup.search) {
                    Some(Search::Name { absent, .. }) => answer::matching(absent, 200),
                    _ => MockResponse::not_found(),
                }
            }
            (_, None) => MockResponse::not_found(),
            (_, Some(Resource { is_gone: true, .. })) => {
                let gone = operation.removal.as_ref().and_then(|removal| removal.gone.first());
                gone.map_or_else(MockResponse::not_found, |gone| answer::matching(gone, 200))
            }
            (Role::Download(file), Some(one)) => MockResponse::file(one.bytes_of(file)),
            (Role::Then(place), Some(one)) => {
                response.with("", one.shown().at(place).cloned().unwrap_or(Json::Null))
            }
            (Role::Withdraw, Some(one)) => {
                one.is_gone = !options.is_forgotten;
                response
            }
            (role, Some(one)) => {
                if matches!(role, Role::Amend) && !options.is_forgotten {
                    one.amend(operation, bound.payload, options.rewrite.as_ref());
                }
                put(&mut response.json, operation.root(), one.shown());
                answer::success(route.rules()).merged_into(response)
            }
        }
    }

    fn create(
        &mut self,
        routes: &[Route],
        operation: &Arc<Operation>,
        bound: Bound,
        request: &MockRequest,
        options: &Options,
    ) -> MockResponse {
        let rules = &operation.create.rules;
        let refuse = |class, status| {
            answer::meaning(rules, class).unwrap_or_else(|| MockResponse::error(status, "it exists already"))
        };
        let mut new = Resource::new(routes, self.last_serial + 1, bound, request, options.now);
        let key = operation.key.as_ref().and(new.key.clone()).map(|key| (request.account.clone(), key));
        let content = new.content();
        if let Some((first, response)) = key.as_ref().and_then(|key| self.keys.get(key)) {
            return if *first == content { response.clone() } else { refuse(Class::KeyConflict, 422) };
        }
        if self.resources.iter().any(|other| !other.is_gone && new.has_name_of(other, operation)) {
            return refuse(Class::Exists, 409);
        }
        self.last_serial += 1;
        if let Some(fields) = &options.rewrite {
            new.payload.merge(fields);
        }
        let mut response =
            answer::success(rules).merged_into(MockResponse::ok().with(operation.root(), new.shown()));
        match &operation.create.id {
            Some(IdSource::Body(parts)) => new.put_id(parts, &mut response.json),
            Some(IdSource::Header(name)) => {
                response = response.with_header(name, format!("{}/{}", request.url.path(), new.id))
            }
            None => {}
        }
        if !options.is_forgotten {
            self.keys.extend(key.map(|key| (key, (content, response.clone()))));
            self.resources.push(new);
        }
        response
    }
}

/// In the form by which the mock knows an account.
fn token_of(account: &str) -> Json {
    Json::String(format!("secret-of-{account}"))
}
