//! Carries out the rules of [`Grant`]: one replica refreshes, under a claim, and the others wait for its result.
//!
//! A claim does not rely on the replicas' clocks agreeing. Its holder presents the token only within `timeout` of
//! asking for the claim. Another replica takes it over only after having itself seen it stand for `timeout` plus
//! `grace`.

use std::sync::Arc;

use async_trait::async_trait;
use pubtx_contract::{AccessToken, Backoff, NoToken, Refreshed, Refresher, Span, Time};
use pubtx_machine::{Grant, GrantStep};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{LaneId, Unavailable};

const BETWEEN_LOOKS: Backoff = Backoff { first: Span::millis(10), longest: Span::millis(250) };

/// One grant's place in the ledger. A call that fails may still have taken effect.
#[async_trait]
pub trait GrantStore: Send + Sync {
    /// The grant's version, which is 0 if it was never stored, and the grant, which is `None` if no key opens it.
    async fn load(&self) -> Result<(i64, Option<Grant>), Unavailable>;

    /// Stores the grant only if the stored one is still at `version`, and says whether it did.
    async fn replace(&self, version: i64, grant: &Grant) -> Result<bool, Unavailable>;
}

/// One need for an access token. It runs to its end, whether or not anyone still waits for it.
pub struct TokenRequest {
    pub account: LaneId,
    pub store: Arc<dyn GrantStore>,
    pub refresher: Arc<dyn Refresher>,
    pub secret: String,
    pub refused: Option<String>,
    /// Different for every request. Its upper half names the process.
    pub claim: u64,
    /// No other process has the ledger, so another's claim is that of one which is gone.
    pub is_alone: bool,
    pub now: Box<dyn Fn() -> Time + Send + Sync>,
    /// Of a refresh.
    pub timeout: Span,
    /// How long a claim's holder gets, after that, to store the answer.
    pub grace: Span,
    /// Once this is cancelled, no refresh begins.
    pub draining: CancellationToken,
}

fn unavailable(cause: impl ToString) -> NoToken {
    NoToken::Unavailable(cause.to_string())
}

impl TokenRequest {
    pub async fn run(self) -> Result<AccessToken, NoToken> {
        // The claim that is being watched, and for how long. Time without the ledger does not count, since
        // its holder could not reach the ledger either.
        let (mut watched, mut looks, mut failures) = ((0, Span::ZERO), 0, None);
        while !self.draining.is_cancelled() {
            let (version, grant) =
                self.store.load().await.map_err(|_| unavailable("the ledger is unavailable"))?;
            let grant = grant.ok_or(NoToken::Refused("no key in [secrets] opens its tokens".into()))?;
            let has_failed_since = grant.failures() > *failures.get_or_insert(grant.failures());
            looks += 1;
            let pause = match grant.next((self.now)(), self.refused.as_deref()) {
                GrantStep::Use { token, fresh_until } => {
                    return Ok(AccessToken { token: token.to_owned(), fresh_until, is_new: false });
                }
                GrantStep::GiveUp(detail) => return Err(NoToken::Revoked(detail.to_owned())),
                GrantStep::Rest { until } if until - (self.now)() > self.timeout / 2 => {
                    return Err(NoToken::Throttled(
                        "no access token: its endpoint is not to be asked again yet".into(),
                        until - (self.now)(),
                    ));
                }
                _ if has_failed_since => return Err(unavailable("another refresh has just failed")),
                GrantStep::Rest { until } => (until - (self.now)()).min(BETWEEN_LOOKS.longest),
                GrantStep::Await(claim)
                    if !self.is_left_over(claim)
                        && (watched.0 != claim || watched.1 < self.timeout + self.grace) =>
                {
                    let pause = BETWEEN_LOOKS.after(looks);
                    watched = (claim, if watched.0 == claim { watched.1 + pause } else { pause });
                    pause
                }
                GrantStep::Await(_) | GrantStep::Claim => match self.refresh(version, &grant).await {
                    Some(outcome) => return outcome,
                    None => Span::ZERO,
                },
            };
            sleep(pause.to_std()).await;
        }
        Err(unavailable("this replica is shutting down"))
    }

    fn is_left_over(&self, claim: u64) -> bool {
        self.is_alone && claim >> 32 != self.claim >> 32
    }

    /// `None` if another was quicker to claim it.
    async fn refresh(&self, version: i64, grant: &Grant) -> Option<Result<AccessToken, NoToken>> {
        let (deadline, sent_at) = (Instant::now() + self.timeout.to_std(), (self.now)());
        let presented = grant.refresh_token(&self.secret);
        let answer = match self.store.replace(version, &grant.claimed(self.claim)).await {
            Ok(false) => return None,
            // Send only if half the timeout is left. A request that times out may spend the refresh token and lose
            // its successor.
            Ok(true) if deadline.saturating_duration_since(Instant::now()) > (self.timeout / 2).to_std() => {
                self.refresher.refresh(presented, deadline.into_std()).await
            }
            // The claim may stand, and is given back below.
            Ok(true) | Err(_) => Refreshed::Unknown("the ledger did not take the claim in time".into()),
        };
        let stored = self.keep(grant, sent_at, &answer).await;
        let LaneId { provider, account } = &self.account;
        let no_token = match (answer, stored.next(sent_at, None)) {
            (Refreshed::Granted { access: Some(access), .. }, GrantStep::Use { token, fresh_until })
                if access == token =>
            {
                tracing::debug!(provider, account, "refreshed an access token");
                return Some(Ok(AccessToken { token: access, fresh_until, is_new: true }));
            }
            (_, GrantStep::GiveUp(detail)) => NoToken::Revoked(detail.to_owned()),
            (Refreshed::Granted { .. } | Refreshed::Revoked(_), _) => {
                unavailable("the refresh gave no token to use")
            }
            (Refreshed::Refused(detail), _) => NoToken::Refused(detail),
            (Refreshed::Unknown(detail), _) => NoToken::Unavailable(detail),
            (Refreshed::Throttled(detail, wait), _) => {
                NoToken::Throttled(detail, (sent_at + wait - (self.now)()).bounded())
            }
        };
        tracing::warn!(provider, account, ?no_token, "a refresh gave no access token");
        Some(Err(no_token))
    }

    /// Stores the answer, however long that takes: it may hold the only copy of the new refresh token.
    async fn keep(&self, before: &Grant, sent_at: Time, answer: &Refreshed) -> Grant {
        let (presented, mut tries) = (before.refresh_token(&self.secret), 0);
        loop {
            if let Ok((version, grant)) = self.store.load().await {
                // One that does not open has been sealed anew meanwhile, under a key that this replica lacks.
                let grant = grant.unwrap_or_else(|| before.claimed(self.claim));
                let answered = grant.answered(&self.secret, self.claim, presented, sent_at, answer);
                // At version 0 the claim never landed, so nothing was presented.
                if version == 0 || answered == grant {
                    return grant;
                }
                if self.store.replace(version, &answered).await.unwrap_or(false) {
                    return answered;
                }
            }
            tries += 1;
            sleep(BETWEEN_LOOKS.after(tries).to_std()).await;
        }
    }
}
