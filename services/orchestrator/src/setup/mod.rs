//! A config, as the engine takes it.

pub(crate) mod scopes;
pub(crate) mod vault;

use std::sync::Arc;

use pubtx_contract::{FileBytes, FileFault};
use pubtx_engine::{Capabilities, Engine, Files, Known, Settings, Setup, Unavailable};
use pubtx_files::FileStore;
use pubtx_ledger::{Ledger, Options, Tenure};
use pubtx_machine::LedgerAge;

use self::vault::LedgerVault;
use crate::config::Config;
use crate::telemetry::Telemetry;

struct StoredFiles(FileStore);

#[async_trait::async_trait]
impl Files for StoredFiles {
    async fn open(&self, scope: &str, digest: &str) -> Result<FileBytes, FileFault> {
        self.0.open(scope, digest).await
    }
}

fn capabilities(config: &Config) -> Capabilities {
    let outlines: Vec<_> =
        config.providers.values().map(|provider| provider.provider.profile().outlines()).collect();
    let of_providers = config.providers.iter().zip(&outlines).flat_map(|((name, provider), outlines)| {
        let operations =
            outlines.iter().map(|outline| Known::Operation { provider: name, name: &outline.name });
        let accounts = provider
            .accounts
            .iter()
            .filter(|account| account.adapter.secret_problem().is_none())
            .map(|account| Known::Account(&account.id));
        let stored = config.keys.as_ref().map(|_| Known::StoredAccounts(name));
        [Known::Provider(name)].into_iter().chain(operations).chain(accounts).chain(stored)
    });
    of_providers.chain(config.callers.all().map(|caller| Known::Scope(&caller.scope))).collect()
}

pub(crate) async fn setup(config: &Config, ledger: &Arc<Ledger>) -> Result<Setup, Unavailable> {
    let (callers, providers) = (config.callers.clone(), &config.providers);
    let accounts: Vec<_> = providers.values().flat_map(|provider| &provider.accounts).collect();
    ledger.meet_accounts(&accounts).await?;
    let vault =
        |keys| Arc::new(LedgerVault { ledger: ledger.clone(), keys, providers: providers.clone() }) as _;
    Ok(Setup {
        accounts: accounts
            .into_iter()
            .map(|account| (account.id.clone(), Arc::new(account.clone())))
            .collect(),
        total_limits: providers
            .iter()
            .filter_map(|(name, provider)| Some((name.clone(), provider.total_limits?)))
            .collect(),
        permissions: Arc::new(move |intent, owner| callers.still_permit(intent, owner)),
        files: config.files.as_ref().map(|files| Arc::new(StoredFiles(files.store.clone())) as _),
        vault: config.keys.clone().map(vault),
        capabilities: capabilities(config).into(),
    })
}

pub(crate) fn ledger_options(config: &Config, tenure: Tenure) -> Options {
    Options {
        skew: config.skew,
        is_synchronous: config.is_replication_synchronous,
        seal: config.keys.clone().map(|keys| keys as _),
        tenure,
        keeps_files: config.files.as_ref().is_none_or(|files| !files.is_temporary),
        ..Options::with_lease(config.lease)
    }
}

/// An engine for this config, which starts no work yet.
pub(crate) async fn join(
    config: &Config,
    ledger: Arc<Ledger>,
    telemetry: Arc<Telemetry>,
    ledger_age: LedgerAge,
) -> anyhow::Result<Arc<Engine>> {
    let settings = Settings {
        setup: setup(config, &ledger).await?,
        lease: config.lease,
        skew: config.skew,
        ledger_age,
        is_passing: config.is_for_one_command,
        seed: getrandom::u64().map_err(|error| anyhow::anyhow!("the system has no randomness: {error}"))?,
    };
    Ok(Engine::join(settings, ledger, telemetry).await?)
}
