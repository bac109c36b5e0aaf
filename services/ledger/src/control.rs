//! The ledger's clock, throttles and marks.

use pubtx_contract::Time;
use pubtx_engine::{LaneId, Unavailable};

use crate::Ledger;
use crate::queries::controls;

impl Ledger {
    /// The database's clock.
    pub async fn now(&self) -> Result<Time, Unavailable> {
        self.reader.now().await
    }

    pub(crate) async fn throttles(&self, now: Time) -> Result<Vec<(LaneId, Time)>, Unavailable> {
        let rows = self.control.find(controls::throttles(now)).await?.into_iter();
        Ok(rows
            .map(|row| {
                (LaneId { provider: row.provider, account: row.account }, Time::from_millis(row.ends_at))
            })
            .collect())
    }

    /// Zero if it was never set.
    pub(crate) async fn mark(&self, name: &str) -> Result<i64, Unavailable> {
        Ok(self.control.find(controls::mark(name)).await?.pop().map_or(0, |mark| mark.value))
    }
}
