//! Compiles the request that a table describes.

use http::{HeaderName, Method};
use pubtx_contract::Purpose;

use super::place::{Compiled, Place};
use crate::body::Body;
use crate::codec::Codec;
use crate::profile::written;
use crate::request::{Common, Endpoint};
use crate::template::Template;
use crate::variable::Variable;

/// `implied` headers come before the table's own.
pub(super) fn compile(
    at: &Place<'_>,
    purpose: Purpose,
    written: &written::Request,
    common: &Common,
    implied: &[(HeaderName, Template)],
) -> Compiled<Endpoint> {
    let path = written.path.clone().ok_or_else(|| at.error("add its `path`"))?;
    let (body, codec) = (body(at, written)?, written.encoding.unwrap_or_default());
    let method = method(at, purpose, written, body.is_some())?;
    let own = written
        .headers
        .iter()
        .map(|(name, value)| Ok((at.key("headers").header(name, Some(value))?, value.clone())));
    let headers = [implied, &own.collect::<Compiled<Vec<_>>>()?].concat();
    at.key("encoding").require(
        (codec == Codec::Xml) == matches!(body, Some(Body::Text(_)))
            || matches!(&body, Some(Body::Text(text)) if codec != Codec::Xml && text.address().is_some()),
        "a `body` is a table, or with encoding = \"xml\" the text of a document",
    )?;
    if let (Codec::Xml, Some(Body::Text(document))) = (codec, &body) {
        crate::xml::check(document.source())
            .map_err(|flaw| at.key("body").error(format!("as XML: {flaw}")))?;
    }
    at.key("encoding")
        .require(purpose == Purpose::Create || !codec.carries_files(), "only a create carries files")?;
    at.key("body")
        .require(codec != Codec::Raw || body.is_none(), "a raw body is the file alone; remove it")?;
    let codec = (body.is_some() || matches!(purpose, Purpose::Create | Purpose::Amend)).then_some(codec);
    Ok(Endpoint {
        body,
        is_graphql: written.graphql.is_some(),
        ..Endpoint::new((purpose, method, path), (codec, written.answers), common, &headers)
    })
}

fn body(at: &Place<'_>, written: &written::Request) -> Compiled<Option<Body>> {
    let Some(query) = &written.graphql else {
        at.key("variables").require(written.variables.is_none(), "variables go with `graphql`")?;
        return Ok(written.body.clone());
    };
    let is_json = written.encoding.unwrap_or_default() == Codec::Json;
    at.key("graphql").require(
        written.body.is_none() && is_json,
        "it is sent as JSON with its `variables`; remove body and encoding",
    )?;
    // Quoted, it cannot be a selection such as `issue{key}`; nor can one with a dot.
    let has_placeholder =
        query.replace("\\\\", "").replace("\\\"", "").split('"').enumerate().any(|(place, text)| {
            let mut names = text.split('{').skip(1).filter_map(|rest| rest.split_once(['}', '|']));
            names.any(|(name, _)| (place % 2 == 1 || name.contains('.')) && Variable::parse(name).is_ok())
        });
    at.key("graphql").require(
        !has_placeholder,
        "a query has no placeholders, so that a value stays a value; use `variables`",
    )?;
    Ok(Some(Body::graphql(query, written.variables.clone())))
}

fn method(at: &Place<'_>, purpose: Purpose, written: &written::Request, has_body: bool) -> Compiled<Method> {
    let named = written.method.as_deref().or(written.graphql.as_ref().map(|_| "POST"));
    let among = |methods: &[Method], name: &str, fix| {
        methods.iter().find(|method| *method == name).cloned().ok_or_else(|| at.key("method").error(fix))
    };
    if purpose == Purpose::Withdraw {
        let methods = [Method::DELETE, Method::POST, Method::PUT, Method::PATCH];
        return among(&methods, named.unwrap_or_default(), "use \"DELETE\", \"POST\", \"PUT\" or \"PATCH\"");
    }
    if purpose.writes() {
        return among(
            &[Method::POST, Method::PUT, Method::PATCH],
            named.unwrap_or_default(),
            "use \"POST\", \"PUT\" or \"PATCH\"",
        );
    }
    let usual = if has_body { "POST" } else { "GET" };
    let method = among(
        &[Method::GET, Method::HEAD, Method::POST],
        named.unwrap_or(usual),
        "a read is \"GET\", \"HEAD\" or \"POST\"",
    )?;
    at.key("body").require(!has_body || method == Method::POST, "only a POST has a body")?;
    at.require(
        method != Method::POST || written.reads_only,
        "a read is repeated freely; if this POST changes nothing, add reads_only = true",
    )?;
    at.key("graphql").require(
        !written.graphql.as_deref().is_some_and(has_mutation),
        "a mutation is no read; write a query",
    )?;
    Ok(method)
}

/// Whether one of a GraphQL document's definitions starts with `mutation`.
fn has_mutation(document: &str) -> bool {
    let code = Vec::from_iter(document.lines().filter_map(|line| line.split('#').next())).join(" ");
    let mut depth = 0;
    code.split_inclusive(['{', '}']).any(|piece| {
        let is_mutation = depth == 0 && piece.trim_start().starts_with("mutation");
        depth += if piece.ends_with('{') { 1 } else { -1 };
        is_mutation
    })
}
