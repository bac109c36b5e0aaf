//! The generated services, each method handed to the API.

use std::sync::Arc;
use std::time::Duration;

use pubtx_proto::account_service_server::AccountService;
use pubtx_proto::operator_service_server::OperatorService;
use pubtx_proto::publish_service_server::PublishService;
use pubtx_proto::{self as pb};
use tokio::time::Instant;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use super::auth;
use super::shed::Allowance;
use crate::api::{Api, Arrival, Stream, once_stored};
use crate::callers::Caller;

/// A wait ends a tenth of the call's time before its deadline, but no more than this.
const MAX_ANSWER_MARGIN: Duration = Duration::from_secs(1);

pub(super) struct Services(pub Arc<Api>);

impl Services {
    async fn respond<T>(&self, answer: Result<T, Status>) -> Result<Response<T>, Status> {
        once_stored(&self.0.ledger, answer).await.map(Response::new)
    }
}

fn caller<T>(request: &Request<T>) -> Result<Arc<Caller>, Status> {
    request.extensions().get().cloned().ok_or_else(auth::refused)
}

fn arrival<T>(request: Request<T>) -> Result<(Arrival, T), Status> {
    let caller = caller(&request)?;
    let (metadata, mut extensions, message) = request.into_parts();
    let (trace, allowance) =
        (extensions.remove().unwrap_or_default(), Box::new(extensions.remove::<Allowance>()));
    Ok((Arrival { caller, trace, answer_by: answer_by(&metadata), allowance }, message))
}

/// Implements a service whose listed methods pass the caller and the message to a method of the API.
macro_rules! service {
    ($service:ident { $($own:tt)* } $($rpc:ident($request:ty) -> $response:ty = $method:ident;)*) => {
        #[tonic::async_trait]
        impl $service for Services {
            $($own)*
            $(async fn $rpc(&self, request: Request<$request>) -> Result<Response<$response>, Status> {
                let caller = caller(&request)?;
                self.respond(self.0.$method(&caller, request.into_inner()).await).await
            })*
        }
    };
}

service! {
    PublishService {
        type WatchTransactionStream = Stream<pb::WatchTransactionResponse>;
        type WatchOutcomesStream = Stream<pb::WatchOutcomesResponse>;
        type DownloadFileStream = Stream<pb::DownloadFileResponse>;

        async fn publish(&self, request: Request<pb::PublishRequest>) -> Result<Response<pb::PublishResponse>, Status> {
            let (arrival, message) = arrival(request)?;
            self.respond(self.0.publish(arrival, message).await).await
        }

        async fn batch_publish(&self, request: Request<pb::BatchPublishRequest>) -> Result<Response<pb::BatchPublishResponse>, Status> {
            let (arrival, message) = arrival(request)?;
            self.respond(self.0.batch_publish(arrival, message).await).await
        }

        async fn apply_plan(&self, request: Request<pb::ApplyPlanRequest>) -> Result<Response<pb::ApplyPlanResponse>, Status> {
            let (arrival, message) = arrival(request)?;
            self.respond(self.0.apply_plan(arrival, message).await).await
        }

        async fn withdraw_publication(&self, request: Request<pb::WithdrawPublicationRequest>) -> Result<Response<pb::WithdrawPublicationResponse>, Status> {
            let (arrival, message) = arrival(request)?;
            self.respond(self.0.withdraw_publication(arrival, message).await).await
        }

        async fn wait_transactions(&self, request: Request<pb::WaitTransactionsRequest>) -> Result<Response<pb::WaitTransactionsResponse>, Status> {
            let (arrival, message) = arrival(request)?;
            self.respond(self.0.wait(arrival, message).await).await
        }

        async fn upload_file(&self, request: Request<Streaming<pb::UploadFileRequest>>) -> Result<Response<pb::UploadFileResponse>, Status> {
            let size = request.metadata().get(pb::FILE_SIZE_KEY).and_then(|size| size.to_str().ok()?.parse().ok());
            let caller = caller(&request)?;
            self.respond(self.0.upload(&caller, size, request.into_inner()).await).await
        }
    }
    list_operations(pb::ListOperationsRequest) -> pb::ListOperationsResponse = list_operations;
    get_publication(pb::GetPublicationRequest) -> pb::GetPublicationResponse = publication;
    cancel_publication(pb::CancelPublicationRequest) -> pb::CancelPublicationResponse = cancel_publication;
    get_transaction(pb::GetTransactionRequest) -> pb::GetTransactionResponse = get;
    watch_transaction(pb::WatchTransactionRequest) -> Self::WatchTransactionStream = watch;
    list_transactions(pb::ListTransactionsRequest) -> pb::ListTransactionsResponse = list;
    renew_transaction(pb::RenewTransactionRequest) -> pb::RenewTransactionResponse = renew;
    cancel_transaction(pb::CancelTransactionRequest) -> pb::CancelTransactionResponse = cancel;
    move_transaction(pb::MoveTransactionRequest) -> pb::MoveTransactionResponse = move_transaction;
    watch_outcomes(pb::WatchOutcomesRequest) -> Self::WatchOutcomesStream = watch_outcomes;
    get_evidence(pb::GetEvidenceRequest) -> pb::GetEvidenceResponse = evidence;
    download_file(pb::DownloadFileRequest) -> Self::DownloadFileStream = download;
}

service! {
    OperatorService {
        type BulkResolveTransactionsStream = Stream<pb::BulkResolveTransactionsResponse>;
        type AuditTransactionsStream = Stream<pb::AuditTransactionsResponse>;
    }
    resolve_transaction(pb::ResolveTransactionRequest) -> pb::ResolveTransactionResponse = resolve;
    bulk_resolve_transactions(pb::BulkResolveTransactionsRequest) -> Self::BulkResolveTransactionsStream = bulk_resolve;
    get_history(pb::GetHistoryRequest) -> pb::GetHistoryResponse = history;
    get_status(pb::GetStatusRequest) -> pb::GetStatusResponse = status;
    pause_accounts(pb::PauseAccountsRequest) -> pb::PauseAccountsResponse = pause;
    resume_accounts(pb::ResumeAccountsRequest) -> pb::ResumeAccountsResponse = resume;
    list_unknown_resources(pb::ListUnknownResourcesRequest) -> pb::ListUnknownResourcesResponse = unknown_resources;
    end_restore_mode(pb::EndRestoreModeRequest) -> pb::EndRestoreModeResponse = end_restore_mode;
    check_reload(pb::CheckReloadRequest) -> pb::CheckReloadResponse = check_reload;
    rekey_secrets(pb::RekeySecretsRequest) -> pb::RekeySecretsResponse = rekey;
    approve_transactions(pb::ApproveTransactionsRequest) -> pb::ApproveTransactionsResponse = approve;
    audit_transactions(pb::AuditTransactionsRequest) -> Self::AuditTransactionsStream = audit;
    list_audit_findings(pb::ListAuditFindingsRequest) -> pb::ListAuditFindingsResponse = findings;
}

service! {
    AccountService {
        type WatchAccountsStream = Stream<pb::WatchAccountsResponse>;
    }
    put_account(pb::PutAccountRequest) -> pb::PutAccountResponse = put_account;
    get_account(pb::GetAccountRequest) -> pb::GetAccountResponse = get_account;
    list_accounts(pb::ListAccountsRequest) -> pb::ListAccountsResponse = list_accounts;
    delete_account(pb::DeleteAccountRequest) -> pb::DeleteAccountResponse = delete_account;
    watch_accounts(pb::WatchAccountsRequest) -> Self::WatchAccountsStream = watch_accounts;
}

/// Shortly before the call's deadline, which tonic enforces but does not tell.
fn answer_by(metadata: &MetadataMap) -> Option<Instant> {
    let text = metadata.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    let timeout = unit.checked_mul(count.parse().ok()?)?;
    let margin = (timeout / 10).clamp(Duration::from_millis(50), MAX_ANSWER_MARGIN);
    Instant::now().checked_add(timeout.saturating_sub(margin))
}
