//! What the commands that call models in their own process do first: flags, config, telemetry and notices.

use std::path::Path;
use std::sync::Arc;

use super::args::{Extras, LogFormat, ModelArgs, Runtime};
use super::exit::bad_usage;
use super::terminal::{start_logging, tell};
use crate::server::{Fabric, Server, Tenter};
use crate::telemetry::Exporter;

pub const NO_MODEL_NOTICE: &str = "No model endpoint is set, so only rules and pipelines can run. To use one, pass --model with \
    openai/NAME, anthropic/NAME or gemini/NAME, or pass --llm-url URL --model NAME.";

/// Starts the log of a command whose standard error a person reads.
pub fn log_warnings() {
    start_logging("warn,opentelemetry=error,rmcp=off", LogFormat::Text);
}

pub fn tell_warnings(fabric: &Fabric) {
    if !fabric.warnings().is_empty() {
        tell(fabric.warnings().in_brief());
    }
}

pub fn start_exporter(runtime: &Runtime) -> anyhow::Result<Exporter> {
    let exporter = Exporter::install(runtime.otel).map_err(bad_usage)?;
    exporter.warnings.iter().for_each(tell);
    Ok(exporter)
}

/// The defaults of a command that works for the owner of the files, and not for a server's callers.
pub fn for_one_user(mut tenter: Tenter) -> Tenter {
    tenter.additions.needs_no_agents = true;
    tenter.shows_history = true;
    tenter
}

pub fn with_model_flags(mut tenter: Tenter, flags: &ModelArgs) -> Tenter {
    let given = |setting: &Option<String>| setting.clone().filter(|text| !text.is_empty());
    if let Some(url) = given(&flags.llm_url) {
        tenter = tenter.llm_url(url);
    }
    if let Some(model) = given(&flags.model) {
        tenter = tenter.model(model);
    }
    if let Some(api) = flags.llm_api {
        tenter = tenter.llm_api(api.into());
    }
    tenter
}

pub fn with_runtime_flags(tenter: Tenter, runtime: &Runtime) -> Tenter {
    let mut tenter = with_model_flags(tenter, &runtime.model);
    if let Some(script) = &runtime.script {
        tenter = tenter.script(script);
    }
    if runtime.no_sandbox {
        tenter = tenter.no_sandbox();
    }
    runtime.workspaces.iter().fold(tenter, Tenter::workspace)
}

pub async fn load(tenter: Tenter, config: Option<&Path>, extras: &Extras, runtime: &Runtime) -> anyhow::Result<Fabric> {
    Ok(super::config::prepared(with_runtime_flags(tenter, runtime), extras).await?.load_if_any(config)?)
}

/// What to tell the user at the start: [`source_of_answers`], and what the sandbox lacks.
pub fn startup_notices(server: &Server) -> Vec<String> {
    source_of_answers(server).map(str::to_owned).into_iter().chain(server.sandbox_warnings()).collect()
}

/// A notice for the user if model replies are scripted or no endpoint is set. `None` if there is a real endpoint.
pub fn source_of_answers(server: &Server) -> Option<&'static str> {
    let models = &server.scheduler().settings().models;
    if models.usual.is_scripted() {
        return Some("Model replies are scripted. Pass --llm-url URL to use a real model.");
    }
    let aliases = server.scheduler().definition().model_aliases();
    let mut chains = aliases.iter().flat_map(|alias| models.chain(alias));
    (!models.usual.is_set() && chains.all(|alias| Arc::ptr_eq(&models.route(&alias).endpoint, &models.usual)))
        .then_some(NO_MODEL_NOTICE)
}
