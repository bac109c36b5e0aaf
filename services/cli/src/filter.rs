//! The flags that pick transactions, for each command that takes several.

use clap::Args;
use pubtx_client::Client;
use pubtx_contract::Span;
use pubtx_proto as pb;

use crate::arguments::{parse_pair, unique_pairs};
use crate::output::{now, remark};

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Filter")]
pub struct Filter {
    /// active, held or final
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| choose(text, pb::Phase::from_name, pb::Phase::all().map(pb::Phase::name)))]
    phase: Vec<i32>,
    /// Such as ambiguous or deferred
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| choose(text, pb::State::from_name, pb::State::all().map(pb::State::name)))]
    state: Vec<i32>,
    /// Such as budget_exhausted
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| choose(text, pb::Reason::from_name, pb::Reason::all().map(pb::Reason::name)))]
    reason: Vec<i32>,
    /// A configured provider
    #[arg(long)]
    provider: Option<String>,
    /// One of its accounts, or PROVIDER/ACCOUNT
    #[arg(long)]
    account: Option<String>,
    /// The caller that published it
    #[arg(long)]
    caller: Option<String>,
    /// A label that it has; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    label: Vec<(String, String)>,
    /// Accepted at or after this: an RFC 3339 time, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<i64>,
    /// Accepted before this
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<i64>,
    /// Its intent id
    #[arg(long, value_name = "ID")]
    intent: Option<String>,
    /// The provider's resource id
    #[arg(long, value_name = "ID")]
    resource: Option<String>,
    /// The trace id
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
}

fn choose<T: Into<i32>>(
    text: &str,
    parse: fn(&str) -> Option<T>,
    names: impl Iterator<Item = &'static str>,
) -> Result<i32, String> {
    parse(text)
        .map(T::into)
        .ok_or_else(|| format!("the choices are {}", names.collect::<Vec<_>>().join(", ").to_lowercase()))
}

pub fn parse_time(text: &str) -> Result<i64, String> {
    let time = text.parse::<jiff::Timestamp>().map(jiff::Timestamp::as_millisecond);
    time.or_else(|_| text.parse().map(|age: Span| (now() - age).as_millis()))
        .map_err(|_| "write a time like 2030-01-31T14:00:00Z, or an age like 2h".into())
}

impl Filter {
    pub fn to_request(&self) -> anyhow::Result<pb::TransactionFilter> {
        self.clone().into_request()
    }

    fn into_request(mut self) -> anyhow::Result<pb::TransactionFilter> {
        // An account is shown as provider/account, so that is how people type it.
        if let Some((provider, account)) = self.account.clone().as_ref().and_then(|text| text.split_once('/'))
        {
            anyhow::ensure!(
                self.provider.get_or_insert(provider.to_owned()) == provider,
                "--account is of another provider than --provider"
            );
            self.account = Some(account.to_owned());
        }
        // An unset shell variable must not widen a bulk action to everything.
        let texts = [
            ("provider", &self.provider),
            ("account", &self.account),
            ("caller", &self.caller),
            ("resource", &self.resource),
            ("trace", &self.trace),
            ("intent", &self.intent),
        ];
        if let Some((flag, _)) = texts.iter().find(|(_, text)| text.as_deref() == Some("")) {
            anyhow::bail!("--{flag} is empty");
        }
        Ok(pb::TransactionFilter {
            phases: self.phase,
            states: self.state,
            reasons: self.reason,
            provider: self.provider.unwrap_or_default(),
            target_account: self.account.unwrap_or_default(),
            caller: self.caller.unwrap_or_default(),
            labels: unique_pairs("--label", &self.label)?,
            create_start_time: self.since.map(pb::timestamp),
            create_end_time: self.until.map(pb::timestamp),
            provider_resource_id: self.resource.unwrap_or_default(),
            trace_id: self.trace.unwrap_or_default(),
            publish_intent_id: self.intent.unwrap_or_default(),
        })
    }
}

/// For when nothing has matched, which after a typo would read as "nothing is held". Only an operator can be told.
pub async fn warn_of_unknown_provider(client: &Client, filter: Option<&pb::TransactionFilter>) {
    let Some(name) = filter.map(|filter| &filter.provider).filter(|name| !name.is_empty()) else { return };
    let Ok(status) = client.operator_service().get_status(pb::GetStatusRequest {}).await else { return };
    let pb::GetStatusResponse { accounts, counts, .. } = status.into_inner();
    if accounts.iter().all(|one| one.provider != *name) && counts.iter().all(|one| one.provider != *name) {
        remark!("warning: there is no account at a provider called {name:?}");
    }
}
