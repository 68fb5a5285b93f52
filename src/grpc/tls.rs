//! TLS for callers and between replicas. Its files can be read again while the server runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::util::blocking::lock;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 4096;

/// The PEM files of a server's TLS, as the flags `--tls-*` name them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TlsFiles {
    /// The server's certificate chain.
    pub certificate: PathBuf,
    /// The private key for `certificate`.
    pub key: PathBuf,
    /// If set, callers must present a certificate that this CA signed.
    pub client_ca: Option<PathBuf>,
    /// The CA that signed the other replicas' certificates, if `client_ca` did not.
    pub peer_ca: Option<PathBuf>,
    /// The name in the other replicas' certificates, if not the host that they advertise.
    pub peer_name: Option<String>,
}

#[derive(Default)]
pub struct Tls(Mutex<Option<TlsAcceptor>>);

fn unusable(path: &Path, why: impl std::fmt::Display) -> String {
    format!("cannot use {} for TLS: {why}", path.display())
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| unusable(path, error))
}

fn certificates_in(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| unusable(path, "it holds no PEM certificate"))
}

impl TlsFiles {
    /// TLS that asks callers for no certificate.
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificate: certificate.into(), key: key.into(), client_ca: None, peer_ca: None, peer_name: None }
    }

    /// Returns the acceptor for incoming connections, and the client config for calling other replicas.
    pub(crate) fn load(&self) -> Result<(TlsAcceptor, ClientTlsConfig), String> {
        let chain = read(&self.certificate)?;
        let key = read(&self.key)?;
        let mut trusted = vec![Certificate::from_pem(&chain)];
        if let Some(path) = &self.peer_ca {
            certificates_in(path)?;
            trusted.push(Certificate::from_pem(read(path)?));
        }
        let crypto = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let server = ServerConfig::builder_with_provider(crypto.clone()).with_safe_default_protocol_versions();
        let server = server.map_err(|error| error.to_string())?;
        let server = match &self.client_ca {
            None => server.with_no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates_in(path)?);
                trusted.push(Certificate::from_pem(read(path)?));
                let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), crypto).build();
                server.with_client_cert_verifier(verifier.map_err(|error| unusable(path, error))?)
            }
        };
        let private = PrivateKeyDer::from_pem_slice(&key).map_err(|_| unusable(&self.key, "it holds no PEM key"))?;
        let server = server.with_single_cert(certificates_in(&self.certificate)?, private);
        let mut server = server.map_err(|error| unusable(&self.key, error))?;
        server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let peer = ClientTlsConfig::new().ca_certificates(trusted).identity(Identity::from_pem(chain, key));
        Ok((Arc::new(server).into(), self.peer_name.iter().fold(peer, ClientTlsConfig::domain_name)))
    }
}

impl Tls {
    pub fn replace(&self, acceptor: TlsAcceptor) {
        *lock(&self.0) = Some(acceptor);
    }

    pub fn is_on(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// Handshakes run concurrently, so a caller that stalls in one holds up nobody else.
    pub fn secure(
        &self,
        incoming: impl Stream<Item = std::io::Result<TcpStream>>,
    ) -> impl Stream<Item = std::io::Result<TlsStream<TcpStream>>> {
        let handshake = |socket: std::io::Result<TcpStream>| async {
            let acceptor = lock(&self.0).clone()?;
            let secured = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket.ok()?)).await.ok()?;
            secured.inspect_err(|error| tracing::debug!("a TLS handshake failed: {error}")).ok().map(Ok)
        };
        incoming.map(handshake).buffer_unordered(MAX_HANDSHAKES).filter_map(std::future::ready)
    }
}
