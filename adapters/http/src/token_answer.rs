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
    let (token, place) = match login.map(|login| &login.token) {
        Some(TokenPlace::Cookie(name)) => (response.cookie(name), format!("in the cookie {name}")),
        Some(TokenPlace::Body(pointer)) => {
            (text_at(pointer).map(str::to_owned), format!("at {}", &**pointer))
        }
        None => (text_at("/access_token").map(str::to_owned), "at /access_token".to_owned()),
    };
    let token = token.filter(|token| response.status < 400 && !token.is_empty());
    let token = token.ok_or_else(|| {
        unavailable(&format!("its endpoint answered {} without one {place}", response.status))
    })?;
    let stated = login.map_or(Some("/expires_in"), |login| login.expires_in.as_deref());
    // A life of a century or more is a mistake, such as a time in milliseconds.
    let stated = stated.and_then(|pointer| life_at(response, pointer)).filter(|life| *life < Span::MAX);
    let life = stated.or(login.and_then(|login| login.life)).map_or(DEFAULT_TOKEN_LIFE, Span::to_std);
    Ok((token, life))
}

/// The answer to a refresh token. `revoked_errors` are the provider's own codes for a dead one.
pub(crate) fn refreshed(response: &Response, revoked_errors: &[String], scrubber: &Scrubber) -> Refreshed {
    let text = |pointer| response.at(pointer).and_then(Json::scalar).filter(|text| !text.is_empty());
    let (access, successor) = (text("/access_token"), text("/refresh_token"));
    if response.is_success() && access.or(successor).is_some() {
        return Refreshed::Granted {
            access: access.map(str::to_owned),
            life: life_at(response, "/expires_in").filter(|life| *life > Span::ZERO),
            successor: successor.map(str::to_owned),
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

/// A number of seconds, which some providers write as text or with a fraction.
fn life_at(response: &Response, pointer: &str) -> Option<Span> {
    let seconds: f64 = response.at(pointer)?.scalar()?.parse().ok()?;
    (seconds >= 0.0).then(|| Span::from_seconds_f64(seconds).bounded())
}

#[cfg(test)]
mod tests {
    use http::HeaderMap;

    use super::issued;
    use crate::response::Response;

    #[test]
    fn a_cookie_that_is_set_twice_has_its_last_value() {
        let set = ["sid=deleted; Max-Age=0", "sid=fresh; HttpOnly", "other=1"];
        let headers = HeaderMap::from_iter(set.map(|text| (http::header::SET_COOKIE, text.parse().unwrap())));
        assert_eq!(Response::new(200, headers, Vec::new()).cookie("sid").as_deref(), Some("fresh"));
    }

    #[test]
    fn a_tokens_life_may_have_a_fraction() {
        for (written, seconds) in [("60", 60), ("60.0", 60), ("\"59.5\"", 59), ("-1", 300), ("1e12", 300)] {
            let body = format!(r#"{{"access_token":"abcd","expires_in":{written}}}"#);
            let (_, life) =
                issued(&Response::new(200, HeaderMap::new(), body.into_bytes()), None, false).unwrap();
            assert_eq!(life.as_secs(), seconds, "{written}");
        }
    }
}
