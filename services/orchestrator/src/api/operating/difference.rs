//! What differs now in one published resource. A check holds only an excerpt of a long value, around its first edit,
//! so the whole values are taken from the resource as it was verified and as it is read now.

use std::time::Duration;

use pubtx_contract::{ChangeKind, Json};
use pubtx_engine::{Record, Store, Unavailable};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, not_in_role, require_actor_at};
use crate::callers::Caller;

/// A read behind an open breaker could wait for as long as the outage lasts.
const PATIENCE: Duration = Duration::from_secs(40);

impl Api {
    /// Audits the transaction, and so updates its finding.
    pub async fn difference(&self, caller: &Caller, id: &str) -> Result<pb::AuditResult, Status> {
        let record = self.visible(caller, id).await?;
        require_actor_at(caller, &record.head.intent.provider)?;
        if !caller.may_see_payload(&record) {
            return Err(not_in_role(caller, "may not see payloads"));
        }
        if record.head.intent.change.is_some() || !record.transaction.is_published() {
            return Err(invalid("publish_transaction_id", "has published no resource to compare"));
        }
        let audit = self.audit_one(record.clone(), self.engine.now(), Some(&caller.name));
        let report = match tokio::time::timeout(PATIENCE, audit).await {
            Ok(audited) => audited.map_err(unavailable)?.1,
            Err(_) => Err("the provider could not be read in time"),
        };
        let mut result = self.result_for(caller, &record, report).await?;
        if !result.differences.is_empty()
            && let Some((then, now)) = self.then_and_now(&record).await.map_err(unavailable)?
        {
            for check in &mut result.differences {
                if let Some([expected, observed]) = differing(&then, &now, &check.subject)
                    && (expected.len() > check.expected.len() || observed.len() > check.observed.len())
                {
                    check.expected = expected;
                    check.observed = observed;
                }
            }
        }
        Ok(result)
    }

    /// `None` if either is not at hand as whole JSON, as after retention.
    async fn then_and_now(&self, record: &Record) -> Result<Option<(Json, Json)>, Unavailable> {
        let (intent, mut verified) = (&record.head.intent, record.snapshot.clone());
        for name in self.ledger.line(&intent.scope, &intent.intent_id).await?.iter().rev() {
            if let Some(change) = self.ledger.find(&intent.scope, name).await?
                && change.transaction.change_kind() == Some(ChangeKind::Amend)
                && change.transaction.is_published()
            {
                verified = change.snapshot;
                break;
            }
        }
        let read = self.engine.read_resource(record, record.transaction.resource_id().unwrap_or_default());
        let now = tokio::time::timeout(PATIENCE, read).await.ok().flatten();
        let parse = |body: &str| Json::parse_response(body).ok();
        Ok(verified.and_then(|then| parse(&then.body)).zip(now.and_then(|now| parse(&now.body))))
    }
}

/// The two values at a check's pointer. That starts at the resource, which an envelope may hold.
fn differing(then: &Json, now: &Json, pointer: &str) -> Option<[String; 2]> {
    if !pointer.starts_with('/') {
        return None;
    }
    if let Some((old, new)) = then.at(pointer).zip(now.at(pointer)) {
        let text = |value: &Json| value.scalar().map_or_else(|| value.canonical(), str::to_owned);
        return (old != new).then(|| [text(old), text(new)]);
    }
    match (then, now) {
        (Json::Object(old), Json::Object(new)) => {
            old.iter().find_map(|(name, member)| differing(member, new.get(name)?, pointer))
        }
        (Json::Array(old), Json::Array(new)) => differing(old.first()?, new.first()?, pointer),
        _ => None,
    }
}
