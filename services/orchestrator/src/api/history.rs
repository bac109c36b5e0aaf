//! GetHistory.

use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use super::errors::{invalid, unavailable};
use super::{Api, page_token, require_operator, timeline};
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
        Ok(pb::GetHistoryResponse {
            entries: rows
                .iter()
                .flat_map(|row| timeline::entries(row, caller.is_veiled_from(&record.head.caller)))
                .collect(),
            next_page_token: if is_full {
                page_token::encode(skip + HISTORY_PAGE, &list)
            } else {
                String::new()
            },
            allowed_actions: self
                .allowed(&record)
                .filter(|_| caller.may_act_at(&record.head.intent.provider))
                .filter(|action| {
                    *action != WireAction::Approve || self.require_second_person(caller, &record).is_ok()
                })
                .map(i32::from)
                .collect(),
            trace_url: self
                .config()
                .trace_url
                .as_ref()
                .map(|url| url.replace("{trace_id}", &record.head.trace.trace_id))
                .unwrap_or_default(),
            transaction: Some(self.view_for(caller, &record)),
        })
    }
}
