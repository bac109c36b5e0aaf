//! ListTransactions and its filter.

use prost::Message;
use pubtx_contract::fingerprint;
use pubtx_engine::TxId;
use pubtx_ledger::{Filter, Order};
use pubtx_machine::{Phase, Reason, State};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, check, page_token, wire};
use crate::callers::Caller;

/// Under the 4 MiB that a stock client accepts.
const MAX_PAGE_BYTES: usize = (4 << 20) - 65_536;
/// Records are read this many at a time, so that a page which is cut short reads little more.
const LOAD_CHUNK: usize = 100;

impl Api {
    pub async fn list(
        &self,
        caller: &Caller,
        request: pb::ListTransactionsRequest,
    ) -> Result<pb::ListTransactionsResponse, Status> {
        let size = check::page_size(request.page_size)?;
        let order = if request.oldest_first { Order::OldestFirst } else { Order::NewestFirst };
        let written = request.filter.unwrap_or_default();
        let list = format!(
            "{}/{order:?}/{}{}",
            caller.scope,
            if request.scheduled { "scheduled/" } else { "" },
            fingerprint([written.encode_to_vec().as_slice()])
        );
        let filter = self.filter_for_list(caller, written)?;
        let cursor = Some(&request.page_token).filter(|token| !token.is_empty()).map(|token| {
            page_token::decode(token, &list).ok_or_else(|| {
                invalid("page_token", "is not from this list; keep the filter and order as they were")
            })
        });
        // The token holds the last id. For a scheduled list, which is sorted by time, it holds how many to skip.
        let cursor = cursor.transpose()?;
        let ids = if request.scheduled {
            self.ledger.list_scheduled(&filter, cursor.unwrap_or(0).unsigned_abs() as usize, size + 1).await
        } else {
            self.ledger.list(&filter, order, cursor.map(TxId), size + 1).await
        };
        let ids = ids.map_err(unavailable)?;

        let (mut page, mut bytes, mut passed) = (pb::ListTransactionsResponse::default(), 0, 0);
        'page: for chunk in ids[..ids.len().min(size)].chunks(LOAD_CHUNK) {
            let mut records = self.ledger.load_many(chunk).await.map_err(unavailable)?.into_iter().peekable();
            for id in chunk {
                if let Some(mut record) = records.next_if(|record| record.id == *id) {
                    if filter.intent_id.is_some() && filter.states.is_none() {
                        record = self.newest(record).await?;
                    }
                    let transaction = self.shown(caller, &record).await?;
                    bytes += transaction.encoded_len() + 8;
                    if bytes > MAX_PAGE_BYTES && passed > 0 {
                        break 'page;
                    }
                    // It may have moved on since its id was listed.
                    if filter
                        .states
                        .as_ref()
                        .is_none_or(|states| states.contains(&record.transaction.state()))
                    {
                        page.transactions.push(transaction);
                    }
                } else {
                    page.unreadable_transaction_ids.push(id.to_string());
                }
                passed += 1;
            }
        }
        let last = ids[..passed].last().filter(|_| passed < ids.len());
        page.next_page_token = last
            .map(|id| {
                page_token::encode(
                    if request.scheduled { cursor.unwrap_or(0).saturating_add(passed as i64) } else { id.0 },
                    &list,
                )
            })
            .unwrap_or_default();
        Ok(page)
    }

    /// How many match, counting no further than `limit`.
    pub async fn count(
        &self,
        caller: &Caller,
        filter: pb::TransactionFilter,
        limit: usize,
    ) -> Result<usize, Status> {
        let filter = self.filter_for_list(caller, filter)?;
        Ok(self.ledger.list(&filter, Order::NewestFirst, None, limit).await.map_err(unavailable)?.len())
    }

    fn filter_for_list(&self, caller: &Caller, written: pb::TransactionFilter) -> Result<Filter, Status> {
        let mut filter = self.filter(caller, written)?;
        // A role's providers limit only what it sees of other callers, so they do not apply to a list of its own.
        if filter.scope.as_ref() == Some(&caller.scope) {
            filter.providers = None;
        }
        Ok(filter)
    }

    pub(in crate::api) fn filter(
        &self,
        caller: &Caller,
        filter: pb::TransactionFilter,
    ) -> Result<Filter, Status> {
        let text = |field: &str, value: String| {
            check::id(field, &value).map(|()| Some(value).filter(|value| !value.is_empty()))
        };
        let states = known("filter.states", &filter.states, State::from_number)?;
        let phases = known("filter.phases", &filter.phases, Phase::from_number)?;
        let is_wanted = |state: &State| {
            states.as_ref().is_none_or(|states| states.contains(state))
                && phases.as_ref().is_none_or(|phases| phases.contains(&state.phase()))
        };
        let mut states = (states.is_some() || phases.is_some())
            .then(|| State::ALL.iter().copied().filter(is_wanted).collect());
        let mut scope = text("filter.caller", filter.caller)?
            .map(|name| self.config().callers.named(&name).map_or(name, |named| named.scope.clone()));
        if !caller.is_operator
            && scope.replace(caller.scope.clone()).is_some_and(|asked| asked != caller.scope)
        {
            states = Some(Vec::new());
        }
        check::entries("filter.labels", &filter.labels)?;
        Ok(Filter {
            scope,
            states,
            reasons: known("filter.reasons", &filter.reasons, Reason::from_number)?,
            provider: text("filter.provider", filter.provider)?,
            account: text("filter.target_account", filter.target_account)?,
            labels: filter.labels,
            intent_id: text("filter.publish_intent_id", filter.publish_intent_id)?,
            providers: caller.role.providers.clone(),
            created_from: filter.create_start_time.as_ref().map(wire::time),
            created_before: filter.create_end_time.as_ref().map(wire::time),
            resource_id: text("filter.provider_resource_id", filter.provider_resource_id)?,
            trace_id: text("filter.trace_id", filter.trace_id.to_lowercase())?,
        })
    }
}

/// `None` if there are no numbers, which is no condition.
fn known<T: Ord>(
    field: &str,
    numbers: &[i32],
    from_number: fn(i32) -> Option<T>,
) -> Result<Option<Vec<T>>, Status> {
    let value = |number: &i32| {
        from_number(*number).ok_or_else(|| invalid(field, format!("has the unknown value {number}")))
    };
    let values: std::collections::BTreeSet<T> = numbers.iter().map(value).collect::<Result<_, _>>()?;
    Ok((!values.is_empty()).then(|| values.into_iter().collect()))
}
