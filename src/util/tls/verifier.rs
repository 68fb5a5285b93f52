//! Decides whether to trust a server. The web's rules are asked first, and those for private certificates after them.

use std::sync::{Arc, OnceLock};

use tokio_rustls::rustls::client::WebPkiServerVerifier;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::private_certificates::{self, Names};

#[derive(Debug)]
pub enum Verifier {
    /// Encrypts, but does not authenticate the server.
    Anyone,
    /// The system's roots, or those of `SSL_CERT_FILE`. They are read at first use, since plain HTTP needs none.
    System(OnceLock<Result<rustls_platform_verifier::Verifier, Error>>),
    Roots(Roots),
}

#[derive(Debug)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    by_web_rules: Arc<WebPkiServerVerifier>,
    has_revocations: bool,
    names: Names,
}

impl Verifier {
    pub fn system() -> Self {
        Self::System(OnceLock::new())
    }
}

impl Roots {
    pub fn new(
        certificates: Vec<CertificateDer<'static>>,
        revocations: Vec<CertificateRevocationListDer<'static>>,
    ) -> Result<Self, String> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        let has_revocations = !revocations.is_empty();
        let builder =
            WebPkiServerVerifier::builder_with_provider(store.into(), default_provider().into()).with_crls(revocations);
        let by_web_rules = builder.enforce_revocation_expiration().build().map_err(|error| error.to_string())?;
        Ok(Self { certificates, by_web_rules, has_revocations, names: Names::AsCurl })
    }

    pub fn of_system(revocations: Vec<CertificateRevocationListDer<'static>>) -> Result<Self, String> {
        Self::new(rustls_native_certs::load_native_certs().certs, revocations)
    }

    pub fn with_names(self, names: Names) -> Self {
        Self { names, ..self }
    }

    fn verify(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Err(refusal) = self.by_web_rules.verify_server_cert(own, intermediates, name, &[], now) else {
            return Ok(ServerCertVerified::assertion());
        };
        // The name is checked last, so this refusal means that the chain holds.
        let is_only_misnamed = matches!(
            refusal,
            Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }
            )
        );
        if is_only_misnamed && self.names == Names::Any {
            return Ok(ServerCertVerified::assertion());
        }
        // Revocation lists are checked only under the web's rules.
        if !is_only_misnamed && (self.has_revocations || !private_certificates::breaks_web_rules(own)) {
            return Err(refusal);
        }
        if !private_certificates::names(own, name, self.names) {
            return Err(if is_only_misnamed { refusal } else { CertificateError::NotValidForName.into() });
        }
        // Also for a chain that holds, since the web's rules do not bind a common name by an authority's name constraints.
        private_certificates::check_chain(own, intermediates, &self.certificates, now)?;
        Ok(ServerCertVerified::assertion())
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    default_provider().signature_verification_algorithms
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Anyone => Ok(ServerCertVerified::assertion()),
            Self::Roots(roots) => roots.verify(own, intermediates, name, now),
            Self::System(system) => {
                let system = system.get_or_init(|| rustls_platform_verifier::Verifier::new(default_provider().into()));
                match system.as_ref().map_err(Error::clone)?.verify_server_cert(own, intermediates, name, ocsp, now) {
                    // No public authority issues such a certificate, so the operator has added its root.
                    Err(refusal) if private_certificates::breaks_web_rules(own) => {
                        Roots::of_system(Vec::new()).map_err(|_| refusal)?.verify(own, intermediates, name, now)
                    }
                    verdict => verdict,
                }
            }
        }
    }

    // These two take the key out of the certificate, since rustls cannot read one of version 1.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &algorithms()).or_else(|refusal| {
            let of_scheme = algorithms().mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
            let candidates = of_scheme.map(|(_, candidates)| *candidates).unwrap_or_default();
            let is_signed = private_certificates::has_signed(certificate, message, signed.signature(), candidates);
            if is_signed { Ok(HandshakeSignatureValid::assertion()) } else { Err(refusal) }
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &algorithms()).or_else(|refusal| {
            let key = private_certificates::public_key(certificate).ok_or(refusal)?;
            crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &algorithms())
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}
