//! `tenter mcp`: a config's agents as the tools of an MCP server on standard input and output.

use std::sync::Arc;

use futures::FutureExt;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::args::Mcp;
use super::exit::{Exit, bad_usage};
use super::setup::{for_one_user, load, log_warnings, start_exporter, startup_notices, tell_warnings};
use super::stop_signal::stop_signal;
use super::terminal::tell;
use crate::api::{Api, CallHeaders};
use crate::mcp_server::{Defaults, Handler};
use crate::run_report::cancel_run;
use crate::runtime::Rejection;
use crate::server::{SavedSettings, Tenter};
use crate::store::Role;

pub async fn mcp(tenter: Tenter, args: Mcp) -> anyhow::Result<Exit> {
    let Mcp { config, profiles, auto_accept, listen, data, runtime } = args;
    log_warnings();
    let fabric = load(for_one_user(tenter), Some(&config.config), &config.extras, &runtime).await?;
    tell_warnings(&fabric);
    for profile in &profiles {
        Rejection::check_profile(&fabric.parsed().definition, profile).map_err(bad_usage)?;
    }
    let exporter = start_exporter(&runtime)?;
    let listener = match &listen {
        Some(address) => Some(on_loopback(address).await?),
        None => None,
    };
    let workspace_roots = fabric.workspace_names().map_err(bad_usage)?;
    let settings = SavedSettings::of(&fabric).map_err(bad_usage)?;
    // As a guest, so that several editors can each have their own process on one data folder.
    let server = fabric.open_as(Role::Guest, &data.path).await.map_err(bad_usage)?;
    startup_notices(&server).iter().for_each(tell);
    tokio::spawn(server.scheduler().clone().clear_abandoned_files());

    let api = server.handlers.api.clone();
    let save_settings = Arc::new(move |run_id: &str| {
        if let Err(error) = settings.save(&data.path, run_id) {
            tracing::warn!(run_id, "cannot keep the settings that `tenter accept` and `tenter fork` need: {error}");
        }
    });
    let (input_is_open, stdin_open) = watch::channel(());
    let defaults = Defaults {
        profiles,
        workspace_roots,
        auto_accept,
        has_no_approver: listener.is_none(),
        on_start: Some(save_settings),
        stdin_open: Some(stdin_open),
    };
    let stopped = stop_signal()?;
    let mut outcome = Ok(());
    let session = async {
        tokio::select! {
            served = serve_client(Handler { api: api.clone(), defaults }, input_is_open) => outcome = served,
            () = stopped => {}
        }
        cancel_all(&api).await;
    };
    match listener {
        Some(listener) => {
            tell(format_args!("listening on {}", listener.local_addr()?));
            tell(format_args!("console at {}", super::console::url(listener.local_addr()?, false)));
            server.serve_until(listener, session, async {}).await?;
        }
        None => session.then(|()| server.scheduler().drain(async {})).await,
    }
    exporter.finish().await;
    outcome.map(|()| Exit::Ok)
}

/// Refuses any address beyond loopback, since this port asks for no token.
async fn on_loopback(address: &str) -> anyhow::Result<TcpListener> {
    let unusable = |why: &dyn std::fmt::Display| bad_usage(format!("cannot listen on {address}: {why}"));
    let mut addresses = tokio::net::lookup_host(address).await.map_err(|error| unusable(&error))?;
    if !addresses.all(|found| found.ip().is_loopback()) {
        return Err(unusable(&"it is reachable beyond this machine; for that, use `tenter serve --mcp`"));
    }
    TcpListener::bind(address).await.map_err(|error| unusable(&error))
}

async fn serve_client(handler: Handler, input_is_open: watch::Sender<()>) -> anyhow::Result<()> {
    let (mut stdin, stdout) = rmcp::transport::io::stdio();
    let (mut passed_on, input) = tokio::io::duplex(64 << 10);
    tokio::spawn(async move {
        let _ = tokio::io::copy(&mut stdin, &mut passed_on).await;
        drop(input_is_open);
    });
    match handler.serve((input, stdout)).await {
        Ok(running) => Ok(running.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(bad_usage(format!("standard input does not speak MCP: {error}"))),
    }
}

/// Nobody is left to take a result, and a server that used the folder later would resume these runs.
async fn cancel_all(api: &Api) {
    let headers = CallHeaders::default();
    let runs = api.scheduler.live_run_ids();
    let cancels = runs.iter().map(|run| cancel_run(api, &headers, run.as_str(), "the MCP client has gone"));
    for outcome in futures::future::join_all(cancels).await {
        if let Err(error) = outcome {
            tracing::warn!("a run could not be cancelled: {}", error.message);
        }
    }
}
