//! The config's `[webhooks]`.

use std::collections::BTreeMap;

use pubtx_config::{FileError, TomlFile};
use pubtx_engine::Head;
use pubtx_http::{Connection, HttpAdapter, Profile, Provider};
use pubtx_ledger::Outcome;
use pubtx_machine::Phase;

use super::{Source, file};

const MAX_CONCURRENCY: usize = 1024;

pub(crate) struct Webhook {
    pub adapter: HttpAdapter,
    pub concurrency: usize,
    only: Option<Phase>,
    providers: Option<Vec<String>>,
    callers: Option<Vec<String>>,
}

impl Webhook {
    pub fn wants(&self, outcome: &Outcome, head: &Head) -> bool {
        let admits =
            |names: &Option<Vec<String>>, name| names.as_ref().is_none_or(|names| names.contains(name));
        self.only.is_none_or(|phase| phase == outcome.state.phase())
            && admits(&self.providers, &head.intent.provider)
            && admits(&self.callers, &head.caller)
    }
}

/// `providers` and `callers` are the names that the config has.
pub(super) fn load(
    source: &Source<'_>,
    written: BTreeMap<String, file::Webhook>,
    providers: &[&String],
    callers: &[&String],
) -> Result<BTreeMap<String, Webhook>, FileError> {
    let load_one = |(name, hook): (String, file::Webhook)| {
        let keys = |key| ["webhooks", &name, key];
        source.name(&keys("")[..2], &name)?;
        for (key, named, known) in
            [("providers", &hook.providers, providers), ("callers", &hook.callers, callers)]
        {
            source.require(
                named.iter().flatten().all(|name| known.contains(&name)),
                &keys(key),
                "names one that is not configured",
            )?;
        }
        let ca = hook.ca_file.as_ref().map(|path| source.pem(&keys("ca_file"), path)).transpose()?;
        let connection =
            Connection { ca: ca.map(String::into_bytes), proxy: hook.proxy, ..Connection::default() };
        let unfit = || {
            source.file.error_at(
                &keys("url"),
                "must be like \"https://example.com/hooks\", with no user or password",
            )
        };
        let url = url::Url::parse(hook.url.trim())
            .ok()
            .filter(|url| url.has_host() && url.username().is_empty() && url.password().is_none())
            .ok_or_else(unfit)?;
        let mut profile = Profile::parse(&TomlFile::new(
            "built-in profile webhook",
            pubtx_http::built_in("webhook").unwrap_or_default(),
        ))?;
        // A base URL would lose a closing slash and cannot have a query, so the path and query go into the
        // operation.
        profile.set_path("event", &url[url::Position::BeforePath..url::Position::AfterQuery]);
        let provider = Provider::new(profile, &url[..url::Position::BeforePath], &connection)
            .map_err(|cause| source.file.error_at(&keys("")[..2], cause))?;
        let adapter = HttpAdapter::new(provider, &name, Some(source.secret(&keys("secret"), &hook.secret)?));
        let adapter = adapter.map_err(|cause| source.file.error_at(&keys("secret"), cause))?;
        let only = hook.only.map(|only| if only == file::Only::Held { Phase::Held } else { Phase::Final });
        let concurrency = hook.concurrency.map_or(1, |count| count.get() as usize);
        source.require(concurrency <= MAX_CONCURRENCY, &keys("concurrency"), "is at most 1024")?;
        Ok((
            name.clone(),
            Webhook { adapter, concurrency, only, providers: hook.providers, callers: hook.callers },
        ))
    };
    written.into_iter().map(load_one).collect()
}
