//! Where the ledger is. No message here quotes the URL, as it may hold a password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use sea_orm::sqlx::postgres::PgConnectOptions;
use url::Url;

use crate::remote::{Address, Place};

const MODE_PARAMETERS: [&str; 2] = ["sslmode", "ssl-mode"];

const FILE_PARAMETERS: [&str; 7] =
    ["sslrootcert", "ssl-root-cert", "ssl-ca", "sslcert", "ssl-cert", "sslkey", "ssl-key"];
/// With those above, all that the driver knows. It would log any other along with its value.
const OTHER_PARAMETERS: [&str; 9] = [
    "statement-cache-capacity",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

#[derive(Clone, PartialEq, Eq)]
pub struct Location(pub(crate) Backend);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Backend {
    Sqlite(PathBuf),
    Postgres(String),
    Remote(Place),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LocationError {
    #[error(
        "must be like \"sqlite://pubtx.db\", \"postgres://user@host/database\", \"git:origin\" or \"s3://bucket/key\""
    )]
    Scheme,
    #[error("needs a remote's name or URL after `git:`, as in \"git:origin\"")]
    NoRemote,
    #[error("needs a bucket and a key, as in \"s3://bucket/pubtx/ledger\"")]
    NoKey,
    #[error("needs a temporary folder for its working copy, and none can be made")]
    NoFolder,
    #[error("a SQLite ledger is a file with no options, as in \"sqlite://pubtx.db\"")]
    NotAFile,
    #[error("is not a URL; percent-encode any /, ?, # or @ in its password")]
    NotAUrl,
    #[error(
        "has a parameter for TLS that the driver does not know; those are sslmode, sslrootcert, sslcert and sslkey"
    )]
    TlsParameter,
    #[error(
        "has a parameter with an unfit value; sslmode is verify-full, verify-ca, require, prefer, allow or disable"
    )]
    Value,
}

impl Location {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Backend::Sqlite(path.into()))
    }

    /// Relative paths start from `folder`. What is ignored is added to `warnings`.
    pub fn parse(url: &str, folder: &Path, warnings: &mut Vec<String>) -> Result<Self, LocationError> {
        match url.trim().split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                postgres(url.trim(), folder, warnings).map(Backend::Postgres).map(Self)
            }
            Some(("sqlite", path)) => {
                let path = path.strip_prefix("//").unwrap_or(path).trim_end_matches("?mode=rwc");
                if path.is_empty() || path.contains('?') || path.contains(":memory:") {
                    return Err(LocationError::NotAFile);
                }
                Ok(Self::file(folder.join(path)))
            }
            Some(("git", remote)) => {
                // git's own protocol has this scheme too.
                let remote = if remote.starts_with("//") { url.trim() } else { remote.trim() };
                if remote.is_empty() {
                    return Err(LocationError::NoRemote);
                }
                Self::remote(Address::Git { remote: remote.to_owned(), folder: Path::new(".").join(folder) })
            }
            Some(("s3", place)) => {
                let has_both = |place: &&str| {
                    place.trim_end_matches('/').split_once('/').is_some_and(|(bucket, _)| !bucket.is_empty())
                };
                let place = place.strip_prefix("//").filter(has_both).ok_or(LocationError::NoKey)?;
                Self::remote(Address::Bucket(place.to_owned()))
            }
            _ => Err(LocationError::Scheme),
        }
    }

    fn remote(address: Address) -> Result<Self, LocationError> {
        Place::new(address).map(Backend::Remote).map(Self).or(Err(LocationError::NoFolder))
    }

    /// For a remote ledger: a folder that lasts as long as this process uses it.
    pub fn scratch_folder(&self) -> Option<&Path> {
        if let Backend::Remote(place) = &self.0 { Some(place.folder()) } else { None }
    }

    /// The host, port, database and session options of a PostgreSQL, however its URL is spelled.
    pub fn postgres_place(&self) -> Option<(String, u16, String, String)> {
        let Backend::Postgres(url) = &self.0 else { return None };
        let options: PgConnectOptions = url.parse().ok()?;
        let host = if is_local(&options) && options.get_socket().is_none() {
            String::new()
        } else {
            options.get_host().to_lowercase()
        };
        let host = options.get_socket().map_or(host, |socket| socket.display().to_string());
        let database = options.get_database().unwrap_or(options.get_username()).to_owned();
        Some((host, options.get_port(), database, options.get_options().unwrap_or_default().to_owned()))
    }

    /// `None` unless it is a local file.
    pub fn as_file(&self) -> Option<&Path> {
        if let Backend::Sqlite(path) = &self.0 { Some(path) } else { None }
    }
}

fn postgres(url: &str, folder: &Path, warnings: &mut Vec<String>) -> Result<String, LocationError> {
    let mut url = Url::parse(url).or(Err(LocationError::NotAUrl))?;
    let mut kept = Vec::new();
    for (name, value) in url.query_pairs().into_owned() {
        if FILE_PARAMETERS.contains(&&*name) {
            kept.push((name, folder.join(value).to_string_lossy().into_owned()));
        } else if MODE_PARAMETERS.contains(&&*name)
            || OTHER_PARAMETERS.contains(&&*name)
            || name.starts_with("options[")
        {
            kept.push((name, value));
        } else if is_about_tls(&name) {
            return Err(LocationError::TlsParameter);
        } else {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
            let named = if is_plain { format!("the parameter {name}") } else { "a parameter".into() };
            warnings
                .push(format!("the ledger's URL has {named}, which the driver does not know; it is ignored"));
        }
    }
    // The driver's own default takes any certificate, or none.
    let has_mode = kept.iter().any(|(name, _)| MODE_PARAMETERS.contains(&&**name))
        || std::env::var_os("PGSSLMODE").is_some();
    url.set_query(None);
    if !kept.is_empty() {
        url.query_pairs_mut().extend_pairs(kept);
    }
    let options: PgConnectOptions = url.as_str().parse().or(Err(LocationError::Value))?;
    if !has_mode && !is_local(&options) {
        url.query_pairs_mut().append_pair("sslmode", "verify-full");
    }
    Ok(url.into())
}

/// To ignore such a parameter could leave the connection less protected than was asked.
fn is_about_tls(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains("ssl") || name.contains("tls") || strsim::damerau_levenshtein(&name, "sslmode") <= 2
}

fn is_local(options: &PgConnectOptions) -> bool {
    let host = options.get_host().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    is_loopback || host.starts_with('/') || options.get_socket().is_some()
}

#[cfg(test)]
mod tests {
    use super::{LocationError, postgres};

    #[test]
    fn off_loopback_the_certificate_is_checked_and_no_typo_turns_that_off() {
        let is_checked = |rest: &str| {
            let url = postgres(&format!("postgres://{rest}"), "".as_ref(), &mut Vec::new())?;
            Ok(url.contains("sslmode=verify-full"))
        };
        for (rest, expected) in [
            ("db.example/ledger", Ok(true)),
            ("localhost/ledger?host=db.example", Ok(true)),
            ("db.example/ledger?sslmode=disable", Ok(false)),
            ("localhost/ledger", Ok(false)),
            ("[::1]/ledger", Ok(false)),
            ("db.example/ledger?sslmode=verify_full", Err(LocationError::Value)),
            ("db.example/ledger?slmode=require", Err(LocationError::TlsParameter)),
            ("db.example/ledger?ssl=true", Err(LocationError::TlsParameter)),
        ] {
            assert_eq!(is_checked(rest), expected, "{rest}");
        }
    }
}
