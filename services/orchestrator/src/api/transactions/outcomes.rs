//! The resumable stream of outcomes.

use std::sync::Arc;
use std::time::Duration;

use pubtx_contract::Time;
use pubtx_engine::Store;
use pubtx_machine::Viewer;
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{ErrorReason, invalid, unavailable};
use crate::api::{Api, Sink, Stream, page_token, wire};
use crate::callers::Caller;

const RESTORE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const DROPPED: &str = "retention has dropped outcomes after this cursor";

type Response = pb::WatchOutcomesResponse;

impl Api {
    pub async fn watch_outcomes(
        self: &Arc<Self>,
        caller: &Arc<Caller>,
        request: pb::WatchOutcomesRequest,
    ) -> Result<Stream<Response>, Status> {
        let horizon = self.ledger.outcome_horizon().await.map_err(unavailable)?;
        // A restored ledger uses positions again, so an older cursor would skip outcomes.
        let restored = self.ledger.last_restore().await.map_err(unavailable)?;
        let begun_at = self.ledger.begun_at().await.map_err(unavailable)?;
        let list = format!("outcomes since {}", restored.map_or(begun_at, Time::as_millis));
        let dropped = self.ledger.outcomes_dropped().await.map_err(unavailable)?;
        let position = match (request.cursor.as_str(), request.from_start) {
            ("", true) => dropped,
            ("", false) => horizon.max(dropped),
            (cursor, _) => page_token::decode(cursor, &list).ok_or_else(|| match restored {
                Some(_) => expired("the cursor is not from this ledger since it was restored"),
                None => invalid("cursor", "is not from this stream, or is from another ledger"),
            })?,
        };
        if position > horizon.max(dropped) {
            return Err(expired("the cursor is ahead of the ledger, as after a restore"));
        }
        if position < dropped {
            return Err(expired(DROPPED));
        }
        let caller = caller.clone();
        self.stream(|api, sink| async move {
            tokio::select! {
                sent = api.send_outcomes(&list, &caller, position, &sink) => sent,
                () = api.restore_after(restored) => Err(expired("the ledger has lost commits")),
            }
        })
    }

    /// Ends once restore mode has begun anew.
    async fn restore_after(&self, known: Option<Time>) {
        let mut checked = known.unwrap_or_default();
        loop {
            let era = self.ledger.era().began;
            if era != checked
                && let Ok(latest) = self.ledger.last_restore().await
            {
                if latest != known {
                    return;
                }
                checked = era;
            }
            tokio::time::sleep(RESTORE_CHECK_INTERVAL).await;
        }
    }

    async fn send_outcomes(
        &self,
        list: &str,
        caller: &Caller,
        mut position: i64,
        sink: &Sink<Response>,
    ) -> Result<(), Status> {
        let scope = (!caller.is_operator).then_some(&*caller.scope);
        let mark = |position| Response { cursor: page_token::encode(position, list), ..Default::default() };
        let mut responses = vec![mark(position)];
        loop {
            for response in responses.drain(..) {
                if sink.send(Ok(response)).await.is_err() {
                    return Ok(());
                }
            }
            let page = self.outcomes_after(scope, position).await.map_err(unavailable)?;
            if position < page.dropped {
                return Err(expired(DROPPED));
            }
            for (outcome, record) in &page.outcomes {
                let intent = record.as_ref().map(|record| &record.head.intent);
                let provider = intent.map_or("", |intent| &intent.provider);
                if outcome.position > position && (caller.scope == outcome.scope || caller.oversees(provider))
                {
                    position = outcome.position;
                    let viewer = intent.map_or(Viewer::Public, |intent| caller.viewer_of(intent));
                    let time = Some(wire::timestamp(outcome.at));
                    let shown = match record {
                        Some(record) => Some(self.within_role(caller, record).await?),
                        None => None,
                    };
                    let transaction = Some(self.view_of_outcome(outcome, shown.as_deref(), viewer));
                    responses.push(Response {
                        state: outcome.state as i32,
                        time,
                        transaction,
                        ..mark(position)
                    });
                }
            }
            if position != page.to {
                position = page.to;
                responses.push(mark(position));
            }
        }
    }
}

fn expired(cause: &str) -> Status {
    ErrorReason::CursorExpired
        .status(format!("{cause}; start again with from_start, and list what you missed"), [])
}
