//! `tenter fork` and `tenter rerun`, at a server or on a data folder.

use super::args::{Fork, FromSource, was_typed};
use super::client::{self, Client};
use super::exit::{Exit, bad_usage};
use super::follow::{Embedded, Follower};
use super::run_source::open_existing;
use super::setup::{load, log_warnings, start_exporter, startup_notices, tell_warnings};
use super::terminal::{quoted, tell};
use crate::proto::{ForkRequest, ForkSteer, RerunRequest};
use crate::server::{Launch, SavedSettings, Tenter};

/// The flags that only a runtime in this process can obey, by their ids.
const LOCAL_FLAGS: [&str; 9] =
    ["skills", "workers", "model", "llm_url", "llm_api", "script", "otel", "workspaces", "no_sandbox"];

enum Start {
    Fork { at_seq: u64, steers: Vec<ForkSteer> },
    Rerun,
}

pub async fn fork(tenter: Tenter, Fork { from, at, steers }: Fork) -> anyhow::Result<Exit> {
    let steer =
        |(path, message): (String, String)| ForkSteer { path: if path == "." { String::new() } else { path }, message };
    start(tenter, from, Start::Fork { at_seq: at, steers: steers.into_iter().map(steer).collect() }).await
}

pub async fn rerun(tenter: Tenter, from: FromSource) -> anyhow::Result<Exit> {
    start(tenter, from, Start::Rerun).await
}

async fn start(mut tenter: Tenter, mut from: FromSource, start: Start) -> anyhow::Result<Exit> {
    let names_folder = from.source.names_folder()?;
    let launch = from.source.saved_settings(&from.run_id)?.map(|saved| saved.launch);
    if from.config.is_some() && was_typed("server") {
        return Err(bad_usage("give --config or --server, and not both: a server uses its own config"));
    }
    if from.config.is_none() && launch.is_none() {
        if names_folder {
            let folder = from.source.data.display();
            return Err(bad_usage(format!(
                "`tenter run` made no such run in {folder}; for a server's run there, pass --config DIR"
            )));
        } else if LOCAL_FLAGS.into_iter().any(was_typed) {
            return Err(bad_usage(
                "a server uses its own model, workers and workspaces; to use these flags on its data folder, pass --config DIR",
            ));
        }
        let mut client = from.source.connect_or_point_to_folder("--config DIR --data").await?;
        return follow(&mut client, Follower::new(&from.output)?, &from, start).await;
    }

    log_warnings();
    if let Some(launch) = launch {
        tenter = fill_in(tenter, &mut from, launch)?;
    }
    let fabric = load(tenter, from.config.as_deref(), &from.extras, &from.runtime).await?;
    tell_warnings(&fabric);
    let exporter = start_exporter(&from.runtime)?;
    let mut follower = Follower::new(&from.output)?;
    follower.embedded = Some(Embedded::new(&from.source.data, SavedSettings::of(&fabric).map_err(bad_usage)?, None)?);
    let server = open_existing(fabric, &from.source.data).await?;
    if !from.output.json {
        startup_notices(&server).iter().for_each(tell);
    }
    let exit = follow(&mut client::embedded(&server), follower, &from, start).await;
    server.scheduler().drain(async {}).await;
    exporter.finish().await;
    exit
}

/// Fills the flags that this command was not given with those of the command that made the source run.
fn fill_in(mut tenter: Tenter, from: &mut FromSource, launch: Launch) -> anyhow::Result<Tenter> {
    let FromSource { config, extras, runtime, .. } = from;
    let model = &mut runtime.model;
    let names_other_model = model.model.is_some() && model.model != launch.model;
    let names_other_answers = names_other_model || model.llm_url.is_some() || runtime.script.is_some();
    // These two can hold secrets, so they are not saved.
    let lacking = [
        (launch.had_workers && extras.workers.is_empty(), "--worker"),
        (launch.had_llm_url && !names_other_answers, "--llm-url"),
    ];
    if let Some((_, flag)) = lacking.iter().find(|(is_lacking, _)| *is_lacking) {
        return Err(bad_usage(format!("the source was started with {flag}, which is not stored; give it again")));
    }
    if !names_other_answers {
        runtime.script = launch.script;
    }
    if !names_other_model {
        if let Some(api) = launch.llm_api {
            tenter = tenter.llm_api(api);
        }
        model.model = launch.model;
    }
    *config = config.take().or(launch.config);
    for (given, saved) in [(&mut extras.skills, launch.skills), (&mut runtime.workspaces, launch.workspaces)] {
        if given.is_empty() {
            *given = saved;
        }
    }
    tenter.usual_shell = launch.usual_shell;
    tenter.shows_history = launch.shows_history;
    tenter.additions.needs_no_agents = true;
    Ok(tenter)
}

async fn follow(client: &mut Client, mut follower: Follower, from: &FromSource, start: Start) -> anyhow::Result<Exit> {
    follower.cancels = true;
    follower.skips_copied_events = true;
    let request_id = from.request_id.clone().unwrap_or_default();
    let run_id = from.run_id.clone();
    let live_tools = from.live_tools;
    let deltas = follower.wants_deltas();
    let cancel_on_disconnect = follower.embedded.is_some();
    let stream = match start {
        Start::Fork { at_seq, steers } => {
            client
                .fork(ForkRequest { request_id, run_id, at_seq, steers, live_tools, cancel_on_disconnect, deltas })
                .await?
        }
        Start::Rerun => {
            client.rerun(RerunRequest { request_id, run_id, live_tools, cancel_on_disconnect, deltas }).await?
        }
    };
    let exit = follower.follow(client, stream.into_inner()).await?;
    if !from.output.json {
        let flag = follower.embedded.as_ref().map(Embedded::data_flag).unwrap_or_default();
        tell(format_args!(
            "to see what changed: tenter compare {} {}{flag}",
            quoted(&from.run_id),
            follower.tree.run_id
        ));
    }
    Ok(exit)
}
