//! What stored accounts cost, and what one tenant's trouble costs another.

use std::time::Duration;

use futures_util::future::try_join_all;
use pubtx_proto as pb;

use crate::suite::{ROUNDS, Suite, median};
use pubtx_rig::progress;
use pubtx_rig::{Load, job, tenant};
use pubtx_rig::{PROVIDER, Rig, Setup};

const AT_ONCE: usize = 32;

async fn put(rig: &Rig, name: String, base_url: String) -> anyhow::Result<()> {
    let (provider, secret) = (PROVIDER.into(), pubtx_mock::secret_of(&name));
    let request = pb::PutAccountRequest {
        provider,
        target_account: name.clone(),
        id: name,
        secret,
        base_url,
        resume_held: false,
    };
    Ok(rig.server()?.client.account_service().put_account(request).await.map(drop)?)
}

impl Suite<'_> {
    async fn rig_with_tenants(&self, count: usize, setup: Setup) -> anyhow::Result<Rig> {
        let (rig, bar) = (self.rig(setup).await?, progress("putting accounts", count as u64));
        let caller = async |first| {
            for number in (first..count).step_by(AT_ONCE) {
                put(&rig, tenant(number), String::new()).await?;
                bar.inc(1);
            }
            anyhow::Ok(())
        };
        try_join_all((0..AT_ONCE).map(caller)).await?;
        Ok(rig)
    }

    pub async fn accounts(&self) -> anyhow::Result<()> {
        let (count, spread) = (self.scaled(100_000), self.scaled(10_000));
        let mut rigs = [
            self.rig_with_tenants(count, Setup::default()).await?,
            self.rig_with_tenants(1, Setup::default()).await?,
        ];
        let [mut starts, mut memory, mut rates] = [(); 3].map(|()| [Vec::new(), Vec::new()]);
        for _ in 0..5 * ROUNDS {
            for (side, rig) in rigs.iter_mut().enumerate() {
                starts[side].push(rig.restart().await?.as_secs_f64() * 1000.0);
                tokio::time::sleep(self.time / 20).await;
                memory[side].push(rig.server()?.peak_rss_mib().unwrap_or(f64::NAN));
            }
        }
        for _ in 0..ROUNDS {
            for (side, stored_accounts) in [spread, 1].into_iter().enumerate() {
                rates[side].push(
                    Load { stored_accounts, ..self.usual_load() }
                        .warm_up_and_run(&rigs[side])
                        .await?
                        .jobs_per_s,
                );
            }
        }
        for (what, [many, one]) in [
            (format!("ms to serve: {count} stored accounts, against one"), starts),
            (format!("peak MiB: {count} stored accounts, against one"), memory),
            (format!("jobs/s: over {spread} stored accounts, against one"), rates),
        ] {
            self.report(&what, median(many), median(one))?;
        }
        drop(rigs);
        self.beside_a_stalled_tenant().await
    }

    async fn beside_a_stalled_tenant(&self) -> anyhow::Result<()> {
        let (listener, count) = (tokio::net::TcpListener::bind("127.0.0.1:0").await?, self.scaled(100_000));
        let url = format!("http://{}", listener.local_addr()?);
        // It reads each request, and answers none.
        let _stalled = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
            }
        }));
        let setup = Setup { settings: format!("account_urls = [\"{url}\"]\n"), ..Setup::default() };
        let rigs =
            [self.rig_with_tenants(1, setup).await?, self.rig_with_tenants(1, Setup::default()).await?];
        put(&rigs[0], "stalled".into(), url).await?;
        for _ in 0..count / 1000 {
            let batch: Vec<_> = (0..1000)
                .map(|_| pb::PublishRequest { target_account: "stalled".into(), ..job(64) })
                .collect();
            rigs[0].server()?.client.submit_batch(&batch, Duration::from_secs(60)).await?;
        }
        let mut latencies = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (rig, latencies) in rigs.iter().zip(&mut latencies) {
                latencies.push(
                    Load { in_flight: 4, stored_accounts: 1, ..self.usual_load() }
                        .warm_up_and_run(rig)
                        .await?
                        .p50_ms,
                );
            }
        }
        let [beside, alone] = latencies.map(median);
        self.report(
            &format!("p50 ms: beside {count} queued at a stalled server, against alone"),
            beside,
            alone,
        )
    }
}
