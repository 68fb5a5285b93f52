//! `tenter run`, and what it shares with `serve`: they hold the store and call models.

use super::args::{Config, LogFormat, Run, Runtime};
use super::exit::{Exit, bad_usage};
use super::follow::Follower;
use super::terminal::{start_logging, tell};
use super::{client, inputs};
use crate::grpc;
use crate::proto::SpawnRequest;
use crate::server::{Fabric, Server, Tenter};
use crate::store::Role;
use crate::telemetry::Exporter;

pub async fn run(tenter: Tenter, Run { config, work, dry_run, output, runtime }: Run) -> anyhow::Result<Exit> {
    start_logging("warn,opentelemetry=error", LogFormat::Text);
    let fabric = load(tenter, &config, &runtime).await?;
    if !fabric.warnings().is_empty() {
        tell(fabric.warnings());
    }
    let exporter = Exporter::install(runtime.otel).map_err(bad_usage)?;
    let server = fabric.open_as(Role::Guest, &runtime.data).await.map_err(bad_usage)?;
    let request = inputs::request(work, server.workspace_names.clone(), server.scheduler().limits().value_bytes.0)?;
    let mut follower = Follower::new(&output)?;
    (follower.cancels, follower.is_embedded) = (true, true);
    if !output.json {
        source_of_answers(&server).into_iter().for_each(tell);
    }

    tokio::spawn(server.scheduler().clone().clear_abandoned_files());
    let mut client = client::embedded(grpc::service(server.handlers.clone()));
    let request =
        SpawnRequest { deltas: follower.wants_deltas(), cancel_on_disconnect: true, auto_accept: !dry_run, ..request };
    let followed = async {
        let stream = client.spawn(request).await?.into_inner();
        follower.follow(&mut client, stream).await
    };
    let exit = followed.await;
    // If the reader went away the run is being cancelled, and this waits until that is on disk.
    server.scheduler().drain(async {}).await;
    exporter.finish().await;
    exit
}

pub async fn load(mut tenter: Tenter, config: &Config, runtime: &Runtime) -> anyhow::Result<Fabric> {
    let given = |setting: &Option<String>| setting.clone().filter(|text| !text.is_empty());
    tenter = given(&runtime.llm_url).into_iter().fold(tenter, Tenter::llm_url);
    tenter = given(&runtime.model).into_iter().fold(tenter, Tenter::model);
    tenter = runtime
        .workspaces
        .iter()
        .fold(if runtime.no_sandbox { tenter.no_sandbox() } else { tenter }, Tenter::workspace);
    Ok(super::config::prepared(runtime.script.iter().fold(tenter, Tenter::script), config)
        .await?
        .load(&config.config)?)
}

pub fn source_of_answers(server: &Server) -> Option<&'static str> {
    match server.scheduler().settings().models.usual.provider.name() {
        "script" => Some("Model replies are scripted. Pass --llm-url URL to use a real model."),
        "none" if server.scheduler().definition().llm.models.values().all(|model| model.base_url.is_none()) => Some(
            "No model endpoint is set, so only rules and pipelines can run. Pass --llm-url URL --model NAME to use one.",
        ),
        _ => None,
    }
}
