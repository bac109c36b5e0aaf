//! A signature of a request's body, under a key that the provider shares.

use data_encoding::{BASE64, BASE64_NOPAD, HEXLOWER, HEXLOWER_PERMISSIVE};
use ring::hmac::{self, Key};
use url::Position;

use super::Problem;
use crate::profile::auth::{Encoding, Hmac, HmacAlgorithm};
use crate::request::Request;

pub(super) fn key_bytes(encoding: Encoding, text: &str) -> Result<Vec<u8>, Problem> {
    Ok(match encoding {
        Encoding::Text => text.into(),
        Encoding::Hex => HEXLOWER_PERMISSIVE.decode(text.as_bytes()).or(Err("has a key that is not hex"))?,
        Encoding::Base64 => {
            let letters = text.trim_start_matches("whsec_").trim_end_matches('=');
            BASE64_NOPAD.decode(letters.as_bytes()).or(Err("has a key that is not base64"))?
        }
    })
}

pub(super) fn key(written: &Hmac, text: &str) -> Result<Key, Problem> {
    let algorithm = match written.algorithm {
        HmacAlgorithm::Sha256 => hmac::HMAC_SHA256,
        HmacAlgorithm::Sha512 => hmac::HMAC_SHA512,
    };
    Ok(Key::new(algorithm, &key_bytes(written.key_encoding, text)?))
}

/// What a message can have of the request, by placeholder.
pub(super) fn parts_of(request: &Request) -> impl Iterator<Item = (String, String)> {
    let headers = request
        .headers
        .iter()
        .filter_map(|(name, value)| Some((format!("header.{name}"), value.to_str().ok()?.to_owned())));
    headers.chain([
        ("body".into(), request.shown_body()),
        ("method".into(), request.endpoint.method.to_string()),
        ("path".into(), request.url[Position::BeforePath..].to_owned()),
    ])
}

pub(super) fn sign(written: &Hmac, key: &Key, message: &str) -> String {
    let letters = if written.encoding == Encoding::Hex { HEXLOWER } else { BASE64 };
    letters.encode(hmac::sign(key, message.as_bytes()).as_ref())
}
