//! `tenter run`.

use super::args::Run;
use super::exit::{Exit, bad_usage};
use super::follow::{Embedded, Follower};
use super::setup::{
    NO_MODEL_NOTICE, for_one_user, load, log_warnings, source_of_answers, start_exporter, tell_warnings,
};
use super::terminal::{can_ask, tell};
use super::{client, inputs};
use crate::api::DEFAULT_PRINCIPAL;
use crate::proto::{SpawnRequest, WhenBusy};
use crate::runtime::Rejection;
use crate::server::{SavedSettings, Server, Tenter};
use crate::store::{ConversationName, Role};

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
        tell_of_absent_workers(&server);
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

fn tell_of_absent_workers(server: &Server) {
    for (name, pool) in &server.scheduler().definition().workers {
        if pool.announced.is_none() {
            tell(format_args!(
                "The pool `{name}` has no worker, and none can attach to this command. Start one with --worker."
            ));
        }
    }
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
