//! How much an account may ask of its provider. A profile and a config write these alike.

use std::num::NonZeroU32;

use pubtx_config::PerSecond;
use schemars::JsonSchema;
use serde::Deserialize;

/// # Limits
///
/// Limits apply to all replicas together. Waiting for one spends none of a transaction's deadline.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// How many transactions are worked on at once. Each makes one request at a time. An account's default is
    /// 512, or a quarter of `total_limits.concurrency` if that is less.
    pub concurrency: Option<NonZeroU32>,
    /// The rate of creates and reads together. A verified publish takes at least two requests. By default
    /// there is no limit.
    pub rate: Option<PerSecond>,
    /// How many requests may go at once after a quiet time. It needs `rate`. The default is a tenth of a
    /// second's worth, and at least 1.
    pub burst: Option<NonZeroU32>,
    /// The rate of creates alone. Both rates apply.
    pub create_rate: Option<PerSecond>,
    /// The same as `burst`, for `create_rate`.
    pub create_burst: Option<NonZeroU32>,
}

impl Limits {
    /// Each of these, or else that of `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            concurrency: self.concurrency.or(fallback.concurrency),
            rate: self.rate.or(fallback.rate),
            burst: self.burst.or(fallback.burst),
            create_rate: self.create_rate.or(fallback.create_rate),
            create_burst: self.create_burst.or(fallback.create_burst),
        }
    }

    /// These over a provider's published ones. A published burst goes with the published rate only, and
    /// whoever sets a `rate` has taken over the pace of creates too.
    pub fn over_published(self, published: Self) -> Self {
        self.or(match (self.rate, self.create_rate) {
            (Some(_), _) => Self { concurrency: published.concurrency, ..Self::default() },
            (None, Some(_)) => Self { create_burst: None, ..published },
            (None, None) => published,
        })
    }
}
