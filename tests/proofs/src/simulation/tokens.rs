//! One account's creates need an access token, so that refreshes meet the same storm as sends. Its provider
//! takes a spent token again; the stricter ones are in [`grants`](crate::grants).

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pubtx_contract::{Call, Refreshed, Refresher, Span, Time, TokenNeed};
use pubtx_engine::{Account, GrantStore, LaneId, Unavailable, Vault};
use pubtx_machine::{Grant, GrantStep};
use tokio::time::timeout;

use super::replica::Process;

/// Refresh tokens are numbered as they are issued, and this is the first.
const SECRET: &str = "0";
const LIFE: Span = Span::seconds(4);

#[derive(Clone, Default)]
pub(super) struct Tokens {
    version: i64,
    grant: Grant,
    ever_stored: BTreeSet<String>,
    issued: u64,
}

fn age_of(grant: &Grant) -> u64 {
    grant.refresh_token(SECRET).parse().unwrap_or(0)
}

impl Process {
    /// Whether it got an access token in half of the time that its create has.
    pub async fn authorize(self: &Arc<Self>, intent: usize, deadline: Instant, call: &dyn Call) -> bool {
        let need = TokenNeed { secret: SECRET, refused: None, refresher: self.clone() };
        let patience = (self.time_until(deadline).await / 2).to_std();
        let Ok(Ok(access)) = timeout(patience, call.access_token(need)).await else { return false };
        let was_stored = self.world.tables.lock().tokens.ever_stored.contains(&access.token);
        self.world.require(was_stored, intent, "G10: an access token was used before it was durable");
        true
    }
}

pub(super) struct SimulatedVault(pub Arc<Process>);

#[async_trait]
impl Vault for SimulatedVault {
    async fn account(
        &self,
        _: &LaneId,
        _: Option<Arc<Account>>,
    ) -> Result<Option<Arc<Account>>, Unavailable> {
        Ok(None)
    }

    async fn set_refusal(&self, _: &Account, _: Option<&str>) -> Result<(), Unavailable> {
        Ok(())
    }

    fn grant(&self, _: &Account, _: &str) -> Arc<dyn GrantStore> {
        self.0.clone()
    }
}

#[async_trait]
impl GrantStore for Process {
    async fn load(&self) -> Result<(i64, Option<Grant>), Unavailable> {
        self.call(|tables, _| (tables.tokens.version, Some(tables.tokens.grant.clone()))).await
    }

    async fn replace(&self, version: i64, grant: &Grant) -> Result<bool, Unavailable> {
        self.call(|tables, _| {
            let tokens = &mut tables.tokens;
            if tokens.version != version {
                return false;
            }
            self.world.require(age_of(grant) >= age_of(&tokens.grant), 0, "G10: a stored successor was lost");
            if let GrantStep::Use { token, .. } = grant.next(Time::EPOCH, None) {
                tokens.ever_stored.insert(token.to_owned());
            }
            (tokens.version, tokens.grant) = (version + 1, grant.clone());
            true
        })
        .await
    }
}

#[async_trait]
impl Refresher for Process {
    async fn refresh(&self, _: &str, deadline: Instant) -> Refreshed {
        let (world, silence) = (&self.world, Refreshed::Unknown("no answer".into()));
        if self.time_until(deadline).await == Span::ZERO {
            return silence;
        }
        let number = {
            let tokens = &mut world.tables.lock().tokens;
            tokens.issued += 1;
            tokens.issued
        };
        world.count("refreshes");
        world.pause(1..300).await;
        self.running().await;
        if world.is_stormy() && world.chance(world.provider_faults / 2) {
            world.count("refresh answers lost");
            return silence;
        }
        Refreshed::Granted {
            access: Some(format!("access {number}")),
            life: Some(LIFE),
            successor: Some(number.to_string()),
        }
    }
}
