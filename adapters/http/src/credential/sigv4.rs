//! AWS Signature Version 4.

use std::collections::BTreeMap;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;

use super::{Problem, Signed, sensitive};
use crate::profile::auth::SigV4;
use crate::request::{Direction, Request, Transfer};
use crate::upload::Upload;

const UNSIGNABLE: &str = "cannot sign this request with SigV4";

pub(super) fn sign(
    written: &SigV4,
    facts: &BTreeMap<String, String>,
    request: &Request,
    now: SystemTime,
    signed: &mut Signed,
) -> Result<(), Problem> {
    let [id, key, token] = SigV4::SECRETS.map(|name| facts.get(&format!("secret.{name}")).cloned());
    let identity =
        Credentials::new(id.unwrap_or_default(), key.unwrap_or_default(), token, None, "pubtx").into();
    let mut settings = SigningSettings::default();
    if written.service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let params = SigningParams::builder().identity(&identity).region(&written.region).name(&written.service);
    let params = params.time(now).settings(settings).build().or(Err(UNSIGNABLE))?.into();
    let body = match &request.transfer {
        Some(Transfer { direction: Direction::Up(Upload::Raw(file)), .. }) => {
            SignableBody::Precomputed(file.hex_digest().to_owned())
        }
        Some(Transfer { direction: Direction::Up(_), .. }) => SignableBody::UnsignedPayload,
        _ => SignableBody::Bytes(request.body.as_deref().unwrap_or_default()),
    };
    // Only the headers that AWS requires, or that change what the request does, are signed. A proxy may rewrite the
    // others.
    let is_covered = |name: &str| {
        name.starts_with("x-amz-")
            || name.starts_with("if-")
            || (name == "content-type" && !matches!(body, SignableBody::UnsignedPayload))
    };
    let covered =
        signed.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let covered = Vec::from_iter(covered.filter(|(name, _)| is_covered(name)));
    let signable = SignableRequest::new(
        request.endpoint.method.as_str(),
        signed.url.as_str(),
        covered.into_iter(),
        body,
    );
    let output =
        signable.and_then(|signable| aws_sigv4::http_request::sign(signable, &params)).or(Err(UNSIGNABLE))?;
    for header in output.into_parts().0.into_parts().0 {
        signed.headers.insert(header.name(), sensitive(header.value())?);
    }
    Ok(())
}
