//! Operators' pauses. Each stops one account, and the clock of its transactions' deadlines.

use pubtx_contract::{Span, Time, fingerprint};
use pubtx_engine::{LaneId, PauseSpan, Pauses, TxId, Unavailable};
use pubtx_machine::Pause;
use sea_orm::StatementBuilder;

use crate::Ledger;
use crate::database::unavailable;
use crate::entities::pause;
use crate::queries::controls::{self, Signature};

/// Covers a transaction that was accepted during a pause and is not yet committed.
const RECENT: Span = Span::minutes(1);

#[derive(Clone, Debug)]
pub struct OpenPause {
    pub lane: LaneId,
    pub since: Time,
    pub by: String,
    pub note: String,
}

fn owned(accounts: &[&str]) -> Vec<String> {
    accounts.iter().map(ToString::to_string).collect()
}

impl Ledger {
    /// Returns those of the accounts that were running until now.
    pub async fn pause(
        &self,
        provider: &str,
        accounts: &[&str],
        by: &str,
        note: &str,
    ) -> Result<Vec<String>, Unavailable> {
        let pause = controls::pause(self.dialect(), provider, owned(accounts), Signature { by, note });
        self.changed_accounts(&pause.map_err(unavailable)?).await
    }

    /// Returns those of the accounts that were paused until now.
    pub async fn resume(
        &self,
        provider: &str,
        accounts: &[&str],
        by: &str,
        note: &str,
    ) -> Result<Vec<String>, Unavailable> {
        self.changed_accounts(&controls::resume(
            self.dialect(),
            provider,
            owned(accounts),
            Signature { by, note },
        ))
        .await
    }

    async fn changed_accounts(&self, change: &impl StatementBuilder) -> Result<Vec<String>, Unavailable> {
        let mut changed: Vec<String> = self.witnessed_rows(self.control.tuples(change)).await?;
        changed.sort_unstable();
        Ok(changed)
    }

    pub async fn open_pauses(&self) -> Result<Vec<OpenPause>, Unavailable> {
        let open = |row: pause::Model| OpenPause {
            lane: LaneId { provider: row.provider, account: row.account },
            since: Time::from_millis(row.started_at),
            by: row.started_by,
            note: row.note,
        };
        Ok(self.reader.find(controls::open_pauses()).await?.into_iter().map(open).collect())
    }

    /// `None` while `known` is still their version.
    pub(crate) async fn changed_pauses(
        &self,
        known: Option<u64>,
        now: Time,
    ) -> Result<Option<Pauses>, Unavailable> {
        type Signs = (Option<i64>, Option<i64>, Option<i64>, Option<i64>);
        let signs: [Option<i64>; 4] = self.control.value::<Signs>(&controls::pause_version()).await?.into();
        let version = fingerprint([signs.map(|sign| sign.unwrap_or(0).to_be_bytes()).as_flattened()]);
        if known == Some(version) {
            return Ok(None);
        }
        let oldest_active: Option<i64> = self.reader.value(&controls::oldest_active_id()).await?;
        let since = oldest_active.map_or(now, |id| TxId(id).created_at()) - RECENT;
        let span = |row: pause::Model| PauseSpan {
            lane: LaneId { provider: row.provider, account: row.account },
            pause: Pause {
                from: Time::from_millis(row.started_at),
                until: row.ended_at.map(Time::from_millis),
            },
        };
        let spans =
            self.control.models(&controls::pauses_since(since)).await?.into_iter().map(span).collect();
        Ok(Some(Pauses { version, spans }))
    }
}
