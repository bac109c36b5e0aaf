//! What a bulk action did to each page, kept for a day so that a repeat of it can report the whole.

use pubtx_contract::Time;
use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::entities::bulk_result::Model;
use crate::queries::bulk_results;

impl Ledger {
    /// `request` is a fingerprint.
    pub async fn add_bulk_result(&self, request: u64, at: Time, counts: Vec<u8>) -> Result<(), Unavailable> {
        let row =
            Model { request: request.cast_signed(), page: fastrand::i64(..), at: at.as_millis(), counts };
        self.control.run(&bulk_results::add(row)).await
    }

    pub async fn bulk_results(&self, request: u64) -> Result<Vec<Vec<u8>>, Unavailable> {
        Ok(self
            .control
            .find(bulk_results::of(request.cast_signed()))
            .await?
            .into_iter()
            .map(|row| row.counts)
            .collect())
    }
}
