//! Compiles an operation's `amend` and `withdraw`.

use std::sync::Arc;

use pubtx_contract::Purpose;

use super::place::{Compiled, Place};
use super::{placeholders, request, rules};
use crate::profile::operation::Create;
use crate::profile::{Bounds, Removal, Revision, written};
use crate::request::{Common, Endpoint};
use crate::template::Variable;

pub(super) struct Changes<'a> {
    pub at: &'a Place<'a>,
    pub written: &'a written::Operation,
    pub create: &'a Create,
    pub common: &'a Common,
}

impl Changes<'_> {
    pub fn amend(&self) -> Compiled<Option<Revision>> {
        let (Some(written), at) = (&self.written.amend, self.at.key("amend")) else { return Ok(None) };
        at.require(
            written.gone.is_empty()
                && written.witness.is_none()
                && written.witness_shows.is_none()
                && written.witness_gone.is_empty(),
            "only a withdrawal can have `gone` or `witness`",
        )?;
        self.change(&at, Purpose::Amend, written).map(Some)
    }

    pub fn withdraw(&self) -> Compiled<Option<Revision>> {
        let (Some(written), at) = (&self.written.withdraw, self.at.key("withdraw")) else { return Ok(None) };
        let has_payload = !written.fields.is_empty()
            || written.refuse.is_some()
            || written.replaces.is_some()
            || written.compare.is_some();
        at.require(!has_payload, "a withdrawal has no payload; remove fields, refuse, replaces and compare")?;
        at.require(!written.gone.is_empty(), "a withdrawal needs `gone`, as in gone = [{ status = [404] }]")?;
        self.change(&at, Purpose::Withdraw, written).map(Some)
    }

    pub fn removal(&self) -> Compiled<Option<Removal>> {
        let (Some(written), at) = (&self.written.withdraw, self.at.key("withdraw")) else { return Ok(None) };
        let gone = written.gone.iter().enumerate().map(|(index, gone)| {
            let (at, condition) = (at.key("gone").key(index), at.key("gone").key(index).condition(gone)?);
            let is_telling = condition.looks_past_status()
                || condition.status.iter().all(|status| matches!(status, 404 | 410));
            at.require(is_telling, "only 404 and 410 say so by themselves; match a header or body too")
                .map(|()| condition)
        });
        let witness = written.witness.as_ref().map(|witness| {
            let endpoint = request::compile(
                &at.key("witness"),
                Purpose::ReadBack,
                &witness.request(),
                self.common,
                &[],
            )?;
            self.check_params(&at.key("witness"), endpoint.variables())?;
            check_placeholders(&at.key("witness"), &endpoint).map(|()| Arc::new(endpoint))
        });
        at.require(
            written.witness.is_some() || (written.witness_shows.is_none() && written.witness_gone.is_empty()),
            "`witness_shows` and `witness_gone` need a `witness`",
        )?;
        let shows = written.witness_shows.as_ref().map(|shows| at.key("witness_shows").condition(shows));
        let witness_gone = written.witness_gone.iter().map(|gone| {
            let (at, condition) = (at.key("witness_gone"), at.key("witness_gone").condition(gone)?);
            at.require(
                condition.looks_past_status(),
                "a lost access has the same status; match a header or body too",
            )
            .map(|()| condition)
        });
        Ok(Some(Removal {
            gone: gone.collect::<Compiled<_>>()?,
            witness: witness.transpose()?,
            witness_shows: shows.transpose()?,
            witness_gone: witness_gone.collect::<Compiled<_>>()?,
        }))
    }

    fn change(&self, at: &Place<'_>, purpose: Purpose, written: &written::Revision) -> Compiled<Revision> {
        at.require(self.written.read_back.is_some(), "add a [read_back], which is what shows a change")?;
        let (timeout, settle, request) =
            (written.timeout, written.settle, written.request(self.written.create.encoding));
        Bounds { timeout, ..Bounds::default() }.check().map_err(|problem| at.error(problem))?;
        let endpoint = request::compile(at, purpose, &request, self.common, &[])?;
        check_placeholders(at, &endpoint)?;
        let fields = at.key("fields").constants(&written.fields)?;
        let in_fields =
            fields.iter().flat_map(|(_, value)| value.templates()).flat_map(|template| template.variables());
        let variables: Vec<_> = endpoint.variables().chain(in_fields).collect();
        at.require(!variables.iter().any(|variable| variable.is_secret()), "a secret belongs under [auth]")?;
        self.check_params(at, variables.iter().copied())?;
        at.key("path").require(
            variables.iter().any(|variable| matches!(variable, Variable::Id(_))),
            "write {id} where the resource's id goes",
        )?;
        let own_rules = written.rules.as_ref().map(|own| rules::compile(&at.key("rules"), own, self.written));
        let marker = self.written.marker.as_ref().and_then(|marker| marker.field.as_ref());
        let carried = if purpose == Purpose::Amend { placeholders::carried_by(&request) } else { None };
        let replaces = written.replaces.unwrap_or(endpoint.method == http::Method::PUT);
        placeholders::require_carried(
            at,
            carried.as_deref(),
            written.fields.keys().chain(marker.filter(|_| replaces)),
        )?;
        let write = Create {
            endpoint: endpoint.into(),
            id: None,
            rules: own_rules.transpose()?.unwrap_or_else(|| self.create.rules.clone()),
            fields,
            carried,
            refuse: written.refuse.clone().unwrap_or_else(|| self.create.refuse.clone()),
            defaults: Default::default(),
            quota_period: written.quota_period,
            files: Vec::new(),
            has_harmless_orphans: false,
            ..self.create.clone()
        };
        Ok(Revision {
            write,
            timeout,
            settle,
            replaces,
            leaves_name: written.leaves_name,
            compare: written.compare.clone(),
        })
    }

    /// A change has only its subject's params, and a create is refused any that it does not use.
    fn check_params<'v>(&self, at: &Place<'_>, variables: impl Iterator<Item = &'v Variable>) -> Compiled {
        let given = placeholders::params(self.written, self.common.headers.iter().map(|(_, value)| value));
        for variable in variables {
            if let Variable::Param(name) = variable {
                at.require(
                    given.iter().any(|(known, _)| known == name) && self.written.parent.as_ref().is_none_or(|parent| parent.param != *name),
                    format!("{{params.{name}}} can never be given, since a change has only the params of its create; use it in the create or the read-back too, or remove it"),
                )?;
            }
        }
        Ok(())
    }
}

fn check_placeholders(at: &Place<'_>, endpoint: &Endpoint) -> Compiled {
    at.key("path").path(&endpoint.path)?;
    at.require(!endpoint.variables().any(Variable::is_secret), "a secret belongs under [auth]")?;
    // `{read.…}` has no value in a witness, which is asked when the resource is gone.
    let is_unknown = |variable: &Variable| {
        *variable == Variable::Handle || (matches!(variable, Variable::Read(_)) && !endpoint.purpose.writes())
    };
    at.require(
        !endpoint.variables().any(is_unknown),
        "it has a placeholder whose value is not known at this step; remove it",
    )
}
