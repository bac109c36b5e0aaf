//! The config's `server.tls`, which covers both listeners.

use std::sync::Arc;

use pubtx_config::FileError;
use pubtx_contract::fingerprint;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tonic::transport::Identity;

use super::{Source, file};

#[derive(Clone)]
pub(crate) struct Tls {
    pub for_grpc: Identity,
    pub for_http: Arc<ServerConfig>,
    /// Of its certificate.
    pub fingerprint: u64,
}

pub(super) fn load(source: &Source<'_>, written: &file::Tls) -> Result<Tls, FileError> {
    let keys = |key| ["server", "tls", key];
    let cert = source.pem(&keys("cert_file"), &written.cert_file)?;
    let key = source.pem(&keys("key_file"), &written.key_file)?;
    let unusable = || source.file.error_at(&["server", "tls"], "these are not a PEM certificate and its key");
    Ok(Tls {
        for_http: server_config(&cert, &key).ok_or_else(unusable)?.into(),
        fingerprint: fingerprint([cert.as_bytes()]),
        for_grpc: Identity::from_pem(cert, key),
    })
}

fn server_config(cert: &str, key: &str) -> Option<ServerConfig> {
    let chain = CertificateDer::pem_slice_iter(cert.as_bytes()).collect::<Result<_, _>>().ok()?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()?;
    pubtx_http::install_tls_provider();
    let builder = ServerConfig::builder_with_provider(CryptoProvider::get_default()?.clone());
    builder
        .with_safe_default_protocol_versions()
        .ok()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .ok()
}
