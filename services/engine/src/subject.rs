//! The create that a change or an audit goes back to.

use std::sync::Arc;

use pubtx_contract::{Intent, Invalid, Json, Subject};

use crate::{Engine, Head, Record, Unavailable};

/// An intent that is recorded, or is about to be.
#[derive(Clone)]
pub struct Earlier {
    pub head: Arc<Head>,
    /// `None` once retention has dropped it.
    payload: Option<Arc<str>>,
    inputs: Vec<String>,
    resource_id: Option<String>,
}

impl Earlier {
    pub fn unrecorded(head: Head, payload: &str) -> Self {
        Self { head: head.into(), payload: Some(payload.into()), inputs: Vec::new(), resource_id: None }
    }

    pub(crate) fn subject(&self) -> Result<Subject, Invalid> {
        let payload = self.payload.as_deref().map(Json::parse).transpose();
        let payload = payload.map_err(|error| Invalid::new("payload", error.to_string()))?;
        Subject::of(&self.head.intent, payload, &self.inputs, self.resource_id.as_deref())
    }
}

impl Engine {
    pub async fn earlier(&self, scope: &str, intent_id: &str) -> Result<Option<Earlier>, Unavailable> {
        let Some(record) = self.store.find_many(scope, &[intent_id]).await?.pop() else { return Ok(None) };
        self.as_earlier(&record).await.map(Some)
    }

    /// `None` for a create.
    pub(crate) async fn subject_of(&self, intent: &Intent) -> Result<Option<Earlier>, Unavailable> {
        let Some(change) = &intent.change else { return Ok(None) };
        self.earlier(&intent.scope, &change.subject).await
    }

    pub(crate) async fn as_earlier(&self, record: &Record) -> Result<Earlier, Unavailable> {
        let transaction = &record.transaction;
        Ok(Earlier {
            head: record.head.clone(),
            payload: self.store.payload(record.id).await?.map(Arc::from),
            inputs: transaction.inputs().to_vec(),
            resource_id: transaction.resource_id().filter(|_| transaction.is_published()).map(str::to_owned),
        })
    }
}
