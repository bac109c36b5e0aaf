//! The config that a reload would put in a running one's place.

use super::Config;

impl Config {
    /// Loads the file again. Also gives the keys that have changed but need a restart; those keep their running
    /// values.
    pub(crate) fn successor(&self) -> Result<(Self, Vec<String>), String> {
        let next = Self::load_with(&self.origin.0, self.origin.1).map_err(|error| error.to_string())?;
        if next.callers.local().is_some() && self.callers.local().is_none() {
            return Err("it has no callers, which would make everyone an operator".into());
        }
        let certificate = |config: &Self| config.tls.as_ref().map(|tls| tls.fingerprint);
        let changes = [
            ("server.listen", next.listen != self.listen),
            ("server.http_listen", next.http_listen != self.http_listen),
            ("server.tls", certificate(&next) != certificate(self)),
            ("server.max_calls", next.max_calls != self.max_calls),
            ("ledger.url", next.ledger != self.ledger),
            ("ledger.lease", next.lease != self.lease),
            ("ledger.skew", next.skew != self.skew),
            ("ledger.replication", next.is_replication_synchronous != self.is_replication_synchronous),
        ];
        let Self { listen, http_listen, max_calls, lease, skew, is_replication_synchronous, .. } = *self;
        // The default file store is beside the ledger, and stays with it.
        let stays = next.ledger != self.ledger || next.files.as_ref().is_some_and(|files| files.is_temporary);
        let files = if stays { self.files.clone() } else { next.files };
        let (tls, ledger) = (self.tls.clone(), self.ledger.clone());
        let changed =
            changes.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key.to_owned());
        Ok((
            Self {
                listen,
                http_listen,
                tls,
                max_calls,
                ledger,
                lease,
                skew,
                is_replication_synchronous,
                files,
                ..next
            },
            changed.collect(),
        ))
    }
}
