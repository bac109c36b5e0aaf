//! What was to be published, for those who may see it. Each viewing is in the history before anything is shown.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use pubtx_contract::{Digester, File, FileFault, Json};
use pubtx_engine::{Record, Store, TxId};
use pubtx_machine::{Event, Viewer};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{ErrorReason, invalid, unavailable};
use crate::api::{Api, Sink, Stream, not_in_role, view};
use crate::callers::Caller;

const MAX_RELATED: usize = 5;
/// A provider that is down must not keep the rest from being shown.
const PATIENCE_FOR_LINKS: Duration = Duration::from_secs(3);

impl Api {
    pub async fn evidence(
        &self,
        caller: &Caller,
        request: pb::GetEvidenceRequest,
    ) -> Result<pb::GetEvidenceResponse, Status> {
        let record = self.visible(caller, &request.publish_transaction_id).await?;
        self.record_viewing(caller, &record, None).await?;
        let payload = self.ledger.payload(record.id).await.map_err(unavailable)?;
        let built = match payload.clone() {
            Some(payload) => self.engine.request_of(&record, payload).await.map_err(unavailable)?,
            None => None,
        };
        let transaction = &record.transaction;
        let finding = self.ledger.finding(record.id).await.map_err(unavailable)?;
        let mut copies = Vec::from_iter(transaction.duplicates().iter().map(String::as_str));
        copies.extend(finding.iter().flat_map(|finding| finding.audited.copies.iter().map(String::as_str)));
        let mut related =
            Vec::from_iter(copies.iter().take(MAX_RELATED).map(|id| self.related(&record, id, false)));
        related.extend(transaction.suspect_ids().iter().map(|id| self.related(&record, id, true)));
        Ok(pb::GetEvidenceResponse {
            related_resources: join_all(related).await,
            input_steps: self.input_steps(caller, &record).await?,
            transaction: Some(self.view(&*self.within_role(caller, &record).await?, Viewer::SeesContent)),
            payload: payload.unwrap_or_default(),
            request_changed: built.as_ref().is_some_and(|(_, has_changed)| *has_changed),
            request: built.map(|(preview, _)| view::preview(preview)),
        })
    }

    async fn input_steps(&self, caller: &Caller, record: &Record) -> Result<Vec<pb::Transaction>, Status> {
        let intent = &record.head.intent;
        let names = BTreeSet::from_iter(intent.inputs.iter().map(|input| input.intent_id.as_str()));
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut steps =
            self.ledger.find_many(&intent.scope, &Vec::from_iter(names)).await.map_err(unavailable)?;
        steps.sort_by_key(|step| step.id);
        self.all_shown(caller, &steps).await
    }

    /// Whether a request that the caller is to approve takes an output of this step, as a post takes its image.
    async fn is_part_of_a_review(&self, caller: &Caller, step: &Record) -> Result<bool, Status> {
        let ids =
            self.ledger.all_dependents(step, TxId(0), pb::MAX_BATCH_REQUESTS).await.map_err(unavailable)?;
        let (dependents, own) = (self.ledger.load_many(&ids).await.map_err(unavailable)?, &step.head.intent);
        Ok(dependents.iter().any(|later| {
            let intent = &later.head.intent;
            later.transaction.awaits_approval()
                && caller.may_see_payload(later)
                && intent.scope == own.scope
                && intent.inputs.iter().any(|input| input.intent_id == own.intent_id)
        }))
    }

    async fn related(&self, record: &Record, id: &str, look_alike: bool) -> pb::RelatedResource {
        let reading = tokio::time::timeout(PATIENCE_FOR_LINKS, self.engine.read_resource(record, id))
            .await
            .ok()
            .flatten();
        let url = reading.and_then(|reading| {
            Some(Json::parse_response(reading.outputs.get("url")?).ok()?.scalar()?.to_owned())
        });
        pb::RelatedResource { provider_resource_id: id.to_owned(), look_alike, url: url.unwrap_or_default() }
    }

    pub(in crate::api) async fn record_viewing(
        &self,
        caller: &Caller,
        record: &Record,
        file: Option<String>,
    ) -> Result<(), Status> {
        if !caller.may_see_payload(record) {
            return Err(not_in_role(caller, "may not see payloads"));
        }
        self.note_viewing(caller, record, file).await
    }

    async fn note_viewing(
        &self,
        caller: &Caller,
        record: &Record,
        file: Option<String>,
    ) -> Result<(), Status> {
        let viewed = [Event::Viewed { by: caller.name.clone(), file }];
        self.ledger.note(record, self.engine.now(), &viewed).await.map_err(unavailable)
    }

    pub async fn download(
        self: &Arc<Self>,
        caller: &Caller,
        request: pb::DownloadFileRequest,
    ) -> Result<Stream<pb::DownloadFileResponse>, Status> {
        let record = self.visible(caller, &request.publish_transaction_id).await?;
        let file = record
            .head
            .intent
            .files
            .get(&request.file)
            .ok_or_else(|| invalid("file", "is not one of this transaction's"))?
            .clone();
        if !caller.may_see_payload(&record) && self.is_part_of_a_review(caller, &record).await? {
            self.note_viewing(caller, &record, Some(request.file)).await?;
        } else {
            self.record_viewing(caller, &record, Some(request.file)).await?;
        }
        let files = self.config().files.clone().ok_or_else(|| unreadable(&FileFault::Missing))?;
        let bytes = files
            .store
            .open(&record.head.intent.scope, &file.digest)
            .await
            .map_err(|fault| unreadable(&fault))?;
        self.stream(|_, sink| async move { send_file(&file, bytes, &sink).await })
    }
}

/// A file that is damaged ends in an error.
async fn send_file(
    file: &File,
    mut bytes: pubtx_contract::FileBytes,
    sink: &Sink<pb::DownloadFileResponse>,
) -> Result<(), Status> {
    let mut seen = Digester::default();
    while let Some(piece) = bytes.next().await.transpose().map_err(|fault| unreadable(&fault))? {
        seen.add(&piece);
        for chunk in piece.chunks(pb::MAX_CHUNK_BYTES) {
            let _ = sink.send(Ok(pb::DownloadFileResponse { chunk: chunk.to_vec() })).await;
        }
    }
    if seen.label() == file.digest { Ok(()) } else { Err(unreadable(&FileFault::Damaged)) }
}

/// The cause goes to the log alone, since it can name hosts and folders.
fn unreadable(fault: &FileFault) -> Status {
    let words = if let FileFault::Unreachable(cause) = fault {
        tracing::error!(cause, "the file store did not give a file");
        "cannot be read from the file store just now".to_owned()
    } else {
        fault.to_string()
    };
    ErrorReason::FileStoreUnavailable.status(format!("the file {words}"), [])
}
