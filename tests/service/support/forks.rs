//! Forking and rerunning, and a worker whose tool has an effect.

use std::sync::{Arc, Mutex};

use tonic::Status;

use super::*;

/// The call ids that a worker has been sent.
pub type Effects = Arc<Mutex<Vec<String>>>;

pub fn fork_at(run_id: &str, at_seq: u64) -> ForkRequest {
    ForkRequest { run_id: run_id.into(), at_seq, ..ForkRequest::default() }
}

pub fn steered(request: ForkRequest, path: &str, message: &str) -> ForkRequest {
    ForkRequest { steers: vec![ForkSteer { path: path.into(), message: message.into() }], ..request }
}

pub fn rerun_of(run_id: &str) -> RerunRequest {
    RerunRequest { run_id: run_id.into(), ..RerunRequest::default() }
}

pub fn pay(cents: u32) -> (&'static str, Json) {
    ("pay", json!({"cents": cents}))
}

impl Project {
    /// The agent `solo` with the tool `pay`, which needs an approval.
    pub fn payer() -> Self {
        Self::new("workers: {pool: {functions: [once, again], tools: [pay]}}").agent("solo", "kind: llm\nuse: [pay]")
    }
}

impl Server {
    /// With its first event read.
    pub async fn fork(&self, request: ForkRequest) -> Result<Following, Status> {
        let mut following = Following::from(self.client().fork(request).await?);
        following.next().await;
        Ok(following)
    }

    pub async fn rerun(&self, request: RerunRequest) -> Result<Following, Status> {
        let mut following = Following::from(self.client().rerun(request).await?);
        following.next().await;
        Ok(following)
    }

    /// Attaches a worker that answers every call.
    pub async fn effects(&self) -> Effects {
        let effects = Effects::default();
        Worker::attach(self, offer()).await.unwrap().answer_all(effects.clone());
        effects
    }
}

impl Log {
    /// The `seq` of each event whose `path kind` is this.
    pub fn seqs(&self, wanted: &str) -> Vec<u64> {
        self.0.iter().filter(|event| brief(event) == wanted).map(|event| event.seq).collect()
    }

    /// The paths of the calls that a model answered, and no recording.
    pub fn paid_paths(&self) -> Vec<&str> {
        let is_paid = |event: &&Event| matches!(&event.kind, Some(Kind::LlmResult(result)) if !result.reused);
        self.0.iter().filter(is_paid).map(|event| &*event.path).collect()
    }
}
