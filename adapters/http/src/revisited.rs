//! A change or an audit, ready for each of its requests.

use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use pubtx_contract::{
    Answer, Call, Check, CheckKind, Class, Contract, Format, Gone, Identified, Json, Miss, Prepared, Preview,
    ReadBack, Reading, Scan, Search, sha256_label,
};

use crate::request::{Endpoint, Request};
use crate::requester::{Reply, Requester};
use crate::template::{Values, Variable};

pub(crate) struct Revisited {
    pub requester: Requester,
    pub contract: Contract,
    /// What a read is held against.
    pub wanted: Json,
    /// The subject's payload, for a witness's placeholders.
    pub first: Json,
    /// `None` in an audit.
    pub write: Option<Write>,
    /// The resource as it was last read, for a change that has to name its revision. Null if it was shown to be gone.
    pub latest: Mutex<Option<Json>>,
}

pub(crate) struct Write {
    /// The change's own.
    pub key: String,
    pub payload: Json,
    /// With stand-ins for what it takes from the read.
    pub shown: Request,
}

/// A resource with a value for each `{read.…}` of the request.
pub(crate) fn stand_ins(endpoint: &Endpoint) -> Json {
    let mut resource = Json::Null;
    for variable in endpoint.variables() {
        if let Variable::Read(pointer) = variable
            && let Some(slot) = resource.slot(pointer)
        {
            *slot = Json::String("0".into());
        }
    }
    resource
}

impl Revisited {
    async fn read(&self, id: &str, call: &dyn Call) -> Result<Reading, Miss> {
        let requester = &self.requester;
        let reply = requester.fetch(id, call).await?;
        if let Some((gone, witness_miss)) = self.gone(&reply, call).await? {
            *self.latest.lock() = (gone != Gone::Unwitnessed).then_some(Json::Null);
            let body = reply.response.quote(&reply.credential.scrubber);
            let observed = format!("answered {}", reply.response.status);
            let check = Check {
                kind: CheckKind::State,
                subject: "gone".into(),
                expected: "gone".into(),
                observed,
                passed: true,
            };
            return Ok(Reading {
                method: requester.read_back_method(),
                checks: vec![check],
                body_hash: sha256_label(body.as_bytes()),
                body,
                gone: Some(gone),
                witness_miss,
                age: reply.response.age(),
                ..Reading::default()
            });
        }
        *self.latest.lock() =
            reply.response.at(requester.operation.root()).filter(|read| **read != Json::Null).cloned();
        requester.compare(id, reply, &self.wanted, call).await
    }

    /// How the reply shows that it is gone, and why the witness does not back that.
    async fn gone(&self, reply: &Reply<'_>, call: &dyn Call) -> Result<Option<(Gone, Option<Miss>)>, Miss> {
        let (requester, response) = (&self.requester, &reply.response);
        let Some(removal) = requester.removal_shown_by(response) else { return Ok(None) };
        let is_error = requester.is_error(response);
        let Some(witness) = removal.witness.as_ref().filter(|_| is_error) else {
            return Ok(Some((if is_error { Gone::Unwitnessed } else { Gone::Tombstone }, None)));
        };
        let seen = requester
            .read(requester.request(witness, &Values { payload: &self.first, ..requester.values() })?, call)
            .await?;
        let shows_access = removal.witness_shows.as_ref().is_none_or(|shows| seen.response.matches(shows));
        let went_with_its_place =
            removal.witness_gone.iter().any(|gone| seen.response.is_providers_own(gone));
        if went_with_its_place
            || (!requester.is_error(&seen.response) && seen.response.json.is_some() && shows_access)
        {
            return Ok(Some((Gone::Witnessed, None)));
        }
        let miss = seen.miss(if shows_access { "it is an error" } else { "it does not match witness_shows" });
        let detail = format!(
            "it reads as gone, but the credential may have lost its access, or its place been deleted: {}",
            miss.detail
        );
        let miss = Miss { detail, ..miss };
        // A place that is not found leaves the withdrawal as if it had no witness.
        if seen.response.status == 404 && self.write.is_some() {
            Ok(Some((Gone::Unwitnessed, Some(miss))))
        } else {
            Err(miss)
        }
    }
}

#[async_trait]
impl Prepared for Revisited {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn preview(&self) -> Preview {
        self.write.as_ref().map(|write| self.requester.credential.show(&write.shown)).unwrap_or_default()
    }

    async fn create(&self, deadline: Instant, call: &dyn Call) -> Answer {
        let Some(Write { key, payload, shown }) = &self.write else {
            return Answer::silent(Class::NotSent, "an audit only reads");
        };
        let latest = self.latest.lock().clone();
        let is_gone = latest == Some(Json::Null);
        // What is gone has no revision. A stand-in fails the provider's condition if it is there after all.
        let read = if is_gone { stand_ins(&shown.endpoint) } else { latest.unwrap_or(Json::Null) };
        let request = match self
            .requester
            .request(&shown.endpoint, &Values { key, payload, read: &read, ..self.requester.values() })
        {
            Ok(request) => request,
            Err(invalid) => return Answer::silent(Class::NotSent, invalid.to_string()),
        };
        let mut answer = self.requester.create(&request, is_gone, deadline, call).await;
        if answer.class == Class::Accepted && answer.format == Format::Providers {
            answer.detail.clear();
        }
        answer
    }

    async fn read_back(&self, resource_id: &str, call: &dyn Call) -> ReadBack {
        self.read(resource_id, call).await.map_or_else(ReadBack::Unavailable, ReadBack::Read)
    }

    async fn look_up(&self, search: Search, call: &dyn Call) -> Scan {
        self.requester.look_up(search, || self.wanted.clone(), call).await
    }

    async fn identify(&self, call: &dyn Call) -> Identified {
        self.requester.identify(call).await
    }
}
