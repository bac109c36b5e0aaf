//! Console sessions that have been ended, which every replica has to refuse.

use pubtx_contract::Time;
use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::queries::controls;

impl Ledger {
    /// The session is remembered until `expires_at`, when it would have ended anyway.
    pub async fn sign_out(&self, session: u64, expires_at: Time) -> Result<(), Unavailable> {
        self.kept(self.control.run(&controls::sign_out(session, expires_at))).await
    }

    pub async fn is_signed_out(&self, session: u64) -> Result<bool, Unavailable> {
        Ok(!self.reader.find(controls::signed_out(session)).await?.is_empty())
    }
}
