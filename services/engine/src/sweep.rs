//! When restore mode begins or ends, brings every unfinished transaction up to date. No send depends on this, since each
//! decision heeds a restore itself. It gets what is held looked for, and what waited for the end going again.

use std::sync::Arc;

use futures_util::future::join_all;
use pubtx_machine::Observation;
use tokio::time::sleep;

use crate::{Engine, InterventionError, Unavailable};

const PAGE: usize = 128;

#[derive(Clone, Copy, Debug, Default)]
pub struct Swept {
    pub unfinished: usize,
    /// Unfinished transactions whose rows cannot be read, and which are therefore never sent.
    pub damaged: usize,
}

impl Engine {
    pub async fn sweep(self: &Arc<Self>) -> Result<Swept, Unavailable> {
        let (era, mut swept, mut cursor) = (self.store.era(), Swept::default(), None);
        let Some(restore) = era.restore.filter(|_| era.needs_sweep) else { return Ok(swept) };
        loop {
            let page = self.store.unfinished(cursor, PAGE).await?;
            let behind = page.records.iter().filter(|record| record.transaction.is_behind(restore));
            for outcome in
                join_all(behind.map(|record| self.intervene(record.id, &Observation::Restored, None))).await
            {
                match outcome {
                    Err(InterventionError::Unavailable(error)) => return Err(error),
                    Err(InterventionError::Changed(record)) if record.transaction.is_behind(restore) => {
                        return Err(Unavailable("a transaction keeps changing".into()));
                    }
                    _ => {}
                }
            }
            swept.unfinished += page.records.len();
            swept.damaged += page.unreadable.len();
            cursor = page.next;
            if cursor.is_none() {
                return Ok(swept);
            }
        }
    }

    pub(crate) async fn keep_sweeping(self: Arc<Self>) {
        let sweeps = async {
            loop {
                let era = self.store.era();
                // The wait lets a commit land that was under way as the era began.
                sleep(self.beat_interval().to_std()).await;
                if era.needs_sweep && self.sweep().await.is_ok() {
                    let _ = self.store.finish_sweep(era.began).await;
                }
            }
        };
        self.draining.run_until_cancelled(sweeps).await;
    }
}
