//! A server: who may call it, reading its files again, and serving until it has drained.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::net::TcpListener;

use super::builder::Tenter;
use super::error::{ServerError, unusable};
use crate::fabric::TokenFile;
use crate::grpc::{Handlers, Tls, TlsFiles};
use crate::http;
use crate::oidc::Issuer;
use crate::scheduler::Scheduler;

/// A loaded config with its store open, ready to serve.
pub struct Server {
    pub(crate) handlers: Handlers,
    pub(crate) http: http::Options,
    pub(super) tls: Tls,
    pub(super) tls_files: Option<TlsFiles>,
    pub(super) token_file: Option<PathBuf>,
    pub(super) tenter: Tenter,
    pub(super) config: PathBuf,
    pub(super) fixed: serde_json::Value,
}

impl Server {
    /// As `--tokens`: only callers with a bearer token from this file are let in.
    pub fn with_tokens(self, file: impl Into<PathBuf>) -> Result<Self, ServerError> {
        let server = Self { token_file: Some(file.into()), ..self };
        server.read_credentials()?;
        server.warn_of_unknown_scopes();
        Ok(server)
    }

    /// As `--oidc-issuer` and `--oidc-audience`: callers with a JWT of this issuer are let in. Call it before
    /// [`with_tokens`](Self::with_tokens), whose file says what they may do.
    pub fn with_oidc(self, issuer: &str, audience: &str) -> Result<Self, ServerError> {
        if !self.handlers.api.access.trust(Issuer::new(issuer, audience).map_err(ServerError)?) {
            return Err(ServerError("a server takes the JWTs of only one issuer".to_owned()));
        }
        Ok(self)
    }

    /// As the flags `--tls-*`: the port then takes no plain text.
    pub fn with_tls(self, files: TlsFiles) -> Result<Self, ServerError> {
        let server = Self { tls_files: Some(files), ..self };
        server.read_credentials().map(|()| server)
    }

    /// As `--allow-origin`: web pages of this origin, such as `https://app.example.com`, may call the server.
    pub fn with_allowed_origin(mut self, origin: &str) -> Result<Self, ServerError> {
        self.http.allowed_origins.push(origin.parse().map_err(ServerError)?);
        Ok(self)
    }

    /// As `--allow-host`: callers that do not use native gRPC may reach the server under this name.
    pub fn with_allowed_host(mut self, host: &str) -> Result<Self, ServerError> {
        self.http.allowed_hosts.push(host.parse().map_err(ServerError)?);
        Ok(self)
    }

    /// As `--a2a`: each profile is an A2A agent.
    pub fn with_a2a(mut self) -> Self {
        self.http.a2a = true;
        self
    }

    /// As `--mcp`: each profile is a tool of the MCP server at `/mcp`.
    pub fn with_mcp(mut self) -> Self {
        self.http.mcp = true;
        self
    }

    /// As `--no-console`: there is no web page at `/`.
    pub fn without_console(mut self) -> Self {
        self.http.no_console = true;
        self
    }

    /// Reads the token and TLS files. If any is invalid, none is applied.
    fn read_credentials(&self) -> Result<(), ServerError> {
        let has_issuer = self.handlers.api.access.issuer().is_some();
        let grants = self.token_file.as_deref().map(|file| TokenFile::read(file, has_issuer));
        let grants = grants.transpose().map_err(ServerError)?;
        if let Some((acceptor, to_peers)) =
            self.tls_files.as_ref().map(TlsFiles::load).transpose().map_err(ServerError)?
        {
            self.tls.replace(acceptor);
            self.handlers.peers.use_tls(to_peers);
        }
        if let Some(grants) = grants {
            self.handlers.api.access.replace(grants);
        }
        Ok(())
    }

    /// Only a warning, since tokens and config are often deployed apart.
    fn warn_of_unknown_scopes(&self) {
        let definition = self.scheduler().definition();
        let workspaces = self.scheduler().workspaces().names();
        for grant in self.handlers.api.access.written_grants() {
            let unknown = (grant.profiles.iter().flatten().filter(|name| !definition.profiles.contains_key(*name)))
                .chain(grant.workspaces.iter().flatten().filter(|name| !workspaces.contains(name)))
                .chain(grant.pools.iter().flatten().filter(|name| !definition.workers.contains_key(*name)));
            for name in unknown {
                tracing::warn!(principal = grant.principal, name, "a token's scope has a name that the config lacks");
            }
        }
    }

    /// As SIGHUP: reads the tokens, the certificates and then the config again. Invalid files leave the earlier
    /// settings in force. Runs that have begun keep their agents and skills. Blocks while it reads.
    pub fn reload(&self) -> Result<(), ServerError> {
        // First, so that a token can be revoked while the config is broken.
        self.read_credentials()?;
        let fabric = self.tenter.clone().load(&self.config).map_err(|problems| ServerError(problems.to_string()))?;
        let settings = fabric.settings(Some(&self.scheduler().settings()))?;
        if fabric.fixed() != self.fixed {
            tracing::warn!("changes to `limits` and `workspaces` wait for a restart");
        }
        self.scheduler().reconfigure(settings, fabric.parsed.definition);
        self.handlers.api.access.check_streams_again();
        self.warn_of_unknown_scopes();
        Ok(())
    }

    /// What this machine's sandbox lacks, for the operator. Empty without a workspace, where few commands run.
    pub(crate) fn sandbox_warnings(&self) -> Vec<String> {
        let files = self.scheduler().workspaces();
        if files.names().is_empty() {
            return Vec::new();
        }
        let lacks = files.confinement.lack_of_namespaces().into_iter().chain(files.confinement.caps_not_kept());
        lacks.map(|lack| format!("warning: {lack}")).collect()
    }

    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.handlers.api.scheduler
    }

    /// Resumes unfinished runs and serves until `shutdown`. Then it drains, and the next server resumes the runs
    /// that have not ended. Without tokens or client certificates anyone who reaches `listener` can do anything.
    pub async fn serve(&self, listener: TcpListener, shutdown: impl Future<Output = ()>) -> Result<(), ServerError> {
        self.start().await?;
        self.serve_until(listener, shutdown, std::future::pending()).await
    }

    pub(crate) async fn start(&self) -> Result<(), ServerError> {
        if let Some(issuer) = self.handlers.api.access.issuer() {
            issuer.start();
        }
        self.scheduler().start().await.map_err(|error| unusable("the store", error))
    }

    /// Call `start` first. The drain is cut short when `hurry` resolves.
    pub(crate) async fn serve_until(
        &self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
        hurry: impl Future<Output = ()>,
    ) -> Result<(), ServerError> {
        let drained = async {
            shutdown.await;
            self.scheduler().drain(hurry).await;
        };
        let served = http::serve(self.handlers.clone(), self.http.clone(), &self.tls, listener, drained).await;
        served.map_err(|error| ServerError(format!("cannot serve: {error}")))
    }
}
