//! The fake model and the fake worker. They answer and fail at random, and record all that they receive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{AbortHandle, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use serde_json::{Value as Json, json};

use super::config::step_of;
use super::files::PATHS;
use super::world::{WORKER_TOOLS, World};
use super::{promises, restarts, sent};
use crate::model::{CONTEXT_OVERFLOW, ModelError, ModelProvider, ModelRequest, Reply, Role, ToolRequest, ToolSpec};
use crate::proto::attach_response::Kind as ToWorker;
use crate::proto::{self, Announcement, CallResult, FunctionOffer, HistoryMessage, ModelCall, ToolOffer};
use crate::workers::{FromWorker, Pools};

pub struct FakeModel(pub Arc<World>);

struct OpenStream<'a> {
    world: &'a World,
    /// The run's index.
    run: usize,
    /// The `seq` of the `llm_call`.
    call: u64,
}

impl Drop for OpenStream<'_> {
    fn drop(&mut self) {
        self.world.state().runs[self.run].streams.remove(&self.call);
    }
}

impl FakeModel {
    fn receive(&self, request: &ModelRequest) -> Result<(usize, u64), String> {
        let mut state = self.0.state();
        let index = state.current().ok_or("P5: the model was asked with no run at work")?;
        let run = &mut state.runs[index];
        let call = promises::check_model_request(run, request)?;
        run.received.insert(call, sent::as_document(request));
        restarts::check_request(run, call, request).map(|()| (index, call))
    }

    /// Sometimes long enough for a low limit to cut it.
    fn some_text(&self) -> String {
        "word ".repeat(1 + 40 * self.0.below(3) as usize)
    }

    fn arguments_for(&self, tool: &ToolSpec) -> Json {
        let world = &self.0;
        let child = || world.pick(&["leaf", "leaf#2", "writer", "writer", "mid", "router", "line", "flow"]);
        match tool.name.as_str() {
            "delegate" => {
                let agent = world.pick(tool.parameters["properties"]["agent"]["enum"].as_array().unwrap());
                let agent = if world.folder.is_some() && world.chance(30) { Some(json!("writer")) } else { agent };
                // A router is shown the keys that threads beside it have written by then, which is a race.
                let agent = agent.map(|agent| if world.is_calm && agent == "router" { json!("leaf") } else { agent });
                let background = world.chance(30) && !world.is_calm;
                let budget = (world.chance(20) && !world.is_calm).then(|| json!({"max_llm_calls": world.below(5)}));
                let risk = world.chance(10).then_some("high");
                json!({"agent": agent, "goal": "work", "inputs": ["text"], "background": background, "budget": budget, "risk": risk})
            }
            "steer" => json!({"path": child(), "message": format!("steer-{}.", world.below(u32::MAX))}),
            "handoff" => {
                json!({"agent": world.pick(tool.parameters["properties"]["agent"]["enum"].as_array().unwrap())})
            }
            "ask_user" => json!({"question": "Which?"}),
            "cancel" => json!({"path": child()}),
            "accept" => json!({"path": if world.chance(60) { Some("writer") } else { child() }}),
            "read_file" => json!({"path": world.pick(&[PATHS[0], "missing.txt"])}),
            "write_file" => json!({"path": world.pick(&PATHS), "content": self.some_text()}),
            _ => json!({}),
        }
    }

    fn write(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let world = &self.0;
        if request.path.contains("@review") {
            return reply.push_text(
                &json!({"verdict": world.pick(&["approve", "approve", "reject"]), "reasons": "so"}).to_string(),
            );
        } else if request.messages[0].text.contains("Plan how to delegate") {
            let planned = |i| json!({"id": format!("d{i}"), "agent": world.pick(&["leaf", "writer", "charger"]), "instruction": "work"});
            let delegations: Json = (0..=world.below(3)).map(planned).collect();
            return reply.push_text(&json!({"rationale": "because", "delegations": delegations}).to_string());
        } else if step_of(request).is_some() {
            return reply.push_text(&json!({"out": world.chance(85).then(|| self.some_text())}).to_string());
        } else if request.tools.is_empty() || world.chance(request.turn * 22) {
            return reply.push_text(&self.some_text());
        }
        let mut chosen: Vec<ToolSpec> = Vec::new();
        for _ in 0..=world.below(3) {
            let named = |name: &str| request.tools.iter().find(|tool| tool.name == name);
            let favourite = named("delegate").or(named("write_file")).unwrap_or(&request.tools[0]);
            let tool = if world.chance(45) { favourite.clone() } else { world.pick(&request.tools).unwrap() };
            // These race with a delegation of the same turn.
            let races = |one: &ToolSpec, other: &ToolSpec| {
                one.name == "delegate" && ["steer", "cancel", "wait", "accept"].contains(&&*other.name)
            };
            if !(world.is_calm && chosen.iter().any(|earlier| races(earlier, &tool) || races(&tool, earlier))) {
                reply.push_tool_call(ToolRequest::new("", &tool.name, self.arguments_for(&tool).to_string()))?;
                chosen.push(tool);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl ModelProvider for FakeModel {
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let world = &self.0;
        let (run, call) = self.receive(request).map_err(|broken| {
            world.state().note(Err(broken));
            ModelError::permanent("http_error", "a promise is broken")
        })?;
        let _stream = OpenStream { world, run, call };
        if request.messages.iter().any(|message| message.role == Role::Tool) && world.chance(world.trouble) {
            return Err(ModelError::permanent(CONTEXT_OVERFLOW, "too long"));
        }
        // Some calls outlast a lease.
        world.step(if world.chance(if world.is_shared { 20 } else { 5 }) { 6000 } else { 40 }).await;
        if world.chance(world.trouble) {
            return Err(ModelError::transient("http_error", "try again", None));
        }
        let step = {
            let run = &world.state().runs[run];
            (run.goal().to_owned(), &request.path, run.log[call as usize - 1].key.clone())
        };
        world.always_the_same_for(step, || self.write(request, reply))?;
        world.step(40).await;
        if world.chance(world.trouble * if request.tools.is_empty() { 4 } else { 1 }) {
            return Err(ModelError::permanent("http_error", "no"));
        }
        reply.set_usage(50, 5);
        let text = request.messages.iter().map(|message| &*message.text).collect();
        world.state().runs[run].answered.insert(call, text);
        Ok(())
    }
}

/// A worker's model call after `turns` earlier turns. As a real worker does, it sends the whole conversation each time.
fn question(call_id: String, attempt: u32, turns: usize) -> FromWorker {
    let message = |i: usize| {
        let role = if i.is_multiple_of(2) { proto::Role::User } else { proto::Role::Assistant };
        HistoryMessage { role: role.into(), text: format!("words {i}") }
    };
    let messages = (0..=turns * 2).map(message).collect();
    FromWorker::ModelCall(ModelCall { call_id, attempt, key: turns.to_string(), messages, ..ModelCall::default() })
}

/// Runs the fake worker, which dies at random and then attaches again.
pub async fn work(world: Arc<World>, pools: Arc<Pools>) {
    let tool = |name: &str| ToolOffer {
        name: name.into(),
        idempotent: name == "look",
        parameters: json!({"type": "object"}).to_string(),
        ..ToolOffer::default()
    };
    let functions = vec![FunctionOffer { name: "charge".into(), ..FunctionOffer::default() }];
    let offer = Announcement {
        pool: "pool".into(),
        tools: WORKER_TOOLS.map(tool).into(),
        functions,
        ..Announcement::default()
    };
    loop {
        let mut connection = pools.admit(offer.clone()).unwrap();
        let mut running = FuturesUnordered::new();
        let mut stops = BTreeMap::<_, AbortHandle>::new();
        loop {
            tokio::select! {
                biased;
                Some(name) = running.next() => {
                    world.state().runs.iter_mut().for_each(|run| drop(run.worker_calls.remove(&name)));
                    let (call_id, attempt) = name;
                    // Also after a cancel, as from code that had finished its work by then.
                    let output = Some(proto::Data { kind: Some(proto::data::Kind::Text("paid".into())) });
                    connection.deliver(FromWorker::Result(CallResult { call_id, attempt, output, ..CallResult::default() }));
                }
                message = connection.next() => match message {
                    Some(ToWorker::Call(call)) => {
                        let checked = promises::check_worker_call(&mut world.state(), &call);
                        world.state().note(checked);
                        let (work, stop) = futures::future::abortable(world.step(if world.chance(25) { 5000 } else { 60 }));
                        if call.name == "charge" && world.chance(50) {
                            connection.deliver(question(call.call_id.clone(), call.attempt, 0));
                        }
                        let name = (call.call_id, call.attempt);
                        stops.insert(name.clone(), stop);
                        running.push(work.map(|_| name));
                        if world.chance(world.trouble) {
                            break;
                        }
                    }
                    Some(ToWorker::ModelReply(reply)) if reply.key == "0" => {
                        connection.deliver(question(reply.call_id, reply.attempt, 1));
                    }
                    Some(ToWorker::Cancel(cancel)) if world.chance(70) => {
                        if let Some(stop) = stops.get(&(cancel.call_id, cancel.attempt)) { stop.abort(); }
                    }
                    _ => {}
                },
            }
        }
        drop(connection);
        world.state().runs.iter_mut().for_each(|run| run.worker_calls.retain(|name, _| !stops.contains_key(name)));
        tokio::time::sleep(Duration::from_millis(world.below(1500).into())).await;
    }
}
