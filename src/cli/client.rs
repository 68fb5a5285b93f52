//! One client type for a server on the network and for the one that `run` embeds.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value as Json;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::transport::{ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Status};
use tower::util::BoxCloneService;
use tower::{BoxError, ServiceExt};

use super::args::Remote;
use super::exit::bad_usage;
use crate::proto::agent_service_client::AgentServiceClient;
use crate::proto::{
    Event, GetPromptRequest, GetRunRequest, GetRunResponse, GetValueRequest, Reference, Run, ThreadResult, ToolCall,
    Value, WatchRequest, update,
};
use crate::util::tls::trusting;

pub type Client = AgentServiceClient<BoxCloneService<Request<Body>, Response<Body>, BoxError>>;

pub async fn connect(Remote { server, token, ca, client_cert, client_key }: &Remote) -> anyhow::Result<Client> {
    let url = if server.contains("://") { server.clone() } else { format!("http://{server}") };
    let mut endpoint =
        Endpoint::from_shared(url.clone()).map_err(|_| bad_usage(format!("--server {server} is not a URL")))?;
    let read = |path: &PathBuf| {
        std::fs::read(path).map_err(|error| bad_usage(format!("cannot read {}: {error}", path.display())))
    };
    if url.starts_with("https:") {
        let verifier = trusting(ca.as_deref()).map_err(bad_usage)?;
        let mut tls = ClientTlsConfig::new();
        if let (Some(certificate), Some(key)) = (client_cert, client_key) {
            tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        endpoint = endpoint.tls_config_with_verifier(tls, Arc::new(verifier))?;
    } else if ca.is_some() || client_cert.is_some() {
        return Err(bad_usage("--ca and --client-cert need a --server that starts with https://"));
    }
    let token = token.as_deref().filter(|token| !token.is_empty());
    let bearer = token.map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())));
    let bearer = bearer.transpose().map_err(|_| bad_usage("the token holds a character that cannot go in a header"))?;
    let sign = move |mut request: Request<Body>| {
        request.headers_mut().extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        request
    };
    let channel = endpoint.connect_timeout(Duration::from_secs(5)).connect().await;
    let channel = channel.map_err(|error| anyhow::anyhow!("{}", anyhow::Error::from(error).root_cause()));
    let channel = channel.with_context(|| format!("cannot reach a server at {url} (start one with `tenter serve`)"))?;
    Ok(Client::new(BoxCloneService::new(channel.map_request(sign).map_err(BoxError::from))))
}

/// A client that calls `server` in this process. No port is opened, so nobody else can reach the run.
pub fn embedded(server: &crate::server::Server) -> Client {
    let service = crate::grpc::service(server.handlers.clone());
    Client::new(BoxCloneService::new(service.map_err(BoxError::from)))
}

/// Reads the blackboard value under `key` with GetValue, and joins its pieces.
pub async fn fetch(client: &mut Client, run_id: &str, key: &str) -> anyhow::Result<Value> {
    let pieces = client.get_value(GetValueRequest { run_id: run_id.to_owned(), key: key.to_owned() }).await?;
    Ok(Value::joined(pieces.into_inner()).await?)
}

/// Reads the request of a model call with GetPrompt, and joins its pieces.
pub async fn prompt(client: &mut Client, run_id: &str, call: u64) -> anyhow::Result<String> {
    let mut pieces = client.get_prompt(GetPromptRequest { run_id: run_id.to_owned(), call }).await?.into_inner();
    let mut document = String::new();
    while let Some(piece) = pieces.message().await? {
        document += &piece.json;
    }
    Ok(document)
}

/// Calls GetRun for every page, and returns one response with all the threads.
pub async fn whole_run(client: &mut Client, run_id: String) -> anyhow::Result<GetRunResponse> {
    let mut request = GetRunRequest { run_id, ..GetRunRequest::default() };
    let mut whole = client.get_run(request.clone()).await?.into_inner();
    while !whole.next_page_token.is_empty() {
        request.page_token = whole.next_page_token;
        let page = client.get_run(request.clone()).await?.into_inner();
        whole.threads.extend(page.threads);
        whole.next_page_token = page.next_page_token;
    }
    Ok(whole)
}

/// Calls GetRun for the root thread alone.
async fn run_with_root(client: &mut Client, run_id: &str) -> anyhow::Result<GetRunResponse> {
    let request = GetRunRequest { run_id: run_id.to_owned(), page_size: 1, page_token: String::new() };
    Ok(client.get_run(request).await?.into_inner())
}

/// The run as ListRuns shows it, without its threads.
pub async fn run_summary(client: &mut Client, run_id: &str) -> anyhow::Result<Run> {
    Ok(run_with_root(client, run_id).await?.run.unwrap_or_default())
}

/// The result of a run's root. `None` until it has ended.
pub async fn root_result(client: &mut Client, run_id: &str) -> anyhow::Result<Option<ThreadResult>> {
    Ok(run_with_root(client, run_id).await?.threads.pop().and_then(|root| root.result))
}

/// The first logged event of the thread's subtree whose `seq` is above `after_seq`.
pub async fn event_after(client: &mut Client, thread_id: &str, after_seq: u64) -> anyhow::Result<Option<Event>> {
    let request = WatchRequest { thread_id: thread_id.to_owned(), after_seq, deltas: false, no_follow: true };
    let first = client.watch(request).await?.into_inner().message().await?;
    match first.and_then(|first| first.kind) {
        Some(update::Kind::Event(event)) => Ok(Some(event)),
        _ => Ok(None),
    }
}

/// The text or the JSON of an event's value, which is fetched if the event only refers to it.
pub async fn text_of(client: &mut Client, value: Option<&Value>) -> anyhow::Result<String> {
    let value = match value.and_then(Value::as_reference) {
        Some(Reference { run_id, key, .. }) => Some(&fetch(client, run_id, key).await?),
        None => value,
    };
    Ok(value.and_then(Value::as_str).unwrap_or_default().to_owned())
}

/// The call's arguments. They are a string if the model did not write JSON.
pub async fn arguments_of(client: &mut Client, call: &ToolCall) -> anyhow::Result<Json> {
    let text = text_of(client, call.arguments.as_ref()).await?;
    Ok(text.parse().unwrap_or(Json::String(text)))
}

/// Ignores the refusal of an approval or an answer that came after its wait had ended. The run's events tell of that.
pub fn unless_late<T>(sent: Result<T, Status>) -> Result<(), Status> {
    match sent {
        Err(late) if late.code() == Code::FailedPrecondition => Ok(()),
        other => other.map(drop),
    }
}
