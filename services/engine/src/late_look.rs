//! Looks once more for a held transaction, which stays held meanwhile. A look that a crash or a pause cuts short is
//! not made up for.

use std::sync::Arc;

use pubtx_machine::{Observation, late_look};

use crate::{Engine, InterventionError, Record};

impl Engine {
    /// `record` is the version in which the look was due.
    pub(crate) async fn look_again(self: Arc<Self>, record: Record) -> Result<(), InterventionError> {
        // A new secret is identified first, which changes the request's contract.
        for _ in 0..2 {
            let payload = self.store.payload(record.id).await?.unwrap_or_default();
            let preparation = self.prepare(&record.head, payload, record.transaction.inputs()).await?;
            let command = self.in_situation(record.id, &record.head, &preparation, |situation| {
                late_look(&record.transaction, situation)
            });
            let Some(command) = command else { break };
            match self.visit(&record, &preparation, command).await {
                Some(Observation::Identified(Ok(_))) => {}
                Some(seen @ (Observation::LookedUp(_) | Observation::ReadBack { .. })) => {
                    return self.intervene(record.id, &seen, None).await.map(drop);
                }
                _ => break,
            }
        }
        Ok(())
    }
}
