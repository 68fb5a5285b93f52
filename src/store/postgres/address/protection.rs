//! What the `ssl*` parameters ask for. A connection never has less protection than that.

use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::version::{TLS12, TLS13};

use super::parameters::Parameters;
use crate::util::tls::{Identity, Names, Roots, Verifier, client_config, read_identity, read_pem};

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub struct Protection {
    /// The ways to connect over TCP, in the order in which they are tried.
    pub attempts: &'static [SslMode],
    pub negotiation: SslNegotiation,
    pub tls: ClientConfig,
}

impl Protection {
    pub fn of(given: &Parameters) -> Result<Self, String> {
        given.one_of("gssencmode", &["disable", "prefer"])?;
        given.one_of("sslcompression", &["0"])?;
        let mode = mode(given)?;
        let verifier = verifier(given, mode)?;
        let attempts: &[SslMode] = match (mode, &verifier) {
            ("disable", _) => &[SslMode::Disable],
            ("allow", _) => &[SslMode::Disable, SslMode::Require],
            ("prefer", Verifier::Anyone) => &[SslMode::Prefer, SslMode::Disable],
            // Unlike libpq, this does not go on in plain text with a server that failed the check.
            ("prefer", _) => &[SslMode::Prefer],
            _ => &[SslMode::Require],
        };
        let negotiation = match given.one_of("sslnegotiation", &["postgres", "direct"])? {
            Some("direct") if attempts != [SslMode::Require] => {
                return Err(format!(
                    "`{}` is direct, so `sslmode` must be require or more",
                    given.source("sslnegotiation")
                ));
            }
            Some("direct") => SslNegotiation::Direct,
            _ => SslNegotiation::Postgres,
        };
        let least = given.one_of("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"])?;
        let versions = match (least, given.one_of("ssl_max_protocol_version", &["TLSv1.2", "TLSv1.3"])?) {
            (Some("TLSv1.3"), Some("TLSv1.2")) => {
                return Err("`ssl_min_protocol_version` is above the maximum".to_owned());
            }
            (Some("TLSv1.3"), _) => vec![&TLS13],
            (_, Some("TLSv1.2")) => vec![&TLS12],
            _ => vec![&TLS13, &TLS12],
        };
        let identity = if mode == "disable" { None } else { identity(given)? };
        let mut tls = client_config(verifier, identity, &versions).map_err(|error| error.to_string())?;
        tls.enable_sni = given.one_of("sslsni", &["0", "1"])? != Some("0");
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { attempts, negotiation, tls })
    }
}

fn mode(given: &Parameters) -> Result<&'static str, String> {
    let is_required = given.one_of("requiressl", &["0", "1"])? == Some("1");
    Ok(match (given.one_of("sslmode", &MODES)?, given.get("sslrootcert")) {
        (Some("disable"), Some("system")) => {
            return Err(format!("`{}` is system, so `sslmode` must be verify-full", given.source("sslrootcert")));
        }
        (_, Some("system")) => "verify-full",
        (Some("disable" | "allow" | "prefer"), _) if is_required && given.source("requiressl") == "requiressl" => {
            "require"
        }
        (Some(mode), _) => mode,
        // libpq would settle for plain text here, but to name a root is to ask for TLS.
        (None, Some(_)) => "require",
        (None, None) if is_required => "require",
        (None, None) => "prefer",
    })
}

fn verifier(given: &Parameters, mode: &str) -> Result<Verifier, String> {
    let is_optional = ["allow", "prefer"].contains(&mode) && given.get("sslrootcert").is_none();
    let file = given.file("sslrootcert", ".postgresql/root.crt").filter(|_| given.get("sslrootcert") != Some("system"));
    if mode == "disable" || is_optional || (mode == "require" && file.is_none()) {
        return Ok(Verifier::Anyone);
    }
    let about = |name: &'static str| move |why: String| format!("{}: {why}", given.source(name));
    let revocations = given.file("sslcrl", ".postgresql/root.crl").map(|path| read_pem(&path, "revocation list"));
    let revocations = revocations.transpose().map_err(about("sslcrl"))?.unwrap_or_default();
    let roots = match file {
        // Anyone can get a certificate from the system's roots, so with them the name is checked under `verify-ca` too.
        None => Roots::of_system(revocations),
        Some(path) => read_pem(&path, "certificate")
            .and_then(|certificates| Roots::new(certificates, revocations))
            .map(|roots| roots.with_names(if mode == "verify-full" { Names::AsLibpq } else { Names::Any })),
    };
    roots.map(Verifier::Roots).map_err(about("sslrootcert"))
}

fn identity(given: &Parameters) -> Result<Option<Identity>, String> {
    if given.one_of("sslcertmode", &["disable", "allow"])? == Some("disable") {
        return Ok(None);
    }
    let Some(certificate) = given.file("sslcert", ".postgresql/postgresql.crt") else { return Ok(None) };
    let key =
        given.file("sslkey", ".postgresql/postgresql.key").ok_or("there is a client certificate, but no `sslkey`")?;
    read_identity(&certificate, &key).map(Some).map_err(|why| format!("sslcert and sslkey: {why}"))
}
