//! Seals every stored secret anew under the first key: a page of accounts for each call, and then of grants.

use pubtx_engine::LaneId;
use pubtx_ledger::{Resealed, Seal, SealedIn};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, check, require_actor_everywhere};
use crate::callers::Caller;
use crate::setup::vault;

const PAGE: usize = 200;

/// One sealed value, and where it is.
struct Sealed {
    account: LaneId,
    key: String,
    context: Vec<u8>,
    bytes: Vec<u8>,
}

impl Api {
    pub async fn rekey(
        &self,
        caller: &Caller,
        request: pb::RekeySecretsRequest,
    ) -> Result<pb::RekeySecretsResponse, Status> {
        require_actor_everywhere(caller)?;
        check::text("page_token", &request.page_token)?;
        let mut response = pb::RekeySecretsResponse::default();
        // A page token is `accounts/PROVIDER/ACCOUNT` or `grants/ORIGIN`. It can be split, since no name has a
        // slash.
        match request.page_token.split('/').collect::<Vec<_>>()[..] {
            [""] => self.rekey_accounts(LaneId::default(), &mut response).await?,
            ["accounts", provider, account] => {
                self.rekey_accounts(
                    LaneId { provider: provider.into(), account: account.into() },
                    &mut response,
                )
                .await?
            }
            ["grants", after] => self.rekey_grants(after, &mut response).await?,
            _ => return Err(invalid("page_token", "is not from this call")),
        }
        Ok(response)
    }

    async fn rekey_accounts(
        &self,
        after: LaneId,
        response: &mut pb::RekeySecretsResponse,
    ) -> Result<(), Status> {
        let rows = self.ledger.all_accounts(&after, PAGE).await.map_err(unavailable)?;
        let last = rows.get(PAGE - 1);
        response.next_page_token =
            last.map_or("grants/".into(), |last| format!("accounts/{}/{}", last.provider, last.account));
        for rows in rows.chunk_by(|one, next| one.provider == next.provider) {
            let sealed = rows.iter().map(|row| Sealed {
                account: row.id(),
                key: row.account.clone(),
                context: vault::account_context(row),
                bytes: row.sealed.clone(),
            });
            self.reseal(SealedIn::Accounts { provider: &rows[0].provider }, sealed.collect(), response)
                .await?;
        }
        Ok(())
    }

    async fn rekey_grants(&self, after: &str, response: &mut pb::RekeySecretsResponse) -> Result<(), Status> {
        let rows = self.ledger.all_grants(after, PAGE).await.map_err(unavailable)?;
        response.next_page_token =
            rows.get(PAGE - 1).map(|last| format!("grants/{}", last.origin)).unwrap_or_default();
        let sealed = rows.into_iter().filter_map(|row| {
            let (account, context) =
                (LaneId { provider: row.provider, account: row.account }, vault::grant_context(&row.origin));
            Some(Sealed { account, key: row.origin, context, bytes: row.sealed? })
        });
        self.reseal(SealedIn::Grants, sealed.collect(), response).await
    }

    async fn reseal(
        &self,
        place: SealedIn<'_>,
        page: Vec<Sealed>,
        response: &mut pb::RekeySecretsResponse,
    ) -> Result<(), Status> {
        let (keys, mut resealed) = (self.config().required_keys()?.clone(), Vec::new());
        for Sealed { account, key, context, bytes } in page {
            match keys.open(&context, &bytes).and_then(|plain| keys.seal(&context, &plain)) {
                Some(new) => resealed.push(Resealed { key, old: bytes, new }),
                None => response.unopened.push(format!("{}/{}", account.provider, account.account)),
            }
        }
        response.resealed_count += resealed.len() as i64;
        self.ledger.reseal(place, resealed).await.map_err(unavailable)
    }
}
