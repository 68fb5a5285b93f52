//! A worker that a test drives message by message.

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

pub use super::attach_request::Kind as FromWorker;
pub use super::attach_response::Kind as ToWorker;
use super::worker_service_client::WorkerServiceClient;
use super::*;

pub const POOL: &str = "workers: {pool: {functions: [once, again], tools: [pay], harmless: [pay]}}";

/// All that `POOL` declares. Only `again` is idempotent.
pub fn offer() -> Announcement {
    let function = |name: &str| FunctionOffer { name: name.into(), idempotent: name == "again", ..Default::default() };
    let parameters = json!({"type": "object", "properties": {"cents": {"type": "integer"}}}).to_string();
    Announcement {
        pool: "pool".into(),
        functions: vec![function("once"), function("again")],
        tools: vec![ToolOffer { name: "pay".into(), parameters, ..ToolOffer::default() }],
        ..Announcement::default()
    }
}

pub struct Worker {
    outgoing: mpsc::UnboundedSender<AttachRequest>,
    incoming: Streaming<AttachResponse>,
}

impl Worker {
    pub async fn attach(server: &Server, offer: Announcement) -> Result<Self, Status> {
        let (outgoing, requests) = mpsc::unbounded_channel();
        outgoing.send(AttachRequest { kind: Some(FromWorker::Announce(offer)) }).unwrap();
        let mut client = WorkerServiceClient::with_interceptor(server.channel.clone(), server.bearer.clone());
        let incoming = client.attach(UnboundedReceiverStream::new(requests)).await?.into_inner();
        let mut worker = Self { outgoing, incoming };
        assert_eq!(worker.next().await?, Some(ToWorker::Attached(Attached {})));
        Ok(worker)
    }

    pub fn send(&self, kind: FromWorker) {
        let _ = self.outgoing.send(AttachRequest { kind: Some(kind) });
    }

    pub async fn next(&mut self) -> Result<Option<ToWorker>, Status> {
        loop {
            match soon("a message for the worker", self.incoming.message()).await?.and_then(|message| message.kind) {
                Some(ToWorker::Heartbeat(_)) => {}
                other => return Ok(other),
            }
        }
    }

    pub async fn call(&mut self) -> Call {
        match self.next().await {
            Ok(Some(ToWorker::Call(call))) => call,
            other => panic!("no call: {other:?}"),
        }
    }

    /// Answers every call with its name, until the stream ends. `heard` gets each call's id.
    pub fn answer_all(mut self, heard: std::sync::Arc<std::sync::Mutex<Vec<String>>>) {
        tokio::spawn(async move {
            while let Ok(Some(message)) = self.next().await {
                if let ToWorker::Call(call) = message {
                    heard.lock().unwrap().push(call.call_id.clone());
                    self.answer(&call, json!({"did": call.name}));
                }
            }
        });
    }

    pub async fn notice(&mut self) -> String {
        match self.next().await {
            Ok(Some(ToWorker::Notice(notice))) => format!("{}: {}", notice.reason, notice.message),
            other => panic!("no notice: {other:?}"),
        }
    }

    pub fn answer(&self, call: &Call, output: Json) {
        let call_id = call.call_id.clone();
        let output = Some(Data { kind: Some(data::Kind::Json(output.to_string())) });
        self.send(FromWorker::Result(CallResult { call_id, attempt: call.attempt, output, ..CallResult::default() }));
    }
}
