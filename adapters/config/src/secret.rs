//! Secrets, from the environment or from files that may be rotated.

use std::collections::BTreeMap;
use std::env::VarError;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

/// A file is read again when its value is used and is older than this.
const FILE_FRESHNESS: Duration = Duration::from_secs(1);

/// `{ env = "NAME" }` or `{ file = "path" }`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
}

impl TryFrom<toml::Value> for SecretSource {
    type Error = &'static str;

    /// By hand, because serde's own message would quote a secret that was typed in place.
    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let only = value.as_table().filter(|table| table.len() == 1).and_then(|table| table.iter().next());
        match only.map(|(key, value)| (key.as_str(), value.as_str())) {
            Some(("env", Some(name))) => Ok(Self::Env(name.to_owned())),
            Some(("file", Some(path))) => Ok(Self::File(path.into())),
            _ => Err("a secret is not written in the config; use { env = \"NAME\" } or { file = \"path\" }"),
        }
    }
}

type Check = Box<dyn Fn(&str) -> Result<(), String> + Send + Sync>;

pub struct Secret {
    file: Option<PathBuf>,
    latest: Mutex<Reading>,
    /// What a new value has to pass.
    check: Option<Check>,
    /// Its last good value does not outlive its file.
    is_revocable: bool,
    /// Empty unless it is made of several secrets. Its value is then a JSON object of theirs.
    parts: BTreeMap<String, Secret>,
}

struct Reading {
    value: Arc<SecretString>,
    at: Instant,
    /// Why the file's content is not the value.
    problem: Option<String>,
    /// There is no good value to fall back on, so `value` is not used.
    is_missing: bool,
}

impl Secret {
    fn of(value: Arc<SecretString>, file: Option<PathBuf>) -> Self {
        Self {
            file,
            latest: Mutex::new(Reading { value, at: Instant::now(), problem: None, is_missing: false }),
            check: None,
            is_revocable: false,
            parts: BTreeMap::new(),
        }
    }

    pub fn fixed(value: &str) -> Self {
        Self::of(Arc::new(value.into()), None)
    }

    /// One secret whose value is a JSON object of these, the same form in which a stored account gives several.
    pub fn several(parts: BTreeMap<String, Self>) -> Self {
        Self { parts, ..Self::fixed("") }
    }

    fn joined(&self) -> Result<Arc<SecretString>, String> {
        let parts =
            self.parts.iter().map(|(name, part)| Ok((name.clone(), part.current()?.expose_secret().into())));
        let text = serde_json::Value::Object(parts.collect::<Result<_, String>>()?).to_string();
        Ok(Arc::new(text.into()))
    }

    /// One that could not be loaded. If it has a file, that is read again as usual.
    pub fn missing(problem: String, file: Option<PathBuf>) -> Self {
        let reading = Reading {
            value: Arc::new("".into()),
            at: Instant::now(),
            problem: Some(problem),
            is_missing: true,
        };
        Self { file, latest: Mutex::new(reading), ..Self::fixed("") }
    }

    /// A relative path is taken from `folder`.
    pub fn load(source: &SecretSource, folder: &Path) -> Result<Self, String> {
        match source {
            SecretSource::Env(name) => {
                // The error's own text would show the value.
                let value = std::env::var(name).map_err(|error| match error {
                    VarError::NotPresent => format!("the environment variable {name} is not set"),
                    VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8"),
                })?;
                Ok(Self::fixed(
                    as_pasted(&value)
                        .map_err(|problem| format!("the environment variable {name} {problem}"))?,
                ))
            }
            SecretSource::File(path) => {
                let path = folder.join(path);
                Ok(Self::of(read_file(&path, None)?, Some(path)))
            }
        }
    }

    /// A later value of its file is taken only if it passes `check`.
    pub fn checked_by(self, check: impl Fn(&str) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self { check: Some(Box::new(check)), ..self }
    }

    /// For a secret that lets others in: deleting or emptying its file has to shut them out.
    pub fn revocable(self) -> Self {
        Self { is_revocable: true, ..self }
    }

    /// A file that is missing, empty or malformed, as during a rotation, keeps its last good value, unless it is
    /// [revocable](Self::revocable).
    pub fn current(&self) -> Result<Arc<SecretString>, String> {
        if !self.parts.is_empty() {
            return self.joined();
        }
        let mut latest = self.latest.lock();
        if let Some(path) = &self.file
            && latest.at.elapsed() > FILE_FRESHNESS
        {
            let problem = read_file(path, self.check.as_ref()).map(|value| latest.value = value).err();
            latest.is_missing = problem.is_some() && (latest.is_missing || self.is_revocable);
            if let Some(problem) = problem.as_ref().filter(|_| problem != latest.problem) {
                let effect =
                    if latest.is_missing { "it cannot be used" } else { "its last good value stays in use" };
                tracing::warn!("{problem}; {effect} until an operator mends it");
            }
            latest.at = Instant::now();
            latest.problem = problem;
        }
        if latest.is_missing {
            Err(latest.problem.clone().unwrap_or_default())
        } else {
            Ok(latest.value.clone())
        }
    }

    /// What was wrong with the file when it was last used, unless that has been mended.
    pub fn problem(&self) -> Option<String> {
        if !self.parts.is_empty() {
            return self.parts.values().find_map(Self::problem);
        }
        self.latest.lock().problem.as_ref()?;
        let _ = self.current();
        self.latest.lock().problem.clone()
    }
}

fn read_file(path: &Path, check: Option<&Check>) -> Result<Arc<SecretString>, String> {
    let problem = |problem: &dyn std::fmt::Display| format!("the secret file {} {problem}", path.display());
    let text = crate::read_text(path).map_err(|error| problem(&format_args!("cannot be read: {error}")))?;
    let value = as_pasted(&text).map_err(|cause| problem(&cause))?;
    check.map_or(Ok(()), |check| check(value)).map_err(|cause| problem(&cause))?;
    Ok(Arc::new(value.into()))
}

/// The secret in a text as people paste it, or what is wrong with that. It is one line, unless it is PEM or JSON.
pub fn as_pasted(text: &str) -> Result<&str, String> {
    // These come along when a secret is copied from a web page or a chat, and no editor shows them.
    let is_invisible = |letter: &char| matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
    let value = text.trim();
    let is_document = value.starts_with('{') || value.lines().any(|line| line.starts_with("-----BEGIN "));
    let is_stray = |letter: char| letter.is_control() && !(is_document && letter.is_ascii_whitespace());
    match value.chars().find(is_invisible) {
        _ if value.is_empty() => Err("is empty".into()),
        _ if value.contains(is_stray) => {
            Err("holds more than one line; it must hold the secret alone".into())
        }
        Some(letter) => Err(format!("holds the invisible character U+{:04X}", u32::from(letter))),
        None => Ok(value),
    }
}
