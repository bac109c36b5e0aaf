//! The kinds of argument that several commands take.

use std::collections::BTreeMap;

use clap::Args;
use pubtx_orchestrator::Address;

/// `PROVIDER/ACCOUNT`, or `PROVIDER` alone with an empty account.
#[derive(Clone)]
pub struct Target {
    pub provider: String,
    pub account: String,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        // `provider/$ACCOUNT` with an unset variable must not come to mean every account.
        if text.ends_with('/') {
            return Err("there is no account after the /".into());
        }
        let (provider, account) = text.split_once('/').unwrap_or((text, ""));
        Ok(Self { provider: provider.to_owned(), account: account.to_owned() })
    }

    /// Some of this provider's accounts, as people write them.
    pub fn named(&self, accounts: &[String]) -> String {
        accounts.iter().map(|account| format!("{}/{account}", self.provider)).collect::<Vec<_>>().join(", ")
    }

    pub fn parse_account(text: &str) -> Result<Self, String> {
        Self::parse(text)
            .ok()
            .filter(|target| !target.account.is_empty())
            .ok_or("write it as PROVIDER/ACCOUNT".into())
    }
}

/// Where a server listens.
#[derive(Args)]
pub struct Listen {
    /// The address to serve gRPC on, such as 0.0.0.0:50051
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    pub listen: Option<Address>,
    /// The address to serve the console, the HTTP API and /metrics on
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    pub http_listen: Option<Address>,
}

fn parse_address(text: &str) -> Result<Address, String> {
    text.to_owned().try_into()
}

pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write it as NAME=VALUE".into())
}

/// Refuses a name that is given twice, rather than dropping one of its values.
pub fn unique_pairs(flag: &str, pairs: &[(String, String)]) -> anyhow::Result<BTreeMap<String, String>> {
    let mut map = BTreeMap::new();
    for (name, value) in pairs {
        anyhow::ensure!(map.insert(name.clone(), value.clone()).is_none(), "{flag} {name} is given twice");
    }
    Ok(map)
}
