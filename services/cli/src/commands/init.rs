use std::fs::{self, File};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use pubtx_http::{Outline, SetupError};

use super::profiles;
use crate::arguments::Listen;
use crate::output::{Exit, say, shell_word};

#[derive(Args)]
pub struct Init {
    /// A built-in profile; `pubtx profiles` lists them
    profile: String,
    /// The provider's address [default: the profile's usual one]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The account's id at the provider, such as a login
    #[arg(long, value_name = "ID")]
    account_id: Option<String>,
    /// The folder to write pubtx.toml and pubtx.token into
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    addresses: Listen,
}

impl Init {
    pub fn run(self) -> anyhow::Result<Exit> {
        let (name, (_, profile)) = (&self.profile, profiles::load(&self.profile)?);
        ensure!(self.base_url.as_deref().is_none_or(pubtx_http::is_base_url), SetupError::BaseUrl);
        let place = |file: &str| if self.dir == Path::new(".") { file.into() } else { self.dir.join(file) };
        let (config_file, token_file) = (place("pubtx.toml"), place("pubtx.token"));
        for file in [&config_file, &token_file] {
            ensure!(
                fs::symlink_metadata(file).is_err(),
                "{} exists already, and init overwrites nothing",
                file.display()
            );
        }
        // A JSON string is a TOML string too.
        let quoted = |text: Option<&String>| {
            serde_json::Value::from(text.map_or("CHANGE-ME", String::as_str)).to_string()
        };
        let variable = format!("{}_SECRET", name.to_uppercase());
        let parts =
            profile.secret_names().into_iter().map(|part| (part, format!("{name}_{part}").to_uppercase()));
        let (entries, variables): (Vec<_>, Vec<_>) = parts
            .map(|(part, variable)| (format!("secrets.{part} = {{ env = \"{variable}\" }}"), variable))
            .unzip();
        let (secret, variable) = if entries.is_empty() {
            (format!("secret = {{ env = \"{variable}\" }}"), variable)
        } else {
            (entries.join("\n"), variables.join("=… "))
        };
        let listen = self.addresses.listen.map(|address| address.0);
        let config = format!(
            include_str!("init_config.txt"),
            name = name,
            listen = listen.map_or("127.0.0.1:50051".into(), |address| address.to_string()),
            http_listen =
                self.addresses.http_listen.map_or("127.0.0.1:9464".into(), |address| address.0.to_string()),
            base_url = quoted(self.base_url.as_ref().or(profile.base_url.as_ref())),
            account_id = quoted(self.account_id.as_ref()),
            account_hint = profile.account_id.as_deref().unwrap_or_default(),
            secret = secret,
        );
        fs::create_dir_all(&self.dir).with_context(|| format!("cannot create {}", self.dir.display()))?;
        create_private(&token_file, &format!("{}\n", pubtx_orchestrator::random_token()?))?;
        create_private(&config_file, &config)?;

        let [config_file, token_file] =
            [config_file, token_file].map(|file| shell_word(&file.to_string_lossy()));
        say!("Wrote {config_file}, and a fresh caller token to {token_file}.");
        if self.account_id.is_none() {
            say!(
                "In {config_file}, check base_url and set the account's id: {}.",
                profile.account_id.as_deref().unwrap_or_default()
            );
        }
        let server = listen
            .map(|address| format!(" PUBTX_SERVER={}", shell_word(&reachable(address).to_string())))
            .unwrap_or_default();
        say!(
            "\nNext:\n  export {variable}=… PUBTX_TOKEN_FILE={token_file}{server}\n  pubtx serve --config {config_file} &"
        );
        let outlines = profile.outlines();
        // The plainest operation makes the best first try.
        if let Some(outline) = outlines
            .iter()
            .filter(|outline| outline.example.is_some())
            .min_by_key(|outline| (outline.files.len(), outline.has_unique_name, outline.params.len()))
        {
            say!("  {}", example_command(name, outline));
        }
        Ok(Exit::Done)
    }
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
