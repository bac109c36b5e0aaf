//! Restore mode, and the eras that it divides the ledger's life into.

use pubtx_contract::{Span, Time};
use pubtx_engine::{Era, TxId, Unavailable};
use pubtx_machine::{Loss, Restore};

use crate::Ledger;
use crate::database::Database;
use crate::queries::controls::{self, Signature};

/// A time no later than the first lost commit.
pub(crate) async fn last_sign_of_life(database: &Database) -> Result<Time, Unavailable> {
    let (id, seen): (Option<i64>, Option<i64>) = database.value(&controls::signs_of_life()).await?;
    Ok(id.map(|id| TxId(id).created_at()).max(seen.map(Time::from_millis)).unwrap_or_default())
}

/// Begins restore mode. `since` is given where the ledger has been written since the loss.
pub(crate) async fn record_loss(
    database: &Database,
    loss: Loss,
    since: Option<Time>,
    skew: Span,
) -> Result<(), Unavailable> {
    let last_seen = last_sign_of_life(database).await?;
    let since = (since.map_or(last_seen, |since| since.min(last_seen)) - skew).max(Time::EPOCH);
    database.run(&controls::begin_restore(database.dialect, since, loss)).await?;
    tracing::error!(loss = loss.name(), "the ledger has lost commits, so restore mode begins");
    Ok(())
}

impl Ledger {
    pub async fn last_sign_of_life(&self) -> Result<Time, Unavailable> {
        last_sign_of_life(&self.reader).await
    }

    /// On an operator's word.
    pub async fn begin_restore(&self, backup_at: Option<Time>, skew: Span) -> Result<(), Unavailable> {
        self.witnessed(record_loss(&self.control, Loss::Declared, backup_at, skew)).await?;
        self.read_era().await
    }

    /// Whether restore mode was on until now.
    pub async fn end_restore(&self, by: &str, note: &str) -> Result<bool, Unavailable> {
        let end = controls::end_restores(self.dialect(), Signature { by, note });
        let ended = self.witnessed_rows(self.control.raw_rows(&end)).await?;
        self.read_era().await?;
        Ok(!ended.is_empty())
    }

    /// Tells a ledger from one that was begun anew in its place. Zero for one that an earlier release has begun.
    pub async fn begun_at(&self) -> Result<i64, Unavailable> {
        self.mark("begun_at").await
    }

    /// When restore mode last began, if ever.
    pub async fn last_restore(&self) -> Result<Option<Time>, Unavailable> {
        let restores = self.reader.find(controls::restores()).await?;
        Ok(restores.iter().map(|row| Time::from_millis(row.started_at)).max())
    }

    /// What has turned restore mode on, while it is.
    pub async fn loss(&self) -> Result<Option<Loss>, Unavailable> {
        let restores = self.reader.find(controls::restores()).await?;
        let first = restores.iter().filter(|row| row.ended_at.is_none()).min_by_key(|row| row.started_at);
        Ok(first.map(|row| Loss::from_number(row.loss).unwrap_or(Loss::Declared)))
    }

    pub(crate) async fn read_era(&self) -> Result<(), Unavailable> {
        // One at a time, or an older reading could take a newer one's place.
        let _turn = self.reading_era.lock().await;
        let mut restores = self.control.find(controls::restores()).await?;
        let began = Time::from_millis(
            restores.iter().map(|row| row.ended_at.unwrap_or(row.started_at)).max().unwrap_or(0),
        );
        restores.retain(|row| row.ended_at.is_none() || row.ready_at.is_none());
        let since = restores.iter().map(|row| Time::from_millis(row.backup_at)).min();
        let until = restores.iter().map(|row| Time::from_millis(row.started_at)).max();
        let is_on = restores.iter().any(|row| row.ended_at.is_none());
        let era = Era {
            began,
            restore: since.zip(until).map(|(since, until)| Restore { since, until, is_on }),
            needs_sweep: restores.iter().any(|row| row.ready_at.is_none()),
        };
        if std::mem::replace(&mut *self.era.write(), era).began != began {
            // The ledger may have lost them.
            self.known_capabilities.write().clear();
        }
        Ok(())
    }
}
