//! Parses a database URL and makes connection pools. No error message quotes the URL, which may hold a password.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Hook, HookError, Manager, Pool};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, crypto};

use crate::store::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// A prepared statement keeps the plan that it got while the tables were small, which would scan every run at each
/// commit. So sequential scans are off. That inflates the cost of the scans that remain, which would switch the JIT on.
const PLANNER_SETTINGS: &str = "SET enable_seqscan = off; SET jit = off";

pub struct Connections(Pool);

pub struct Address(Config, MakeRustlsConnect);

impl Address {
    /// `sslmode` and `sslrootcert` mean what they do to libpq, but `verify-ca` checks the name too.
    pub fn parse(url: &str) -> Result<Self, String> {
        const EXPECTED: &str = "it must be a URL like postgres://user:password@host:5432/name";
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let option = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let mode = option("sslmode").unwrap_or("prefer");
        let roots = option("sslrootcert");
        let verifies = mode.starts_with("verify-") || roots.is_some();
        let mode = format!("sslmode={}", if ["verify-ca", "verify-full"].contains(&mode) { "require" } else { mode });
        let is_passed_on =
            |pair: &&str| !["sslmode", "sslrootcert", ""].contains(&pair.split('=').next().unwrap_or(""));
        let query: Vec<&str> = query.split('&').filter(is_passed_on).chain([&*mode]).collect();
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err(EXPECTED.to_owned());
        }
        let mut config: Config = format!("{base}?{}", query.join("&")).parse().map_err(|error| {
            // If the password has a `?`, the parser's error would quote the rest of it as an unknown option.
            if query.concat().contains('@') { EXPECTED.to_owned() } else { format!("{EXPECTED} ({})", explain(&error)) }
        })?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.application_name("tenter").connect_timeout(CONNECT_TIMEOUT).keepalives_idle(Duration::from_secs(30));

        let tls = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let tls = if verifies {
            let certificates = match roots.filter(|path| *path != "system") {
                None => rustls_native_certs::load_native_certs().certs,
                Some(path) => CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect)
                    .map_err(|error| format!("cannot read sslrootcert: {error}"))?,
            };
            let mut trusted = RootCertStore::empty();
            trusted.add_parsable_certificates(certificates);
            tls.with_root_certificates(trusted)
        } else {
            tls.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer(crypto::aws_lc_rs::default_provider())))
        };
        Ok(Self(config, MakeRustlsConnect::new(tls.with_no_client_auth())))
    }

    pub fn connections(&self, max: usize) -> Result<Connections, String> {
        let set_up = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(PLANNER_SETTINGS).await.map_err(HookError::Backend) })
        });
        let pool =
            Pool::builder(Manager::new(self.0.clone(), self.1.clone())).max_size(max).post_create(set_up).build();
        pool.map(Connections).map_err(|error| error.to_string())
    }
}

impl Connections {
    /// One statement, as a transaction of its own.
    pub async fn query(&self, sql: &str, given: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
        self.run(sql, Some(given)).await
    }

    /// Like `query`, for SQL whose text differs each time, and so is not worth keeping prepared.
    pub async fn execute_once(&self, sql: &str) -> Result<(), StoreError> {
        self.run(sql, None).await.map(drop)
    }

    /// Takes a connection out of the pool. Dropping it closes it, which rolls back any open transaction.
    pub async fn take(&self) -> Result<ClientWrapper, StoreError> {
        self.borrow().await.map(deadpool_postgres::Object::take)
    }

    async fn borrow(&self) -> Result<deadpool_postgres::Object, StoreError> {
        let client = tokio::time::timeout(CONNECT_TIMEOUT * 2, self.0.get()).await.map_err(|_| silent())?;
        client.map_err(|error| StoreError::Unavailable(explain(&error)))
    }

    async fn run(&self, sql: &str, given: Option<&[&(dyn ToSql + Sync)]>) -> Result<Vec<Row>, StoreError> {
        let mut client = InUse(Some(self.borrow().await?));
        let connection = client.0.as_ref().ok_or_else(silent)?;
        let rows = async {
            match given {
                Some(given) => connection.query(&connection.prepare_cached(sql).await?, given).await,
                None => connection.batch_execute(sql).await.map(|()| Vec::new()),
            }
        };
        let rows = tokio::time::timeout(STATEMENT_TIMEOUT, rows).await.map_err(|_| silent())?;
        let rows = rows.map_err(|error| StoreError::Unavailable(explain(&error)))?;
        client.0.take();
        Ok(rows)
    }
}

/// Closes a pooled connection on drop, unless it was taken back out. One whose statement failed or was abandoned may be
/// hung, or lead to a former primary, so it must not be reused.
struct InUse(Option<deadpool_postgres::Object>);

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(deadpool_postgres::Object::take));
    }
}

fn silent() -> StoreError {
    StoreError::Unavailable("the database did not answer".into())
}

/// The innermost cause, without the detail in which a database quotes values.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = crate::failure::root_cause(error);
    cause.lines().next().unwrap_or_default().to_owned()
}

/// Accepts any server certificate: `sslmode=prefer` and `require` encrypt, but do not authenticate the server.
#[derive(Debug)]
struct AnyServer(crypto::CryptoProvider);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
