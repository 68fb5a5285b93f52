//! How an OTLP exporter reaches its collector. The exporters read most variables themselves, but not those for TLS.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry_otlp::Protocol;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Identity};

use super::variables::{Variables, otlp, text};
use crate::failure::root_cause;
use crate::util::tls::{Verifier, https_config, read_identity, trusting};

const TIMEOUT_MS: u64 = 10_000;

/// Stands for a timeout of 0, which means no limit.
const LONGEST_MS: u64 = 86_400_000;

pub struct Transport {
    pub link: Link,
    pub timeout: Duration,
}

/// Tenter makes the channel or the client only for TLS. With `None`, the exporter makes its own.
pub enum Link {
    Grpc(Option<Channel>),
    Http(Protocol, Option<reqwest::blocking::Client>),
}

impl Transport {
    /// `signal` is `TRACES` or `METRICS`.
    pub fn of(signal: &str, variables: &mut Variables) -> Result<Self, String> {
        let setting = |name: &str| otlp(signal, name).iter().find_map(|name| text(name));
        let protocols = ["grpc", "http/protobuf", "http/json"];
        let protocol = otlp(signal, "PROTOCOL").iter().find_map(|name| variables.choice(name, &protocols));
        let endpoint = setting("ENDPOINT").unwrap_or_default();
        let is_insecure = otlp(signal, "INSECURE").iter().find_map(|name| variables.is_true(name)) == Some(true);
        let timeout = Duration::from_millis(match variables.number(&otlp(signal, "TIMEOUT")).unwrap_or(TIMEOUT_MS) {
            0 => LONGEST_MS,
            milliseconds => milliseconds.min(LONGEST_MS),
        });
        // The exporter reads this itself, but its warning is not shown.
        otlp(signal, "COMPRESSION").iter().find_map(|name| variables.choice(name, &["gzip", "none"]));
        let verifier = || trusting(setting("CERTIFICATE").map(PathBuf::from).as_deref());
        let own_files = || match (setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY")) {
            (Some(certificate), Some(key)) => Ok(Some([certificate, key].map(PathBuf::from))),
            (None, None) => Ok(None),
            _ => Err("set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY".to_owned()),
        };
        let is_https = endpoint.to_ascii_lowercase().starts_with("https:");
        // Only for gRPC may an endpoint lack its scheme.
        let implies_tls = !endpoint.is_empty() && !endpoint.contains(":/") && !is_insecure;
        let encoding = if protocol == Some("http/json") { Protocol::HttpJson } else { Protocol::HttpBinary };
        let link = match protocol {
            Some("grpc") if is_https => Link::Grpc(Some(channel(endpoint, verifier()?, own_files()?, timeout)?)),
            Some("grpc") if implies_tls => {
                Link::Grpc(Some(channel(format!("https://{endpoint}"), verifier()?, own_files()?, timeout)?))
            }
            Some("grpc") => Link::Grpc(None),
            _ if is_https => Link::Http(encoding, Some(client(verifier()?, own_files()?, timeout)?)),
            _ => Link::Http(encoding, None),
        };
        Ok(Self { link, timeout })
    }
}

/// `own_files` are the client's certificate and its key.
fn channel(
    url: String,
    verifier: Verifier,
    own_files: Option<[PathBuf; 2]>,
    timeout: Duration,
) -> Result<Channel, String> {
    let mut tls = ClientTlsConfig::new();
    if let Some(files) = own_files {
        let [certificate, key] =
            files.map(|path| std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display())));
        tls = tls.identity(Identity::from_pem(certificate?, key?));
    }
    let endpoint =
        Endpoint::from_shared(url).and_then(|endpoint| endpoint.tls_config_with_verifier(tls, Arc::new(verifier)));
    Ok(endpoint.map_err(|error| root_cause(&error))?.timeout(timeout).connect_lazy())
}

fn client(
    verifier: Verifier,
    own_files: Option<[PathBuf; 2]>,
    timeout: Duration,
) -> Result<reqwest::blocking::Client, String> {
    let identity = own_files.map(|[certificate, key]| read_identity(&certificate, &key)).transpose()?;
    let builder = reqwest::blocking::Client::builder().tls_backend_preconfigured(https_config(verifier, identity));
    // A blocking client cannot be built on a thread of the async runtime.
    let built = std::thread::spawn(move || builder.timeout(timeout).build()).join();
    built.map_err(|_| "cannot start the HTTP client")?.map_err(|error| root_cause(&error))
}
