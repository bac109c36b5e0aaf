//! A provider: a profile at a base URL, with its connections.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_contract::{Invalid, duration};
use url::Url;

use crate::profile::Operation;
use crate::transport::Transport;
use crate::{Connection, Profile};

const MAX_CONNECT_TIMEOUT: i64 = 5000;
const MAX_URL_BYTES: usize = 8192;

pub struct Provider {
    pub(crate) profile: Profile,
    /// Without a closing slash.
    base_url: String,
    pub(crate) token_url: Option<Url>,
    pub(crate) transport: Transport,
    /// Each operation with the params that it needs.
    pub(crate) operations: BTreeMap<String, (Arc<Operation>, Vec<String>)>,
}

impl Provider {
    pub fn new(profile: Profile, base_url: &str, connection: &Connection) -> Result<Arc<Self>, String> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
                && url.fragment().is_none()
        };
        let url = Url::parse(base_url.trim()).ok().filter(|url| is_plain(url) && url.query().is_none());
        let url =
            url.ok_or("base_url must be like \"https://api.example.com\", with no user, password or query")?;
        let base_url = url.as_str().trim_end_matches('/').to_owned();
        let token_url = profile.auth.as_ref().and_then(|auth| auth.oauth2.as_ref()).map(|oauth2| {
            let prefix = if oauth2.token_url.starts_with('/') { base_url.as_str() } else { "" };
            Url::parse(&format!("{prefix}{}", oauth2.token_url))
                .ok()
                .filter(is_plain)
                .ok_or("the profile's token_url is not a URL or a path")
        });
        let token_url = token_url.transpose()?;
        let timeouts = profile.operations.values().map(|operation| operation.create.timeout.0 * 2 / 5);
        let connect_timeout = duration(timeouts.fold(MAX_CONNECT_TIMEOUT, i64::min).max(1));
        let uses_tls =
            token_url.iter().chain([&url]).any(|url| url.scheme() == "https") || connection.proxy.is_some();
        let transport = Transport::new(connection, connect_timeout, uses_tls)?;
        let operations = profile.operations.iter();
        let operations = operations.map(|(name, operation)| {
            (name.clone(), (Arc::new(operation.clone()), profile.params_of(operation)))
        });
        Ok(Arc::new(Self { operations: operations.collect(), profile, base_url, token_url, transport }))
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    pub(crate) fn url(&self, path: &str) -> Result<Url, Invalid> {
        let url = Url::parse(&[&self.base_url, path].concat())
            .ok()
            .filter(|url| url.as_str().len() <= MAX_URL_BYTES);
        url.ok_or_else(|| Invalid::new("params", format!("make a URL longer than {MAX_URL_BYTES} bytes")))
    }
}
