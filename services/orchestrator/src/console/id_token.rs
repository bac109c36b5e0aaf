//! Checking an OpenID Connect ID token against the keys that its issuer publishes.
//!
//! The crate `openidconnect` would do this too, but brings a second stack of cryptography and a second date library.

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk};
use jsonwebtoken::{DecodingKey, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(super) type Claims = Map<String, Value>;

#[derive(Deserialize)]
pub(super) struct Keys {
    /// Each is parsed alone, so that one of an unknown type does not spoil the rest.
    keys: Vec<Value>,
}

pub(super) fn verify(token: &str, keys: Keys, issuer: &str, client_id: &str) -> anyhow::Result<Claims> {
    let header = jsonwebtoken::decode_header(token)?;
    let mut validation = Validation::new(header.alg);
    validation.set_audience(&[client_id]);
    validation.set_issuer(&[issuer]);
    validation.set_required_spec_claims(&["exp", "aud", "iss", "sub"]);
    // A symmetric key is no candidate: since it is published, anyone could have signed with it.
    let is_candidate = |key: &Jwk| {
        !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
            && (header.kid.is_none() || key.common.key_id == header.kid)
    };
    let mut published = keys.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
    let key = published.find(is_candidate).context("no published key signed it")?;
    let claims: Claims = jsonwebtoken::decode(token, &DecodingKey::from_jwk(&key)?, &validation)?.claims;
    // A token that was issued to another client, or is also for one, could be replayed by that client.
    let mut audiences = claims.get("aud").and_then(Value::as_array).into_iter().flatten();
    ensure!(audiences.all(|audience| audience == client_id), "it is also for another client");
    ensure!(claims.get("azp").is_none_or(|party| party == client_id), "it was issued to another client");
    Ok(claims)
}
