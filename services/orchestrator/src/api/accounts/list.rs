//! Showing stored accounts: one, a page, or those that come to need a credential.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64URL_NOPAD;
use pubtx_contract::{Span, Time};
use pubtx_ledger::{AccountFilter, AccountRow};
use pubtx_proto as pb;
use pubtx_proto::account::Health;
use tonic::Status;

use super::put::{account_not_found, lane};
use crate::api::check::MAX_PAGE_SIZE;
use crate::api::errors::{invalid, not_permitted, unavailable};
use crate::api::{Api, Sink, Stream, check, wire};
use crate::callers::Caller;
use crate::config::is_name;
use crate::setup::vault;

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

impl Api {
    pub(in crate::api) fn view_account(&self, row: AccountRow) -> pb::Account {
        let config = self.config();
        let own_server = config.providers.get(&row.provider).filter(|_| !row.base_url.is_empty());
        let unfit = own_server.and_then(|provider| provider.provider.at(&row.base_url).err());
        let is_open = self.config().keys.as_ref().is_some_and(|keys| vault::secret_of(&row, keys).is_some());
        let (health, explanation) = match &row.refusal {
            Some(refusal) => {
                (Health::NeedsCredential, format!("Its user has to connect it again: {refusal}."))
            }
            None if is_open => (
                Health::Ok,
                unfit
                    .map(|problem| format!("Its work is held, since its base_url {problem}."))
                    .unwrap_or_default(),
            ),
            None => (Health::Ok, format!("Its work is held, since {}.", vault::UNOPENED)),
        };
        pb::Account {
            provider: row.provider,
            target_account: row.account,
            id: row.account_id,
            base_url: row.base_url,
            health: health.into(),
            explanation,
            create_time: Some(wire::timestamp(Time::from_millis(row.created_at))),
            update_time: Some(wire::timestamp(Time::from_millis(row.updated_at))),
        }
    }

    /// The one owner whose accounts the caller sees, or `None` for an operator.
    fn visible_owner(&self, caller: &Caller, provider: &str) -> Result<Option<String>, Status> {
        check::required("provider", provider)?;
        if !caller.oversees(provider) && !caller.manages(provider) {
            return Err(not_permitted(&caller.name, "manage", provider, "*"));
        }
        self.config().provider(provider)?;
        Ok((!caller.oversees(provider)).then(|| caller.scope.clone()))
    }

    pub async fn get_account(
        &self,
        caller: &Caller,
        request: pb::GetAccountRequest,
    ) -> Result<pb::GetAccountResponse, Status> {
        let id = lane(request.provider, request.target_account)?;
        let owner = self.visible_owner(caller, &id.provider)?;
        let row = self.ledger.account(&id).await.map_err(unavailable)?;
        let row =
            row.filter(|row| owner.is_none_or(|owner| owner == row.owner)).ok_or_else(account_not_found)?;
        Ok(pb::GetAccountResponse { account: Some(self.view_account(row)) })
    }

    pub async fn list_accounts(
        &self,
        caller: &Caller,
        request: pb::ListAccountsRequest,
    ) -> Result<pb::ListAccountsResponse, Status> {
        self.find_accounts(caller, request, "").await
    }

    /// Lists only those with this text in their name, in any case.
    pub async fn find_accounts(
        &self,
        caller: &Caller,
        request: pb::ListAccountsRequest,
        name_part: &str,
    ) -> Result<pb::ListAccountsResponse, Status> {
        check::id("target_account", name_part)?;
        let owner = self.visible_owner(caller, &request.provider)?;
        let size = check::page_size(request.page_size)?;
        let health =
            Health::try_from(request.health).map_err(|_| invalid("health", "has an unknown value"))?;
        let after = BASE64URL_NOPAD
            .decode(request.page_token.as_bytes())
            .ok()
            .and_then(|name| String::from_utf8(name).ok());
        let after = after
            .filter(|name| name.is_empty() || is_name(name))
            .ok_or_else(|| invalid("page_token", "is not from this list"))?;
        let is_refused = (health != Health::Unspecified).then_some(health == Health::NeedsCredential);
        let filter = AccountFilter {
            provider: &request.provider,
            owner: owner.as_deref(),
            is_refused,
            refused_since: None,
            name_part: Some(name_part).filter(|part| !part.is_empty()),
        };
        let mut rows = self.ledger.accounts(&filter, &after, size + 1).await.map_err(unavailable)?;
        let has_more = rows.len() > size;
        rows.truncate(size);
        let last = rows.last().filter(|_| has_more);
        Ok(pb::ListAccountsResponse {
            next_page_token: last
                .map(|last| BASE64URL_NOPAD.encode(last.account.as_bytes()))
                .unwrap_or_default(),
            accounts: rows.into_iter().map(|row| self.view_account(row)).collect(),
        })
    }

    pub async fn watch_accounts(
        self: &Arc<Self>,
        caller: &Caller,
        request: pb::WatchAccountsRequest,
    ) -> Result<Stream<pb::WatchAccountsResponse>, Status> {
        let owner = self.visible_owner(caller, &request.provider)?;
        self.stream(
            |api, sink| async move { api.send_refused(&request.provider, owner.as_deref(), &sink).await },
        )
    }

    async fn send_refused(
        &self,
        provider: &str,
        owner: Option<&str>,
        sink: &Sink<pb::WatchAccountsResponse>,
    ) -> Result<(), Status> {
        // A refusal can commit up to a lease after the time that it bears. So each round reads that far back, and
        // `sent` keeps it from being sent twice.
        let overlap = self.config().lease + Span::seconds(5);
        let (mut sent, mut refused_since) = (HashMap::new(), None);
        loop {
            let (floor, mut after) = (self.engine.now() - overlap, String::new());
            let filter =
                AccountFilter { provider, owner, is_refused: Some(true), refused_since, name_part: None };
            loop {
                let rows = self.ledger.accounts(&filter, &after, MAX_PAGE_SIZE).await.map_err(unavailable)?;
                let next =
                    rows.last().filter(|_| rows.len() == MAX_PAGE_SIZE).map(|last| last.account.clone());
                for row in rows {
                    if sent.insert(row.account.clone(), row.refused_at) != Some(row.refused_at) {
                        let _ = sink
                            .send(Ok(pb::WatchAccountsResponse { account: Some(self.view_account(row)) }))
                            .await;
                    }
                }
                sent.retain(|_, refused_at| *refused_at >= Some(floor.as_millis()));
                let Some(next) = next else { break };
                after = next;
            }
            refused_since = Some(floor);
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }
}
