//! Certificates, and TLS in front of a plain server.

use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub type Certified = rcgen::CertifiedKey<rcgen::KeyPair>;

pub fn certificate() -> Certified {
    pubtx_http::install_tls_provider();
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

pub struct Front<'a> {
    own: &'a Certified,
    protocol: &'a [u8],
    client: Option<&'a Certified>,
}

impl<'a> Front<'a> {
    pub fn of(own: &'a Certified, protocol: &'a [u8]) -> Self {
        Self { own, protocol, client: None }
    }

    /// It then takes only a client that shows this certificate.
    pub fn trusting(self, client: &'a Certified) -> Self {
        Self { client: Some(client), ..self }
    }

    fn acceptor(&self) -> TlsAcceptor {
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
        let verifier = self.client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(client.cert.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let key = PrivateKeyDer::try_from(self.own.signing_key.serialize_der()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        let mut config = config.with_single_cert(vec![self.own.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![self.protocol.into()];
        Arc::new(config).into()
    }

    /// Returns its URL.
    pub async fn before(self, plain: &str) -> String {
        let (listener, plain) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), plain.replace("http://", ""));
        let (url, acceptor) = (format!("https://{}", listener.local_addr().unwrap()), self.acceptor());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, plain) = (acceptor.accept(stream), plain.clone());
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut handshake.await?,
                        &mut TcpStream::connect(plain).await?,
                    )
                    .await
                });
            }
        });
        url
    }
}
