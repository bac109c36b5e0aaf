//! GetHistory.

use std::borrow::Cow;

use pubtx_ledger::HistoryEntry;
use pubtx_machine::{Event, Viewer};
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, page_token, require_operator, view, wire};
use crate::callers::Caller;

/// History rows, each of a few entries.
const HISTORY_PAGE: i64 = 500;

impl Api {
    pub async fn history(
        &self,
        caller: &Caller,
        request: pb::GetHistoryRequest,
    ) -> Result<pb::GetHistoryResponse, Status> {
        require_operator(caller)?;
        let record = self.visible(caller, &request.publish_transaction_id).await?;
        let list = record.id.to_string();
        let skip = match request.page_token.as_str() {
            "" => 0,
            token => page_token::decode(token, &list)
                .filter(|skip| *skip > 0)
                .ok_or_else(|| invalid("page_token", "is not from this history"))?,
        };
        let rows = self.ledger.history(record.id, skip, HISTORY_PAGE).await.map_err(unavailable)?;
        let is_full = rows.len() as i64 == HISTORY_PAGE;
        let shown = self.within_role(caller, &record).await?;
        let (viewer, hides_steps) = (caller.viewer_of(&record.head.intent), matches!(shown, Cow::Owned(_)));
        let transaction = self.view_for(caller, &shown);
        let finding = self.ledger.finding(record.id).await.map_err(unavailable)?;

        Ok(pb::GetHistoryResponse {
            entries: rows.iter().flat_map(|row| entries(row, viewer, hides_steps)).collect(),
            finding: finding.map(view::finding),
            next_page_token: if is_full {
                page_token::encode(skip + HISTORY_PAGE, &list)
            } else {
                String::new()
            },
            allowed_actions: self.allowed(caller, &record).into_iter().map(i32::from).collect(),
            trace_url: self
                .config()
                .trace_url
                .as_ref()
                .map(|url| url.replace("{trace_id}", &record.head.trace.trace_id))
                .unwrap_or_default(),
            transaction: Some(transaction),
        })
    }
}

fn entries(row: &HistoryEntry, viewer: Viewer, hides_steps: bool) -> Vec<pb::HistoryEntry> {
    let blank = || pb::HistoryEntry {
        time: Some(wire::timestamp(row.at)),
        version: row.version,
        ..Default::default()
    };
    let Some(events) = &row.events else {
        return vec![pb::HistoryEntry { text: "this entry is damaged in the ledger".into(), ..blank() }];
    };
    let entry = |event: &Event| {
        let (kind, text) = match event {
            Event::GaveUp { .. } if hides_steps => {
                pubtx_words::event(&Event::GaveUp { detail: String::new() }, row.at, viewer)
            }
            _ => pubtx_words::event(event, row.at, viewer),
        };
        let entry = pb::HistoryEntry { kind: kind.into(), text, ..blank() };
        match event {
            Event::Resolved { action, by, note } => {
                let action = WireAction::from_name(action.name()).unwrap_or_default().into();
                pb::HistoryEntry { action, actor: by.clone(), note: note.clone(), ..entry }
            }
            Event::CancelRequested { by }
            | Event::RepeatRefused { by, .. }
            | Event::Audited { by, .. }
            | Event::Moved { by, .. }
            | Event::Superseded { by, .. }
            | Event::Viewed { by, .. } => pb::HistoryEntry { actor: by.clone(), ..entry },
            Event::Waited { obstacle, .. } if !obstacle.is_limit() => {
                pb::HistoryEntry { stalled_by: pubtx_words::obstacle_name(*obstacle).into(), ..entry }
            }
            _ => entry,
        }
    };
    events.iter().map(entry).collect()
}
