//! What waiting costs, how promptly it ends, and what batches and files cost.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use pubtx_client::Outcome;
use pubtx_mock::{Kind, MEDIA_PROFILE};
use pubtx_proto as pb;

use crate::fill;
use crate::suite::{ROUNDS, Suite, median};
use pubtx_rig::progress;
use pubtx_rig::{Rig, Setup};
use pubtx_rig::{check_provider, job};

const BATCH: usize = 1000;
const SAMPLES: usize = 41;
const PATIENCE: Duration = Duration::from_secs(600);
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn scheduled(delay: Duration) -> pb::PublishRequest {
    pb::PublishRequest { send_after_time: Some((SystemTime::now() + delay).into()), ..job(64) }
}

fn after(earlier: &pb::PublishRequest) -> pb::PublishRequest {
    pb::PublishRequest { after: vec![earlier.publish_intent_id.clone()], ..job(64) }
}

/// When the provider received its latest request of this kind but `skipped`.
fn arrival(rig: &Rig, kind: Kind, skipped: usize) -> anyhow::Result<Instant> {
    Ok(rig.provider.received(kind).iter().nth_back(skipped).context("a request did not arrive")?.at)
}

fn peak_mib(rig: &Rig) -> anyhow::Result<f64> {
    Ok(rig.server()?.peak_rss_mib().unwrap_or(f64::NAN))
}

impl Suite<'_> {
    pub async fn publications(&self) -> anyhow::Result<()> {
        self.waiting().await?;
        self.batch(false).await?;
        self.batch(true).await?;
        self.large_file().await
    }

    /// Half are scheduled for next year, and each of the others waits for one of those.
    async fn waiting(&self) -> anyhow::Result<()> {
        let (mut rig, count) = (self.rig(Setup::default()).await?, self.scaled(1_000_000));
        let bar = progress("submitting", count as u64);
        for _ in 0..count / BATCH {
            let pairs = (0..BATCH / 2).map(|_| scheduled(A_YEAR)).flat_map(|first| [after(&first), first]);
            rig.server()?.client.submit_batch(&pairs.rev().collect::<Vec<_>>(), PATIENCE).await?;
            bar.inc(BATCH as u64);
        }
        rig.restart().await?;
        let empty = self.rig(Setup::default()).await?;
        self.report_idle_cpu(&format!("CPU seconds while {count} wait"), &rig).await?;
        self.report(&format!("peak MiB: {count} wait, against none"), peak_mib(&rig)?, peak_mib(&empty)?)?;
        self.promptness(&rig).await
    }

    /// A prerequisite's commit comes after its read-back, so the first figure includes that commit.
    async fn promptness(&self, rig: &Rig) -> anyhow::Result<()> {
        let (client, mut gaps, mut delays) = (&rig.server()?.client, Vec::new(), Vec::new());
        for _ in 0..SAMPLES {
            let first = job(64);
            client.publish_batch(&[first.clone(), after(&first)], PATIENCE).await?;
            gaps.push(millis(arrival(rig, Kind::Create, 0)? - arrival(rig, Kind::Read, 1)?));

            let delay = Duration::from_millis(50);
            let due = Instant::now() + delay;
            client.publish(scheduled(delay), PATIENCE).await?;
            delays.push(millis(arrival(rig, Kind::Create, 0)? - due));
        }
        check_provider(rig, 3 * SAMPLES)?;
        self.report(
            "p50 ms from a prerequisite's read-back to its step, against the aim",
            median(gaps),
            20.0,
        )?;
        self.report("p50 ms from a scheduled time to its send, against the aim", median(delays), 100.0)
    }

    /// On a running account single calls compete with the sends of the earlier ones. On a paused one they do not.
    async fn batch(&self, is_paused: bool) -> anyhow::Result<()> {
        let (rig, mut batched, mut single) = (self.rig(Setup::default()).await?, Vec::new(), Vec::new());
        fill::set_paused(&rig, is_paused).await?;
        let rest = async || {
            if is_paused { Ok(()) } else { rig.drained().await.and_then(|()| check_provider(&rig, BATCH)) }
        };
        let (client, jobs) = (&rig.server()?.client, || Vec::from_iter((0..BATCH).map(|_| job(1024))));
        for _ in 0..3 * ROUNDS {
            let (requests, began) = (jobs(), Instant::now());
            client.submit_batch(&requests, PATIENCE).await?;
            batched.push(BATCH as f64 / began.elapsed().as_secs_f64());
            rest().await?;

            let (requests, began) = (jobs(), Instant::now());
            let caller = async |first: usize| {
                for request in requests.iter().skip(first).step_by(64) {
                    client.submit(request.clone(), PATIENCE).await?;
                }
                anyhow::Ok(())
            };
            try_join_all((0..64).map(caller)).await?;
            single.push(BATCH as f64 / began.elapsed().as_secs_f64());
            rest().await?;
        }
        self.report(
            &format!(
                "recorded/s, {}: a batch of 1000, against 64 calls in flight",
                if is_paused { "paused" } else { "running" }
            ),
            median(batched),
            median(single),
        )
    }

    async fn large_file(&self) -> anyhow::Result<()> {
        let mebibytes = self.scaled(1024);
        let (large, small) =
            (self.publish_file((mebibytes as u64) << 20).await?, self.publish_file(1024).await?);
        self.report(&format!("peak MiB: a file of {mebibytes} MiB, against 1 KiB"), large, small)
    }

    /// The peak memory of a server that takes a file and sends it.
    async fn publish_file(&self, size: u64) -> anyhow::Result<f64> {
        let rig = self.rig(Setup { profile: MEDIA_PROFILE.into(), ..Setup::default() }).await?;
        let (client, source) = (&rig.server()?.client, tempfile::NamedTempFile::new_in(self.folder)?);
        source.as_file().set_len(size)?;
        let files = [("file".to_owned(), client.upload(source.path()).await?)].into();
        let request =
            pb::PublishRequest { operation: "image".into(), payload: String::new(), files, ..job(64) };
        let outcome = client.publish(request, PATIENCE).await?;
        let sizes: Vec<_> = rig.provider.posts().iter().filter_map(|image| image.field("size")).collect();
        ensure!(
            matches!(outcome, Outcome::Verified(_)) && sizes == [size.to_string()],
            "the file did not arrive: {}",
            outcome.transaction().explanation
        );
        peak_mib(&rig)
    }
}
