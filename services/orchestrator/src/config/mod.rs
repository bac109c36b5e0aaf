//! Loads a config, with its profiles and secrets. Every error names the file, the line and the cause.

mod callers;
mod file;
mod files;
mod outboxes;
mod profile;
mod provider;
mod sign_in;
mod source;
mod successor;
mod tls;
mod webhooks;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pubtx_config::{FileError, TomlFile};
use pubtx_contract::Span;
use pubtx_engine::{ALL_STORED, REFRESH_TIMEOUT};
use pubtx_ledger::{Location, RemoteError};

pub use self::file::Address;
pub(crate) use self::file::AuditSchedule;
pub(crate) use self::files::FilesConfig;
pub(crate) use self::outboxes::OutboxConfig;
pub use self::provider::ProviderConfig;
pub(crate) use self::sign_in::SignIn;
use self::source::Source;
pub(crate) use self::webhooks::Webhook;
use crate::callers::Callers;
use crate::sealing::Keys;

const DEFAULT_PORT: u16 = 50051;
const DEFAULT_MAX_CALLS: u32 = 4096;
const MAX_NAME_BYTES: usize = 128;

pub(crate) const NAME_RULE: &str = "a name is 1 to 128 bytes, with no /, * or control character";

pub(crate) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.contains(|letter: char| letter.is_control() || "/*".contains(letter))
}

pub struct Config {
    pub listen: SocketAddr,
    pub http_listen: Option<SocketAddr>,
    pub ledger: Location,
    pub lease: Span,
    pub skew: Span,
    pub providers: BTreeMap<String, ProviderConfig>,
    /// What is ignored, and so probably a mistake.
    pub warnings: Vec<String>,
    /// The accounts' secrets that could not be read. Each holds its own account's work, and stops nothing else.
    pub missing_secrets: Vec<FileError>,
    /// What it was loaded from.
    origin: (PathBuf, Listening),
    pub(crate) keys: Option<Arc<Keys>>,
    pub(crate) files: Option<FilesConfig>,
    pub(crate) tls: Option<tls::Tls>,
    pub(crate) max_calls: usize,
    pub(crate) shutdown_grace: Span,
    pub(crate) trace_url: Option<String>,
    pub(crate) retention: Option<Span>,
    pub(crate) is_replication_synchronous: bool,
    pub(crate) is_for_one_command: bool,
    pub(crate) callers: Callers,
    pub(crate) sign_in: Option<SignIn>,
    pub(crate) webhooks: BTreeMap<String, Webhook>,
    pub(crate) outboxes: BTreeMap<String, OutboxConfig>,
}

/// Addresses that take the place of the config's.
#[derive(Clone, Copy, Default)]
pub struct Listening {
    pub grpc: Option<Address>,
    pub http: Option<Address>,
}

impl Config {
    pub fn json_schema() -> schemars::Schema {
        schemars::schema_for!(file::File)
    }

    /// Fails if any secret is missing. A server would go on without it, but a command had better stop at once.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        Self::load_with(path, Listening::default())?.with_every_secret()
    }

    pub fn with_every_secret(mut self) -> Result<Self, FileError> {
        if self.missing_secrets.is_empty() { Ok(self) } else { Err(self.missing_secrets.remove(0)) }
    }

    pub fn load_with(path: &Path, listening: Listening) -> Result<Self, FileError> {
        Self::read(path, listening, false)
    }

    fn read(path: &Path, listening: Listening, is_for_one_command: bool) -> Result<Self, FileError> {
        let (file, folder) = (TomlFile::read(path)?, path.parent().unwrap_or(Path::new("")));
        let source = Source { file, folder, missing_secrets: RefCell::default(), is_for_one_command };
        let file::File { server, ledger, files, secrets, callers, providers, webhooks, outboxes, sign_in } =
            source.file.parse()?;
        let keys = secrets.map(|secrets| source.keys(&secrets)).transpose()?;
        let providers = providers.iter().map(|(name, provider)| {
            Ok((name.clone(), provider::load(&source, name, provider, keys.is_some())?))
        });
        let providers: BTreeMap<_, _> = providers.collect::<Result<_, FileError>>()?;

        let listen = listening
            .grpc
            .or(server.listen)
            .map_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(), |address| address.0);
        let http_listen = listening.http.or(server.http_listen).map(|address| address.0);
        for (key, address) in [("listen", Some(listen)), ("http_listen", http_listen)] {
            let is_guarded = !callers.is_empty() || address.is_none_or(|address| address.ip().is_loopback());
            source.require(
                is_guarded,
                &["server", key],
                "with no callers pubtx serves loopback only; add a [callers.NAME] with a token",
            )?;
        }
        for (name, provider) in providers.iter().filter(|_| callers.is_empty()) {
            let mut approvals =
                provider.accounts.iter().map(|account| &account.approval).chain([&provider.approval]);
            let is_free = approvals.all(|approval| !approval.is_for_all && approval.operations.is_empty());
            source.require(
                is_free,
                &["providers", name],
                "approval needs a second person, and with no [callers] everyone is the same one",
            )?;
        }
        for (name, caller) in &callers {
            let is_known = caller
                .providers
                .iter()
                .flatten()
                .all(|provider| provider.trim() == "*" || providers.contains_key(provider.trim()));
            source.require(
                is_known,
                &["callers", name, "providers"],
                "names a provider that is not configured",
            )?;
        }
        let is_trace_url = |url: &String| url.starts_with("http") && url.contains("{trace_id}");
        source.require(
            server.trace_url.as_ref().is_none_or(is_trace_url),
            &["server", "trace_url"],
            "write an http(s) URL with {trace_id} in it",
        )?;
        let lease = ledger.lease.unwrap_or(Span::seconds(30));
        source.require(
            (Span::seconds(1)..=Span::minutes(60)).contains(&lease),
            &["ledger", "lease"],
            "must be from 1s to 1h",
        )?;
        let tls = server.tls.filter(|_| !is_for_one_command).map(|written| tls::load(&source, &written));
        let outlines = providers.values().flat_map(|provider| provider.provider.profile().outlines());
        let refresh = providers
            .values()
            .any(|provider| provider.provider.uses_refresh_tokens())
            .then_some(REFRESH_TIMEOUT);
        let longest_send = outlines.map(|outline| outline.timeout).chain(refresh).max().unwrap_or_default();
        let mut warnings = Vec::new();
        let location = source.database(&["ledger", "url"], ledger.url, &mut warnings)?;
        source.require(
            location.scratch_folder().is_none() || keys.is_some(),
            &["ledger", "url"],
            &RemoteError::NoKeys.to_string(),
        )?;
        let known_callers = callers::load(&source, &callers)?;
        Ok(Self {
            listen,
            http_listen,
            outboxes: outboxes::load(&source, outboxes, &known_callers, &mut warnings)?,
            files: files::load(&source, &files, &location)?,
            ledger: location,
            warnings,
            lease,
            skew: ledger.skew.unwrap_or(Span::seconds(1)),
            tls: tls.transpose()?,
            max_calls: server.max_calls.map_or(DEFAULT_MAX_CALLS, NonZeroU32::get) as usize,
            shutdown_grace: server.shutdown_grace.unwrap_or(longest_send + Span::seconds(5)),
            trace_url: server.trace_url,
            retention: ledger.retention,
            is_for_one_command,
            is_replication_synchronous: ledger.replication == file::Replication::Synchronous,
            callers: known_callers,
            sign_in: sign_in
                .filter(|_| !is_for_one_command)
                .map(|written| {
                    sign_in::load(&source, written, !callers.is_empty(), &Vec::from_iter(providers.keys()))
                })
                .transpose()?,
            webhooks: webhooks::load(
                &source,
                webhooks,
                &Vec::from_iter(providers.keys()),
                &Vec::from_iter(callers.keys()),
            )?,
            providers,
            keys,
            origin: (path.to_owned(), listening),
            missing_secrets: source.missing_secrets.take(),
        })
    }

    /// For a server inside a command, which listens nowhere, so the file's addresses need no callers to guard them.
    pub fn load_for_one_command(path: &Path) -> Result<Self, FileError> {
        let loopback = Some(Address((Ipv4Addr::LOCALHOST, 0).into()));
        Self::read(path, Listening { grpc: loopback, http: loopback }, true)
    }

    pub(crate) fn all_warnings(&self) -> Vec<String> {
        let missing =
            self.missing_secrets.iter().map(|error| format!("{error}; that account's work is held"));
        self.warnings.iter().cloned().chain(missing).collect()
    }

    /// How many calls may wait for one provider's outcomes.
    pub(crate) fn waiting_share(&self) -> usize {
        (self.max_calls * 3 / 4 / self.providers.len().max(1)).max(1)
    }

    /// What a pause of a whole provider covers: each account of the config, and `*` for the stored ones.
    pub(crate) fn pausable<'a>(
        &self,
        provider: &'a ProviderConfig,
    ) -> impl Iterator<Item = &'a str> + use<'a> {
        provider
            .accounts
            .iter()
            .map(|account| &*account.id.account)
            .chain(self.keys.as_ref().map(|_| ALL_STORED))
    }
}
