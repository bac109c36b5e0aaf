//! Runs pubtx with no server, each time in an empty folder and with no token, as a CI job does.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Output, Site, command, run};

/// A step on the board of its own name, with that as its text.
pub fn step(name: &str, provider: &str, after: &[&str]) -> String {
    format!(
        "[steps.{name}]\nto = '{provider}/alice'\noperation = 'post'\nparams.board = '{name}'\npayload.text = '{name}'\nafter = {after:?}\n"
    )
}

pub async fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.args(arguments).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    run(git).await.ends(0).trim().to_owned()
}

pub struct Runner<'a> {
    site: &'a Site,
    pub ledger: String,
    pub steps: String,
    pub variables: Vec<(String, String)>,
}

impl<'a> Runner<'a> {
    pub fn new(site: &'a Site, ledger: &str, steps: &[String]) -> Self {
        let key = ("PUBTX_KEY".into(), data_encoding::BASE64.encode(&[1; 32]));
        Self {
            site,
            ledger: ledger.into(),
            steps: format!("name = 'job'\n{}", steps.concat()),
            variables: vec![key],
        }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// It has the site's config and profiles, and `steps.toml`. Its one caller's token file is not there.
    pub fn folder(&self) -> PathBuf {
        let folder = tempfile::tempdir_in(self.site.path("")).unwrap().keep();
        for entry in std::fs::read_dir(self.site.path("")).unwrap().flatten() {
            if entry.path().extension().is_some_and(|end| end == "toml" || end == "secret" || end == "txt") {
                std::fs::copy(entry.path(), folder.join(entry.file_name())).unwrap();
            }
        }
        let mut config = self.site.config.clone();
        config["ledger"]["url"] = self.ledger.clone().into();
        config.extend(
            "secrets.keys = [{ env = 'PUBTX_KEY' }]\ncallers.job = { token.file = 'absent', accounts = ['*/*'] }"
                .parse::<toml::Table>()
                .unwrap(),
        );
        std::fs::write(folder.join("pubtx.toml"), config.to_string()).unwrap();
        std::fs::write(folder.join("steps.toml"), &self.steps).unwrap();
        folder
    }

    pub fn command(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut command = command(folder, &[arguments, &["--config", "pubtx.toml"]].concat());
        // What a killed run leaves goes with the site.
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("TMPDIR", self.site.path(""));
        command.envs(self.variables.clone());
        command
    }

    pub async fn run_in(&self, folder: &Path, arguments: &[&str]) -> Output {
        run(self.command(folder, arguments)).await
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        self.run_in(&self.folder(), arguments).await
    }

    pub async fn apply(&self) -> Output {
        self.run(&APPLY).await
    }
}

pub const APPLY: [&str; 2] = ["apply", "steps.toml"];
