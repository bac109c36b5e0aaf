//! What every replica does for itself: retention, unused files, and the gauges that are pushed rather than scraped.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use pubtx_contract::{Span, Time};
use pubtx_engine::Unavailable;
use pubtx_ledger::OldFile;
use tokio::time::sleep;

use crate::api::Api;
use crate::config::FilesConfig;
use crate::setup::scopes;

/// Small, with a rest after each, so that publishing hardly notices.
const RETENTION_BATCH: usize = 500;
const RETENTION_REST: Duration = Duration::from_millis(20);
/// An upload that has not been written for this long is of a process that is gone.
const ABANDONED_AFTER: Span = Span::minutes(30);
const GAUGE_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) async fn run(api: Arc<Api>) {
    let retention = async {
        loop {
            if let Err(error) = retain(&api).await {
                tracing::warn!(%error, "retention will be tried again");
            }
            let retention = api.config().retention.unwrap_or(Span::MAX);
            sleep(retention.clamp(Span::seconds(1), Span::minutes(1)).to_std()).await;
        }
    };
    let unused_files = async {
        loop {
            let files = api.config().files.clone();
            if let Some(files) = &files
                && let Err(error) = drop_unused_files(&api, files).await
            {
                tracing::warn!(%error, "dropping unused files will be tried again");
            }
            sleep(files.map_or(Span::MAX, |files| files.keep_unused).min(Span::minutes(10)).to_std()).await;
        }
    };
    let gauges = async {
        while let Some(metrics) = api.telemetry.metrics.as_ref().filter(|metrics| metrics.is_pushed) {
            super::read_gauges(&api, metrics).await;
            sleep(GAUGE_INTERVAL).await;
        }
    };
    api.closing.run_until_cancelled(async { tokio::join!(retention, unused_files, gauges) }).await;
}

pub(crate) async fn retain(api: &Api) -> Result<(), Unavailable> {
    api.ledger.tidy(api.engine.now()).await?;
    // A token's file can change without a reload.
    scopes::remember(&api.config(), &api.ledger).await?;
    let Some(retention) = api.config().retention else { return Ok(()) };
    while api.ledger.drop_payloads(api.engine.now() - retention, RETENTION_BATCH).await? == RETENTION_BATCH {
        sleep(RETENTION_REST).await;
    }
    while api.ledger.drop_quotes_of_format_1(RETENTION_BATCH).await? {
        sleep(RETENTION_REST).await;
    }
    Ok(())
}

/// What needs no write to the ledger comes first, since that may share a disk which is full.
async fn drop_unused_files(api: &Api, files: &FilesConfig) -> anyhow::Result<()> {
    let cutoff = api.engine.now() - files.keep_unused;
    files.store.sweep(ABANDONED_AFTER).await?;
    drop_old_files(api, files, cutoff).await?;
    // Bytes are stored before their row and deleted after it, so a failure in between leaves them with none.
    let scopes: BTreeSet<_> = api.config().callers.all().map(|caller| caller.scope.clone()).collect();
    for scope in &scopes {
        let mut pages = pin!(files.store.stored_before(scope, cutoff).try_chunks(RETENTION_BATCH));
        while let Some(page) = pages.try_next().await? {
            api.ledger.adopt_files(scope, page).await?;
        }
    }
    drop_old_files(api, files, cutoff).await
}

async fn drop_old_files(api: &Api, files: &FilesConfig, cutoff: Time) -> anyhow::Result<()> {
    let delete = async |file: &OldFile| {
        files.store.delete(&file.scope, &file.digest, cutoff + api.config().skew).await
    };
    loop {
        let old = api.ledger.old_files(cutoff, RETENTION_BATCH).await?;
        if old.is_empty() {
            return Ok(());
        }
        let (needed, unused): (Vec<_>, Vec<_>) = old.into_iter().partition(|file| file.is_needed);
        let mut unforgotten = Vec::new();
        for file in &unused {
            match api.ledger.forget_file(file, cutoff).await {
                Ok(false) => {}
                Ok(true) => delete(file).await?,
                // Its bytes make room for that write. An intent that names it meanwhile is held, with nothing sent.
                Err(_) if files.store.require_room(0).is_err() => {
                    delete(file).await?;
                    unforgotten.push(file);
                }
                Err(error) => return Err(error.into()),
            }
        }
        for file in unforgotten {
            api.ledger.forget_file(file, cutoff).await?;
        }
        for file in needed {
            api.ledger.use_files(&file.scope, vec![file.digest], api.engine.now()).await?;
        }
    }
}
