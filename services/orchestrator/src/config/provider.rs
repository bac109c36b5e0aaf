//! A provider's part of the config: its profile, budget, limits and accounts.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use pubtx_config::{FileError, PerSecond, Secret};
use pubtx_contract::{Backoff, Span, Time};
use pubtx_engine::{Account, Approval, BreakerPolicy, LaneId, Limits, Policy, Rate};
use pubtx_grpc::Remote;
use pubtx_http::{Connection, HttpAdapter, OAuthClient, Provider, SetupError};
use pubtx_machine::Budget;

use super::{Source, file, profile};

/// Enough to keep a provider that takes 200 ms busy at 2,500 requests a second.
const DEFAULT_CONCURRENCY: u32 = 512;

const EXPIRY_WARNING_DAYS: i64 = 30;

#[derive(Clone)]
pub struct ProviderConfig {
    /// A built-in name or a file.
    pub profile_name: String,
    pub owner: String,
    pub provider: Arc<Provider>,
    /// Its adapter, if that is a program of its own.
    pub remote: Option<Arc<Remote>>,
    pub policy: Policy,
    pub accounts: Vec<Account>,
    pub(crate) total_limits: Option<Limits>,
    /// Of an account that says nothing of its own.
    pub(crate) approval: Approval,
    pub(crate) auto_retry: Option<Span>,
    pub(crate) audit: Option<file::AuditSchedule>,
    /// Of an account that has none of its own.
    usual_limits: Limits,
    stored_limits: BTreeMap<String, Limits>,
}

impl ProviderConfig {
    pub(crate) fn limits_of_stored(&self, account: &str) -> Limits {
        *self.stored_limits.get(account).unwrap_or(&self.usual_limits)
    }

    /// What is wrong with the provider's provenance, or soon will be.
    pub fn provenance_warning(&self, name: &str, now: Time) -> Option<String> {
        let provenance = &self.provider.profile().provenance;
        let Some((source, expiry)) = provenance.source.as_ref().zip(provenance.expires_at()) else {
            return Some(
                "the profile has no provenance, so nothing is sent and every intent is held as UNKNOWN"
                    .into(),
            );
        };
        if provenance.checked.is_some_and(|checked| checked.0 > now + Span::days(1)) {
            return Some("provenance.checked is in the future, which puts the contract's expiry off".into());
        }
        let when = match (expiry - now).as_millis().div_euclid(Span::days(1).as_millis()) {
            ..0 => "has expired, so a send whose outcome is unknown is held rather than retried".to_owned(),
            days @ 0..EXPIRY_WARNING_DAYS => format!("expires in {days} days"),
            _ => return None,
        };
        Some(format!(
            "the contract {when}. To renew it, check the profile against {source} or with `pubtx probe`, then set \
             provenance = {{ checked = \"YYYY-MM-DD\" }} under [providers.{name}]"
        ))
    }
}

pub(super) fn load(
    source: &Source<'_>,
    name: &str,
    written: &file::Provider,
    has_keys: bool,
) -> Result<ProviderConfig, FileError> {
    let keys = |key| ["providers", name, key];
    source.name(&keys("")[..2], name)?;
    let ca = written.ca_file.as_ref().map(|path| source.pem(&keys("ca_file"), path)).transpose()?;
    let oauth_client = written.oauth_client.as_ref().map(|client| {
        source.require(
            has_keys,
            &keys("oauth_client"),
            "needs [secrets], since refresh tokens are kept sealed in the ledger",
        )?;
        let secret =
            client.secret.as_ref().map(|secret| source.secret(&keys("oauth_client"), secret)).transpose()?;
        Ok::<_, FileError>(Arc::new(OAuthClient {
            id: client.id.text(),
            secret,
            is_in_body: client.in_body,
            revoked_errors: client.revoked_errors.clone(),
        }))
    });
    let remote = profile::remote(source, name, written, ca.as_deref())?;
    let connection = Connection {
        ca: ca.map(String::into_bytes),
        proxy: written.proxy.clone(),
        oauth_client: oauth_client.transpose()?,
        account_urls: written.account_urls.clone(),
        network: None,
        is_http1_only: written.http2 == Some(false),
        relay: remote.clone().map(|remote| remote as _),
    };
    let base_url = remote.as_ref().map_or(&written.base_url, |remote| &remote.address.url);
    let provider =
        Provider::new(profile::load(source, name, written, remote.as_deref())?, base_url, &connection)
            .map_err(|cause| {
                let key = match cause {
                    SetupError::BaseUrl => "base_url",
                    SetupError::CaFile => "ca_file",
                    SetupError::Origin(_) => "origins",
                    SetupError::Proxy => "proxy",
                    SetupError::AccountUrl(_) | SetupError::WildcardWithProxy => "account_urls",
                    SetupError::OAuthClient => "oauth_client",
                    SetupError::TokenUrl | SetupError::Client { .. } => "profile",
                };
                source.file.error_at(&keys(key), cause.to_string())
            })?;
    let policy = policy(written);
    let Budget { max_sends, max_reads, deadline } = policy.budget;
    source.require(
        max_sends <= Budget::MAX_SENDS && max_reads <= Budget::MAX_READS,
        &keys("budget"),
        "max_sends is at most 100, and max_reads 10000",
    )?;
    let is_ordered =
        deadline > Span::ZERO && (Span::TICK..=policy.backoff.longest).contains(&policy.backoff.first);
    source.require(
        is_ordered,
        &keys("budget"),
        "deadline and initial_backoff must be above zero, and max_backoff no less than initial_backoff",
    )?;
    let may_have_accounts = has_keys || !written.accounts.is_empty();
    source.require(
        may_have_accounts,
        &keys("accounts"),
        "add at least one account, or [secrets] for accounts to be stored",
    )?;
    // So that an account whose server stalls cannot take all of the provider's slots.
    let total_concurrency = written.total_limits.and_then(|total| total.concurrency);
    let usual_concurrency = total_concurrency
        .map_or(DEFAULT_CONCURRENCY, |total| (total.get() / 4).clamp(1, DEFAULT_CONCURRENCY));
    let limits_over = |own: pubtx_http::Limits| {
        limits(
            own.or(written.limits).over_published(provider.profile().limits),
            usual_concurrency,
            &written.breaker,
        )
    };

    let operations: Vec<_> = provider.profile().outlines().into_iter().map(|outline| outline.name).collect();
    let usual_approval =
        approval(source, &keys("approval"), written.approval.as_ref(), &operations)?.unwrap_or_default();
    source.require(
        written.audit.is_none_or(|audit| audit.every >= Span::seconds(1)),
        &keys("audit"),
        "every must be at least 1s",
    )?;
    let mut accounts = Vec::new();
    for (account_name, account) in &written.accounts {
        let keys = |key| ["providers", name, "accounts", account_name, key];
        source.name(&keys("")[..4], account_name)?;
        let id = account.id.text();
        source.require(
            !id.is_empty(),
            &keys("id"),
            "is empty; it is what a read-back must show as the resource's account",
        )?;
        source.require(
            account.secret.is_none() || account.secrets.is_empty(),
            &keys("secrets"),
            "set secret or secrets, not both",
        )?;
        let one = account.secret.as_ref().map(|secret| source.secret_or_missing(&keys("secret"), secret));
        let parts = account
            .secrets
            .iter()
            .map(|(part, secret)| (part.clone(), source.secret_or_missing(&keys("secrets"), secret)));
        let secret = one.or((!account.secrets.is_empty()).then(|| Secret::several(parts.collect())));
        let adapter = HttpAdapter::new(provider.clone(), &id, secret)
            .map_err(|cause| source.file.error_at(&keys("secret"), cause))?;
        accounts.push(Account {
            id: LaneId { provider: name.to_owned(), account: account_name.clone() },
            account_id: id,
            adapter: Arc::new(adapter),
            policy,
            limits: limits_over(account.limits),
            approval: approval(source, &keys("approval"), account.approval.as_ref(), &operations)?
                .unwrap_or_else(|| usual_approval.clone()),
            stored: None,
            server: Some(provider.server()),
        });
    }
    Ok(ProviderConfig {
        profile_name: written.profile.clone().unwrap_or_else(|| "an adapter".into()),
        remote,
        owner: written.owner.clone(),
        total_limits: written.total_limits.map(|total| limits(total, u32::MAX, &written.breaker)),
        usual_limits: limits_over(Default::default()),
        approval: usual_approval,
        auto_retry: written.auto_retry,
        audit: written.audit,
        stored_limits: written
            .stored_limits
            .iter()
            .map(|(account, own)| (account.clone(), limits_over(*own)))
            .collect(),
        provider,
        policy,
        accounts,
    })
}

fn approval(
    source: &Source<'_>,
    keys: &[&str],
    written: Option<&file::Approval>,
    operations: &[String],
) -> Result<Option<Approval>, FileError> {
    let approval = written.map(|written| match written {
        file::Approval::All(is_for_all) => Approval { is_for_all: *is_for_all, operations: Vec::new() },
        file::Approval::Operations(names) => Approval { is_for_all: false, operations: names.clone() },
    });
    // A misspelled operation must be refused, or the real one would go out unapproved.
    let is_known =
        approval.iter().flat_map(|approval| &approval.operations).all(|name| operations.contains(name));
    source
        .require(is_known, keys, &format!("the profile's operations are {}", operations.join(", ")))
        .map(|()| approval)
}

fn policy(written: &file::Provider) -> Policy {
    let (budget, default) = (&written.budget, Policy::default());
    let longest =
        budget.max_backoff.unwrap_or(default.backoff.longest.max(budget.initial_backoff.unwrap_or_default()));
    let backoff =
        Backoff { first: budget.initial_backoff.unwrap_or(default.backoff.first.min(longest)), longest };
    let lasting = Budget::lasting(budget.deadline.unwrap_or(default.budget.deadline), backoff);
    Policy {
        budget: Budget {
            max_sends: budget.max_sends.map_or(lasting.max_sends, NonZeroU32::get),
            max_reads: budget.max_reads.map_or(lasting.max_reads, NonZeroU32::get),
            ..lasting
        },
        backoff,
        manual_resend: written.resend == file::Resend::Manual,
        closes_unverifiable: written.unverifiable == Some(file::Unverifiable::Close),
    }
}

fn rate(rate: Option<PerSecond>, burst: Option<NonZeroU32>) -> Option<Rate> {
    // The default burst is a tenth of a second's worth, so that the time spent claiming work does not lower the
    // rate.
    rate.map(|rate| Rate {
        per_second: rate.0,
        burst: burst.map_or((rate.0 / 10.0).ceil() as u32, NonZeroU32::get),
    })
}

fn limits(written: pubtx_http::Limits, usual_concurrency: u32, breaker: &file::Breaker) -> Limits {
    let cooldown = breaker.cooldown.unwrap_or(Span::seconds(1));
    Limits {
        concurrency: written.concurrency.map_or(usual_concurrency, NonZeroU32::get),
        rate: rate(written.rate, written.burst),
        create_rate: rate(written.create_rate, written.create_burst),
        breaker: BreakerPolicy {
            failures: breaker.failures.map_or(10, NonZeroU32::get),
            cooldown: Backoff {
                first: cooldown,
                longest: breaker.max_cooldown.unwrap_or(cooldown.max(Span::seconds(30))),
            },
        },
    }
}
