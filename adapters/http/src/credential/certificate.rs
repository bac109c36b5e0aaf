//! A client certificate. A connection shows one for all of its requests, so the account has connections of its own.

use parking_lot::Mutex;
use reqwest::Identity;

use super::Problem;
use crate::pool::Transport;
use crate::setup_error::SetupError;

pub(crate) struct Certificate {
    identity: Identity,
    /// For the operator's servers, and for one that a tenant chose.
    transports: Mutex<[Option<Transport>; 2]>,
}

impl Certificate {
    pub fn new(pem: &str) -> Result<Self, Problem> {
        let identity = Identity::from_pem(pem.as_bytes())
            .or(Err("has a secret that is not a certificate and its key in PEM"))?;
        Ok(Self { identity, transports: Mutex::default() })
    }

    /// Like `plain`, but for this certificate.
    pub fn transport(&self, plain: &Transport) -> Result<Transport, SetupError> {
        let slot = &mut self.transports.lock()[usize::from(plain.is_public_only())];
        match slot {
            Some(transport) => Ok(transport.clone()),
            None => Ok(slot.insert(plain.showing(self.identity.clone())?).clone()),
        }
    }
}
