//! The client's side of TLS: whom to trust, and what to show. It takes the certificates that OpenSSL's programs take,
//! since operators test with psql and curl.

mod private_certificates;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, ClientConfig, SupportedProtocolVersion};

pub use self::private_certificates::Names;
pub use self::verifier::{Roots, Verifier};

pub type Identity = Arc<CertifiedKey>;

pub fn client_config(
    verifier: Verifier,
    identity: Option<Identity>,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_protocol_versions(versions)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    })
}

pub fn https_config(verifier: Verifier, identity: Option<Identity>) -> ClientConfig {
    let config = client_config(verifier, identity, rustls::DEFAULT_VERSIONS);
    let mut config = config.expect("the provider has the default versions");
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

/// Every item of one kind in a PEM file, which must hold at least one.
pub fn read_pem<T: PemObject>(path: &Path, kind: &str) -> Result<Vec<T>, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    // The parser's error is not shown, since it may quote a key.
    let items = T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<T>, _>>().unwrap_or_default();
    if items.is_empty() { Err(format!("{} holds no {kind} in PEM form", path.display())) } else { Ok(items) }
}

/// Trusts the certificates in the file `roots`, or with none the system's.
pub fn trusting(roots: Option<&Path>) -> Result<Verifier, String> {
    let Some(path) = roots else { return Ok(Verifier::system()) };
    Roots::new(read_pem(path, "certificate")?, Vec::new()).map(Verifier::Roots)
}

pub fn read_identity(certificate: &Path, key: &Path) -> Result<Identity, String> {
    let chain: Vec<CertificateDer> = read_pem(certificate, "certificate")?;
    let der: PrivateKeyDer = read_pem(key, "unencrypted private key")?.swap_remove(0);
    let signer =
        default_provider().key_provider.load_private_key(der).map_err(|error| format!("{}: {error}", key.display()))?;
    // rustls would check this itself, but cannot read a certificate of version 1.
    if signer.public_key() != private_certificates::public_key(&chain[0]) {
        return Err(format!("{} is not the key of {}", key.display(), certificate.display()));
    }
    Ok(Arc::new(CertifiedKey::new(chain, signer)))
}
