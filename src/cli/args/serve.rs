//! The flags of the commands that serve callers.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::runtime::{Config, DataFolder, Runtime};
use crate::http::{AllowedHost, AllowedOrigin};

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub config: Config,
    /// Port 0 takes any free one
    #[arg(long, value_name = "ADDR", env = "TENTER_LISTEN", default_value = "127.0.0.1:50051")]
    pub listen: String,
    /// Keep runs in PostgreSQL, as one of several replicas
    #[arg(long, value_name = "URL", env = "TENTER_DATABASE", hide_env_values = true)]
    pub database: Option<String>,
    /// Where the other replicas reach this one. Default: the address that it listens on
    #[arg(long, value_name = "HOST:PORT", env = "TENTER_ADVERTISE", requires = "database")]
    pub advertise: Option<String>,
    /// Let in only the bearer tokens of this YAML file
    #[arg(long, value_name = "FILE", env = "TENTER_TOKENS")]
    pub tokens: Option<PathBuf>,
    /// Let in the JWTs of this OpenID Connect issuer. The section `oidc` of --tokens says what they may do
    #[arg(long, value_name = "URL", env = "TENTER_OIDC_ISSUER", requires = "oidc_audience")]
    pub oidc_issuer: Option<String>,
    /// What their `aud` must be
    #[arg(long, value_name = "NAME", env = "TENTER_OIDC_AUDIENCE", requires = "oidc_issuer")]
    pub oidc_audience: Option<String>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Let in only callers with a certificate that this authority signed
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_CLIENT_CA", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// Also trust this authority for the other replicas' certificates, beside that of --tls-client-ca
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_PEER_CA", requires_all = ["tls_cert", "database"])]
    pub tls_peer_ca: Option<PathBuf>,
    /// The name in the other replicas' certificates. Default: the host that each advertises
    #[arg(long, value_name = "NAME", env = "TENTER_TLS_PEER_NAME", requires_all = ["tls_cert", "database"])]
    pub tls_peer_name: Option<String>,
    /// How to write the log to standard error
    #[arg(long, env = "TENTER_LOG_FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    /// Allow an address beyond loopback with no tokens or client certificates, for a mesh that authenticates callers
    #[arg(long, env = "TENTER_ALLOW_UNAUTHENTICATED", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_unauthenticated: bool,
    /// Let web pages of this origin call the server, such as https://app.example.com
    #[arg(long = "allow-origin", value_name = "ORIGIN", env = "TENTER_ALLOW_ORIGIN", value_delimiter = ',')]
    pub allowed_origins: Vec<AllowedOrigin>,
    /// Answer HTTP callers under this name too. With no tokens, only loopback's names are allowed
    #[arg(long = "allow-host", value_name = "NAME", env = "TENTER_ALLOW_HOST", value_delimiter = ',')]
    pub allowed_hosts: Vec<AllowedHost>,
    /// Serve each agent over A2A, at /a2a/NAME
    #[arg(long, env = "TENTER_A2A", value_parser = clap::builder::FalseyValueParser::new())]
    pub a2a: bool,
    /// Serve each agent as a tool of an MCP server, at /mcp
    #[arg(long, env = "TENTER_MCP", value_parser = clap::builder::FalseyValueParser::new())]
    pub mcp: bool,
    /// Do not serve the console, the web page at /
    #[arg(long, env = "TENTER_NO_CONSOLE", value_parser = clap::builder::FalseyValueParser::new())]
    pub no_console: bool,
    /// Open the console in your browser, or with the program that BROWSER names
    #[arg(long)]
    pub open: bool,
    #[command(flatten)]
    pub data: DataFolder,
    #[command(flatten)]
    pub runtime: Runtime,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    pub config: Config,
    /// Offer only this agent. Default: all, with the built-in ones
    #[arg(long = "profile", value_name = "NAME")]
    pub profiles: Vec<String>,
    /// Merge a run's change into the folder if it ends ok
    #[arg(long)]
    pub auto_accept: bool,
    /// Also serve gRPC and HTTP at this address on loopback, so that a person can watch runs and answer approvals
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    #[command(flatten)]
    pub data: DataFolder,
    #[command(flatten)]
    pub runtime: Runtime,
}
