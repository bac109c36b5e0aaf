//! A transaction as someone other than its caller may see it. An operator of some providers learns no name of a
//! step at another.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use pubtx_contract::Input;
use pubtx_engine::{Record, Store};
use pubtx_proto as pb;
use pubtx_words::HIDDEN_STEP;
use tonic::Status;

use crate::api::Api;
use crate::api::errors::unavailable;
use crate::callers::Caller;

impl Api {
    /// Borrowed if nothing of it is hidden.
    pub(in crate::api) async fn within_role<'a>(
        &self,
        caller: &Caller,
        record: &'a Record,
    ) -> Result<Cow<'a, Record>, Status> {
        let intent = &record.head.intent;
        if caller.role.providers.is_none() || caller.scope == intent.scope {
            return Ok(Cow::Borrowed(record));
        }
        let names = Vec::from_iter(intent.prerequisites());
        if names.is_empty() {
            return Ok(Cow::Borrowed(record));
        }
        let found = self.ledger.find_many(&intent.scope, &names).await.map_err(unavailable)?;
        let seen = found.iter().map(|step| &step.head.intent).filter(|step| caller.may_see(step));
        let seen = BTreeSet::from_iter(seen.map(|step| step.intent_id.as_str()));
        if names.iter().all(|name| seen.contains(name)) {
            return Ok(Cow::Borrowed(record));
        }
        let rename = |name: &str| if seen.contains(name) { name } else { HIDDEN_STEP }.to_owned();
        let mut shown = record.clone();
        shown.transaction = record.transaction.with_prerequisites_hidden(rename);
        let own = &mut Arc::make_mut(&mut shown.head).intent;
        own.after = intent.after.iter().map(|name| rename(name)).collect();
        own.inputs = intent
            .inputs
            .iter()
            .map(|input| Input { intent_id: rename(&input.intent_id), ..input.clone() })
            .collect();
        Ok(Cow::Owned(shown))
    }

    pub(in crate::api) async fn shown(
        &self,
        caller: &Caller,
        record: &Record,
    ) -> Result<pb::Transaction, Status> {
        Ok(self.view_for(caller, &*self.within_role(caller, record).await?))
    }

    /// Without the snapshot's body.
    pub(in crate::api) async fn shown_in_brief(
        &self,
        caller: &Caller,
        record: &Record,
    ) -> Result<pb::Transaction, Status> {
        Ok(self.view_in_brief(caller, &*self.within_role(caller, record).await?))
    }

    /// In brief, and without those that the caller may not see.
    pub(in crate::api) async fn all_shown(
        &self,
        caller: &Caller,
        records: &[Record],
    ) -> Result<Vec<pb::Transaction>, Status> {
        let mut shown = Vec::with_capacity(records.len());
        for record in records {
            if caller.may_see(&record.head.intent) {
                shown.push(self.shown_in_brief(caller, record).await?);
            }
        }
        Ok(shown)
    }
}
