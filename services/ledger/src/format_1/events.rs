//! The entries of a history.

use pubtx_contract::{Class, Time};
use pubtx_machine::{Action, Event, LookupVerdict, State};
use serde::Deserialize;

use super::names;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredEvent {
    Accepted,
    Restored,
    RepeatRefused {
        by: String,
        fields: Vec<String>,
    },
    Sending {
        attempt: u32,
    },
    Answered {
        attempt: u32,
        class: Class,
        #[serde(default)]
        status: u16,
        #[serde(default)]
        detail: String,
        resource_id: Option<String>,
        #[serde(default)]
        late: bool,
    },
    TakenOver {
        attempt: u32,
    },
    LookedUp {
        #[serde(with = "StoredVerdict")]
        verdict: LookupVerdict,
        began: Time,
        #[serde(default)]
        ids: Vec<String>,
        #[serde(default)]
        detail: String,
    },
    Polled {
        detail: String,
    },
    ReadBack {
        passed: bool,
        #[serde(default)]
        detail: String,
    },
    CancelRequested {
        by: String,
    },
    Resolved {
        #[serde(with = "StoredAction")]
        action: Action,
        by: String,
        note: String,
    },
    Decided {
        state: String,
        why: String,
        at: Option<Time>,
    },
}

#[derive(Deserialize)]
#[serde(remote = "LookupVerdict", rename_all = "snake_case")]
enum StoredVerdict {
    Found,
    Several,
    Absent,
    NameTaken,
    Inconclusive,
}

#[derive(Deserialize)]
#[serde(remote = "Action", rename_all = "snake_case")]
enum StoredAction {
    Retry,
    Recheck,
    Bind { resource_id: String },
    ConfirmAbsent,
    Close,
}

pub(crate) fn events(json: &str) -> Option<Vec<Event>> {
    serde_json::from_str::<Vec<StoredEvent>>(json).ok()?.into_iter().map(event).collect()
}

fn event(stored: StoredEvent) -> Option<Event> {
    Some(match stored {
        StoredEvent::Accepted => Event::Accepted,
        StoredEvent::Restored => Event::Restored,
        StoredEvent::RepeatRefused { by, fields } => Event::RepeatRefused { by, fields },
        StoredEvent::Sending { attempt } => Event::Sending { attempt },
        StoredEvent::Answered { attempt, class, status, detail, resource_id, late } => {
            Event::Answered { attempt, class, status, detail: detail.into(), resource_id, late }
        }
        StoredEvent::TakenOver { attempt } => Event::TakenOver { attempt },
        StoredEvent::LookedUp { verdict, began, ids, detail } => {
            Event::LookedUp { verdict, began, ids, detail }
        }
        StoredEvent::Polled { detail } => Event::Polled { detail },
        StoredEvent::ReadBack { passed, detail } => Event::ReadBack { passed, detail },
        StoredEvent::CancelRequested { by } => Event::CancelRequested { by },
        StoredEvent::Resolved { action, by, note } => Event::Resolved { action, by, note },
        StoredEvent::Decided { state, why, at } => Event::Decided {
            state: names::among(State::ALL, State::name, &state)?,
            why: names::why(&why)?,
            at,
            waits_for: None,
        },
    })
}
