//! A ledger as the one file of a commit with no parent, under a ref of its own.
//!
//! Each read and write has an empty repository of its own, so nothing is added to the user's, and none of its hooks run.
//! Only the settings that reach and sign in to a remote are taken from it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::RemoteError;
use super::shelf::{MAX_STORED_BYTES, Shelf, Version};

const REF: &str = "refs/pubtx/ledger";
const FILE: &str = "ledger";
const REMOTE: &str = "pubtx-ledger";
const PATIENCE: Duration = Duration::from_secs(120);
const BORROWED_SETTINGS: [&str; 6] =
    ["http.", "credential.", "url.", "protocol.", "core.sshcommand", "core.askpass"];
/// Set where pubtx runs in a hook. They would lead git back to the user's repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
];

pub(super) struct Git {
    url: String,
    folder: PathBuf,
    scratch: PathBuf,
    settings: Vec<(String, String)>,
}

/// What it printed, or what it said as it failed.
async fn run(mut git: Command, input: &[u8]) -> Result<Vec<u8>, String> {
    git.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| format!("the program `git` cannot be run: {error}"))?;
    let stdin = child.stdin.take();
    let feed = async move {
        if let Some(mut stdin) = stdin {
            // If git stops reading, its own message says why.
            let _ = stdin.write_all(input).await;
        }
    };
    let ended =
        tokio::time::timeout(PATIENCE, async { tokio::join!(feed, child.wait_with_output()).1 }).await;
    let output = ended.or(Err("git did not answer in time"))?.map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Vec::from_iter(String::from_utf8_lossy(&output.stderr).split_whitespace().map(without_credentials))
        .join(" "))
}

/// git can quote a URL with its token, as when the token stands in the user's place.
fn without_credentials(word: &str) -> String {
    match word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => word.to_owned(),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

impl Git {
    /// `remote` is a URL, a path, or the name of a remote of the repository that `folder` is in.
    pub async fn find(remote: &str, folder: &Path, scratch: &Path) -> Result<Self, RemoteError> {
        let mut list = Command::new("git");
        list.current_dir(folder).args(["config", "--local", "--includes", "--null", "--list"]);
        let listed = run(list, b"").await.map(|listed| text(&listed));
        let entries = listed.iter().flat_map(|listed| listed.split('\0'));
        let mut settings: Vec<(String, String)> = entries
            .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")))
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        let of_remote =
            |key: &str| settings.iter().find(|(name, _)| *name == format!("remote.{remote}.{key}"));
        let url = match of_remote("pushurl").or(of_remote("url")) {
            Some((_, url)) => url.clone(),
            None if remote.contains([':', '/']) || folder.join(remote).is_dir() => remote.to_owned(),
            None => {
                let cause = listed.err().unwrap_or("the config's repository has none of that name".into());
                return Err(RemoteError::Unreadable(format!("there is no git remote {remote:?}: {cause}")));
            }
        };
        settings.retain(|(key, _)| BORROWED_SETTINGS.iter().any(|start| key.starts_with(start)));
        Ok(Self { url, folder: folder.to_owned(), scratch: scratch.to_owned(), settings })
    }

    async fn empty_repository(&self) -> Result<TempDir, String> {
        let repository = tempfile::tempdir_in(&self.scratch).map_err(|error| error.to_string())?;
        self.git(&repository, &["init", "--quiet", "--bare", "--template="], b"").await?;
        Ok(repository)
    }

    async fn git(&self, repository: &TempDir, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
        let mut git = Command::new("git");
        git.current_dir(&self.folder).env("GIT_DIR", repository.path()).args(arguments);
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        // They go in the environment, after any that are there, since other users can read a command line.
        let url = format!("remote.{REMOTE}.url");
        let own = [
            (url.as_str(), self.url.as_str()),
            ("core.compression", "0"),
            ("maintenance.auto", "false"),
            ("gc.auto", "0"),
        ];
        let mut count =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0_u32);
        for (key, value) in self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(own)
        {
            git.env(format!("GIT_CONFIG_KEY_{count}"), key).env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        git.env("GIT_CONFIG_COUNT", count.to_string());
        run(git, input).await
    }
}

#[async_trait]
impl Shelf for Git {
    async fn read(&self) -> Result<Option<(Version, Bytes)>, RemoteError> {
        let repository = self.empty_repository().await.map_err(RemoteError::Unreadable)?;
        let git = async |arguments: &[&str], input: &str| {
            self.git(&repository, arguments, input.as_bytes()).await.map_err(RemoteError::Unreadable)
        };
        // With a pattern, a ref that is not there is no error, and so is told from a remote that is out of reach.
        git(
            &[
                "fetch",
                "--quiet",
                "--no-tags",
                "--no-recurse-submodules",
                REMOTE,
                "+refs/pubtx/*:refs/pubtx/*",
            ],
            "",
        )
        .await?;
        let objects = text(&git(&["cat-file", "--batch-check"], &format!("{REF}\n{REF}:{FILE}\n")).await?);
        let (version, blob, size) = match Vec::from_iter(objects.split_whitespace())[..] {
            [REF, "missing", ..] => return Ok(None),
            [version, "commit", _, blob, "blob", size] => (version, blob, size),
            _ => return Err(RemoteError::NotALedger),
        };
        if size.parse().is_ok_and(|size: u64| size > MAX_STORED_BYTES) {
            return Err(RemoteError::TooLarge);
        }
        Ok(Some((Version(version.to_owned()), git(&["cat-file", "blob", blob], "").await?.into())))
    }

    async fn replace(&self, expected: Option<&Version>, image: Bytes) -> Result<Version, RemoteError> {
        let push = async {
            let repository = self.empty_repository().await?;
            let commit = format!(
                "commit {REF}\nmark :1\ncommitter pubtx <pubtx@localhost> now\ndata <<END\nThe pubtx ledger\nEND\n\
                 M 100644 inline {FILE}\ndata {}\n",
                image.len()
            );
            let stream = [commit.as_bytes(), &image, b"\n\nget-mark :1\n"].concat();
            let version = text(
                &self.git(&repository, &["fast-import", "--quiet", "--date-format=now"], &stream).await?,
            );
            let only_at = format!("--force-with-lease={REF}:{}", expected.map_or("", |version| &version.0));
            let options =
                ["--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
            let refs = format!("{REF}:{REF}");
            self.git(&repository, &[&["push"], &options[..], &[&only_at, REMOTE, &refs]].concat(), b"")
                .await?;
            Ok(Version(version))
        };
        push.await.map_err(RemoteError::Unwritable)
    }
}
