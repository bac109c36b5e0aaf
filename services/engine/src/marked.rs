//! Reads a provider's list for an operator, within the account's rate limit. A pause does not stop it, since restore mode
//! may begin with every account paused, and ends only after this read.

use async_trait::async_trait;
use pubtx_contract::{AccessToken, Call, Exchange, ListPlace, Marked, Miss, NoToken, Scan, Time, TokenNeed};

use crate::flow::Flow;
use crate::{Account, Engine, LaneId};

impl Engine {
    /// Every marked resource of an account in one list, as far back as `since`.
    pub async fn list_marked(&self, lane: &LaneId, place: &ListPlace, since: Time) -> (Vec<Marked>, Scan) {
        let failed = |why: String| (Vec::new(), Scan::failed(self.now(), Miss::new(why)));
        let account = match self.load_account(lane).await {
            Ok(Some(account)) => account,
            Ok(None) => return failed("the account is no longer configured".into()),
            Err(error) => return failed(error.to_string()),
        };
        let lane = self.lane(lane);
        account
            .adapter
            .list_marked(place, since, &OperatorsCall { engine: self, account: &account, flow: &lane.flow })
            .await
    }
}

struct OperatorsCall<'a> {
    engine: &'a Engine,
    account: &'a Account,
    flow: &'a Flow,
}

#[async_trait]
impl Call for OperatorsCall<'_> {
    fn now(&self) -> Time {
        self.engine.now()
    }

    async fn await_rate_limit(&self) {
        self.engine.clock.sleep_until(self.flow.own.requests.reserve(self.now())).await;
    }

    /// A span belongs to a transaction, and this request has none.
    fn exchanged(&self, _: Exchange<'_>) {}

    async fn access_token(&self, need: TokenNeed<'_>) -> Result<AccessToken, NoToken> {
        self.engine.access_token(self.account, need).await
    }
}
