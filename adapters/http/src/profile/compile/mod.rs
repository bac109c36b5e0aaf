//! Compiles a written profile. One that is unsafe or contradicts itself is refused, with its line and how to
//! mend it.

mod auth;
mod changes;
mod files;
mod key;
mod marker;
mod operation;
mod place;
mod placeholders;
mod reads;
mod request;
mod rules;

use std::sync::Arc;

use http::HeaderName;
use pubtx_config::{FileError, TomlFile};
use pubtx_contract::{Json, Purpose};

use self::place::{Compiled, Place};
use super::values::Literal;
use super::{Auth, HintSource, Profile, RetryHint, WhoAmI, written};
use crate::request::Common;
use crate::template::{Template, Variable};

impl Profile {
    pub fn parse(file: &TomlFile) -> Result<Self, FileError> {
        let (written, root): (written::Profile, _) = (file.parse()?, Place::root(file));
        if let Some(problem) = written.provenance.problem() {
            return Err(root.key("provenance").error(problem));
        }

        let headers = written
            .headers
            .iter()
            .map(|(name, value)| shared_header(&root.key("headers").key(name), name, value));
        let common = Common { headers: headers.collect::<Compiled<_>>()?, answers: written.answers };
        let auth = written
            .auth
            .as_ref()
            .map_or(Ok(Auth::None), |auth| auth::compile(&root.key("auth"), auth, &written, &common))?;
        let whoami = written
            .whoami
            .as_ref()
            .map(|written| whoami(&root.key("whoami"), written, &common))
            .transpose()?;
        let hints = written.retry_after.iter().enumerate();
        let retry_after = hints
            .map(|(index, hint)| retry_hint(&root.key("retry_after").key(index), hint))
            .collect::<Compiled<_>>()?;

        root.key("operations").require(!written.operations.is_empty(), "add at least one operation")?;
        let as_json = Literal::from(toml::Value::Table(file.parse()?)).0;
        let operations = written.operations.iter().map(|(name, operation)| {
            let as_json =
                as_json.at(&format!("/operations{}", Json::pointer_to(name))).unwrap_or(&Json::Null);
            files::check(&root.key("operations").key(name), operation, &written.origins)?;
            let compiled =
                operation::compile(&root.key("operations").key(name), operation, as_json, &common)?;
            Ok((name.clone(), Arc::new(compiled)))
        });
        let operations = operations.collect::<Compiled<_>>()?;
        let written::Profile { description, base_url, account_id, provenance, limits, origins, .. } = written;
        Ok(Self {
            description,
            base_url,
            account_id,
            provenance,
            limits,
            origins,
            auth,
            whoami,
            retry_after,
            operations,
        })
    }
}

/// One that goes with every request.
fn shared_header(at: &Place<'_>, name: &str, value: &Template) -> Compiled<(HeaderName, Template)> {
    let name = at.header(name, Some(value))?;
    let is_known = |variable: &Variable| matches!(variable, Variable::Account | Variable::Param(_));
    at.require(
        value.variables().all(is_known),
        "only {account} and {params.NAME} fit here; a secret goes under [auth]",
    )?;
    Ok((name, value.clone()))
}

fn whoami(at: &Place<'_>, whoami: &written::WhoAmI, common: &Common) -> Compiled<WhoAmI> {
    let request = whoami.request();
    let mut variables = request.templates().flat_map(Template::variables);
    at.key("path").require(
        variables.all(|variable| matches!(variable, Variable::Account | Variable::Null)),
        "it is asked once for all intents, so only {account} fits here",
    )?;
    let endpoint = request::compile(at, Purpose::WhoAmI, &request, common, &[])?;
    at.key("path").path(&endpoint.path)?;
    Ok(WhoAmI { endpoint: endpoint.into(), account: whoami.account.clone(), is_optional: whoami.optional })
}

fn retry_hint(at: &Place<'_>, hint: &written::RetryHint) -> Compiled<RetryHint> {
    let sources = [
        hint.header.clone().map(|name| HintSource::Header(name, hint.unit)),
        hint.body.clone().map(|pointer| HintSource::Body(pointer, hint.unit)),
        hint.wait.map(HintSource::Fixed),
    ];
    let source = at.one_of(sources, "header, body and wait")?;
    at.require(
        hint.wait.is_none() || hint.when.is_some(),
        "a fixed wait would follow every error; add `when`",
    )?;
    Ok(RetryHint { source, when: at.key("when").optional_condition(hint.when.as_ref())? })
}
