//! The config's `[sign_in]`.

use std::time::Duration;

use pubtx_config::{FileError, Secret};
use url::{Host, Url};

use super::{Source, callers, file};
use crate::callers::{Caller, Role};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct SignIn {
    /// These two have no closing slash.
    pub issuer: String,
    pub console_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scopes: String,
    pub name_claim: String,
    pub groups_claim: String,
    pub takes_tokens: bool,
    pub client: reqwest::Client,
    roles: Vec<(file::PeoplesRole, Role)>,
}

impl SignIn {
    /// Whether any role goes by this group.
    pub fn knows(&self, group: &str) -> bool {
        self.roles.iter().any(|(written, _)| written.groups.iter().any(|known| known == group))
    }

    /// `None` if no role has them.
    pub fn person(&self, name: &str, groups: &[String]) -> Option<Caller> {
        let has = |written: &file::PeoplesRole| {
            written.people.iter().any(|person| person.trim().eq_ignore_ascii_case(name))
                || written.groups.iter().any(|group| groups.contains(group))
        };
        let (_, role) = self.roles.iter().find(|(written, _)| has(written))?;
        Some(Caller {
            name: name.to_owned(),
            // No caller's scope has a slash, so a person can never share one with a caller.
            scope: format!("/{name}"),
            is_operator: true,
            is_scope_given: false,
            person: Some(name.to_owned()),
            role: role.clone(),
            accounts: Vec::new(),
            operations: Default::default(),
            manages: Vec::new(),
            quota: Default::default(),
            tokens: Vec::new(),
        })
    }
}

/// `providers` is the names that the config has.
pub(super) fn load(
    source: &Source<'_>,
    written: file::SignIn,
    has_callers: bool,
    providers: &[&String],
) -> Result<SignIn, FileError> {
    let keys = |key| ["sign_in", key];
    source.require(has_callers, &["sign_in"], "with no [callers] everyone is an operator; add one")?;
    let address = |key, text: &str| {
        let url = Url::parse(text.trim()).ok().filter(|url| {
            is_https_or_loopback(url) && url.query().is_none() && (key == "issuer" || url.path() == "/")
        });
        let unfit = || {
            source
                .file
                .error_at(&keys(key), "must be like \"https://example.com\"; http is for loopback only")
        };
        url.map(|_| text.trim().trim_end_matches('/').to_owned()).ok_or_else(unfit)
    };
    let (issuer, console_url) =
        (address("issuer", &written.issuer)?, address("console_url", &written.console_url)?);
    source.require(!written.roles.is_empty(), &keys("roles"), "add one, with its people or groups")?;
    let mut roles = Vec::new();
    for entry in written.roles {
        let role = callers::role(entry.read_only, entry.payloads, entry.providers.as_deref());
        source.require(
            !(entry.people.is_empty() && entry.groups.is_empty()),
            &keys("roles"),
            "each needs people or groups",
        )?;
        source.require(
            role.providers.iter().flatten().all(|name| providers.contains(&name)),
            &keys("roles"),
            "one names a provider that is not configured",
        )?;
        roles.push((entry, role));
    }
    pubtx_http::install_tls_provider();
    let mut client = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if let Some(path) = &written.ca_file {
        let found = reqwest::Certificate::from_pem_bundle(source.pem(&keys("ca_file"), path)?.as_bytes())
            .unwrap_or_default();
        source.require(!found.is_empty(), &keys("ca_file"), "holds no PEM certificate")?;
        client = client.tls_certs_only(found);
    }
    Ok(SignIn {
        client: client.no_proxy().build().map_err(|cause| source.file.error_at(&keys("issuer"), cause))?,
        issuer,
        console_url,
        client_secret: source.secret(&keys("client_secret"), &written.client_secret)?,
        client_id: written.client_id,
        scopes: written.scopes.map_or("openid email profile".into(), |scopes| scopes.join(" ")),
        name_claim: written.name_claim.unwrap_or("email".into()),
        groups_claim: written.groups_claim.unwrap_or("groups".into()),
        takes_tokens: written.tokens,
        roles,
    })
}

fn is_https_or_loopback(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}
