//! What a run did, read from its events with the calls that any client has.

use std::collections::HashMap;

use serde_json::{Map, Value as Json};

use super::client::{Client, arguments_of, text_of};
use super::view::{Report, Tree, lists_children};
use crate::failure::Category;
use crate::proto::{
    Decision, Error, Event, Kind, LlmResult, Spawned, ThreadResult, ToolResult, Usage, Value, WatchRequest, update,
    value,
};
use crate::run::{CUT_BY_RESTART, INTERRUPTED, SUPERSEDED, has_fields, is_lasting, names_thread};

pub struct RunLog {
    pub tree: Tree,
    pub root: Spawned,
    /// In the order in which they began, without those that were dropped and made again.
    pub model_calls: Vec<ModelCall>,
    /// The calls that models asked for. The checks that verify a thread's work are left out.
    pub tool_calls: Vec<ToolCall>,
    /// What people answered, in the order of their answers.
    pub answers: Vec<String>,
    /// The steers that threads got, from callers and from their parents.
    pub steers: usize,
}

pub struct ModelCall {
    pub seq: u64,
    pub path: String,
    pub request_hash: String,
    pub result: Option<LlmResult>,
    /// It failed, and another model was asked in its place.
    was_handed_over: bool,
}

pub struct ToolCall {
    pub seq: u64,
    pub path: String,
    pub tool: String,
    /// A text, if the model's were no JSON.
    pub arguments: Json,
    pub result: Option<ToolResult>,
    pub was_dispatched: bool,
    /// How its approval ended, if it needed one.
    pub decision: Option<Decision>,
}

impl ModelCall {
    pub fn error(&self) -> Option<&Error> {
        self.result.as_ref()?.error.as_ref()
    }
}

impl ToolCall {
    /// Whether a thread that `agent` names made it, with `arguments` among its own.
    pub fn is_by_and_has(&self, agent: Option<&str>, arguments: &Map<String, Json>) -> bool {
        agent.is_none_or(|agent| names_thread(agent, &self.path)) && has_fields(&self.arguments, arguments)
    }

    /// The tool and its arguments, whose keys are sorted so that equal calls read alike.
    pub fn described(&self) -> String {
        let mut arguments = self.arguments.clone();
        arguments.sort_all_objects();
        format!("{}: {} {arguments}", self.path, self.tool)
    }
}

impl RunLog {
    /// Reads the events that the run has now.
    pub async fn read(client: &mut Client, run_id: &str) -> anyhow::Result<Self> {
        let request = WatchRequest { thread_id: run_id.to_owned(), no_follow: true, ..WatchRequest::default() };
        let mut stream = client.watch(request).await?.into_inner();
        let mut events = Vec::new();
        while let Some(update) = stream.message().await? {
            if let Some(update::Kind::Event(event)) = update.kind {
                events.push(event);
            }
        }
        Self::of(client, events).await
    }

    async fn of(client: &mut Client, events: Vec<Event>) -> anyhow::Result<Self> {
        let root = match events.first().and_then(|first| first.kind.as_ref()) {
            Some(Kind::Spawned(root)) if root.parent_thread_id.is_empty() => Spawned::clone(root),
            _ => return Err(super::exit::bad_usage("that is the id of a thread; give the id of its run")),
        };
        let mut log = Self {
            tree: Tree::default(),
            root,
            model_calls: Vec::new(),
            tool_calls: Vec::new(),
            answers: Vec::new(),
            steers: 0,
        };
        let mut calls_by_approval = HashMap::new();
        for event in events {
            log.tree.apply(&event);
            let Event { seq, path, kind, .. } = event;
            match kind {
                Some(Kind::LlmCall(call)) => {
                    log.model_calls.push(ModelCall {
                        seq,
                        path,
                        request_hash: call.request_hash,
                        result: None,
                        was_handed_over: false,
                    });
                }
                Some(Kind::LlmResult(result)) => {
                    if let Ok(index) = log.model_calls.binary_search_by_key(&result.call, |call| call.seq) {
                        log.model_calls[index].result = Some(*result);
                    }
                }
                Some(Kind::ToolCall(call))
                    if log.tree.nodes.get(&path).is_some_and(|node| node.state() != "verifying") =>
                {
                    let arguments = arguments_of(client, &call).await?;
                    let tool = call.name;
                    log.tool_calls.push(ToolCall {
                        seq,
                        path,
                        tool,
                        arguments,
                        result: None,
                        was_dispatched: false,
                        decision: None,
                    });
                }
                Some(Kind::ToolDispatched(sent)) => log.update_call(sent.call, |call| call.was_dispatched = true),
                Some(Kind::ToolResult(result)) => log.update_call(result.call, |call| call.result = Some(result)),
                Some(Kind::ApprovalRequested(asked)) => drop(calls_by_approval.insert(asked.approval_id, asked.call)),
                Some(Kind::ApprovalSettled(settled)) => {
                    let seq = calls_by_approval.get(&settled.approval_id).copied().unwrap_or_default();
                    log.update_call(seq, |call| call.decision = Some(settled.decision()));
                }
                Some(Kind::QuestionSettled(answer)) if answer.reason.is_empty() => log.answers.push(answer.text),
                Some(Kind::Fallback(to)) if !to.model.is_empty() => {
                    let failed = log.model_calls.iter_mut().rfind(|call| call.path == path && call.error().is_some());
                    if let Some(call) = failed {
                        call.was_handed_over = true;
                    }
                }
                Some(Kind::Steered(_)) => log.steers += 1,
                _ => {}
            }
        }
        let was_dropped = |error: &Error| [CUT_BY_RESTART, INTERRUPTED, SUPERSEDED].contains(&&*error.code);
        log.model_calls.retain(|call| !call.error().is_some_and(was_dropped));
        Ok(log)
    }

    fn update_call(&mut self, seq: u64, update: impl FnOnce(&mut ToolCall)) {
        if let Ok(index) = self.tool_calls.binary_search_by_key(&seq, |call| call.seq) {
            update(&mut self.tool_calls[index]);
        }
    }

    pub fn run_id(&self) -> &str {
        &self.tree.run_id
    }

    /// `None` until the run has ended.
    pub fn result(&self) -> Option<&ThreadResult> {
        self.tree.top_result()
    }

    /// The first failure to get an answer that lay with the model's endpoint, and not with the request.
    pub fn outage(&self) -> Option<(&str, &Error)> {
        let unanswered = self.model_calls.iter().filter(|call| !call.was_handed_over);
        let mut errors = unanswered.filter_map(|call| Some((&*call.path, call.error()?)));
        errors.find(|(_, error)| error.category == Category::Dependency.word() && !is_lasting(error))
    }

    /// The usage of the answers that came from a model, and not from a recording. A fork's copied calls are among them.
    pub fn paid(&self) -> Usage {
        let results = self.model_calls.iter().filter_map(|call| call.result.as_ref());
        let results = results.filter(|result| !result.reused && (result.error.is_none() || result.input_tokens > 0));
        results.map(LlmResult::usage).fold(Usage::default(), Usage::plus)
    }

    /// How many model calls got a recorded answer.
    pub fn reused_calls(&self) -> u32 {
        self.full_price().llm_calls - self.paid().llm_calls
    }

    /// The calls sorted by thread, so that the order does not depend on how concurrent threads were scheduled.
    pub fn tool_calls_by_thread(&self) -> Vec<&ToolCall> {
        let mut calls: Vec<_> = self.tool_calls.iter().collect();
        calls.sort_by_key(|call| &call.path);
        calls
    }

    /// What the run would have taken with no recorded answers.
    pub fn full_price(&self) -> Usage {
        self.model_calls.iter().filter_map(|call| call.result.as_ref()?.reused_usage).fold(self.paid(), Usage::plus)
    }

    /// The root's output as text or JSON. For a supervisor that only lists its children's, it is what `tenter run` prints.
    pub async fn output(&self, client: &mut Client) -> anyhow::Result<String> {
        let output = self.result().and_then(|result| result.output.as_ref());
        let text = text_of(client, output).await?;
        let is_text = matches!(output, Some(Value { kind: Some(value::Kind::Text(_)) }));
        if !is_text && (text.is_empty() || text.parse().is_ok_and(|json| lists_children(&json))) {
            return Ok(Report::gather(client, &self.tree).await?.answer());
        }
        Ok(text)
    }
}
