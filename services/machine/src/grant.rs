//! The rules for one account's refresh tokens (G10). A provider may take each only once, so a refresh is a write
//! whose answer can be lost. Every change to a [`Grant`] is stored only if nobody else has changed it meanwhile.

use minicbor::{Decode, Encode};
use pubtx_contract::{Backoff, Refreshed, Span, Time};

const AFTER_FAILURES: Backoff = Backoff { first: Span::millis(200), longest: Span::seconds(30) };

/// What descends from one secret. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct Grant {
    /// The refresh token that has taken the secret's place.
    #[n(0)]
    successor: Option<String>,
    /// The access token, and when nine tenths of its life are over.
    #[n(1)]
    access: Option<(String, Time)>,
    /// Identifies the refresh that is under way.
    #[n(2)]
    claim: Option<u64>,
    #[n(3)]
    failures: u32,
    #[n(4)]
    retry_at: Time,
    /// The provider's words, once it has ended the grant.
    #[n(5)]
    revoked: Option<String>,
    #[n(6)]
    is_erased: bool,
}

pub enum GrantStep<'a> {
    Use {
        token: &'a str,
        fresh_until: Time,
    },
    /// Only a different secret helps.
    GiveUp(&'a str),
    /// Someone else is refreshing, under this claim. It may be taken over only after a long silence.
    Await(u64),
    Rest {
        until: Time,
    },
    Claim,
}

impl Grant {
    /// Takes a grant's place once its spent secret is replaced or deleted, so that this secret is never presented
    /// again.
    pub fn erased() -> Self {
        Self { is_erased: true, ..Self::default() }
    }

    /// `refused` is an access token that has met a 401.
    pub fn next(&self, now: Time, refused: Option<&str>) -> GrantStep<'_> {
        match (&self.revoked, &self.access, self.claim) {
            _ if self.is_erased => GrantStep::GiveUp(
                "this refresh token was spent, by an account that no longer has it or by another's",
            ),
            (Some(detail), ..) => GrantStep::GiveUp(detail),
            (_, Some((token, fresh_until)), _) if now < *fresh_until && refused != Some(token) => {
                GrantStep::Use { token, fresh_until: *fresh_until }
            }
            (.., Some(claim)) => GrantStep::Await(claim),
            _ if now < self.retry_at => GrantStep::Rest { until: self.retry_at },
            _ => GrantStep::Claim,
        }
    }

    /// The newest refresh token. Presenting an older one could make the provider revoke the grant.
    pub fn refresh_token<'a>(&'a self, secret: &'a str) -> &'a str {
        self.successor.as_deref().unwrap_or(secret)
    }

    pub fn may_have_spent_its_secret(&self) -> bool {
        self.successor.is_some() || self.claim.is_some() || self.is_erased
    }

    /// How many refreshes in a row have given no access token.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// The claim has to be durable before the refresh token is presented.
    pub fn claimed(&self, claim: u64) -> Self {
        Self { claim: Some(claim), ..self.clone() }
    }

    /// The grant after the answer to the refresh token `presented`. If that token has been replaced meanwhile the
    /// answer is ignored, so a late one can neither overwrite the successor nor revoke it.
    pub fn answered(
        &self,
        secret: &str,
        claim: u64,
        presented: &str,
        sent_at: Time,
        answer: &Refreshed,
    ) -> Self {
        let mut next = self.clone();
        let was_ours = self.claim == Some(claim);
        if was_ours {
            next.claim = None;
        }
        if self.is_erased || self.refresh_token(secret) != presented {
            return next;
        }
        match answer {
            Refreshed::Granted { access, life, successor } => {
                next.successor =
                    successor.clone().filter(|successor| successor != presented).or(next.successor);
                let fresh_until = life.map_or(Time::NEVER, |life| sent_at + life * 9 / 10);
                next.access = access.clone().map(|token| (token, fresh_until));
                next.revoked = None;
            }
            Refreshed::Revoked(detail) => {
                next.access = None;
                next.revoked = Some(detail.clone());
            }
            Refreshed::Refused(_) | Refreshed::Unknown(_) => {}
            Refreshed::Throttled(_, wait) => next.retry_at = next.retry_at.max(sent_at + *wait),
        }
        if matches!(answer, Refreshed::Granted { access: Some(_), .. }) {
            next.failures = 0;
        } else if was_ours {
            next.failures = next.failures.saturating_add(1);
            next.retry_at = next.retry_at.max(sent_at + AFTER_FAILURES.after(next.failures));
        }
        next
    }

    pub fn to_stored(&self) -> Vec<u8> {
        minicbor::to_vec(self).unwrap_or_default()
    }

    pub fn from_stored(bytes: &[u8]) -> Option<Self> {
        minicbor::decode(bytes).ok()
    }
}
