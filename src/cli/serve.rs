//! `tenter serve`.

use std::io;
use std::net::SocketAddr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};

use super::args::{LogFormat, Serve};
use super::console;
use super::exit::{Exit, bad_usage};
use super::setup::{load, startup_notices};
use super::stop_signal::stop_signal;
use super::terminal::{say, start_logging, tell};
use crate::fabric::{Problems, TokenFile};
use crate::grpc::TlsFiles;
use crate::http;
use crate::oidc::Issuer;
use crate::server::{Fabric, Server, Tenter};
use crate::telemetry::Exporter;

const BACKLOG: u32 = 4096;

pub async fn serve(tenter: Tenter, args: Serve) -> anyhow::Result<Exit> {
    if args.open && args.no_console {
        return Err(bad_usage("--open needs the console, which --no-console or TENTER_NO_CONSOLE switches off"));
    }
    start_logging("warn,tenter=info,rmcp=off", args.log_format);
    // Each model call in flight holds a socket, so raise the limit on open files. If that fails, the old limit stays.
    let max = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max });
    let mut hangups = signal(SignalKind::hangup())?;

    let fabric = load(tenter, Some(&args.config.config), &args.config.extras, &args.runtime).await?;
    let warnings = Some(fabric.warnings()).filter(|warnings| !warnings.is_empty()).map(Problems::in_brief);
    // Bind before any run resumes, so that exiting over a taken port does not count as a crash of those runs.
    let listener = listen(&args).await?;
    let exporter = Exporter::install(args.runtime.otel).map_err(bad_usage)?;
    let server = open(fabric, &args, listener.local_addr()?).await?;
    let shutdown = stop_signal()?;
    server.start().await.map_err(bad_usage)?;
    for remark in warnings.into_iter().chain(exporter.warnings.clone()).chain(startup_notices(&server)) {
        if args.log_format == LogFormat::Json { tracing::warn!("{remark}") } else { tell(remark) }
    }
    say(format_args!("listening on {}", listener.local_addr()?))?;
    if !args.no_console {
        let url = console::url(listener.local_addr()?, args.tls_cert.is_some());
        // Scripts read standard output for its one line, so this goes where the log does.
        if args.log_format == LogFormat::Json {
            tracing::info!(url, "console")
        } else {
            tell(format_args!("console at {url}"))
        }
        if args.open {
            tokio::spawn(console::open(url));
        }
    }

    let hurry = async {
        tracing::info!("draining; signal again to stop at once");
        match stop_signal() {
            Ok(again) => again.await,
            Err(_) => std::future::pending().await,
        }
    };
    let reloading = async {
        while hangups.recv().await.is_some() {
            match server.reload() {
                Ok(()) => tracing::info!("reloaded"),
                Err(error) => tracing::error!("not reloaded, so the config stays as it was: {error}"),
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        served = server.serve_until(listener, shutdown, hurry) => served?,
        () = reloading => {}
    }
    exporter.finish().await;
    Ok(Exit::Ok)
}

async fn listen(args: &Serve) -> anyhow::Result<TcpListener> {
    let unusable = |error: io::Error| bad_usage(format!("cannot listen on {}: {error}", args.listen));
    let addresses: Vec<SocketAddr> = tokio::net::lookup_host(&args.listen).await.map_err(unusable)?.collect();
    let is_guarded = args.tokens.is_some()
        || args.oidc_issuer.is_some()
        || args.tls_client_ca.is_some()
        || args.allow_unauthenticated;
    if !is_guarded && addresses.iter().any(|address| !address.ip().is_loopback()) {
        let needs = "pass --tokens, --oidc-issuer or --tls-client-ca or, if your mesh authenticates callers, --allow-unauthenticated";
        return Err(bad_usage(format!("{} is reachable beyond this machine: {needs}", args.listen)));
    }
    let bind = |address: &SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true).and_then(|()| socket.bind(*address)).and_then(|()| socket.listen(BACKLOG))
    };
    // The first address that can be bound wins. If none can, the last error is reported.
    let none = Err(io::ErrorKind::AddrNotAvailable.into());
    addresses.iter().fold(none, |bound, address| bound.or_else(|_| bind(address))).map_err(unusable)
}

async fn open(fabric: Fabric, args: &Serve, bound: SocketAddr) -> anyhow::Result<Server> {
    let tls = tls_files(args);
    // Opening the store may migrate it, which cannot be undone. So check the token and TLS files first.
    let oidc = args.oidc_issuer.as_deref().zip(args.oidc_audience.as_deref());
    if let Some((issuer, audience)) = oidc {
        Issuer::new(issuer, audience).map_err(bad_usage)?;
    }
    if let Some(file) = &args.tokens {
        TokenFile::read(file, oidc.is_some()).map_err(bad_usage)?;
    }
    if let Some(files) = &tls {
        files.load().map_err(bad_usage)?;
    }
    let opened = match args.database.as_deref().filter(|url| !url.is_empty()) {
        None => fabric.open(&args.data.path).await,
        Some(database) => fabric.open_replica(&args.data.path, database, &own_url(args, bound)?).await,
    };
    let mut server = opened.map_err(bad_usage)?;
    server.http = http::Options {
        allowed_origins: args.allowed_origins.clone(),
        allowed_hosts: args.allowed_hosts.clone(),
        a2a: args.a2a,
        mcp: args.mcp,
        no_console: args.no_console,
    };
    if let Some((issuer, audience)) = oidc {
        server = server.with_oidc(issuer, audience).map_err(bad_usage)?;
    }
    if let Some(file) = &args.tokens {
        server = server.with_tokens(file).map_err(bad_usage)?;
    }
    if let Some(files) = tls {
        server = server.with_tls(files).map_err(bad_usage)?;
    }
    Ok(server)
}

fn tls_files(args: &Serve) -> Option<TlsFiles> {
    Some(TlsFiles {
        certificate: args.tls_cert.clone()?,
        key: args.tls_key.clone()?,
        client_ca: args.tls_client_ca.clone(),
        peer_ca: args.tls_peer_ca.clone(),
        peer_name: args.tls_peer_name.clone(),
    })
}

fn own_url(args: &Serve, bound: SocketAddr) -> anyhow::Result<String> {
    let scheme = if args.tls_cert.is_some() { "https" } else { "http" };
    let url = match &args.advertise {
        None if bound.ip().is_unspecified() => {
            return Err(bad_usage(format!(
                "other replicas cannot reach {bound}; say where with --advertise HOST:PORT"
            )));
        }
        None => format!("{scheme}://{bound}"),
        Some(url) if url.contains("://") => url.clone(),
        // No scheme was given, and the port may be missing too: Kubernetes gives a pod's address as a bare IP.
        Some(given) => match given.parse() {
            Ok(ip) => format!("{scheme}://{}", SocketAddr::new(ip, bound.port())),
            Err(_) if given.contains(':') => format!("{scheme}://{given}"),
            Err(_) => format!("{scheme}://{given}:{}", bound.port()),
        },
    };
    url.parse::<tonic::transport::Uri>().map_err(|_| bad_usage(format!("--advertise {url} is not an address")))?;
    Ok(url)
}
