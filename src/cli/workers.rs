//! `--worker CMD`: starts a worker, waits for its announcement, and starts it again if it dies.
//!
//! Each worker attaches to a loopback port of its own, with a token of its own. So the server's TLS and tokens do not
//! apply to it, and it can attach before the config has been read.

use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::watch;

use super::exit::bad_usage;
use crate::api::{Access, WorkerApi};
use crate::fabric::{Grant, Limits, Right, TokenGrant};
use crate::grpc;
use crate::process::Process;
use crate::proto::Announcement;
use crate::server::Tenter;
use crate::workers::Pools;

const START_WAIT: Duration = Duration::from_secs(120);
const RESTART_PAUSE: Duration = Duration::from_secs(1);
const STOP_WAIT: Duration = Duration::from_secs(1);

/// Set to true to stop the workers. Each holds a receiver while it runs, so the channel closes when all have exited.
static STOPPING: LazyLock<watch::Sender<bool>> = LazyLock::new(Default::default);

/// Kills the workers. Call it before their ports close, or they would complain of a lost connection.
pub async fn stop_all() {
    STOPPING.send_replace(true);
    let _ = tokio::time::timeout(STOP_WAIT, STOPPING.closed()).await;
}

pub async fn start_all(mut tenter: Tenter, commands: &[String]) -> anyhow::Result<Tenter> {
    let starting = commands.iter().filter(|command| !command.is_empty()).map(|command| start(&tenter.pools, command));
    tenter.additions.workers = futures::future::try_join_all(starting).await?;
    Ok(tenter)
}

async fn start(pools: &Arc<Pools>, line: &str) -> anyhow::Result<Announcement> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let token = uuid::Uuid::new_v4().simple().to_string();
    let launch = Launch { line: line.to_owned(), server: format!("http://{}", listener.local_addr()?), token };

    let (heard, mut announcements) = watch::channel(None);
    let grant = Grant { principal: "worker".to_owned(), may: vec![Right::Attach], ..Grant::default() };
    let worker_api = WorkerApi {
        pools: pools.clone(),
        access: Arc::new(Access::only_to(TokenGrant::new(&launch.token, grant))),
        health: watch::channel(Default::default()).1,
        heartbeat: Limits::default().heartbeat_s.duration(),
        heard,
    };
    tokio::spawn(grpc::serve_workers(worker_api, listener));

    let mut exit = Box::pin(until_exit(launch.start()?));
    let why = tokio::select! {
        heard = async { announcements.wait_for(Option::is_some).await.ok().and_then(|heard| heard.clone()) } => match heard {
            Some(Ok(announcement)) => {
                tokio::spawn(async move { keep_running(&launch, exit.await).await });
                return Ok(announcement);
            }
            refused => format!("was refused: {}", refused.and_then(Result::err).unwrap_or_default()),
        },
        how = &mut exit => format!("ended before it attached ({})", how.unwrap_or_default()),
        () = tokio::time::sleep(START_WAIT) => format!("did not attach in {} s", START_WAIT.as_secs()),
    };
    Err(bad_usage(format!("the worker `{line}` {why}")))
}

/// What is needed to start one worker, and to restart it.
struct Launch {
    line: String,
    server: String,
    token: String,
}

impl Launch {
    fn start(&self) -> std::io::Result<Process> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &self.line]).env("TENTER_SERVER", &self.server).env("TENTER_TOKEN", &self.token);
        // Our standard output is reserved for the run's answer, so the worker's goes to standard error.
        command.stdin(Stdio::null()).stdout(std::io::stderr());
        for setting in ["TENTER_CA", "TENTER_CLIENT_CERT", "TENTER_CLIENT_KEY", "TENTER_DATABASE"] {
            command.env_remove(setting);
        }
        Process::start(command, None)
    }
}

/// Waits for the worker to exit, and returns its status as text. `None` if `stop_all` had it killed.
async fn until_exit(mut process: Process) -> Option<String> {
    let mut stopping = STOPPING.subscribe();
    tokio::select! {
        ended = process.wait() => {
            return Some(ended.map_or_else(|error| error.to_string(), |status| status.to_string()));
        }
        _ = stopping.wait_for(|stopping| *stopping) => {}
    }
    let _ = process.kill().await;
    None
}

/// Starts the worker again after each exit, until `stop_all`.
async fn keep_running(launch: &Launch, mut ended: Option<String>) {
    while let Some(how) = ended {
        tracing::warn!("the worker `{}` ended ({how}), and is started again", launch.line);
        tokio::time::sleep(RESTART_PAUSE).await;
        ended = match launch.start() {
            Ok(process) => until_exit(process).await,
            Err(error) => Some(error.to_string()),
        };
    }
}
