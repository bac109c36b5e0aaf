//! Drops what is no longer needed. Identities, hashes, outcomes and histories stay for good.

use pubtx_contract::Millis;
use pubtx_engine::Unavailable;
use pubtx_machine::{Phase, State};

use crate::Ledger;

const DAY: Millis = 86_400_000;

impl Ledger {
    /// Drops the payloads and snapshots of up to `batch` transactions that ended before `cutoff`, and
    /// says how many outcomes it passed. Each step can be repeated, so a crash between them loses nothing.
    pub async fn drop_payloads(&self, cutoff: Millis, batch: usize) -> Result<usize, Unavailable> {
        let sql =
            "SELECT seq, id, state, at FROM outcomes WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3";
        let values = vec![
            self.outcomes_dropped().await?.into(),
            self.outcome_horizon().await?.into(),
            (batch as i64).into(),
        ];
        let mut expired: Vec<(i64, i64, i64, i64)> = self.reader.rows(sql, values).await?;
        expired.truncate(expired.iter().take_while(|(.., at)| *at < cutoff).count());
        let Some((last, ..)) = expired.last().copied() else { return Ok(0) };

        let is_final = |number: i64| {
            State::ALL.iter().any(|state| *state as i64 == number && state.phase() == Phase::Final)
        };
        let ids = expired.iter().filter(|(_, _, state, _)| is_final(*state)).map(|(_, id, ..)| *id).collect();
        let (among, ids) = self.control.any_id_sql("id", ids);
        self.control
            .run(
                format!("UPDATE intents SET payload = NULL WHERE {among} AND payload IS NOT NULL"),
                ids.clone(),
            )
            .await?;
        self.control.run(format!("DELETE FROM snapshots WHERE {among}"), ids).await?;

        let sql = "INSERT INTO marks VALUES ('outcomes_dropped', $1)
                   ON CONFLICT (name) DO UPDATE SET value = excluded.value WHERE marks.value < excluded.value";
        self.control.run(sql, vec![last.into()]).await?;
        // The latest outcome stays, or SQLite would use its number again.
        let sql = "DELETE FROM outcomes WHERE seq <= $1 AND seq < (SELECT max(seq) FROM outcomes)";
        self.control.run(sql, vec![last.into()]).await?;
        Ok(expired.len())
    }

    /// The position up to which retention has dropped outcomes.
    pub async fn outcomes_dropped(&self) -> Result<i64, Unavailable> {
        Ok(self
            .reader
            .row("SELECT value FROM marks WHERE name = 'outcomes_dropped'", vec![])
            .await?
            .unwrap_or(0))
    }

    /// Forgets replicas that are long gone, and the chart's old minutes.
    pub async fn tidy(&self, now: Millis) -> Result<(), Unavailable> {
        self.control.run("DELETE FROM replicas WHERE seen_at < $1", vec![(now - DAY).into()]).await?;
        self.control
            .run("DELETE FROM minutes WHERE minute < $1", vec![((now - DAY) / 60_000 - 60).into()])
            .await
    }
}
