//! A JWT that an account signs itself.

use std::time::SystemTime;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use pubtx_contract::{Json, Span, Time};

use super::Problem;
use super::hmac::key_bytes;
use crate::body::Missing;
use crate::profile::auth::{Jwt, JwtAlgorithm};
use crate::template::Values;

/// A provider whose clock is behind refuses a token from its future.
const MAX_BACKDATING: Span = Span::minutes(1);
const NOT_A_KEY: &str = "has a secret that is not a private key in PEM for the profile's algorithm";

pub(super) fn key(written: &Jwt, text: &str) -> Result<EncodingKey, Problem> {
    Ok(match written.algorithm {
        JwtAlgorithm::Hs256 => EncodingKey::from_secret(&key_bytes(written.key_encoding, text)?),
        JwtAlgorithm::Rs256 => EncodingKey::from_rsa_pem(text.as_bytes()).or(Err(NOT_A_KEY))?,
        JwtAlgorithm::Es256 => EncodingKey::from_ec_pem(text.as_bytes()).or(Err(NOT_A_KEY))?,
    })
}

pub(super) fn mint(written: &Jwt, key: &EncodingKey, values: &Values<'_>) -> Result<String, Problem> {
    let unfit =
        |invalid: pubtx_contract::Invalid| format!("has a value for the JWT that {}", invalid.problem);
    let mut claims = written.claims.fill(values, Missing::Refused).map_err(unfit)?;
    let issued = Time::from(SystemTime::now()) - MAX_BACKDATING.min(written.life / 5);
    for (claim, time) in [("/iat", issued), ("/exp", issued + written.life)] {
        if let Some(slot) = claims.slot(claim) {
            *slot = Json::Number((time.as_millis() / 1000).to_string());
        }
    }
    let algorithm = match written.algorithm {
        JwtAlgorithm::Hs256 => Algorithm::HS256,
        JwtAlgorithm::Rs256 => Algorithm::RS256,
        JwtAlgorithm::Es256 => Algorithm::ES256,
    };
    let kid = written.key_id.as_ref().map(|id| id.text(values)).transpose().map_err(unfit)?;
    Ok(jsonwebtoken::encode(&Header { kid, ..Header::new(algorithm) }, &claims, key).or(Err(NOT_A_KEY))?)
}
