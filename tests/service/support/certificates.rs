//! Certificates of a test's own, and TLS in front of a mock.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::rustls::crypto::aws_lc_rs::{default_provider, sign::any_supported_type};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

use super::Project;

impl Project {
    /// Writes `<name>-ca.pem`, and `<name>.pem` with `<name>.key`, which it signed for 127.0.0.1.
    pub fn certify(&self, name: &str) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, format!("{name} authority"));
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        self.write(&format!("{name}-ca.pem"), authority.pem());
        self.write(&format!("{name}.pem"), certificate.pem());
        self.write(&format!("{name}.key"), key.serialize_pem());
    }

    /// Runs a command of OpenSSL's, whose arguments have no spaces.
    pub fn openssl(&self, arguments: &str) {
        let done = std::process::Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(self.path(""))
            .output()
            .unwrap();
        assert!(done.status.success(), "{arguments}: {done:?}");
    }

    /// Writes `<name>.pem` and `<name>.key` as `openssl req -x509` does: marked as an authority, with no name but `host`.
    pub fn self_sign(&self, name: &str, host: &str) {
        self.openssl(&format!("req -x509 -newkey rsa:2048 -nodes -subj /CN={host} -keyout {name}.key -out {name}.pem"));
    }

    /// Writes `<name>.pem`, of version 1, and `<name>.key`, signed by `<issuer>.key`, as PostgreSQL's manual does.
    pub fn sign_version_1(&self, name: &str, host: &str, issuer: &str) {
        self.openssl(&format!(
            "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={host} -keyout {name}.key -out {name}.csr"
        ));
        self.openssl(&format!("x509 -req -in {name}.csr -CA {issuer}.pem -CAkey {issuer}.key -out {name}.pem"));
        // OpenSSL 3.2 and later write version 3 here, so the certificate is signed again without its extensions.
        let mut certificate =
            Certificate::from_der(&CertificateDer::from_pem_file(self.path(&format!("{name}.pem"))).unwrap()).unwrap();
        certificate.tbs_certificate.version = Version::V1;
        certificate.tbs_certificate.extensions = None;
        self.write("unsigned", certificate.tbs_certificate.to_der().unwrap());
        self.openssl(&format!("dgst -sha256 -sign {issuer}.key -out signature unsigned"));
        certificate.signature = BitString::from_bytes(&std::fs::read(self.path("signature")).unwrap()).unwrap();
        self.write("signed", certificate.to_der().unwrap());
        self.openssl(&format!("x509 -inform der -in signed -out {name}.pem"));
    }

    /// Puts TLS with `<name>.pem` in front of the server at `url`, and returns that URL with `https://localhost`. If
    /// `clients` names an authority's file, a client must show a certificate of it.
    pub async fn behind_tls(&self, url: &str, name: &str, clients: Option<&str>) -> String {
        // The mock behind it speaks one of these, and a gRPC client offers only the second.
        self.behind_tls_offering(&["http/1.1", "h2"], url, name, clients).await
    }

    pub async fn behind_tls_offering(
        &self,
        protocols: &[&str],
        url: &str,
        name: &str,
        clients: Option<&str>,
    ) -> String {
        let certificates = |file: &str| CertificateDer::pem_file_iter(self.path(file)).unwrap().map(Result::unwrap);
        let key =
            any_supported_type(&PrivateKeyDer::from_pem_file(self.path(&format!("{name}.key"))).unwrap()).unwrap();
        let own = SingleCertAndKey::from(CertifiedKey::new(certificates(&format!("{name}.pem")).collect(), key));
        let provider = Arc::new(default_provider());
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |file| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(file));
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(own));
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let rest = url.trim_start_matches("http://");
        let (inner, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let outer = format!("https://localhost:{}{path}", listener.local_addr().unwrap().port());
        let inner = inner.to_owned();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, inner) = (acceptor.accept(socket), inner.clone());
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(
                        &mut handshake.await?,
                        &mut tokio::net::TcpStream::connect(inner).await?,
                    )
                    .await
                });
            }
        });
        outer
    }
}

pub const MUTUAL_TLS: [&str; 6] = ["--tls-cert", "own.pem", "--tls-key", "own.key", "--tls-client-ca", "own-ca.pem"];
pub const AS_CERTIFIED: [&str; 6] = ["--ca", "own-ca.pem", "--client-cert", "own.pem", "--client-key", "own.key"];
