//! Following every outcome from a cursor, through restarts.

use std::time::Duration;

use pubtx_proto::{WatchOutcomesRequest, WatchOutcomesResponse};
use tokio::time::Instant;
use tonic::{Status, Streaming};

use crate::publish::{is_transient, pause};
use crate::{Client, Error};

pub struct Outcomes {
    client: Client,
    cursor: String,
    patience: Duration,
    stream: Option<Streaming<WatchOutcomesResponse>>,
}

impl Client {
    /// Each entry into a held or final state after `cursor`, or from the oldest that is kept. `patience` is for how
    /// long the server may be out of reach.
    pub fn outcomes(&self, cursor: Option<&str>, patience: Duration) -> Outcomes {
        Outcomes {
            client: self.clone(),
            cursor: cursor.unwrap_or_default().to_owned(),
            patience,
            stream: None,
        }
    }
}

impl Outcomes {
    /// Waits for the next, which has a transaction. Store its `cursor` once it is handled.
    pub async fn next(&mut self) -> Result<WatchOutcomesResponse, Error> {
        let (mut silent_since, mut failures) = (None, 0);
        loop {
            match self.read().await {
                Ok(response) if response.transaction.is_some() => return Ok(response),
                Ok(_) => {
                    silent_since = None;
                    failures = 0;
                }
                Err(status) if is_transient(&status) => {
                    self.stream = None;
                    let left =
                        self.patience.saturating_sub(silent_since.get_or_insert_with(Instant::now).elapsed());
                    if left.is_zero() {
                        return Err(Error::NoAnswer(status));
                    }
                    failures += 1;
                    pause(failures, left).await;
                }
                Err(status) => {
                    self.stream = None;
                    return Err(Error::Refused(status));
                }
            }
        }
    }

    async fn read(&mut self) -> Result<WatchOutcomesResponse, Status> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            closed => {
                let request =
                    WatchOutcomesRequest { cursor: self.cursor.clone(), from_start: self.cursor.is_empty() };
                closed.insert(self.client.publish_service().watch_outcomes(request).await?.into_inner())
            }
        };
        let response = stream.message().await?.ok_or_else(|| Status::unavailable("the stream ended"))?;
        self.cursor.clone_from(&response.cursor);
        Ok(response)
    }
}
