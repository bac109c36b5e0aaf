//! What the answer of a token endpoint or a login means. Nothing here does I/O.

use std::time::Duration;

use pubtx_contract::{Json, NoToken, Refreshed, Span};

use crate::profile::auth::{Login, TokenPlace};
use crate::response::Response;
use crate::scrubber::Scrubber;

/// For a client's own token that comes with no `expires_in`.
const DEFAULT_TOKEN_LIFE: Duration = Duration::from_secs(300);

pub(crate) fn unavailable(detail: &str) -> NoToken {
    NoToken::Unavailable(format!("no access token: {detail}"))
}

/// The token and its life, from a `login` or else from the client-credentials grant. `is_throttled`: the answer asks
/// us to wait, which some logins do under the status of a refusal.
pub(crate) fn issued(
    response: &Response,
    login: Option<&Login>,
    is_throttled: bool,
) -> Result<(String, Duration), NoToken> {
    if (matches!(response.status, 400 | 401 | 403) || response.is_partial)
        && !(is_throttled && login.is_some())
    {
        let detail = format!(
            "the {} answered {}",
            login.map_or("OAuth2 token endpoint", |_| "login"),
            response.status
        );
        return Err(if response.status == 401 { NoToken::Revoked(detail) } else { NoToken::Refused(detail) });
    }
    let text_at = |pointer: &str| response.at(pointer).and_then(Json::scalar);
    let token = match login.map(|login| &login.token) {
        Some(TokenPlace::Cookie(name)) => response.cookie(name),
        Some(TokenPlace::Body(pointer)) => text_at(pointer).map(str::to_owned),
        None => text_at("/access_token").map(str::to_owned),
    };
    let token = token.filter(|token| response.status < 400 && !token.is_empty());
    let token = token
        .ok_or_else(|| unavailable(&format!("its endpoint answered {} without one", response.status)))?;
    let stated = login.map_or(Some("/expires_in"), |login| login.expires_in.as_deref()).and_then(text_at);
    let stated = stated
        .and_then(|seconds| seconds.parse::<u32>().ok())
        .map(|seconds| Duration::from_secs(seconds.into()));
    let life = stated.or(login.and_then(|login| login.life).map(Span::to_std)).unwrap_or(DEFAULT_TOKEN_LIFE);
    Ok((token, life))
}

/// The answer to a refresh token. `revoked_errors` are the provider's own codes for a dead one.
pub(crate) fn refreshed(response: &Response, revoked_errors: &[String], scrubber: &Scrubber) -> Refreshed {
    let text = |pointer| response.at(pointer).and_then(Json::scalar).filter(|text| !text.is_empty());
    let (access, successor) = (text("/access_token"), text("/refresh_token"));
    if response.is_success() && access.or(successor).is_some() {
        let life =
            text("/expires_in").and_then(|seconds| seconds.parse().ok()).filter(|seconds| *seconds > 0.0);
        let (access, successor) = (access.map(str::to_owned), successor.map(str::to_owned));
        return Refreshed::Granted {
            access,
            life: life.map(|life| Span::from_seconds_f64(life).bounded()),
            successor,
        };
    }
    // Only its code is quoted, since the rest may hold a token that no scrubber has seen.
    let code = text("/error").filter(|code| {
        code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    });
    let detail = scrubber.clean(
        format!("the OAuth2 token endpoint answered {} {}", response.status, code.unwrap_or_default())
            .trim_end(),
    );
    match (response.status, code) {
        (429 | 500.., _) => Refreshed::Unknown(detail),
        (_, Some(code))
            if code == "invalid_grant" || revoked_errors.iter().any(|revoked| revoked == code) =>
        {
            Refreshed::Revoked(detail)
        }
        (400 | 401, _) | (200 | 403, Some(_)) => Refreshed::Refused(detail),
        _ => Refreshed::Unknown(detail),
    }
}
