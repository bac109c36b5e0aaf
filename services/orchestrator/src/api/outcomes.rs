//! The resumable stream of outcomes.

use std::sync::Arc;

use pubtx_proto as pb;
use tonic::Status;

use super::errors::{ErrorReason, invalid, unavailable};
use super::{Api, Sink, Stream, page_token, wire};
use crate::callers::Caller;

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
        let list = format!("outcomes since {}", restored.unwrap_or_default().as_millis());
        let dropped = self.ledger.outcomes_dropped().await.map_err(unavailable)?;
        let position = match (request.cursor.as_str(), request.from_start) {
            ("", true) => dropped,
            ("", false) => horizon.max(dropped),
            (cursor, _) => page_token::decode(cursor, &list).ok_or_else(|| match restored {
                Some(_) => expired("the cursor is not from this ledger since it was restored"),
                None => invalid("cursor", "is not from this stream"),
            })?,
        };
        if position > horizon.max(dropped) {
            return Err(expired("the cursor is ahead of the ledger, as after a restore"));
        }
        if position < dropped {
            return Err(expired(DROPPED));
        }
        let caller = caller.clone();
        self.stream(|api, sink| async move { api.send_outcomes(&list, &caller, position, &sink).await })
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
            for (outcome, transaction) in &page.outcomes {
                if outcome.position > position
                    && (caller.scope == outcome.scope || caller.oversees(&transaction.provider))
                {
                    position = outcome.position;
                    let (time, mut transaction) =
                        (Some(wire::timestamp(outcome.at)), Some(transaction.clone()));
                    transaction.iter_mut().for_each(|transaction| caller.veil(transaction));
                    responses.push(Response {
                        state: outcome.state as i32,
                        time,
                        transaction,
                        ..mark(position)
                    });
                }
            }
            if std::mem::replace(&mut position, page.to) != page.to {
                responses.push(mark(position));
            }
        }
    }
}

fn expired(cause: &str) -> Status {
    ErrorReason::CursorExpired
        .status(format!("{cause}; start again with from_start, and list what you missed"), [])
}
