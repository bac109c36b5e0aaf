//! How the accounts and the config stand.

use std::collections::HashMap;

use pubtx_engine::ALL_STORED;
use pubtx_proto::{AccountStatus, GetStatusResponse, Loss, Phase};

/// Each account, with how many of its transactions are active, held and final.
pub fn accounts_with_counts(status: &GetStatusResponse) -> impl Iterator<Item = (&AccountStatus, [i64; 3])> {
    let mut sums = HashMap::<_, [i64; 3]>::new();
    for count in &status.counts {
        let own = sums.entry((&count.provider, &count.target_account)).or_default();
        if let Some((_, sum)) = Phase::all().zip(own).find(|(phase, _)| *phase == count.phase()) {
            *sum += count.count;
        }
    }
    status.accounts.iter().map(move |account| {
        (account, sums.get(&(&account.provider, &account.target_account)).copied().unwrap_or_default())
    })
}

/// What keeps an account's work from flowing, if anything does.
pub fn obstacle(account: &AccountStatus) -> Option<String> {
    let AccountStatus { paused_by, pause_note, secret_problem, slowed_to_per_second: pace, .. } = account;
    Some(match account {
        AccountStatus { pause_time: Some(_), .. } if account.target_account == ALL_STORED => {
            format!("stored accounts paused by {paused_by}: {pause_note}")
        }
        AccountStatus { pause_time: Some(_), .. } => format!("paused by {paused_by}: {pause_note}"),
        AccountStatus { breaker_open: true, .. } => "breaker open: the provider is failing".into(),
        _ if !secret_problem.is_empty() => {
            format!("on its last good secret, if it has one: {secret_problem}")
        }
        AccountStatus { throttle_end_time: Some(_), .. } => "waiting out a Retry-After".into(),
        _ if *pace > 0.0 => format!("slowed to {pace:.2} a second by the provider's rate limit"),
        AccountStatus { needs_credential_count: needy @ 1.., stored_count, .. } => {
            format!("{needy} of {stored_count} need a credential")
        }
        _ => return None,
    })
}

/// Its obstacle, or else how much it holds: an account whose work ends in holds does not flow.
pub fn flow(account: &AccountStatus, [_, held, _]: [i64; 3]) -> String {
    obstacle(account).unwrap_or_else(|| if held == 0 { "flowing".into() } else { format!("holding {held}") })
}

/// Why restore mode is on, and what it means.
pub fn restore_notice(status: &GetStatusResponse) -> Option<String> {
    let cause = match status.loss() {
        Loss::Declared | Loss::Unspecified => "it was restored or moved",
        Loss::CommitMissing => "the database has lost a commit that it had acknowledged",
        Loss::NobodyLeft => "a standby was promoted, and a replica that could have vouched for it is gone",
        Loss::Copied => "it was loaded from a dump, or copied to another database",
        Loss::BehindWitness => "its file is not the one that was last written",
        Loss::WitnessMissing => "its file has come without the witness file beside it",
    };
    let since = status.loss_start_time.filter(|time| time.seconds > 0);
    let since = if since.is_some() { crate::timestamp(since, "%F %T UTC") } else { "its start".into() };
    status.restore_mode.then(|| {
        format!(
            "Restore mode is on. The ledger may have forgotten what happened since {since}, as {cause}. What \
             was unfinished is not sent, and each new intent counts as perhaps sent before. Have callers \
             repeat their intents and cancels since then, and run `pubtx restore end`."
        )
    })
}

/// How the running config differs from its file.
pub fn config_notices(status: &GetStatusResponse) -> impl Iterator<Item = String> {
    let (problem, keys) = (&status.reload_problem, status.restart_needed_for.join(", "));
    let refused = (!problem.is_empty())
        .then(|| format!("The last reload was refused, and the earlier config runs: {problem}"));
    refused.into_iter().chain((!keys.is_empty()).then(|| format!("A restart is needed for: {keys}")))
}
