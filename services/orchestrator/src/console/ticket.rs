//! The value of a session's cookie: `EXPIRY.SIGNATURE` for an operator's token, and `EXPIRY~PERSON.SIGNATURE` for a
//! person.

use data_encoding::BASE64URL_NOPAD;
use pubtx_contract::Time;
use serde::{Deserialize, Serialize};

use super::session::{is_same, sign};

/// What a cookie says of a person. Their role is looked up anew for each request.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Person {
    pub name: String,
    pub groups: Vec<String>,
}

/// None of it counts until [`is_signed_with`](Self::is_signed_with) says so.
pub(super) struct Ticket<'a> {
    pub expires_at: Time,
    pub person: Option<Person>,
    /// The text that is signed.
    pub claims: &'a str,
    pub signature: &'a str,
}

impl<'a> Ticket<'a> {
    pub fn issue(key: &str, expires_at: Time, person: Option<&Person>) -> String {
        let person = person.map(|person| {
            format!("~{}", BASE64URL_NOPAD.encode(&serde_json::to_vec(person).unwrap_or_default()))
        });
        let claims = format!("{}{}", expires_at.as_millis(), person.unwrap_or_default());
        format!("{claims}.{}", sign(key, "session", &claims))
    }

    pub fn parse(cookie: &'a str) -> Option<Self> {
        let (claims, signature) = cookie.split_once('.')?;
        let (expiry, person) = match claims.split_once('~') {
            Some((expiry, person)) => {
                (expiry, Some(serde_json::from_slice(&BASE64URL_NOPAD.decode(person.as_bytes()).ok()?).ok()?))
            }
            None => (claims, None),
        };
        Some(Self { expires_at: Time::from_millis(expiry.parse().ok()?), person, claims, signature })
    }

    pub fn is_signed_with(&self, key: &str) -> bool {
        is_same(&sign(key, "session", self.claims), self.signature)
    }
}
