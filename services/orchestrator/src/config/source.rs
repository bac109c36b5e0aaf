//! The file that a config is loaded from. It reads what the config refers to, and reports each fault at its key.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use pubtx_config::{FileError, Secret, SecretSource, TomlFile};
use pubtx_ledger::Location;
use secrecy::ExposeSecret;

use super::{NAME_RULE, file, is_name};
use crate::sealing::{self, Keys};

/// A config file, and the folder that its relative paths start from.
pub(super) struct Source<'a> {
    pub file: TomlFile,
    pub folder: &'a Path,
    pub missing_secrets: RefCell<Vec<FileError>>,
    /// Nobody can call it, so it needs no token, certificate or sign-in.
    pub is_for_one_command: bool,
}

impl Source<'_> {
    pub fn require(&self, holds: bool, keys: &[&str], cause: &str) -> Result<(), FileError> {
        if holds { Ok(()) } else { Err(self.file.error_at(keys, cause)) }
    }

    pub fn name(&self, keys: &[&str], name: &str) -> Result<(), FileError> {
        self.require(is_name(name), keys, NAME_RULE)
    }

    pub fn secret(&self, keys: &[&str], source: &SecretSource) -> Result<Secret, FileError> {
        Secret::load(source, self.folder).map_err(|cause| self.file.error_at(keys, cause))
    }

    pub fn secret_or_missing(&self, keys: &[&str], source: &SecretSource) -> Secret {
        Secret::load(source, self.folder).unwrap_or_else(|cause| {
            self.missing_secrets.borrow_mut().push(self.file.error_at(keys, &cause));
            Secret::missing(
                cause,
                if let SecretSource::File(path) = source { Some(self.folder.join(path)) } else { None },
            )
        })
    }

    pub fn keys(&self, written: &file::Secrets) -> Result<Arc<Keys>, FileError> {
        let place = ["secrets", "keys"];
        let unfit = || {
            self.file.error_at(
                &place,
                "list at least one key of 32 bytes in base64, as from `openssl rand -base64 32`",
            )
        };
        let key = |source| {
            self.secret(&place, source)?
                .current()
                .ok()
                .and_then(|text| sealing::key(text.expose_secret()))
                .ok_or_else(unfit)
        };
        Keys::new(written.keys.iter().map(key).collect::<Result<_, _>>()?).map(Arc::new).ok_or_else(unfit)
    }

    pub fn pem(&self, keys: &[&str], path: &Path) -> Result<String, FileError> {
        let path = self.folder.join(path);
        pubtx_config::read_text(&path)
            .map_err(|error| self.file.error_at(keys, format!("{} cannot be read: {error}", path.display())))
    }

    pub fn database(
        &self,
        keys: &[&str],
        url: toml::Value,
        warnings: &mut Vec<String>,
    ) -> Result<Location, FileError> {
        let url = match url {
            toml::Value::String(url) => url,
            secret => {
                let secret =
                    SecretSource::try_from(secret).map_err(|cause| self.file.error_at(keys, cause))?;
                self.secret(keys, &secret)?
                    .current()
                    .map(|url| url.expose_secret().to_owned())
                    .unwrap_or_default()
            }
        };
        Location::parse(&url, self.folder, warnings)
            .map_err(|cause| self.file.error_at(keys, cause.to_string()))
    }
}
