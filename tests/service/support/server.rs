//! A running `tenter serve`, and a client of it.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};
use tonic_types::StatusExt;

use super::agent_service_client::AgentServiceClient;
use super::*;

pub struct Server {
    process: Option<Child>,
    pub address: String,
    pub channel: Channel,
    pub bearer: Bearer,
    /// What it has written to standard error.
    pub log: std::sync::Arc<std::sync::Mutex<String>>,
}

#[derive(Clone, Default)]
pub struct Bearer(Option<String>);

impl Bearer {
    pub fn token(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl tonic::service::Interceptor for Bearer {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        Ok(request)
    }
}

pub fn profile(name: &str) -> SpawnRequest {
    SpawnRequest { profile: name.into(), ..goal("the goal") }
}

pub fn goal(goal: &str) -> SpawnRequest {
    SpawnRequest {
        assignment: Some(Assignment { goal: goal.into(), ..Assignment::default() }),
        ..SpawnRequest::default()
    }
}

pub fn with_input(name: &str, value: Value) -> SpawnRequest {
    SpawnRequest { inputs: [(name.to_owned(), value)].into(), ..goal("the goal") }
}

pub fn csv_value(csv: &str) -> Value {
    Value {
        kind: Some(value::Kind::Table(Table {
            format: TableFormat::Csv.into(),
            data: csv.to_owned().into(),
            settings: None,
        })),
    }
}

pub fn media_value(name: &str, data: &[u8]) -> Value {
    let media = Media { name: name.into(), data: data.to_vec().into(), ..Media::default() };
    Value { kind: Some(value::Kind::Media(Box::new(media))) }
}

pub fn text_value(text: impl Into<String>) -> Value {
    Value { kind: Some(value::Kind::Text(text.into())) }
}

pub fn json_value(json: impl ToString) -> Value {
    Value { kind: Some(value::Kind::Json(json.to_string())) }
}

/// The code, reason and field of a refusal.
pub fn refused<T>(outcome: Result<T, Status>) -> (Code, String, String) {
    let Err(status) = outcome else { panic!("it was not refused") };
    let info = status.get_details_error_info().unwrap_or_else(|| panic!("no ErrorInfo in {status:?}"));
    assert_eq!(info.domain, "tenter");
    (status.code(), info.reason, info.metadata.get("field").cloned().unwrap_or_default())
}

pub fn reason<T>(outcome: Result<T, Status>) -> String {
    refused(outcome).1
}

pub async fn signal(process: &Child, name: &str) {
    let sent = isolated("sh").args(["-c", &format!("kill -{name} {}", process.id().unwrap())]).status().await.unwrap();
    assert!(sent.success());
}

impl Server {
    pub async fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        // Through the test's own output, which is shown only if it fails.
        let (kept, all) = {
            let all = std::sync::Arc::<std::sync::Mutex<String>>::default();
            (all.clone(), all)
        };
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                eprintln!("{line}");
                kept.lock().unwrap().extend([&line, "\n"]);
            }
        });
        let mut line = String::new();
        soon("the server listens", BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line))
            .await
            .unwrap();
        let address = line.strip_prefix("listening on ").expect("the server starts").trim();
        Self { process: Some(process), log: all, ..Self::at(address).await }
    }

    pub async fn at(address: &str) -> Self {
        let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();
        Self { process: None, address: address.to_owned(), channel, bearer: Bearer::default(), log: Default::default() }
    }

    /// The same server, to a caller with this token.
    pub async fn to(&self, token: &str) -> Self {
        Self { bearer: Bearer(Some(token.to_owned())), ..Self::at(&self.address).await }
    }

    pub fn client(&self) -> AgentServiceClient<tonic::service::interceptor::InterceptedService<Channel, Bearer>> {
        AgentServiceClient::with_interceptor(self.channel.clone(), self.bearer.clone())
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_raw(self.process.as_ref().unwrap().id().unwrap() as i32).unwrap()
    }

    pub async fn signal(&self, name: &str) {
        signal(self.process.as_ref().unwrap(), name).await;
    }

    /// Sends SIGHUP, and returns the line that says what came of it.
    pub async fn reload(&self) -> String {
        let before = self.log.lock().unwrap().len();
        self.signal("HUP").await;
        let said =
            || self.log.lock().unwrap()[before..].lines().find(|line| line.contains("reloaded")).map(str::to_owned);
        eventually("a reload", said).await
    }

    pub async fn is_serving(&self, service: &str) -> bool {
        use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
        let answer =
            HealthClient::new(self.channel.clone()).check(HealthCheckRequest { service: service.into() }).await;
        answer.unwrap().into_inner().status() == ServingStatus::Serving
    }

    pub async fn until_ready(&self, ready: bool) {
        until("health changes", async || (self.is_serving("readiness").await == ready).then_some(())).await;
    }

    pub async fn delete(&self, run_id: &str) -> Result<(), Status> {
        self.client().delete_run(DeleteRunRequest { run_id: run_id.into() }).await.map(drop)
    }

    /// SIGKILL.
    pub async fn crash(self) {
        self.process.unwrap().kill().await.unwrap();
    }

    pub async fn terminate(&self) {
        self.signal("TERM").await;
    }

    /// SIGTERM, which also flushes its spans.
    pub async fn stop(self) {
        self.terminate().await;
        self.exited().await;
    }

    pub async fn exited(self) {
        assert!(soon("the server exits", self.process.unwrap().wait()).await.unwrap().success());
    }

    /// With its first event read.
    pub async fn spawn(&self, request: impl tonic::IntoRequest<SpawnRequest>) -> Following {
        let mut following = Following::from(self.client().spawn(request).await.unwrap());
        following.next().await;
        following
    }

    /// To its end, with the promises checked on its log.
    pub async fn run(&self, request: impl tonic::IntoRequest<SpawnRequest>) -> Log {
        self.spawn(request).await.finish().await
    }

    pub async fn watch(&self, thread_id: &str, after_seq: u64) -> Following {
        let request = WatchRequest { thread_id: thread_id.into(), after_seq, ..WatchRequest::default() };
        self.client().watch(request).await.unwrap().into()
    }

    pub async fn steer(&self, thread_id: &str, message: &str, interrupt: bool) -> Result<Following, Status> {
        let request =
            SteerRequest { thread_id: thread_id.into(), message: message.into(), interrupt, ..SteerRequest::default() };
        self.client().steer(request).await.map(Following::from)
    }

    pub async fn cancel(&self, thread_id: &str) -> Log {
        let request = CancelRequest { thread_id: thread_id.into(), reason: "enough".into() };
        Following::from(soon("a cancel", self.client().cancel(request)).await.unwrap()).rest().await
    }

    pub async fn get_run(&self, run_id: &str) -> GetRunResponse {
        self.client()
            .get_run(GetRunRequest { run_id: run_id.into(), ..GetRunRequest::default() })
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn runs(&self) -> Vec<Run> {
        self.client().list_runs(ListRunsRequest::default()).await.unwrap().into_inner().runs
    }

    pub async fn until_parked(&self, run_id: &str) -> Run {
        let parked = async || self.get_run(run_id).await.run.filter(|run| run.state() == RunState::Parked);
        until("the run is parked", parked).await
    }

    pub async fn until_logged(&self, words: &str) {
        eventually(words, || self.log.lock().unwrap().contains(words).then_some(())).await;
    }

    pub async fn value(&self, run_id: &str, key: &str) -> Result<String, Status> {
        let mut pieces =
            self.client().get_value(GetValueRequest { run_id: run_id.into(), key: key.into() }).await?.into_inner();
        let mut whole = String::new();
        while let Some(response) = pieces.message().await? {
            whole.push_str(written(&response.piece));
        }
        Ok(whole)
    }
}

/// A stream, and all that it has brought.
pub struct Following {
    stream: Streaming<Update>,
    pub log: Log,
    pub deltas: Vec<Delta>,
}

impl From<Response<Streaming<Update>>> for Following {
    fn from(response: Response<Streaming<Update>>) -> Self {
        Self { stream: response.into_inner(), log: Log::default(), deltas: Vec::new() }
    }
}

impl Following {
    pub fn id(&self) -> String {
        self.log.0[0].thread_id.clone()
    }

    pub async fn update(&mut self) -> Result<Option<update::Kind>, Status> {
        let kind = soon("an update", self.stream.message()).await?.and_then(|update| update.kind);
        match &kind {
            Some(update::Kind::Event(event)) => self.log.0.push(event.clone()),
            Some(update::Kind::Delta(delta)) => self.deltas.push(delta.clone()),
            _ => {}
        }
        Ok(kind)
    }

    /// It has a time limit of its own, since heartbeats keep updates coming from a run that hangs.
    async fn event(&mut self) -> Result<Option<Event>, Status> {
        let event = async {
            while let Some(update) = self.update().await? {
                if let update::Kind::Event(event) = update {
                    return Ok(Some(event));
                }
            }
            Ok(None)
        };
        soon("an event", event).await
    }

    pub async fn next(&mut self) -> Option<Event> {
        self.event().await.unwrap()
    }

    /// The first event, seen already or to come, whose `path kind` is this.
    pub async fn until(&mut self, wanted: &str) -> Event {
        loop {
            if let Some(event) = self.log.0.iter().find(|event| brief(event) == wanted) {
                return event.clone();
            }
            assert!(self.next().await.is_some(), "no `{wanted}` in {:#?}", self.log.briefs());
        }
    }

    pub async fn drain(&mut self) -> Result<(), Status> {
        while self.event().await?.is_some() {}
        Ok(())
    }

    pub async fn rest(mut self) -> Log {
        self.drain().await.unwrap();
        self.log
    }

    /// For a root's whole stream.
    pub async fn finish(self) -> Log {
        let log = self.rest().await;
        log.check_promises();
        log
    }

    pub async fn delivered(self) -> bool {
        match &self.rest().await.0[..] {
            [
                Event { kind: Some(Kind::Steered(_)), seq, .. },
                Event { kind: Some(Kind::SteerSettled(settled)), .. },
            ] if settled.steer == *seq => settled.delivered.unwrap(),
            other => panic!("a steer's stream was {other:#?}"),
        }
    }
}
