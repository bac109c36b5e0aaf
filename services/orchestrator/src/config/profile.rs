//! A provider's profile: built in, from a file or from its adapter, with what the config changes of it.

use std::sync::Arc;

use pubtx_config::{FileError, TomlFile};
use pubtx_grpc::{Address, Remote, describe};
use pubtx_http::{BUILT_IN, Profile, built_in};

use super::{Source, file};

/// `ca` is the provider's `ca_file`.
pub(super) fn remote(
    source: &Source<'_>,
    name: &str,
    written: &file::Provider,
    ca: Option<&str>,
) -> Result<Option<Arc<Remote>>, FileError> {
    let Some(adapter) = &written.adapter else { return Ok(None) };
    let is_plain =
        written.account_urls.is_empty() && written.oauth_client.is_none() && written.proxy.is_none();
    source.require(
        is_plain,
        &["providers", name, "adapter"],
        "makes its own connections, so account_urls, oauth_client and proxy do not apply",
    )?;
    let address = Address::parse(&adapter.url, ca.map(str::as_bytes));
    let address =
        address.map_err(|cause| source.file.error_at(&["providers", name, "adapter", "url"], cause))?;
    Ok(Some(Remote::new(address, &written.base_url, adapter.settings.clone()).into()))
}

fn as_written(
    source: &Source<'_>,
    name: &str,
    profile: Option<&str>,
    remote: Option<&Remote>,
) -> Result<Profile, FileError> {
    let error = |key, cause: String| source.file.error_at(&["providers", name, key], cause);
    let names = || Vec::from_iter(BUILT_IN.iter().map(|(name, _)| *name)).join(", ");
    match (profile, remote) {
        (Some(profile), _) if let Some(text) = built_in(profile) => {
            Profile::parse(&TomlFile::new(format!("built-in profile {profile}"), text))
        }
        (Some(path), _) => {
            let file = TomlFile::read(&source.folder.join(path));
            Profile::parse(&file.map_err(|cause| {
                error("profile", format!("{cause}; the built-in profiles are {}", names()))
            })?)
        }
        (None, Some(remote)) => {
            let text = describe(&remote.address).map_err(|cause| error("adapter", cause))?;
            Profile::parse(&TomlFile::new("", text))
                .map_err(|unsound| error("adapter", format!("its description is unsound: {}", unsound.cause)))
        }
        (None, None) => {
            Err(error("profile", format!("name a file or one of {}, or else an `adapter`", names())))
        }
    }
}

pub(super) fn load(
    source: &Source<'_>,
    name: &str,
    written: &file::Provider,
    remote: Option<&Remote>,
) -> Result<Profile, FileError> {
    let mut profile = as_written(source, name, written.profile.as_deref(), remote)?;
    if remote.is_some() {
        source.require(
            profile.is_an_adapters(),
            &["providers", name, "profile"],
            "with an adapter, leave it out, or save it with `pubtx profiles show ADAPTER_URL`",
        )?;
        if let Some(table) = profile.table_beyond_an_adapter() {
            let cause =
                format!("an adapter only sends, looks up and reads back; remove `{table}` from its profile");
            return Err(source.file.error_at(&["providers", name, "profile"], cause));
        }
        profile.relay_secrets();
    }
    let has_region = written.region.as_ref().is_none_or(|region| profile.set_region(region));
    source.require(
        has_region,
        &["providers", name, "region"],
        "the profile does not sign with SigV4, so it has no region",
    )?;
    if let Some(newer) = &written.provenance {
        profile.provenance.renew(newer);
        let problem = profile.provenance.problem();
        source.require(problem.is_none(), &["providers", name, "provenance"], problem.unwrap_or_default())?;
    }
    if let Some(token_url) = written.oauth_client.as_ref().and_then(|client| client.token_url.as_ref()) {
        profile.use_refresh_tokens(token_url);
    }
    for (origin, url) in &written.origins {
        profile
            .set_origin(origin, url)
            .map_err(|cause| source.file.error_at(&["providers", name, "origins", origin], cause))?;
    }
    for (operation, bounds) in &written.overrides {
        profile
            .set_bounds(operation, *bounds)
            .map_err(|cause| source.file.error_at(&["providers", name, "overrides", operation], cause))?;
    }
    Ok(profile)
}
