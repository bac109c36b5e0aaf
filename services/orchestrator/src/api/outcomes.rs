//! The resumable stream of outcomes.

use std::sync::Arc;
use std::time::Duration;

use pubtx_proto as pb;
use tonic::Status;

use super::errors::{ErrorReason, invalid, unavailable};
use super::{Api, Sink, Stream, page_token};
use crate::callers::Caller;

const PAGE: usize = 200;
const POLL: Duration = Duration::from_millis(200);

type Response = pb::WatchOutcomesResponse;

impl Api {
    pub async fn watch_outcomes(
        self: &Arc<Self>,
        caller: &Caller,
        request: pb::WatchOutcomesRequest,
    ) -> Result<Stream<Response>, Status> {
        let horizon = self.ledger.outcome_horizon().await.map_err(unavailable)?;
        // A restored ledger uses positions again, so an older cursor would skip outcomes.
        let restored = self.ledger.last_restore().await.map_err(unavailable)?;
        let list = format!("outcomes since {}", restored.unwrap_or(0));
        let position = match (request.cursor.as_str(), request.from_start) {
            ("", true) => self.ledger.outcomes_dropped().await.map_err(unavailable)?,
            ("", false) => horizon,
            (cursor, _) => page_token::decode(cursor, &list).ok_or_else(|| match restored {
                Some(_) => expired("the cursor is not from this ledger since it was restored"),
                None => invalid("cursor", "is not from this stream"),
            })?,
        };
        if position > horizon {
            return Err(expired("the cursor is ahead of the ledger, as after a restore"));
        }
        let scope = (!caller.is_operator).then(|| caller.scope.clone());
        self.stream(
            |api, sink| async move { api.send_outcomes(&list, scope.as_deref(), position, &sink).await },
        )
    }

    async fn send_outcomes(
        &self,
        list: &str,
        scope: Option<&str>,
        mut position: i64,
        sink: &Sink<Response>,
    ) -> Result<(), Status> {
        let mark = |position| Response { cursor: page_token::encode(position, list), ..Default::default() };
        let mut told = None;
        loop {
            let page = self.ledger.outcomes(scope, position, PAGE).await.map_err(unavailable)?;
            // Asked after the read, so that nothing can have been dropped under it.
            if position < self.ledger.outcomes_dropped().await.map_err(unavailable)? {
                return Err(expired("retention has dropped outcomes after this cursor"));
            }
            if told.replace(position) != Some(position) && sink.send(Ok(mark(position))).await.is_err() {
                return Ok(());
            }
            let ids: Vec<_> = page.outcomes.iter().map(|outcome| outcome.id).collect();
            let records = if ids.is_empty() {
                Vec::new()
            } else {
                self.ledger.load_many(&ids).await.map_err(unavailable)?
            };
            for (outcome, record) in page.outcomes.iter().zip(records) {
                let (time, transaction) = (Some(pb::timestamp(outcome.at)), Some(self.view(&record)));
                if sink
                    .send(Ok(Response {
                        state: outcome.state as i32,
                        time,
                        transaction,
                        ..mark(outcome.position)
                    }))
                    .await
                    .is_err()
                {
                    return Ok(());
                }
                told = Some(outcome.position);
            }
            if std::mem::replace(&mut position, page.position) == page.position {
                tokio::time::sleep(POLL).await;
            }
        }
    }
}

fn expired(cause: &str) -> Status {
    ErrorReason::CursorExpired
        .status(format!("{cause}; start again with from_start, and list what you missed"), [])
}
