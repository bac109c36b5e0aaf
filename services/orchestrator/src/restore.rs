//! Puts a ledger that was restored from a backup into restore mode.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use pubtx_contract::Millis;
use pubtx_ledger::{Filter, Ledger, OpenError, Order};
use pubtx_machine::{Observation, Phase, State};

use crate::telemetry::Telemetry;
use crate::{Config, server};

const PAGE: usize = 128;
const STILL_RUNNING: &str = "a replica is running on this ledger; stop them all first";
/// A live replica beats at least twice in this time.
const LISTENING_TIME: Duration = Duration::from_millis(2200);

/// Marks every unfinished transaction as possibly sent, and returns how many there were. It can be
/// repeated. `backup_at` defaults to the ledger's last sign of life. With `pause`, every account is
/// paused, which gives callers time to repeat the cancels that the ledger has forgotten.
pub async fn begin_restore(config: &Config, backup_at: Option<Millis>, pause: bool) -> anyhow::Result<usize> {
    let ledger = match Ledger::open(&config.ledger, config.lease).await {
        Err(OpenError::InUse(_)) => bail!(STILL_RUNNING),
        opened => Arc::new(opened?),
    };
    let last_seen = ledger.last_sign_of_life().await?;
    if !ledger.members(ledger.now().await?).await?.is_empty() {
        tokio::time::sleep(LISTENING_TIME).await;
        ensure!(ledger.last_sign_of_life().await? == last_seen, STILL_RUNNING);
    }
    ledger.begin_restore(backup_at.unwrap_or(last_seen).min(last_seen) - config.skew).await?;

    for account in config.providers.values().flat_map(|provider| &provider.accounts).filter(|_| pause) {
        ledger.pause(&account.id, "restore", "until the cancels since the backup are repeated").await?;
    }

    let engine = server::join(config, ledger.clone(), Arc::new(Telemetry::from_env(false)?)).await?;
    let restored = Observation::Restored(engine.restore_mode().context("restore mode was ended meanwhile")?);
    let unfinished = State::ALL.iter().copied().filter(|state| state.phase() != Phase::Final).collect();
    let filter = Filter { states: Some(unfinished), ..Filter::default() };
    let (mut cursor, mut count) = (None, 0);
    loop {
        let ids = ledger.list(&filter, Order::OldestFirst, cursor, PAGE).await?;
        try_join_all(ids.iter().map(|id| engine.act(*id, &restored, None))).await?;
        (cursor, count) = (ids.last().copied(), count + ids.len());
        if ids.len() < PAGE {
            break;
        }
    }
    ledger.mark_restore_ready().await?;
    engine.shut_down(Duration::ZERO).await;
    ledger.close().await;
    Ok(count)
}
