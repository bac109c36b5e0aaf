//! Methods that the first release of the client crate exposed, and that must therefore stay as they are. Nothing
//! in pubtx calls them: its wording for people is in `pubtx_orchestrator::describe`.

use crate::{
    AccountStatus, GetStatusResponse, Phase, RetryClass, Transaction, epoch_millis,
    resolve_transaction_request,
};

#[doc(hidden)]
impl resolve_transaction_request::Action {
    /// What it does, in a few words.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Retry => "grants a new budget; it sends only if that is safe",
            Self::Recheck => "reads again and sends nothing",
            Self::Bind => "reads back a resource that you found",
            Self::ConfirmAbsent => {
                "is your word that nothing was created; if that is wrong, a retry duplicates it"
            }
            Self::Close => "ends it for good, unverified",
            Self::Unspecified | Self::Accept | Self::Approve => "",
        }
    }
}

#[doc(hidden)]
impl Transaction {
    /// The time since it was accepted, in its largest unit, such as `5m`.
    pub fn age(&self, now_millis: i64) -> String {
        match self.create_time.map_or(0, |time| now_millis - epoch_millis(&time)).max(0) / 1000 {
            seconds @ ..120 => format!("{seconds}s"),
            seconds @ ..7200 => format!("{}m", seconds / 60),
            seconds @ ..172_800 => format!("{}h", seconds / 3600),
            seconds => format!("{}d", seconds / 86_400),
        }
    }

    /// Its particulars as label and text, leaving out what is empty.
    pub fn particulars(&self) -> Vec<(&'static str, String)> {
        let budget = self.execution_budget.unwrap_or_default();
        let sends =
            self.attempts.iter().filter(|attempt| attempt.retry_class() != RetryClass::NotSent).count();
        let pairs = |pairs: &std::collections::BTreeMap<String, String>| {
            pairs.iter().map(|(name, value)| format!(" {name}={value}")).collect::<String>()
        };
        let method =
            self.duplicate_detection.as_ref().map(|detection| detection.method().name()).unwrap_or_default();
        let mut rows = vec![
            ("intent", format!("{} from {}", self.publish_intent_id, self.caller)),
            (
                "target",
                format!(
                    "{}/{} {}{}",
                    self.provider,
                    self.target_account,
                    self.operation,
                    pairs(&self.params)
                ),
            ),
            ("resource", self.provider_resource_id.clone()),
            ("duplicates", self.duplicate_resource_ids.join(", ")),
            ("effect", self.effect().name().to_owned()),
            ("cancel", if self.cancel_requested { "requested".into() } else { String::new() }),
            (
                "used",
                format!(
                    "{sends} of {} sends, {} of {} reads",
                    budget.max_sends, self.reads_used, budget.max_reads
                ),
            ),
            ("guard", format!("{method}, provider_exactly_once {}", self.provider_exactly_once)),
            ("approval", self.approval_ref.clone()),
            ("labels", pairs(&self.labels).trim_start().to_owned()),
            ("owner", self.owner.clone()),
            ("trace", self.trace_id.clone()),
        ];
        rows.retain(|(_, text)| !text.is_empty());
        rows
    }
}

#[doc(hidden)]
impl GetStatusResponse {
    /// How many of an account's transactions are in a phase.
    pub fn count(&self, account: &AccountStatus, phase: Phase) -> i64 {
        let own = self.counts.iter().filter(|count| {
            count.provider == account.provider && count.target_account == account.target_account
        });
        own.filter(|count| count.phase() == phase).map(|count| count.count).sum()
    }
}

#[doc(hidden)]
impl AccountStatus {
    /// What keeps work from flowing, if anything does.
    pub fn obstacle(&self) -> Option<String> {
        if self.pause_time.is_some() {
            Some(format!("paused by {}: {}", self.paused_by, self.pause_note))
        } else if self.breaker_open {
            Some("breaker open: the provider is failing".into())
        } else {
            self.throttle_end_time.map(|_| "waiting out a Retry-After".into())
        }
    }
}

/// Milliseconds since the epoch, in a `strftime` format.
#[doc(hidden)]
pub fn utc(millis: i64, format: &str) -> String {
    jiff::Timestamp::from_millisecond(millis)
        .map(|time| time.strftime(format).to_string())
        .unwrap_or_default()
}
