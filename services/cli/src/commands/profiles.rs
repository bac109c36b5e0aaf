use anyhow::Context;
use clap::{Args, Subcommand};
use pubtx_config::TomlFile;
use pubtx_contract::{Method, Time};
use pubtx_grpc::Address;
use pubtx_http::{BUILT_IN, Outline, Profile, built_in};
use pubtx_words as words;

use crate::output::{Exit, now, print_table, say};

#[derive(Args)]
pub struct Profiles {
    #[command(subcommand)]
    show: Option<Show>,
}

#[derive(Subcommand)]
enum Show {
    /// Print a profile, to copy and change
    Show {
        /// A built-in profile, or the URL of an adapter
        name: String,
    },
}

/// The text of a built-in profile or of a file, and the profile.
pub fn load_named(name: &str) -> anyhow::Result<(String, Profile)> {
    if !name.ends_with(".toml") {
        return load(name).map(|(text, profile)| (text.to_owned(), profile));
    }
    let text = pubtx_config::read_text(name.as_ref()).with_context(|| format!("cannot read {name}"))?;
    let profile = Profile::parse(&TomlFile::new(name, &text))?;
    Ok((text, profile))
}

impl Profiles {
    pub fn run(self) -> anyhow::Result<Exit> {
        if let Some(Show::Show { name }) = self.show {
            let described = || {
                Address::parse(&name, None)
                    .map_err(|problem| format!("the URL {problem}"))
                    .and_then(|address| pubtx_grpc::describe(&address))
            };
            let text = if name.contains("://") {
                described().map_err(anyhow::Error::msg)?
            } else {
                load(&name)?.0.to_owned()
            };
            say!("{}", text.trim_end());
            return Ok(Exit::Done);
        }
        let (mut rows, mut has_expired) = (Vec::new(), false);
        for (name, _) in BUILT_IN {
            let (_, profile) = load(name)?;
            let (provenance, expiry) =
                (&profile.provenance, profile.provenance.expires_at().unwrap_or(Time::EPOCH));
            has_expired |= expiry <= now();
            let mut about = vec![
                provenance
                    .tested_on
                    .as_ref()
                    .map_or("no: from its docs".into(), |server| format!("yes: {server}")),
                words::utc(expiry, if expiry <= now() { "%F EXPIRED" } else { "%F" }),
                provenance.source.clone().unwrap_or_default(),
            ];
            for outline in profile.outlines() {
                rows.push(
                    [
                        vec![name.to_string(), outline.name.clone(), mechanism(&outline).into()],
                        std::mem::take(&mut about),
                    ]
                    .concat(),
                );
            }
        }
        print_table(
            "",
            &["PROFILE", "OPERATION", "MECHANISM", "TESTED ON A REAL SERVER", "VALID UNTIL", "SOURCE"],
            rows,
        )?;
        if has_expired {
            say!(
                "\nTo renew an expired profile, check it against its source or with `pubtx probe`, then set"
            );
            say!("provenance = {{ checked = \"YYYY-MM-DD\" }} in the provider's table of your config.");
        }
        Ok(Exit::Done)
    }
}

/// A built-in profile's text, and the profile.
fn load(name: &str) -> anyhow::Result<(&'static str, Profile)> {
    let names = || BUILT_IN.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let text = built_in(name)
        .with_context(|| format!("{name:?} is not a built-in profile; those are {}", names()))?;
    Ok((text, Profile::parse(&TomlFile::new(name, text))?))
}

pub fn mechanism(outline: &Outline) -> &'static str {
    match outline.method {
        Method::ProviderKey if outline.has_unique_name => "key and unique name",
        Method::ProviderKey if outline.has_lookup => "key and lookup",
        Method::ProviderKey
            if outline.window.is_none() || !(outline.concurrent_safe || outline.settle.is_some()) =>
        {
            "key, never replayed"
        }
        Method::ProviderKey => "idempotency key",
        Method::UniqueName => "unique name",
        Method::ReadBeforeRetry if outline.settle.and(outline.lag).is_none() || outline.may_be_partial => {
            "lookup, finds only"
        }
        Method::ReadBeforeRetry => "read before retry",
        Method::HarmlessRepeat => "harmless repeat",
        Method::None => "none",
    }
}
