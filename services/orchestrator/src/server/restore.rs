//! Puts a ledger that was restored from a backup into restore mode.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use pubtx_contract::Time;
use pubtx_ledger::{Filter, Ledger, Location, OpenError, Order, TakenIn};
use pubtx_machine::{Observation, Phase, State};

use crate::config::Config;
use crate::setup;
use crate::telemetry::Telemetry;

const PAGE: usize = 128;
const STILL_RUNNING: &str = "a replica is running on this ledger; stop them all first";
/// A live replica beats at least twice in this time.
const LISTENING_TIME: Duration = Duration::from_millis(2200);

pub struct RestoreOptions {
    /// By default, the ledger's last sign of life.
    pub backup_at: Option<Time>,
    /// Pauses every account, which gives callers time to repeat the cancels that the ledger has forgotten.
    pub pause: bool,
    /// The ledger that was replaced, as a URL or the path of a SQLite file.
    pub newer: Option<String>,
}

#[derive(Default)]
pub struct Restored {
    /// It has no transaction, as when the backup was never put in place.
    pub is_empty: bool,
    pub unfinished: usize,
    /// Unfinished transactions whose rows cannot be read, and which are therefore never sent.
    pub damaged: usize,
    pub taken_in: Option<TakenIn>,
}

/// Marks every unfinished transaction as possibly sent. It can be repeated.
pub async fn begin_restore(config: &Config, options: RestoreOptions) -> anyhow::Result<Restored> {
    let newer = options.newer.as_deref().map(surviving_ledger).transpose()?;
    let ledger = match Ledger::open(&config.ledger, config.lease).await {
        Err(OpenError::InUse(_)) => bail!(STILL_RUNNING),
        opened => Arc::new(opened?),
    };
    let last_seen = ledger.last_sign_of_life().await?;
    if !ledger.members(ledger.now().await?).await?.is_empty() {
        tokio::time::sleep(LISTENING_TIME).await;
        ensure!(ledger.last_sign_of_life().await? == last_seen, STILL_RUNNING);
    }
    ledger.begin_restore(options.backup_at.unwrap_or(last_seen).min(last_seen) - config.skew).await?;

    for (name, provider) in config.providers.iter().filter(|_| options.pause) {
        let accounts: Vec<_> = config.pausable(provider).collect();
        ledger.pause(name, &accounts, "restore", "until the cancels since the backup are repeated").await?;
    }

    let engine = setup::join(config, ledger.clone(), Arc::new(Telemetry::from_env(false)?)).await?;
    let (restore, mut report) =
        (engine.restore_mode().context("restore mode was ended meanwhile")?, Restored::default());
    report.is_empty = ledger.list(&Filter::default(), Order::OldestFirst, None, 1).await?.is_empty();
    if let Some(newer) = &newer {
        let taken_in = ledger.take_in(newer, restore.since).await;
        report.taken_in = Some(taken_in.context(
            "--newer cannot be read; run `restore begin` again, with a readable one or without it",
        )?);
    }
    let restored = Observation::Restored(restore);
    let unfinished = State::ALL.iter().copied().filter(|state| state.phase() != Phase::Final).collect();
    let filter = Filter { states: Some(unfinished), ..Filter::default() };
    let mut cursor = None;
    loop {
        let page = ledger.record_page(&filter, Order::OldestFirst, cursor, PAGE).await?;
        try_join_all(page.records.iter().map(|record| engine.intervene(record.id, &restored, None))).await?;
        report.unfinished += page.records.len();
        report.damaged += page.unreadable.len();
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    ledger.mark_restore_ready().await?;
    engine.shut_down(Duration::ZERO).await;
    ledger.close().await;
    Ok(report)
}

fn surviving_ledger(text: &str) -> anyhow::Result<Location> {
    if Path::new(text).is_file() {
        return Ok(Location::file(text));
    }
    Location::parse(text, Path::new(""), &mut Vec::new())
        .map_err(|cause| anyhow::anyhow!("--newer is no file, and as a URL it {cause}"))
}
