//! Compiles `[auth]`.

use std::sync::Arc;

use pubtx_contract::{Purpose, Span};

use super::place::{Compiled, Place};
use super::request;
use crate::body::Body;
use crate::profile::auth::{Auth, Encoding, Login, Scheme, TokenPlace, secret_name};
use crate::profile::written;
use crate::request::Common;
use crate::template::{Template, Variable};

pub(super) fn compile(
    at: &Place<'_>,
    auth: &written::Auth,
    profile: &written::Profile,
    common: &Common,
) -> Compiled<Auth> {
    at.require(
        auth.header.is_some() == auth.value.is_some(),
        "header and value go together, as in value = \"Bearer {secret}\"",
    )?;
    let headers = auth.header.iter().zip(&auth.value).chain(&auth.headers);
    let headers =
        headers.map(|(name, value)| Ok((at.key("header").header(name, Some(value))?, value.clone())));
    let scheme = Scheme {
        jwt: auth.jwt.clone(),
        login: auth
            .login
            .as_ref()
            .map(|written| login(&at.key("login"), written, profile, common))
            .transpose()?,
        hmac: auth.hmac.clone(),
        headers: headers.collect::<Compiled<_>>()?,
        basic: auth.basic.clone(),
        query: Vec::from_iter(auth.query.clone()),
        prefix: auth.prefix.clone(),
        sigv4: auth.sigv4.clone(),
        client_certificate: auth.client_certificate.clone(),
    };
    let has_authorization = scheme.headers.iter().any(|(name, _)| name == http::header::AUTHORIZATION);
    let authorizations = [has_authorization, scheme.basic.is_some(), scheme.sigv4.is_some()];
    at.require(
        authorizations.iter().filter(|is_set| **is_set).count() <= 1,
        "set exactly one of header, basic and sigv4, since each is the Authorization header",
    )?;
    let is_empty =
        scheme.placed().next().is_none() && scheme.variables().next().is_none() && scheme.sigv4.is_none();
    if let Some(written::OAuth2 { token_url, scope, grant }) = auth.oauth2.clone() {
        at.require(is_empty, "oauth2 stands alone; remove the other keys, or use `login`")?;
        return Ok(Auth::OAuth2 { token_url, scope, grant });
    }
    check_placeholders(at, &scheme)?;
    if let Some(prefix) = &scheme.prefix {
        at.key("prefix").path(prefix)?;
        at.key("prefix").require(
            !prefix.source().contains('?') && !prefix.source().ends_with('/'),
            "it is like \"/bot{secret}\"",
        )?;
    }
    if let Some(jwt) = &scheme.jwt {
        at.key("jwt").key("claims").require(matches!(jwt.claims, Body::Object(_)), "it is a table")?;
        at.key("jwt").key("life").require(jwt.life >= Span::seconds(10), "it is at least 10s")?;
    }
    if let Some(hmac) = &scheme.hmac {
        at.key("hmac")
            .key("encoding")
            .require(hmac.encoding != Encoding::Text, "use \"hex\" or \"base64\"")?;
        let has_files =
            profile.operations.values().any(|operation| operation.create.encoding.carries_files());
        at.key("hmac")
            .require(!has_files, "a body that carries files is streamed, so it cannot be signed first")?;
    }
    Ok(Auth::Scheme(Arc::new(scheme)))
}

fn login(
    at: &Place<'_>,
    written: &written::Login,
    profile: &written::Profile,
    common: &Common,
) -> Compiled<Login> {
    // It is asked once for all intents, so a header that has one of their params is left out.
    let is_general = |value: &Template| value.variables().all(|variable| *variable == Variable::Account);
    let headers = common.headers.iter().filter(|(_, value)| is_general(value)).cloned().collect();
    let mut endpoint =
        request::compile(at, Purpose::Token, &written.request(), &Common { headers, ..*common }, &[])?;
    at.key("path").path(&endpoint.path)?;
    let is_trusted = |name: &String| profile.origins.get(name).is_some_and(|origin| origin.secret);
    at.key("origin").require(
        written.origin.as_ref().is_none_or(is_trusted),
        "list it under [origins] first, with secret = true",
    )?;
    endpoint.origin = written.origin.clone();
    let places =
        [written.token.clone().map(TokenPlace::Body), written.cookie.clone().map(TokenPlace::Cookie)];
    Ok(Login {
        endpoint: endpoint.into(),
        token: at.one_of(places, "token and cookie")?,
        expires_in: written.expires_in.clone(),
        life: written.life,
    })
}

/// Each step may use what the steps before it give, and what a step gives has to be used.
fn check_placeholders(at: &Place<'_>, scheme: &Scheme) -> Compiled {
    let check = |key: &str, variables: &mut dyn Iterator<Item = &Variable>, more: &[&str]| {
        let fits = |variable: &&Variable| match variable {
            Variable::Secret | Variable::Account | Variable::Null => true,
            Variable::Signing(name) => {
                secret_name(variable).is_some() || more.contains(&name.split('.').next().unwrap_or_default())
            }
            _ => false,
        };
        let names: String = more.iter().map(|name| format!(", {{{name}}}")).collect();
        let at = if key.is_empty() { at.clone() } else { at.key(key) };
        at.require(
            variables.filter(|variable| !fits(variable)).count() == 0,
            format!("only {{secret}}, {{secret.NAME}}, {{account}}{names} fit here"),
        )
    };
    let uses = |variables: &mut dyn Iterator<Item = &Variable>, wanted: &str| {
        variables.filter(|variable| matches!(variable, Variable::Signing(name) if name == wanted)).count() > 0
    };
    let placed = || scheme.placed().flat_map(Template::variables);
    let mut given = Vec::new();
    if let Some(jwt) = &scheme.jwt {
        let templates = jwt.claims.templates().into_iter().chain(&jwt.key_id).chain([&jwt.key]);
        check("jwt", &mut templates.flat_map(Template::variables), &[])?;
        at.key("jwt").require(uses(&mut scheme.hidden(), "jwt"), "write {jwt} where it goes")?;
        given.push("jwt");
    }
    if let Some(login) = &scheme.login {
        check("login", &mut login.endpoint.variables(), &given)?;
        at.key("login").require(
            uses(&mut placed(), "token"),
            "write {token} where it goes, as in value = \"Bearer {token}\"",
        )?;
        given = vec!["token"];
    }
    given.push("timestamp");
    if let Some(hmac) = &scheme.hmac {
        check("hmac", &mut hmac.key.variables(), &[])?;
        check("hmac", &mut hmac.message.variables(), &["timestamp", "body", "method", "path", "header"])?;
        at.key("hmac").require(uses(&mut placed(), "signature"), "write {signature} where it goes")?;
        given.push("signature");
    }
    check("", &mut placed(), &given)?;
    check("client_certificate", &mut scheme.client_certificate.iter().flat_map(Template::variables), &[])?;
    let has_secret =
        scheme.hidden().any(|variable| *variable == Variable::Secret || secret_name(variable).is_some());
    at.require(has_secret || scheme.sigv4.is_some(), "write {secret} where the account's secret goes")
}
