//! What a poll shows of work that the provider accepted and finishes later.

use pubtx_contract::Polled;

use crate::draft::Draft;
use crate::resource::{Lead, Resource};
use crate::{Cause, Event};

impl Draft<'_> {
    pub fn polled(&mut self, handle: &str, result: &Polled) {
        let (detail, miss) = match result {
            Polled::Done { resource_id } => (format!("finished as {resource_id}"), None),
            Polled::Failed => ("the provider says that the work failed".into(), None),
            Polled::Pending(miss) => (miss.detail.clone(), Some(miss)),
        };
        self.events.push(Event::Polled { detail });
        if self.tx.work().is_none() || self.tx.resource.handle() != Some(handle) {
            return;
        }
        self.spend_read(miss);
        match result {
            Polled::Done { resource_id } => self.tx.bind(resource_id),
            Polled::Failed => {
                self.tx.resource = Resource::Reported(Lead::None);
                self.stop_sends(Cause::WorkFailed);
            }
            Polled::Pending(_) => {}
        }
    }
}
