//! `tenter doctor`: tries the sandbox, and each model, MCP server and workspace of a config as a run would, and says what
//! to change. It opens no store, and calls no MCP tool.

mod advice;
mod models;
mod report;
mod sandbox;
mod servers;

use std::sync::Arc;

use futures::future::join_all;

use self::report::print;
use super::args::{Doctor, LogFormat};
use super::exit::{Exit, bad_usage};
use super::setup::{for_one_user, with_model_flags};
use super::terminal::{say, start_logging, tell};
use crate::model::Route;
use crate::server::Tenter;

pub async fn doctor(tenter: Tenter, Doctor { config, workspaces, model }: &Doctor) -> anyhow::Result<Exit> {
    start_logging("error,rmcp=off", LogFormat::Text);
    let tenter = workspaces.iter().fold(with_model_flags(for_one_user(tenter), model), Tenter::workspace);
    let fabric = tenter.load_if_any(config.as_deref())?;
    if !fabric.warnings().is_empty() {
        tell(fabric.warnings());
    }
    let settings = fabric.settings(None).map_err(bad_usage)?;
    let parsed = fabric.parsed();
    let mut routes: Vec<(String, Route)> = Vec::new();
    for alias in parsed.definition.model_aliases().iter().flat_map(|alias| settings.models.chain(alias)) {
        let route = settings.models.route(&alias);
        // Every name fails alike where there is no endpoint.
        let is_same = |(_, known): &(String, Route)| {
            Arc::ptr_eq(&known.endpoint, &route.endpoint) && (known.name == route.name || !route.endpoint.is_set())
        };
        if !routes.iter().any(is_same) {
            routes.push((alias, route));
        }
    }

    let mut failures = 0;
    // One at a time, since a local server may hold only one model.
    for (alias, _) in &routes {
        failures += print(&models::examine(alias, &settings.models, parsed).await)?;
    }
    let servers = parsed.mcp.iter().map(|(name, server)| servers::examine(name, server, &settings.mcp, parsed));
    for section in join_all(servers).await {
        failures += print(&section)?;
    }
    settings.mcp.stop().await;
    for section in sandbox::examine(fabric.folders().map_err(bad_usage)?, &parsed.limits).await? {
        failures += print(&section)?;
    }
    say(if failures == 0 { "Everything works.".to_owned() } else { format!("{failures} of these failed.") })?;
    Ok(if failures == 0 { Exit::Ok } else { Exit::NotOk })
}
