//! Builds an intent's create request and its contract from a profile. Sends nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use pubtx_config::Secret;
use pubtx_contract::{
    Adapter, Call, Contract, File, Identified, Intent, Invalid, Json, Key, ListPlace, Marked, Prepared,
    Revisit, Scan, Subject, Time, fingerprint, is_usable_id,
};

use crate::account::Account;
use crate::codec::Codec;
use crate::contract::contract;

use crate::prepared::PreparedIntent;
use crate::profile::{Create, IdSource, KeyPlace, Operation, ParamKind};
use crate::provider::Provider;
use crate::request::{Direction, Request, Transfer};
use crate::requester::Requester;
use crate::template::Values;
use crate::{names, parent, payload, revisit};

/// One account at a provider.
pub struct HttpAdapter(Arc<Account>);

impl HttpAdapter {
    pub fn new(provider: Arc<Provider>, account_id: &str, secret: Option<Secret>) -> Result<Self, String> {
        Account::new(provider, account_id, secret).map(|account| Self(Arc::new(account)))
    }

    /// Asks the provider whose the secret is. `None` if it cannot say.
    pub async fn whoami(&self, call: &dyn Call) -> Identified {
        let profile = &self.0.provider.profile;
        let Some((name, operation)) = profile.operations.iter().next().filter(|_| profile.whoami.is_some())
        else {
            return Ok(None);
        };
        let params = operation.params.iter().map(|(name, _)| (name.clone(), "0".into())).collect();
        self.requester(name, &params, Intent::default().key())?.identify(call).await
    }

    /// What the operation's requests need, apart from the payload.
    fn requester(
        &self,
        name: &str,
        params: &BTreeMap<String, String>,
        key: Key,
    ) -> Result<Requester, Invalid> {
        let (account, profile) = (&self.0, &self.0.provider.profile);
        let operation = profile.operations.get(name).ok_or_else(|| {
            Invalid::new(
                "operation",
                format!("{name:?} is not one of this provider's: {}", profile.operation_names()),
            )
        })?;
        check_params(operation, params)?;
        let current = account.secret.current();
        let secret = current.clone().unwrap_or_else(|_| Arc::new("".into()));
        let credential = match &current {
            Ok(secret) => account.credential(secret),
            Err(_) => Ok(Arc::default()),
        };
        Ok(Requester {
            account: account.clone(),
            operation: operation.clone(),
            params: params.clone(),
            key: operation.spell(key),
            mark: operation.spell(key),
            files: BTreeMap::new(),
            named_fields: Json::Null,
            chosen_id: String::new(),
            credential: credential.map_err(|problem| Invalid::new("target_account", problem))?,
            secret,
            missing_secret: current.err(),
        })
    }
}

#[async_trait]
impl Adapter for HttpAdapter {
    fn prepare(&self, intent: &Intent, key: Key, payload: Json) -> Result<Box<dyn Prepared>, Invalid> {
        let mut requester = self.requester(&intent.operation, &intent.params, key)?;
        check_files(&requester.operation, &intent.files)?;
        self.0.provider.check_size(&intent.files)?;
        requester.files = intent.files.clone();
        let Some(parent) = requester.operation.parent.clone() else { return prepare(requester, payload) };
        parent::under(requester.clone(), parent, move |param| {
            prepare(requester.with_param(param), payload.clone())
        })
    }

    fn revisit(&self, subject: &Subject, revisit: Revisit) -> Result<Box<dyn Prepared>, Invalid> {
        let requester = self.requester(&subject.intent.operation, &subject.intent.params, subject.key)?;
        // Of a revisit's requests, only an audit's lookup uses the parent.
        let Some(parent) =
            requester.operation.parent.clone().filter(|_| matches!(revisit, Revisit::Audit { .. }))
        else {
            return Ok(Box::new(revisit::prepare(requester, subject, revisit)?));
        };
        let subject = subject.clone();
        parent::under(requester.clone(), parent, move |param| {
            Ok(Box::new(revisit::prepare(requester.with_param(param), &subject, revisit.clone())?))
        })
    }

    fn address_of(&self, place: &ListPlace, resource_id: &str) -> Option<u64> {
        self.requester(&place.operation, &place.params, Intent::default().key())
            .ok()?
            .address(resource_id)
            .ok()
    }

    fn outputs_of(&self, operation: &str) -> Vec<String> {
        self.0
            .provider
            .profile
            .operations
            .get(operation)
            .iter()
            .flat_map(|operation| operation.outputs.keys().cloned())
            .collect()
    }

    fn secret_problem(&self) -> Option<String> {
        self.0.secret.problem()
    }

    async fn list_marked(&self, place: &ListPlace, since: Time, call: &dyn Call) -> (Vec<Marked>, Scan) {
        match self.requester(&place.operation, &place.params, Intent::default().key()) {
            Ok(requester) => requester.list_marked(since, call).await,
            Err(invalid) => (Vec::new(), Scan::failed(call.now(), invalid.into())),
        }
    }
}

fn prepare(mut requester: Requester, payload: Json) -> Result<Box<dyn Prepared>, Invalid> {
    let sent = payload::complete(&requester.operation, payload, &requester.values())?;
    requester.chosen_id = chosen_id(&requester, &sent)?;
    let values = Values { payload: &sent, ..requester.values() };
    let create = check_reads(&requester, &values)
        .and_then(|()| create_request(&requester, &values))
        .map_err(|invalid| blame_source_of_id(&requester, invalid))?;
    requester.credential.check(&create).map_err(|problem| Invalid::new("target_account", problem))?;

    let as_json = create
        .body
        .clone()
        .filter(|_| create.endpoint.codec != Some(Codec::Form) && create.endpoint.body.is_none());
    let sent_text = as_json.unwrap_or_else(|| sent.canonical().into());
    requester.remember(&sent)?;
    let contract = Contract { name: unique_name(&requester, &sent), ..contract(&requester, &create) };
    Ok(Box::new(PreparedIntent { contract, requester, create, sent_text }))
}

fn unique_name(requester: &Requester, sent: &Json) -> Option<u64> {
    let operation = &requester.operation;
    let lookup = operation
        .lookup
        .as_ref()
        .filter(|_| operation.has_unique_name() && operation.is_named_by_caller())?;
    let request =
        requester.request(&lookup.endpoint, &Values { payload: sent, ..requester.values() }).ok()?;
    // Ledgers keep this fingerprint, so its empty third part is permanent.
    Some(fingerprint([request.url.as_str().as_bytes(), request.body.as_deref().unwrap_or_default(), &[]]))
}

fn check_params(operation: &Operation, given: &BTreeMap<String, String>) -> Result<(), Invalid> {
    let invalid = |name: &str, problem: &str| Err(Invalid::new(format!("params.{name}"), problem));
    if let Some((name, _)) =
        operation.params.iter().find(|(name, _)| given.get(name).is_none_or(String::is_empty))
    {
        let other_case = given.keys().find(|other| *other != name && other.eq_ignore_ascii_case(name));
        return match other_case {
            Some(other) => invalid(other, &format!("has to be spelled params.{name}")),
            None => invalid(name, "is required"),
        };
    }
    for (name, value) in given {
        match operation.params.iter().find(|(needed, _)| needed == name).map(|(_, kind)| kind) {
            None => {
                let needed: Vec<_> = operation.params.iter().map(|(name, _)| name.as_str()).collect();
                return invalid(
                    name,
                    &format!("is not used by this operation, which takes [{}]", needed.join(", ")),
                );
            }
            Some(Some(ParamKind::Number)) if !value.bytes().all(|byte| byte.is_ascii_digit()) => {
                return invalid(name, "must be a number");
            }
            Some(Some(ParamKind::Name))
                if !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) =>
            {
                return invalid(name, "may hold only letters, digits, -, _ and .");
            }
            Some(_) => {}
        }
    }
    Ok(())
}

fn check_files(operation: &Operation, given: &BTreeMap<String, File>) -> Result<(), Invalid> {
    let needed = &operation.create.files;
    if let Some(name) = given.keys().find(|name| !needed.contains(name)) {
        return Err(Invalid::new(
            format!("files.{name}"),
            format!("is not used by this operation, which takes [{}]", needed.join(", ")),
        ));
    }
    if let Some(signs) = &operation.create.name_signs {
        given.iter().try_for_each(|(part, file)| names::check(part, file, signs))?;
    }
    given.iter().try_for_each(|(part, file)| check_file(&operation.create, part, file))?;
    let missing = needed.iter().find(|name| !given.contains_key(*name));
    missing.map_or(Ok(()), |name| Err(Invalid::new(format!("files.{name}"), "is required")))
}

fn check_file(create: &Create, part: &str, file: &File) -> Result<(), Invalid> {
    let invalid = |problem| Err(Invalid::new(format!("files.{part}"), problem));
    if let Some(limit) = create.max_file_size.filter(|limit| file.size > *limit) {
        return invalid(format!("has {} bytes, and the provider takes at most {limit}", file.size));
    }
    let essence = file.media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_taken =
        |taken: &String| taken.strip_suffix('*').map_or(*taken == essence, |kind| essence.starts_with(kind));
    if !create.media_types.is_empty() && !create.media_types.iter().any(is_taken) {
        return invalid(format!("is {essence}, and the provider takes {}", create.media_types.join(", ")));
    }
    Ok(())
}

/// Empty if the provider names the resource.
fn chosen_id(requester: &Requester, sent: &Json) -> Result<String, Invalid> {
    let Some(parts) = requester.operation.create.id.as_ref().and_then(IdSource::chosen) else {
        return Ok(String::new());
    };
    let id = parts
        .find(&Json::Null, &Values { payload: sent, ..requester.values() })
        .filter(|id| is_usable_id(id));
    id.ok_or_else(|| {
        Invalid::new(
            "params",
            "and payload must name the resource, in 1 to 1,024 bytes with no control character",
        )
    })
}

/// The caller has given no id, so a fault of a chosen one is that of what it is made from.
fn blame_source_of_id(requester: &Requester, invalid: Invalid) -> Invalid {
    let parts = requester.operation.create.id.as_ref().and_then(IdSource::chosen);
    let variables = parts.into_iter().flat_map(|parts| parts.templates()).flat_map(|part| part.variables());
    match variables.last().filter(|_| invalid.field == "provider_resource_id") {
        Some(source) => source.invalid(&invalid.problem),
        None => invalid,
    }
}

/// What could never be looked up or read back is refused before it is sent.
fn check_reads(requester: &Requester, values: &Values<'_>) -> Result<(), Invalid> {
    let operation = &requester.operation;
    operation.lookup.iter().try_for_each(|lookup| requester.request(&lookup.endpoint, values).map(drop))?;
    operation.poll.iter().try_for_each(|poll| poll.endpoint.check_known(values))?;
    let Some(read_back) = &operation.read_back else { return Ok(()) };
    read_back.endpoint.check_known(values)?;
    read_back.then.iter().try_for_each(|(endpoint, _)| endpoint.check_known(values))?;
    read_back
        .files
        .values()
        .flat_map(|shown| &shown.download)
        .try_for_each(|endpoint| endpoint.check_known(values))?;
    read_back.require.iter().try_for_each(|(_, wanted)| wanted.fill(values).map(drop))
}

pub(crate) fn create_request(requester: &Requester, values: &Values<'_>) -> Result<Request, Invalid> {
    let operation = &requester.operation;
    let mut request = requester.request(&operation.create.endpoint, values)?;
    let patience = operation.create.timeout.to_std();
    request.transfer = request
        .endpoint
        .upload(values)?
        .map(|upload| Transfer { direction: Direction::Up(upload), patience });
    match operation.key.as_ref().map(|key| &key.place) {
        Some(KeyPlace::Query(name)) => request.add_query(name, values.key),
        Some(KeyPlace::Header { name, is_quoted }) => {
            let quote = if *is_quoted { "\"" } else { "" };
            request.set_header(name, [quote, values.key, quote].concat())?;
        }
        Some(KeyPlace::Body(_) | KeyPlace::Path) | None => {}
    }
    Ok(request)
}
