//! The transactions whose latest audit found something.

use pubtx_contract::Time;
use pubtx_engine::{Record, TxId, Unavailable};
use pubtx_machine::{Audited, Verdict};

use crate::Ledger;
use crate::entities::finding::Model;
use crate::queries::findings;

#[derive(Clone, Debug)]
pub struct Finding {
    pub id: TxId,
    pub audited: Audited,
    pub at: Time,
}

fn finding(row: Model) -> Option<Finding> {
    Some(Finding {
        id: TxId(row.id),
        audited: Audited {
            verdict: Verdict::from_number(row.verdict)?,
            detail: row.detail,
            copies: serde_json::from_str(&row.copies).unwrap_or_default(),
        },
        at: Time::from_millis(row.at),
    })
}

impl Ledger {
    pub async fn finding(&self, id: TxId) -> Result<Option<Finding>, Unavailable> {
        Ok(self.reader.find(findings::of(id)).await?.pop().and_then(finding))
    }

    /// Says whether that is news: another verdict than the last, or the end of a finding.
    pub async fn record_audit(
        &self,
        record: &Record,
        audited: &Audited,
        at: Time,
    ) -> Result<bool, Unavailable> {
        let before = self.finding(record.id).await?.map(|finding| finding.audited.verdict);
        let now = Some(audited.verdict).filter(|verdict| verdict.is_finding());
        if let Some(verdict) = now {
            // PostgreSQL cannot store a NUL, and a provider's words may have one.
            let (provider, detail) = (record.head.intent.provider.clone(), audited.detail.replace('\0', ""));
            let copies = serde_json::Value::from(audited.copies.clone()).to_string();
            let row = Model {
                id: record.id.0,
                provider,
                verdict: verdict as i64,
                detail,
                copies,
                at: at.as_millis(),
            };
            self.kept(self.control.run(&findings::put(row))).await?;
        } else if before.is_some() {
            self.kept(self.control.run(&findings::clear(record.id))).await?;
        }
        Ok(before != now)
    }

    /// Newest transaction first, at these providers or at all.
    pub async fn findings(
        &self,
        providers: Option<&[String]>,
        before: TxId,
        limit: usize,
    ) -> Result<Vec<Finding>, Unavailable> {
        Ok(self
            .reader
            .find(findings::page(providers, before, limit))
            .await?
            .into_iter()
            .filter_map(finding)
            .collect())
    }

    /// By provider and verdict.
    pub async fn finding_counts(&self) -> Result<Vec<(String, Verdict, i64)>, Unavailable> {
        let rows = self.reader.tuples::<(String, i64, i64)>(&findings::counts()).await?.into_iter();
        Ok(rows
            .filter_map(|(provider, number, count)| Some((provider, Verdict::from_number(number)?, count)))
            .collect())
    }
}
