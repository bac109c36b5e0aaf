//! The metrics that are read off the ledger and the engine, rather than counted.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};
use parking_lot::Mutex;

const GAUGES: [(&str, &str); 17] = [
    ("pubtx.held", "Held transactions"),
    ("pubtx.oldest_held_age_seconds", "Since the oldest held transaction was accepted"),
    ("pubtx.backlog", "Active transactions"),
    ("pubtx.open_audit_findings", "Resources whose latest audit found something"),
    ("pubtx.webhook_lag_seconds", "Since the oldest outcome that a webhook has not been given"),
    ("pubtx.webhook_backlog", "Outcomes that a webhook has not been given"),
    ("pubtx.open_lanes", "Accounts that have work on this replica, or have just had some"),
    ("pubtx.breaker_open", "1 while this replica's circuit breaker is open"),
    ("pubtx.paused", "1 while the account is paused"),
    ("pubtx.secret_problem", "1 while the account's secret cannot be read"),
    ("pubtx.contract_expiry_days", "Until the provider's contract expires"),
    ("pubtx.stored_accounts", "Accounts that callers have put"),
    ("pubtx.accounts_needing_credential", "Stored accounts whose secret the provider refuses"),
    ("pubtx.reload_refused", "1 while this replica's last reload stands refused"),
    ("pubtx.serving", "1 while this replica can write to the ledger"),
    ("pubtx.restore_mode", "1 while restore mode is on"),
    ("pubtx.ledger_size_bytes", "The size of the ledger's database"),
];
const COUNTERS: [(&str, &str); 2] = [
    ("pubtx.ledger_commits", "This replica's group commits"),
    ("pubtx.log_lines_dropped", "Log lines that standard error was too slow to take"),
];

pub(crate) type Reading = (&'static str, f64, Vec<KeyValue>);

#[derive(Default)]
pub(crate) struct Gauges(Mutex<Vec<Reading>>);

impl Gauges {
    pub fn register(meter: &Meter) -> Arc<Self> {
        let gauges = Arc::<Self>::default();
        let reader = |name: &'static str| {
            let gauges = gauges.clone();
            move |observer: &dyn AsyncInstrument<f64>| {
                for (_, value, labels) in gauges.0.lock().iter().filter(|reading| reading.0 == name) {
                    observer.observe(*value, labels);
                }
            }
        };
        for (name, description) in GAUGES {
            meter
                .f64_observable_gauge(name)
                .with_description(description)
                .with_callback(reader(name))
                .build();
        }
        for (name, description) in COUNTERS {
            meter
                .f64_observable_counter(name)
                .with_description(description)
                .with_callback(reader(name))
                .build();
        }
        gauges
    }

    pub fn set(&self, readings: Vec<Reading>) {
        *self.0.lock() = readings;
    }
}
