//! The evidence that the verified stage needs.

use minicbor::{Decode, Encode};
use pubtx_contract::{CheckKind, Reading};

/// A read-back that passed. Its fields are private to this file, so one is either made from a reading or
/// loaded as part of a stored transaction. No other crate can name it:
///
/// ```compile_fail
/// let forged: Option<pubtx_machine::Proof> = None;
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Proof {
    #[n(0)]
    method: String,
    #[n(1)]
    address: Option<u64>,
}

impl Proof {
    /// Passes only if the id, the account and the content (if there is any) were each checked, and no check failed.
    pub fn of(reading: &Reading) -> Result<Self, CheckKind> {
        let failed = reading.failed_checks().map(|check| check.kind);
        let unchecked = [CheckKind::Id, CheckKind::Account, CheckKind::Content]
            .into_iter()
            .filter(|kind| *kind != CheckKind::Content || !reading.has_no_content)
            .filter(|kind| reading.checks.iter().all(|check| check.kind != *kind));
        match failed.chain(unchecked).min() {
            Some(kind) => Err(kind),
            None => Ok(Self { method: reading.method.clone(), address: reading.address }),
        }
    }

    /// For a withdrawal.
    pub fn of_absence(reading: &Reading) -> Option<Self> {
        reading.gone.map(|_| Self { method: reading.method.clone(), address: None })
    }

    /// For an amendment, whose resource is its subject's.
    pub fn without_address(self) -> Self {
        Self { address: None, ..self }
    }

    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn address(&self) -> Option<u64> {
        self.address
    }
}
