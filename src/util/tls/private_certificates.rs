//! Certificates as `openssl req` and `openssl x509` make them, which the web's rules refuse: of version 1, marked as an
//! authority, or with the host only in the common name. A chain with any constraint that is not checked here is refused.

use tokio_rustls::rustls::CertificateError;
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use tokio_rustls::rustls::server::ParsedCertificate;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{Certificate, Version};

const MAX_INTERMEDIATES: usize = 6;

/// Netscape's list of a certificate's uses, which OpenSSL still honours.
const NETSCAPE_USES: &str = "2.16.840.1.113730.1.1";
/// The bit of that list which stands for a TLS server.
const NETSCAPE_SERVER: u8 = 0x40;

/// Which of a certificate's names may be the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// The host is not checked.
    Any,
    /// The common name counts only if there is no alternative name.
    AsCurl,
    /// The common name counts if there is no alternative name of the host's kind, and a DNS name may spell an address.
    AsLibpq,
}

fn parse(der: &CertificateDer) -> Option<Certificate> {
    Certificate::from_der(der).ok()
}

pub fn public_key(der: &CertificateDer) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(parse(der)?.tbs_certificate.subject_public_key_info.to_der().ok()?.into())
}

pub fn breaks_web_rules(der: &CertificateDer) -> bool {
    parse(der).is_some_and(|own| alternative_names(&own).is_empty() || is_authority(&own, 0))
}

/// `own` must be one of `roots`, or be signed by one, through any of `intermediates`.
pub fn check_chain(
    own: &CertificateDer,
    intermediates: &[CertificateDer],
    roots: &[CertificateDer],
    now: UnixTime,
) -> Result<(), CertificateError> {
    let mut current = parse(own).ok_or(CertificateError::BadEncoding)?;
    check_use(&current, now)?;
    if !may_serve(&current) {
        return Err(CertificateError::InvalidPurpose);
    }
    if roots.contains(own) {
        return Ok(());
    }
    let roots: Vec<Certificate> = roots.iter().filter_map(parse).collect();
    let intermediates: Vec<Certificate> = intermediates.iter().take(MAX_INTERMEDIATES).filter_map(parse).collect();
    for below in 0..=intermediates.len() {
        let has_issued = |issuer: &&Certificate| is_signed_by(&current, issuer) && check_use(issuer, now).is_ok();
        // A root of version 1 cannot say that it is an authority.
        let may_be_root = |root: &Certificate| {
            let fields = &root.tbs_certificate;
            (fields.version == Version::V1 && fields.issuer == fields.subject) || is_authority(root, below)
        };
        if roots.iter().filter(has_issued).any(may_be_root) {
            return Ok(());
        }
        let next = intermediates.iter().filter(has_issued).find(|issuer| is_authority(issuer, below));
        current = next.ok_or(CertificateError::UnknownIssuer)?.clone();
    }
    Err(CertificateError::UnknownIssuer)
}

/// Whether the uses that a server's own certificate lists include a handshake.
fn may_serve(own: &Certificate) -> bool {
    let fields = &own.tbs_certificate;
    let allows = |usage: KeyUsage| usage.digital_signature() || usage.key_encipherment() || usage.key_agreement();
    let mut netscape = fields.extensions.iter().flatten().filter(|it| it.extn_id.to_string() == NETSCAPE_USES);
    fields.get().is_ok_and(|found| found.is_none_or(|(_, usage)| allows(usage)))
        && netscape.all(|uses| uses.extn_value.as_bytes().last().is_some_and(|bits| bits & NETSCAPE_SERVER != 0))
}

/// Whether it may sign certificates, with this many intermediates `below` it.
fn is_authority(certificate: &Certificate, below: usize) -> bool {
    let fields = &certificate.tbs_certificate;
    let allows =
        |limits: BasicConstraints| limits.ca && limits.path_len_constraint.is_none_or(|most| below <= most.into());
    fields.get().is_ok_and(|found| found.is_some_and(|(_, limits)| allows(limits)))
        && fields.get::<KeyUsage>().is_ok_and(|found| found.is_none_or(|(_, usage)| usage.key_cert_sign()))
}

fn check_use(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    const CHECKED: [x509_cert::der::oid::ObjectIdentifier; 4] = [
        rfc5280::ID_CE_BASIC_CONSTRAINTS,
        rfc5280::ID_CE_KEY_USAGE,
        rfc5280::ID_CE_EXT_KEY_USAGE,
        rfc5280::ID_CE_SUBJECT_ALT_NAME,
    ];
    let fields = &certificate.tbs_certificate;
    let mut constraints =
        fields.extensions.iter().flatten().filter(|it| it.critical || it.extn_id == rfc5280::ID_CE_NAME_CONSTRAINTS);
    let is_for_servers = |(_, usage): (_, ExtendedKeyUsage)| usage.0.contains(&rfc5280::ID_KP_SERVER_AUTH);
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else if constraints.any(|extension| !CHECKED.contains(&extension.extn_id)) {
        Err(CertificateError::UnhandledCriticalExtension)
    } else if !fields.get().is_ok_and(|found| found.is_none_or(is_for_servers)) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

fn is_signed_by(certificate: &Certificate, issuer: &Certificate) -> bool {
    if certificate.tbs_certificate.issuer != issuer.tbs_certificate.subject {
        return false;
    }
    let all = default_provider().signature_verification_algorithms.all;
    let named = all.iter().filter(|known| is_algorithm(&certificate.signature_algorithm, &known.signature_alg_id()));
    let Ok(signed) = certificate.tbs_certificate.to_der() else { return false };
    verifies(issuer, &signed, certificate.signature.raw_bytes(), &named.copied().collect::<Vec<_>>())
}

/// Whether the key of a certificate made `signature`, by one of the `candidates`.
pub fn has_signed(
    der: &CertificateDer,
    message: &[u8],
    signature: &[u8],
    candidates: &[&dyn SignatureVerificationAlgorithm],
) -> bool {
    parse(der).is_some_and(|signer| verifies(&signer, message, signature, candidates))
}

fn verifies(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    candidates: &[&dyn SignatureVerificationAlgorithm],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let mut for_key =
        candidates.iter().filter(|candidate| is_algorithm(&key.algorithm, &candidate.public_key_alg_id()));
    for_key.any(|algorithm| algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
}

/// rustls names an algorithm by the contents of its identifier.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|sequence| sequence.value() == contents))
}

fn alternative_names(certificate: &Certificate) -> Vec<GeneralName> {
    let found = certificate.tbs_certificate.get::<SubjectAltName>().ok().flatten();
    found.map(|(_, names)| names.0).unwrap_or_default()
}

/// Whether the certificate is for `host`.
pub fn names(der: &CertificateDer, host: &ServerName, rule: Names) -> bool {
    if rule == Names::Any
        || ParsedCertificate::try_from(der).is_ok_and(|parsed| verify_server_name(&parsed, host).is_ok())
    {
        return true;
    }
    let Some(certificate) = parse(der) else { return false };
    let is_address = matches!(host, ServerName::IpAddress(_));
    let host = host.to_str().to_ascii_lowercase();
    let fits = |name: &[u8]| match String::from_utf8_lossy(name).to_ascii_lowercase() {
        name if name.starts_with("*.") && !is_address => host.find('.').is_some_and(|dot| host[dot..] == name[1..]),
        name => name == host,
    };
    let mut has_name_of_kind = false;
    for name in alternative_names(&certificate) {
        match name {
            GeneralName::DnsName(_) | GeneralName::IpAddress(_) if rule == Names::AsCurl => return false,
            GeneralName::DnsName(name) if fits(name.as_bytes()) => return true,
            GeneralName::DnsName(_) => has_name_of_kind |= !is_address,
            GeneralName::IpAddress(_) => has_name_of_kind |= is_address,
            _ => {}
        }
    }
    let mut subject = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    !has_name_of_kind && subject.find(|part| part.oid == rfc4519::CN).is_some_and(|common| fits(common.value.value()))
}
