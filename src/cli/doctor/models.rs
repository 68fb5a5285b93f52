//! Asks one model for text, for a tool call with its result, and for JSON.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::advice;
use super::report::{Finding, Section};
use crate::fabric::{ModelRole, ParsedConfig, Profile, Seconds, Vendor};
use crate::failure::{Category, Failure};
use crate::model::{
    Format, Message, ModelError, ModelRequest, Models, Reply, ReplyLimits, Retry, Role, Route, ToolRequest, ToolSpec,
};
use crate::prompting::{ModelChoice, holds_json_object, text_in};
use crate::util::text::first_chars;

/// Shorter than a run's patience, since someone is waiting. A local model may have to load first.
const PATIENCE: Duration = Duration::from_secs(120);
const TOOL: &str = "get_weather";

struct Trial<'a> {
    route: &'a Route,
    config: &'a ParsedConfig,
    /// An agent that sets how this model samples or reasons. The model is asked as that agent would ask it.
    profile: Option<&'a Profile>,
    notes: Vec<String>,
}

pub async fn examine(alias: &str, models: &Models, config: &ParsedConfig) -> Section {
    let route = &models.route(alias);
    let definition = &config.definition;
    let has_settings = |profile: &&Profile| profile.reasoning.is_some() || profile.temperature.is_some();
    let may_call = |profile: &&Profile| {
        definition.model_of(profile).is_some_and(|asked| models.chain(asked).iter().any(|one| one == alias))
    };
    let profile = definition.profiles.values().map(|profile| &**profile).filter(has_settings).find(may_call);
    let mut trial = Trial { route, config, profile, notes: Vec::new() };
    let endpoint = &route.endpoint;
    let mut findings = Vec::new();
    if endpoint.is_scripted() {
        findings.push(Finding::Remark("its replies come from llm.script, so it was not tried".to_owned()));
    } else {
        findings.push(timed("text", trial.says_something()).await);
    }
    // The other two would only repeat the first failure.
    if matches!(findings[..], [Finding::Works(_)]) {
        findings.push(timed("a tool call", trial.calls_a_tool()).await);
        findings.push(timed("JSON", trial.writes_json()).await);
        findings.extend(trial.notes.into_iter().map(Finding::Remark));
    }
    if endpoint.provider.address().is_some() && Vendor::named_in(&route.name).is_some() {
        let remark = "an endpoint is set, so the name goes there whole and picks no vendor; only a gateway knows it so";
        findings.push(Finding::Remark(remark.to_owned()));
    }
    let mut title =
        if alias == route.name { format!("model {alias}") } else { format!("model {alias}: {}", route.name) };
    if let Some(((host, port), api)) = endpoint.provider.address().zip(endpoint.api_of(&route.name)) {
        title += &format!(" at {host}:{port}, api {}", api.word());
    }
    Section { title, findings }
}

struct Fault {
    what: String,
    advice: &'static str,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { what: failure.message().to_owned(), advice: advice::for_failure(&failure) }
    }
}

async fn timed(what: &str, test: impl Future<Output = Result<(), Fault>>) -> Finding {
    let began = Instant::now();
    match test.await {
        Ok(()) => Finding::Works(format!("{what} ({:.1} s)", began.elapsed().as_secs_f64())),
        Err(fault) => Finding::Fails { what: format!("{what}: {}", fault.what), advice: fault.advice.to_owned() },
    }
}

impl Trial<'_> {
    fn request(&self, question: &str) -> ModelRequest {
        let choice = ModelChoice::for_profile(&self.config.definition.llm, self.profile, ModelRole::Planner);
        ModelRequest {
            model: self.route.name.clone(),
            messages: vec![
                Message::new(Role::System, "You are a helpful assistant."),
                Message::new(Role::User, question),
            ],
            context_window: self.route.context_window(),
            ..choice.request()
        }
    }

    async fn ask(&mut self, request: &ModelRequest) -> Result<Message, Failure> {
        let ParsedConfig { limits, definition, .. } = self.config;
        let patience = definition.llm.timeout_s.map_or(PATIENCE, |seconds| Seconds(seconds).duration());
        let limits = ReplyLimits {
            bytes: limits.model_reply_bytes.0,
            tool_calls: limits.tool_calls_per_turn.0,
            output_tokens: None,
        };
        let mut reply = Reply::new(limits, &|_| {});
        let mut may_retry = true;
        let attempts = async {
            loop {
                match self.route.endpoint.answer(request, &mut reply).await {
                    Err(ModelError { retry: Retry::Now, .. }) => reply.clear(),
                    // llama.cpp, for one, closes a connection just as the next request is sent on it.
                    Err(ModelError { retry: Retry::Yes(_), .. }) if std::mem::take(&mut may_retry) => reply.clear(),
                    other => return other.map_err(|error| error.failure),
                }
            }
        };
        let late =
            |_| Failure::new(Category::Dependency, "timeout", format!("no answer in {} s", patience.as_secs_f64()));
        tokio::time::timeout(patience, attempts).await.map_err(late)??;
        if reply.usage.is_none() {
            reply.notes.push("the server reports no token counts, so budgets will use estimates".to_owned());
        }
        for note in reply.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
        let reasoning = reply.reasoning.map(Box::new);
        Ok(Message { tool_calls: reply.tool_calls, reasoning, ..Message::new(Role::Assistant, reply.text) })
    }

    async fn says_something(&mut self) -> Result<(), Fault> {
        let reply = self.ask(&self.request("Say hello, in one word.")).await?;
        Ok(text_in(&reply.text).map(drop)?)
    }

    /// The result is sent back too, since many a server fails only then.
    async fn calls_a_tool(&mut self) -> Result<(), Fault> {
        let city = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
        let mut request = self.request(&format!("What is the weather in Paris? Use the {TOOL} tool."));
        request.tools = Arc::new([ToolSpec::new(TOOL, "Get the current weather in a city.", city)]);
        let mut reply = self.ask(&request).await?;
        let is_valid = |call: &ToolRequest| call.name == TOOL && holds_json_object(&call.arguments);
        if reply.tool_calls.is_empty() || !reply.tool_calls.iter().all(is_valid) {
            let what = format!("it made no valid call, and said {:?}", first_chars(&reply.text, 120));
            return Err(Fault { what, advice: advice::FOR_TOOLS });
        }
        let mut results = Vec::new();
        for (i, call) in reply.tool_calls.iter_mut().enumerate() {
            if call.id.is_empty() {
                call.id = format!("call_{i}");
            }
            results.push(Message {
                tool_call_id: Some(call.id.clone()),
                ..Message::new(Role::Tool, "Sunny, 21 degrees.")
            });
        }
        request.messages.push(reply);
        request.messages.extend(results);
        Ok(self.ask(&request).await.map(drop)?)
    }

    async fn writes_json(&mut self) -> Result<(), Fault> {
        let mut request =
            self.request(r#"Answer with JSON alone: an object whose key "capital" holds the capital of France."#);
        if self.config.definition.llm.json_mode {
            request.format = Format::Json;
            request.format_is_optional = true;
        }
        let reply = self.ask(&request).await?;
        if holds_json_object(&reply.text) {
            return Ok(());
        }
        Err(Fault { what: format!("it answered {:?}", first_chars(&reply.text, 120)), advice: advice::FOR_JSON })
    }
}
