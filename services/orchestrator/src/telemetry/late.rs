//! An acceptance that comes after its transaction has ended. A final state never changes, so unless it
//! names the resource that was verified, only a person can put things right.

use pubtx_contract::Class;
use pubtx_engine::Record;
use pubtx_machine::{Event, Phase};

use super::describe;

pub(super) struct LateAcceptance {
    /// It names the transaction's own resource.
    pub agrees: bool,
    pub text: String,
}

impl LateAcceptance {
    pub fn among(events: &[Event], record: &Record) -> Option<Self> {
        let transaction =
            Some(&record.transaction).filter(|transaction| transaction.phase() == Phase::Final)?;
        events.iter().find_map(|event| {
            let Event::Answered { class: Class::Accepted, resource_id, .. } = event else { return None };
            let text = format!(
                "accepted after it had ended as {}: {}",
                transaction.state().name(),
                describe(event, record)
            );
            Some(Self {
                agrees: resource_id.is_some() && resource_id.as_deref() == transaction.resource_id(),
                text,
            })
        })
    }
}
