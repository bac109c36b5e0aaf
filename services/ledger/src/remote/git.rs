//! A ledger as the one file of a commit with no parent, under a ref of its own.
//!
//! Each read and write has an empty repository of its own, so nothing is added to the user's, and none of its hooks run.
//! Only the settings that reach and sign in to a remote are taken from it.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use url::Url;

use super::RemoteError;
use super::shelf::{MAX_STORED_BYTES, Shelf, Version};

const REF: &str = "refs/pubtx/ledger";
const FILE: &str = "ledger";
const REMOTE: &str = "pubtx-ledger";
const PATIENCE: Duration = Duration::from_secs(120);
const PASSWORD_HELPER: &str = r#"!answer() { printf 'password=%s\n' "$PUBTX_GIT_PASSWORD"; }; answer"#;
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
    /// Of the URL. It reaches git through a credential helper, since git would put the URL on a command line.
    password: Option<String>,
    object_format: String,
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
    Err(Vec::from_iter(text(&output.stderr).split_whitespace().filter(|word| *word != "remote:")).join(" "))
}

/// git can quote a URL with a token in it: in the user's place, in a query, or where the URL is mistyped.
fn without_secrets(message: String, url: &str) -> String {
    let user = url.rsplit_once('@').and_then(|(before, _)| Some(before.split_once("//")?.1));
    // A query with an `@` has its start taken for a user, and is then no longer found whole.
    let query = url
        .split_once('?')
        .into_iter()
        .flat_map(|(_, query)| [query, query.rsplit('@').next().unwrap_or(query)]);
    let secrets =
        user.into_iter().flat_map(|user| [user, user.rsplit(':').next().unwrap_or(user)]).chain(query);
    secrets.filter(|secret| secret.len() > 3).fold(message, |message, secret| message.replace(secret, "…"))
}

/// The URL with no password, and that password.
fn split_password(url: String) -> (String, Option<String>) {
    let Some(mut parsed) = Url::parse(&url).ok().filter(|url| url.scheme().starts_with("http")) else {
        return (url, None);
    };
    let Some(password) =
        parsed.password().map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned())
    else {
        return (url, None);
    };
    let _ = parsed.set_password(None);
    (parsed.into(), Some(password))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

impl Git {
    /// `remote` is a URL, a path, or the name of a remote of the repository that `folder` is in.
    pub async fn find(remote: &str, folder: &Path, scratch: &Path) -> Result<Self, RemoteError> {
        let ask = async |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.current_dir(folder).args(arguments);
            run(git, b"").await.map(|printed| text(&printed))
        };
        let repository = ask(&["rev-parse", "--show-object-format", "--show-cdup"]).await;
        let listed = ask(&["config", "--local", "--includes", "--null", "--list"]).await.unwrap_or_default();
        let entries = listed.split('\0');
        let mut settings: Vec<(String, String)> = entries
            .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")))
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        let of_remote =
            |key: &str| settings.iter().find(|(name, _)| *name == format!("remote.{remote}.{key}"));
        let (url, object_format, folder) = match (of_remote("pushurl").or(of_remote("url")), &repository) {
            (Some((_, url)), Ok(facts)) => {
                // A remote's relative path starts from the top of its work tree.
                let (object_format, to_the_top) = facts.split_once('\n').unwrap_or((facts, ""));
                (url.clone(), object_format, folder.join(to_the_top))
            }
            _ if remote.contains([':', '/']) || folder.join(remote).is_dir() => {
                (remote.to_owned(), "sha1", folder.to_owned())
            }
            _ => {
                let cause =
                    repository.err().unwrap_or("the config's repository has none of that name".into());
                return Err(RemoteError::Unreadable(format!("there is no git remote {remote:?}: {cause}")));
            }
        };
        let (url, password) = split_password(url);
        settings.retain(|(key, _)| BORROWED_SETTINGS.iter().any(|start| key.starts_with(start)));
        if password.is_some() {
            // The empty one drops the user's own helpers, which would be asked first, and would store the password.
            settings.extend(
                ["", PASSWORD_HELPER].map(|helper| (format!("credential.{url}.helper"), helper.to_owned())),
            );
        }
        Ok(Self {
            url,
            password,
            object_format: object_format.to_owned(),
            folder,
            scratch: scratch.to_owned(),
            settings,
        })
    }

    async fn empty_repository(&self) -> Result<TempDir, String> {
        let repository = tempfile::tempdir_in(&self.scratch).map_err(|error| error.to_string())?;
        self.git(
            &repository,
            &["init", "--quiet", "--bare", "--template=", "--object-format", &self.object_format],
            b"",
        )
        .await?;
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
        git.envs(self.password.as_ref().map(|password| ("PUBTX_GIT_PASSWORD", password)));
        run(git, input).await.map_err(|message| without_secrets(message, &self.url))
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_after_an_at_sign_in_a_query_is_hidden() {
        let url = "https://host/a?token=@hunter2";
        assert_eq!(super::without_secrets(url.into(), url), "https://…@…");
    }
}

#[cfg(test)]
mod properties {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{split_password, without_secrets};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_password_leaves_its_url_whole(scheme in "https?", password in "(?s)(.|[/?#@:%]){1,8}") {
            let url = format!("{scheme}://user:{}@host/ledger.git", utf8_percent_encode(&password, NON_ALPHANUMERIC));
            prop_assert_eq!(split_password(url), (format!("{scheme}://user@host/ledger.git"), Some(password)));
        }

        #[test]
        fn no_message_quotes_the_token_of_a_url(before in "[a-z/?#&=@:%]{0,4}", after in "[a-z/?#&=@:%]{0,4}") {
            let token = format!("{before}hunter2{after}");
            for url in [format!("https://{token}@host/a"), format!("htps://user:{token}@host/a"), format!("https://host/a?token={token}")] {
                let message = without_secrets(format!("unable to access '{url}'"), &url);
                prop_assert!(message.starts_with("unable to access") && !message.contains("hunter2"), "{}", message);
            }
        }
    }
}
