//! Begins restore mode on an operator's word, for a loss that nothing is left to show.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use pubtx_contract::Time;
use pubtx_engine::Swept;
use pubtx_ledger::{Filter, Ledger, Location, OpenError, Options, Order, TakenIn, Tenure};
use pubtx_machine::LedgerAge;

use crate::config::Config;
use crate::setup;
use crate::telemetry::Telemetry;

const STILL_RUNNING: &str = "a replica is running on this ledger; stop them all first";
/// A live replica beats at least twice in this time.
const LISTENING_TIME: Duration = Duration::from_millis(2200);

pub struct RestoreOptions {
    /// By default, the ledger's last sign of life.
    pub backup_at: Option<Time>,
    /// Pauses every account, so that new intents wait too.
    pub pause: bool,
    /// The ledger that was replaced, as a URL or the path of a SQLite file.
    pub newer: Option<String>,
    pub tell: fn(&str),
}

pub struct Restored {
    /// It has no transaction, as when the backup was never put in place.
    pub is_empty: bool,
    pub swept: Swept,
    pub taken_in: Option<TakenIn>,
}

/// Marks every unfinished transaction as possibly sent. It can be repeated.
pub async fn begin_restore(config: &Config, options: RestoreOptions) -> anyhow::Result<Restored> {
    let newer = options.newer.as_deref().map(surviving_ledger).transpose()?;
    let opening = Options { tell: options.tell, ..setup::ledger_options(config, Tenure::Run) };
    let ledger = match Ledger::open(&config.ledger, &opening).await {
        Err(OpenError::InUse(_)) => bail!(STILL_RUNNING),
        opened => Arc::new(opened?),
    };
    let last_seen = ledger.last_sign_of_life().await?;
    if !ledger.members(ledger.now().await?).await?.is_empty() {
        tokio::time::sleep(LISTENING_TIME).await;
        ensure!(ledger.last_sign_of_life().await? == last_seen, STILL_RUNNING);
    }
    ledger.begin_restore(options.backup_at, config.skew).await?;

    for (name, provider) in config.providers.iter().filter(|_| options.pause) {
        let accounts: Vec<_> = config.pausable(provider).collect();
        ledger.pause(name, &accounts, "restore", "the ledger was restored").await?;
    }

    let engine =
        setup::join(config, ledger.clone(), Arc::new(Telemetry::from_env(false)?), LedgerAge::Old).await?;
    let restore = engine.restore_mode().context("restore mode was ended meanwhile")?;
    let is_empty = ledger.list(&Filter::default(), Order::OldestFirst, None, 1).await?.is_empty();
    let taken_in = match &newer {
        Some(newer) => Some(ledger.take_in(newer, &opening, restore.since).await),
        None => None,
    };
    let swept = engine.sweep().await?;
    engine.shut_down(Duration::ZERO).await;
    ledger.close().await;
    ledger.halt().map_or(Ok(()), Err)?;
    let taken_in = taken_in.transpose().context("restore mode is on, but --newer cannot be read")?;
    Ok(Restored { is_empty, swept, taken_in })
}

fn surviving_ledger(text: &str) -> anyhow::Result<Location> {
    if Path::new(text).is_file() {
        return Ok(Location::file(text));
    }
    Location::parse(text, Path::new(""), &mut Vec::new())
        .map_err(|cause| anyhow::anyhow!("--newer is no file, and as a URL it {cause}"))
}
