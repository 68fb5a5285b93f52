//! Runs the servers for one "life": from their start until a crash, or until every run has ended.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::future::join_all;

use super::config::CONFIG;
use super::fakes::FakeModel;
use super::servers::{Server, Servers};
use super::store::FakeStore;
use super::world::World;
use super::{callers, config, fakes, files, forks};
use crate::model::{Models, Overrides};
use crate::runtime::{Parts, Settings};
use crate::scheduler::Scheduler;
use crate::telemetry::{Metrics, Tracing};
use crate::tools::McpServers;
use crate::util::blocking::lock;

const LONGEST_LIFE: Duration = Duration::from_secs(36_000);

/// Starts a server. If the start fails, that server is stopped and another is tried.
async fn start(world: &Arc<World>) -> Server {
    let (_, registry) = &*CONFIG;
    loop {
        let limits = config::limits(world);
        let store = Arc::new(FakeStore::new(world));
        let parts = Parts {
            workspaces: Arc::new(files::workspaces(world.folder.as_ref(), &limits)),
            workers: Arc::default(),
            store: store.clone(),
            clock: world.clone(),
            ids: world.clone(),
            tracing: Arc::new(Tracing::global()),
            metrics: Arc::new(Metrics::global()),
            limits,
        };
        let overrides = Overrides { provider: Some(Arc::new(FakeModel(world.clone()))), ..Overrides::default() };
        let models = Models::new(&config::models(world), None, &overrides).unwrap();
        let policy = Arc::new(if world.chance(10) && !world.is_calm { world.policy() } else { Default::default() });
        let settings = Settings {
            models,
            mcp: Arc::new(McpServers::new(BTreeMap::new())),
            policy,
            skill_folders: BTreeMap::new(),
            quotas: world.quota.iter().cloned().collect(),
            usage_labels: ["customer".to_owned()].into(),
        };
        let build_behaviours = Arc::new(|definition: &Arc<_>| registry.clone().into_builder(definition));
        let scheduler = Arc::new(Scheduler::new(parts, settings, config::definition(world), build_behaviours));
        let has_started = scheduler.start().await.is_ok();
        if has_started {
            tokio::spawn(fakes::work(world.clone(), scheduler.workers().clone()));
            return Server { scheduler, store };
        }
        stop(&Server { scheduler, store }).await;
    }
}

async fn stop(server: &Server) {
    server.scheduler.drain(std::future::pending()).await;
    server.store.is_cut_off.store(true, SeqCst);
    server.store.exit();
}

/// Restarts a server in good order, or cuts it off from the store for a while.
async fn disturb(world: Arc<World>, servers: Servers) {
    if world.is_calm {
        return;
    }
    for _ in 0..world.below(3) {
        world.step(600).await;
        let which = world.below(lock(&servers).len() as u32) as usize;
        let server = lock(&servers)[which].clone();
        if world.chance(50) {
            stop(&server).await;
            let successor = start(&world).await;
            lock(&servers)[which] = successor;
        } else {
            server.store.is_cut_off.store(true, SeqCst);
            world.step(5000).await;
            server.store.is_cut_off.store(false, SeqCst);
        }
    }
}

/// Runs one life. Returns `Continue` after a crash, and `Break` once every run has ended, or one is stuck.
pub async fn live(world: &Arc<World>) -> ControlFlow<()> {
    world.begin_life();
    let until_ended = async {
        let servers = Servers::default();
        for _ in 0..=usize::from(world.is_shared) {
            let server = start(world).await;
            lock(&servers).push(server);
        }
        tokio::spawn(disturb(world.clone(), servers.clone()));
        tokio::spawn(callers::meddle(world.clone(), servers.clone()));
        tokio::spawn(callers::forbid_a_merge(world.clone(), servers.clone()));
        tokio::spawn(callers::attend(world.clone(), servers.clone()));
        join_all((0..world.messages).map(|message| callers::send_and_watch(world, &servers, message))).await;
        forks::fork_and_rerun(world, &servers).await;
    };
    let flow = tokio::select! {
        biased;
        () = world.crash.notified() => ControlFlow::Continue(()),
        ended = tokio::time::timeout(LONGEST_LIFE, until_ended) => {
            world.state().require(ended.is_ok(), || "P9: a run is stuck".into());
            ControlFlow::Break(())
        }
    };
    world.end_life();
    // A worker stops its calls when its stream breaks.
    world.state().runs.iter_mut().for_each(|run| run.worker_calls.clear());
    flow
}
