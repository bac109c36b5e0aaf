use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use pubtx_config::Secret;
use pubtx_contract::Unmetered;
use pubtx_http::{Connection, HttpAdapter, Outline, Profile, Provider, SetupError};

use super::profiles;
use crate::arguments::Listen;
use crate::output::{Exit, remark, safe, say, shell_word};

#[derive(Args)]
pub struct Init {
    /// A built-in profile, which `pubtx profiles` lists, or a profile's file
    profile: String,
    /// The provider's name in the config [default: the profile's]
    #[arg(long)]
    name: Option<String>,
    /// The provider's address [default: the profile's usual one]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The account's id at the provider, such as a login [default: asked for at --base-url, if its secret is set]
    #[arg(long, value_name = "ID")]
    account_id: Option<String>,
    /// The folder of pubtx.toml. If there is one already, the provider is added to it
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    addresses: Listen,
}

impl Init {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let (profile, reference) = self.load_profile()?;
        let stem = Path::new(&self.profile).file_stem().unwrap_or_default().to_string_lossy();
        let name = self.name.as_deref().unwrap_or(&stem);
        ensure!(
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)),
            "{name:?} cannot name a provider; pass --name, with letters, digits, - and _"
        );
        ensure!(self.base_url.as_deref().is_none_or(pubtx_http::is_base_url), SetupError::BaseUrl);
        let place = |file: &str| if self.dir == Path::new(".") { file.into() } else { self.dir.join(file) };
        let (config_file, token_file) = (place("pubtx.toml"), place("pubtx.token"));
        let earlier = fs::symlink_metadata(&config_file)
            .is_ok()
            .then(|| with_room_for(name, &config_file))
            .transpose()?;
        ensure!(
            earlier.is_some() || fs::symlink_metadata(&token_file).is_err(),
            "{} exists already, and init overwrites nothing",
            token_file.display()
        );
        let listen = self.addresses.listen.map(|address| address.0);
        let earlier_listen = earlier.as_ref().and_then(|text| {
            text.parse::<toml::Table>().ok()?.get("server")?.get("listen")?.as_str()?.parse().ok()
        });
        ensure!(
            earlier.is_none() || (listen.is_none() && self.addresses.http_listen.is_none()),
            "{} exists already; change its addresses there",
            config_file.display()
        );

        let (secret, variables) = secret_entries(name, &profile);
        let base_url = self.base_url.as_ref().or(profile.base_url.as_ref());
        let account_id = match (&self.account_id, &self.base_url, &variables[..]) {
            // Not at the usual address, since the secret may be a self-hosted server's.
            (None, Some(base_url), [variable]) => ask_for_id(&profile, base_url, variable).await,
            _ => self.account_id.clone(),
        };
        let hint =
            profile.account_id.as_deref().unwrap_or("its id at the provider").replace(char::is_control, " ");
        let provider = format!(
            include_str!("init_provider.txt"),
            name = name,
            profile = reference,
            base_url = quoted(base_url.map_or(UNKNOWN, String::as_str)),
            account_id = quoted(account_id.as_deref().unwrap_or(UNKNOWN)),
            account_hint = hint,
            secret = secret,
        );
        let [shown_config, token_file_name] =
            [&config_file, &token_file].map(|file| shell_word(&file.to_string_lossy()));
        if let Some(earlier) = earlier {
            replace(&config_file, &(earlier + &provider))?;
            say!("Added the provider {name} to {shown_config}.");
        } else {
            let http_listen = self.addresses.http_listen.map(|address| address.0.to_string());
            let config = format!(
                include_str!("init_config.txt"),
                name = name,
                listen = listen.map_or("127.0.0.1:50051".into(), |address| address.to_string()),
                http_listen = http_listen.as_deref().unwrap_or("127.0.0.1:9464"),
            );
            fs::create_dir_all(&self.dir).with_context(|| format!("cannot create {}", self.dir.display()))?;
            create_private(&token_file, &format!("{}\n", pubtx_orchestrator::random_token()?))?;
            create_private(&config_file, &(config + &provider))?;
            say!("Wrote {shown_config}, and a fresh caller token to {token_file_name}.");
        }
        match &account_id {
            None => say!("In {shown_config}, check base_url and set the account's id: {}.", safe(&hint)),
            Some(id) if self.account_id.is_none() => say!("The secret is that of the account {}.", safe(id)),
            Some(_) => {}
        }
        let variable = variables.join("=… ");
        let server = listen
            .or(earlier_listen)
            .map(|address| format!(" PUBTX_SERVER={}", shell_word(&reachable(address).to_string())))
            .unwrap_or_default();
        say!(
            "\nNext:\n  export {variable}=… PUBTX_TOKEN_FILE={token_file_name}{server}\n  pubtx serve --config {shown_config} &"
        );
        let outlines = profile.outlines();
        // The plainest operation makes the best first try.
        if let Some(outline) =
            outlines.iter().filter(|outline| outline.example.is_some()).min_by_key(|outline| {
                (
                    outline.files.len(),
                    outline.has_unique_name,
                    outline.params.len(),
                    outline.name.contains('_'),
                )
            })
        {
            say!("  {}", example_command(name, outline));
        }
        Ok(Exit::Done)
    }

    /// The profile, and how a config names it.
    fn load_profile(&self) -> anyhow::Result<(Profile, String)> {
        let name = &self.profile;
        let (_, profile) = profiles::load_named(name)?;
        if !name.ends_with(".toml") {
            return Ok((profile, format!("{} # `pubtx profiles show {name}` prints it", quoted(name))));
        }
        let path = fs::canonicalize(name)?;
        // A config's paths start at its folder.
        let folder = fs::canonicalize(&self.dir).ok();
        let within = folder.and_then(|folder| path.strip_prefix(folder).ok());
        Ok((profile, quoted(&within.unwrap_or(&path).to_string_lossy())))
    }
}

const UNKNOWN: &str = "CHANGE-ME";

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The account's lines for its secret, and the variables that they name.
fn secret_entries(name: &str, profile: &Profile) -> (String, Vec<String>) {
    let variable = |part: &str| {
        let lead = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
        format!("{lead}{name}_{part}").to_uppercase().replace('-', "_")
    };
    let parts = profile.secret_names();
    if parts.is_empty() {
        return (format!("secret = {{ env = \"{}\" }}", variable("secret")), vec![variable("secret")]);
    }
    let entries = parts.iter().map(|part| format!("secrets.{part} = {{ env = \"{}\" }}", variable(part)));
    (Vec::from_iter(entries).join("\n"), parts.iter().map(|part| variable(part)).collect())
}

/// `None` unless the variable is set, and the provider says whose it is.
async fn ask_for_id(profile: &Profile, base_url: &str, variable: &str) -> Option<String> {
    let secret = std::env::var(variable).ok().filter(|secret| !secret.trim().is_empty())?;
    let provider = Provider::new(profile.clone(), base_url, &Connection::default()).ok()?;
    let adapter = HttpAdapter::new(provider, "", Some(Secret::fixed(secret.trim()))).ok()?;
    let answer = adapter.whoami(&Unmetered).await;
    answer
        .inspect_err(|miss| remark!("The provider did not say whose {variable} is: {}", safe(&miss.detail)))
        .ok()?
}

/// The config's text, in which the caller that `init` made may use the new provider too.
fn with_room_for(name: &str, path: &Path) -> anyhow::Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let config = text.parse::<toml_edit::DocumentMut>();
    let mut config = config.ok().with_context(|| {
        format!("{} exists already, and is not TOML; `pubtx check` says why", path.display())
    })?;
    let providers = config.get("providers");
    ensure!(
        providers.and_then(|providers| providers.get(name)).is_none(),
        "{} exists already and has a provider {name}, and init overwrites nothing; pass --name for another",
        path.display()
    );
    ensure!(
        providers.is_none_or(toml_edit::Item::is_table),
        "{} has its providers inline; add this one by hand",
        path.display()
    );
    let pattern = format!("{name}/*");
    let has_admin = config.get("callers").and_then(|callers| callers.get("admin")?.get("accounts")).is_some();
    match has_admin.then(|| config["callers"]["admin"]["accounts"].as_array_mut()).flatten() {
        Some(accounts) => accounts.push(pattern),
        None => remark!("Add {pattern:?} to the accounts of each caller that may use it."),
    }
    Ok(config.to_string())
}

/// In one step, so that a full disk or a running server never meets half a config.
fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || {
        let path = fs::canonicalize(path)?;
        let mut next = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        next.write_all(text.as_bytes())?;
        next.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
        next.persist(path).map(drop).map_err(std::io::Error::from)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// What a client on the same machine connects to.
fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}

fn create_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written =
        options.write(true).create_new(true).open(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot create {}", path.display()))
}

fn example_command(provider: &str, outline: &Outline) -> String {
    let example = outline.example.clone().unwrap_or_default();
    let params: String = example
        .params
        .iter()
        .map(|(name, value)| {
            format!(" --param {}", shell_word(&format!("{name}={}", value.replace("$NAME", "hello"))))
        })
        .collect();
    let payload = shell_word(&example.payload.replace("$NAME", "hello").replace("$TEXT", "Hello from pubtx"));
    let files: String = outline
        .files
        .iter()
        .map(|name| format!(" --file {}", shell_word(&format!("{name}=hello.txt"))))
        .collect();
    format!(
        "pubtx publish {provider}/main {} --intent hello-1{params}{files} --payload {payload}",
        outline.name
    )
}
