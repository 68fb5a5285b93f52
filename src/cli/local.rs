//! `tenter run`, and the setup that it shares with `serve` and `chat`. These commands open the store and call models.

use std::path::Path;
use std::sync::Arc;

use super::args::{Extras, LogFormat, ModelArgs, Run, Runtime};
use super::exit::{Exit, bad_usage};
use super::follow::{Embedded, Follower};
use super::terminal::{can_ask, start_logging, tell};
use super::{client, inputs};
use crate::api::DEFAULT_PRINCIPAL;
use crate::proto::{SpawnRequest, WhenBusy};
use crate::runtime::Rejection;
use crate::server::{Fabric, SavedSettings, Server, Tenter};
use crate::store::{ConversationName, Role};
use crate::telemetry::Exporter;

pub const NO_MODEL_NOTICE: &str = "No model endpoint is set, so only rules and pipelines can run. To use one, pass --model with \
    openai/NAME, anthropic/NAME or gemini/NAME, or pass --llm-url URL --model NAME.";

pub async fn run(tenter: Tenter, args: Run) -> anyhow::Result<Exit> {
    let Run { config, work, dry_run, patch, output, data, runtime } = args;
    log_warnings();
    let fabric = load(for_one_user(tenter), Some(&config.config), &config.extras, &runtime).await?;
    tell_warnings(&fabric);
    let exporter = start_exporter(&runtime)?;
    // Opening the store may migrate it, which cannot be undone. So check the arguments first.
    let roots = fabric.workspace_names().map_err(bad_usage)?;
    let request = inputs::request(work, roots, fabric.parsed().limits.value_bytes.0)?;
    if !request.profile.is_empty() {
        Rejection::check_profile(&fabric.parsed().definition, &request.profile).map_err(bad_usage)?;
    }
    if request.interactive && !can_ask() {
        return Err(bad_usage("--interactive needs a terminal to ask at; with a server, use `spawn` and `answer`"));
    }
    let mut follower = Follower::new(&output)?;
    follower.cancels = true;
    follower.embedded = Some(Embedded::new(&data.path, SavedSettings::of(&fabric).map_err(bad_usage)?, patch)?);
    let server = fabric.open_as(Role::Guest, &data.path).await.map_err(bad_usage)?;
    if let Some(source) = source_of_answers(&server).filter(|_| !output.json) {
        tell(source);
        follower.tree.has_no_model = source == NO_MODEL_NOTICE;
    }

    if !output.json {
        server.sandbox_warnings().iter().for_each(tell);
        if server.scheduler().workspaces().names().is_empty() && server.scheduler().definition().roots() == ["default"]
        {
            tell("No workspace is set, so the agent has no files. To give it this folder, pass `--workspace .`.");
        }
        tell_if_busy(&server, &request).await?;
    }

    tokio::spawn(server.scheduler().clone().clear_abandoned_files());
    let mut client = client::embedded(&server);
    let request =
        SpawnRequest { deltas: follower.wants_deltas(), cancel_on_disconnect: true, auto_accept: !dry_run, ..request };
    let followed = async {
        let stream = client.spawn(request).await?.into_inner();
        follower.follow(&mut client, stream).await
    };
    let exit = followed.await;
    // If we stopped following early, the run is being cancelled. This waits until the cancel is on disk.
    server.scheduler().drain(async {}).await;
    exporter.finish().await;
    exit
}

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

/// This command resumes and cancels no other process's run, so the wait could be a long one.
async fn tell_if_busy(server: &Server, request: &SpawnRequest) -> anyhow::Result<()> {
    if request.conversation_id.is_empty() || request.when_busy() == WhenBusy::Reject {
        return Ok(());
    }
    let name = ConversationName { principal: DEFAULT_PRINCIPAL.to_owned(), id: request.conversation_id.clone() };
    let runs = server.scheduler().store().conversations().newest_runs(&name).await?;
    if let Some(earlier) = runs.iter().find(|run| !run.has_ended) {
        tell(format_args!(
            "Waiting for the run {} of another process. If that has died, `tenter serve` on this data folder finishes it.",
            earlier.id
        ));
    }
    Ok(())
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
    if models.usual.provider.name() == "script" {
        return Some("Model replies are scripted. Pass --llm-url URL to use a real model.");
    }
    let aliases = server.scheduler().definition().model_aliases();
    let mut chains = aliases.iter().flat_map(|alias| models.chain(alias));
    (!models.usual.is_set() && chains.all(|alias| Arc::ptr_eq(&models.route(&alias).endpoint, &models.usual)))
        .then_some(NO_MODEL_NOTICE)
}
