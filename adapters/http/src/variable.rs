//! What a placeholder can stand for.

use std::borrow::Cow;
use std::collections::BTreeMap;

use data_encoding::{BASE64, HEXLOWER};
use percent_encoding::percent_decode_str;
use pubtx_contract::{File, Invalid, Json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    Param(String),
    Key,
    Account,
    Secret,
    Handle,
    /// The resource id, or one part of a composite one.
    Id(Option<usize>),
    /// A pointer into the payload.
    Payload(String),
    /// A pointer into what read-back has read so far.
    Read(String),
    /// Of the file that the operation knows by this name.
    File(String, FileFact),
    /// JSON's, which TOML cannot write.
    Null,
    /// Known only while a request is signed: one of several secrets, a token or a part of the request.
    Signing(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFact {
    Name,
    MediaType,
    Size,
    Sha256,
    Sha256Base64,
}

/// What placeholders stand for.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub params: &'a BTreeMap<String, String>,
    pub key: &'a str,
    pub account: &'a str,
    pub payload: &'a Json,
    pub secret: &'a str,
    /// The resource id or the handle.
    pub id: &'a str,
    pub read: &'a Json,
    pub files: &'a BTreeMap<String, File>,
    pub signing: &'a BTreeMap<String, String>,
}

impl Values<'_> {
    pub const NONE: Values<'static> = Values {
        params: &BTreeMap::new(),
        key: "",
        account: "",
        payload: &Json::Null,
        secret: "",
        id: "",
        read: &Json::Null,
        files: &BTreeMap::new(),
        signing: &BTreeMap::new(),
    };
}

impl Variable {
    pub fn parse(name: &str) -> Result<Self, String> {
        let known = match name.split_once('.').unwrap_or((name, "")) {
            ("key", "") => Some(Self::Key),
            ("account", "") => Some(Self::Account),
            ("secret", "") => Some(Self::Secret),
            ("handle", "") => Some(Self::Handle),
            ("null", "") => Some(Self::Null),
            ("payload", "") => Some(Self::Payload(String::new())),
            ("jwt" | "token" | "signature" | "timestamp" | "body" | "method" | "path", "") => {
                Some(Self::Signing(name.to_owned()))
            }
            ("secret", _) => Some(Self::Signing(name.to_owned())),
            ("header", header) if !header.is_empty() => Some(Self::Signing(name.to_lowercase())),
            ("id", "") => Some(Self::Id(None)),
            ("id", part) => part.parse().ok().map(|part| Self::Id(Some(part))),
            ("params", param) if !param.is_empty() => Some(Self::Param(param.to_owned())),
            ("payload", pointer) if pointer.starts_with('/') => Some(Self::Payload(pointer.to_owned())),
            ("read", pointer) if pointer.starts_with('/') => Some(Self::Read(pointer.to_owned())),
            ("file", rest) => rest.rsplit_once('.').and_then(|(file, fact)| {
                let facts = [
                    ("name", FileFact::Name),
                    ("media_type", FileFact::MediaType),
                    ("size", FileFact::Size),
                    ("sha256", FileFact::Sha256),
                    ("sha256_base64", FileFact::Sha256Base64),
                ];
                Some(Self::File(file.to_owned(), facts.into_iter().find(|(name, _)| *name == fact)?.1))
            }),
            _ => None,
        };
        known.ok_or_else(|| {
            format!("{{{name}}} is not a placeholder; use {{params.NAME}}, {{payload./POINTER}}, {{file.NAME.name}}, {{key}}, {{account}} or {{id}}")
        })
    }

    /// Blames the request field that its value comes from.
    pub fn invalid(&self, problem: &str) -> Invalid {
        let within = |field, pointer: &String| Invalid {
            pointer: Some(pointer.clone()),
            ..Invalid::new(field, problem)
        };
        match self {
            Self::Param(name) => Invalid::new(format!("params.{name}"), problem),
            Self::Payload(pointer) => within("payload", pointer),
            Self::Read(pointer) => within("the resource", pointer),
            Self::File(name, _) => Invalid::new(format!("files.{name}"), problem),
            Self::Id(_) | Self::Handle => Invalid::new("provider_resource_id", problem),
            Self::Key | Self::Account | Self::Secret | Self::Null | Self::Signing(_) => {
                Invalid::new("target_account", problem)
            }
        }
    }

    pub fn payload_pointer(&self) -> Option<&str> {
        if let Self::Payload(pointer) = self { Some(pointer) } else { None }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self, Self::Secret | Self::Signing(_))
    }

    /// Whether filling it in shows part of the payload.
    pub fn is_content(&self) -> bool {
        matches!(self, Self::Payload(_) | Self::Read(_) | Self::File(..))
    }

    /// Whether it has a value before there is a resource.
    pub fn is_known_early(&self) -> bool {
        !matches!(self, Self::Id(_) | Self::Handle | Self::Read(_))
    }

    /// `None` for a placeholder that is always text. Otherwise its JSON value, or `Some(None)` if that is missing.
    pub fn json<'a>(&self, values: &Values<'a>) -> Option<Option<&'a Json>> {
        match self {
            Self::Payload(pointer) => Some(values.payload.at(pointer)),
            Self::Read(pointer) => Some(values.read.at(pointer)),
            Self::Null => Some(Some(&Json::Null)),
            _ => None,
        }
    }

    pub fn value<'a>(&self, values: &Values<'a>) -> Result<Cow<'a, str>, Invalid> {
        let value = match self {
            Self::Param(name) => values.params.get(name).map(String::as_str),
            Self::Key => Some(values.key),
            Self::Account => Some(values.account),
            Self::Secret => Some(values.secret),
            Self::Null => None,
            Self::Signing(name) => values.signing.get(name).map(String::as_str),
            Self::Id(None) | Self::Handle => Some(values.id),
            Self::Id(Some(part)) => {
                let part =
                    values.id.split(':').nth(*part).ok_or_else(|| self.invalid("has too few parts"))?;
                return Ok(percent_decode_str(part).decode_utf8_lossy());
            }
            Self::Payload(pointer) => values.payload.at(pointer).and_then(Json::scalar),
            Self::Read(pointer) => values.read.at(pointer).and_then(Json::scalar),
            Self::File(name, fact) => {
                let file = values.files.get(name).ok_or_else(|| self.invalid("is required"))?;
                Some(match fact {
                    FileFact::Name => &*file.name,
                    FileFact::MediaType => &file.media_type,
                    FileFact::Sha256 => file.hex_digest(),
                    FileFact::Sha256Base64 => return Ok(digest_in_base64(file).into()),
                    FileFact::Size => return Ok(file.size.to_string().into()),
                })
            }
        };
        value.map(Cow::from).ok_or_else(|| self.invalid("is required"))
    }
}

pub(crate) fn digest_in_base64(file: &File) -> String {
    BASE64.encode(&HEXLOWER.decode(file.hex_digest().as_bytes()).unwrap_or_default())
}
