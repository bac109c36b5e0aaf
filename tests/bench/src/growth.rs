//! What a ledger's size costs.

use pubtx_contract::Span;

use crate::fill;
use crate::query::Query;
use crate::suite::{ROUNDS, Suite, median};
use pubtx_rig::{Rig, Setup};

const QUERIES: [Query; 6] =
    [Query::Newest, Query::Held, Query::Reason, Query::Resource, Query::Counts, Query::Overview];
const TIMES_PER_ROUND: usize = 17;
/// In a ledger with a past, one transaction in this many is held.
const HELD_EVERY: usize = 100;

/// A ledger's times for each of the queries, and its rates.
#[derive(Default)]
struct Samples {
    times: [Vec<f64>; QUERIES.len()],
    rates: Vec<f64>,
}

impl Samples {
    async fn time_queries(&mut self, rig: &Rig) -> anyhow::Result<()> {
        for _ in 0..TIMES_PER_ROUND {
            for (query, times) in QUERIES.iter().zip(&mut self.times) {
                times.push(query.time(rig).await?);
            }
        }
        Ok(())
    }
}

impl Suite<'_> {
    async fn rig_with_history(&self, count: usize, retention: Option<Span>) -> anyhow::Result<Rig> {
        let mut rig = self.rig(Setup { retention, ..Setup::default() }).await?;
        fill::with_history(&mut rig, count, HELD_EVERY).await.map(|()| rig)
    }

    fn report_queries(&self, sizes: &str, [large, small]: &[Samples; 2]) -> anyhow::Result<()> {
        QUERIES.iter().zip(large.times.iter().zip(&small.times)).try_for_each(|(query, (large, small))| {
            self.report(
                &format!("ms for {}: {sizes}", query.name()),
                median(large.clone()),
                median(small.clone()),
            )
        })
    }

    pub async fn large_ledger(&self) -> anyhow::Result<()> {
        let count = self.scaled(1_000_000);
        let rigs = [self.rig_with_history(count, None).await?, self.rig_with_history(10_000, None).await?];
        let mut samples = <[Samples; 2]>::default();
        for _ in 0..ROUNDS {
            for (rig, samples) in rigs.iter().zip(&mut samples) {
                samples.time_queries(rig).await?;
            }
        }
        self.report_queries(&format!("{count} in the ledger, against 10000"), &samples)?;
        let (rate, empty_rate, _) = self.rates_beside_default(&rigs[0]).await?;
        self.report(&format!("jobs/s: {count} in the ledger, against none"), rate, empty_rate)
    }

    /// Each ledger has a million payloads that are overdue, so retention works at its full pace throughout.
    pub async fn growth(&self) -> anyhow::Result<()> {
        let (counts, mut rigs) = ([self.scaled(10_000_000), self.scaled(1_000_000)], Vec::new());
        for count in counts {
            let mut rig = self.rig_with_history(count, Some(Span::seconds(10))).await?;
            // One server runs at a time, or its retention would slow the other.
            rig.servers.clear();
            rigs.push(rig);
        }
        let mut samples = <[Samples; 2]>::default();
        for _ in 0..ROUNDS {
            for (rig, samples) in rigs.iter_mut().zip(&mut samples) {
                rig.restart().await?;
                samples.time_queries(rig).await?;
                samples.rates.push(self.usual_load().warm_up_and_run(rig).await?.jobs_per_s);
                rig.servers.clear();
            }
        }
        let sizes = format!("{} under retention, against {}", counts[0], counts[1]);
        self.report_queries(&sizes, &samples)?;
        let [large, small] = samples.map(|samples| median(samples.rates));
        self.report(&format!("jobs/s: {sizes}"), large, small)
    }
}
