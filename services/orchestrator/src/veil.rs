//! Hides what a transaction publishes from operators whose role sets `payloads`, and from webhooks. An operator who
//! may see it asks for the evidence instead, where each viewing is recorded.

use pubtx_proto as pb;

use crate::api::LATEST_READ;
use crate::callers::Caller;

impl Caller {
    /// Whether content is hidden from this caller in a transaction that `submitter` published.
    pub fn is_veiled_from(&self, submitter: &str) -> bool {
        // A person who has signed in has a scope that starts with a slash. They submit nothing, so a caller of
        // the same name is someone else.
        self.role.sees_payloads.is_some() && (submitter != self.name || self.scope.starts_with('/'))
    }

    pub fn veil(&self, transaction: &mut pb::Transaction) {
        if self.is_veiled_from(&transaction.caller) {
            hide_content(transaction);
        }
    }
}

/// A provider's answer often repeats the payload. A 401 or a 429 does not, and 0 means that there was no answer.
pub(crate) fn may_quote_content(http_status: i64) -> bool {
    !matches!(http_status, 0 | 401 | 429)
}

/// Removes the read-back's values and the provider's answers, also from the explanation that quotes them.
pub(crate) fn hide_content(transaction: &mut pb::Transaction) {
    for attempt in
        transaction.attempts.iter_mut().filter(|attempt| may_quote_content(attempt.http_status.into()))
    {
        let quote = std::mem::take(&mut attempt.detail);
        let lead = format!("HTTP {}", attempt.http_status);
        if !quote.is_empty() {
            transaction.explanation =
                transaction.explanation.replace(&format!("{lead}: {}", quote.trim_end_matches('.')), &lead);
        }
    }
    let Some(snapshot) = &mut transaction.read_back_snapshot else { return };
    snapshot.body.clear();
    for check in &mut snapshot.checks {
        (check.expected, check.observed) = Default::default();
    }
    let quotes_content = snapshot.checks.iter().any(|check| !check.passed);
    if let Some(start) = transaction.explanation.find(LATEST_READ).filter(|_| quotes_content) {
        transaction.explanation.truncate(start.saturating_sub(1));
    }
}
