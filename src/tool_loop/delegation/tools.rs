//! `delegate`, `wait`, `steer`, `cancel` and `accept`. They reach only the thread's own children, and each is safe to
//! resume after a restart.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::merging::conflict;
use super::outcome::CANCELLED_BY_PARENT;
use super::results::gather;
use super::terms::Terms;
use crate::context::{Context, Delegation, ToolOutcome};
use crate::data::shape;
use crate::fabric::{BudgetSettings, Profile};
use crate::failure::{Category, Failure};
use crate::model::{ToolRequest, ToolSpec};
use crate::proto::{ChangeState, ToolStatus};
use crate::tool_loop::arguments::{arguments, object_of, spec_of, text};
use crate::tool_loop::handoff_tools::Handoff;
use crate::tool_loop::tool::{Effect, NewChild, Tool, ToolUse};
use crate::tool_loop::tool_set::ToolSet;

struct Delegate(ToolSpec);
struct Wait(ToolSpec);
struct Steer(ToolSpec);
struct Cancel(ToolSpec);
struct Accept(ToolSpec);

/// A supervisor's tools. What cannot apply to a thread is not offered to it, but a call that has it is still taken.
pub struct DelegationTools {
    with_files: ToolSet,
    without_files: ToolSet,
    handoff: Option<Arc<dyn Tool>>,
}

impl DelegationTools {
    pub fn of(profile: &Profile) -> Self {
        let with_files = delegation_tools(&profile.sub_agents);
        let without_files = with_files.offering(|spec| {
            let mut parameters = spec.parameters.clone();
            parameters["properties"].as_object_mut()?.retain(|name, _| name != "checks" && name != "workspace_roots");
            (spec.name != "accept").then(|| ToolSpec::new(&spec.name, &spec.description, parameters))
        });
        let handoff = || Arc::new(Handoff::to_one_of(&profile.handoffs)) as Arc<dyn Tool>;
        Self { with_files, without_files, handoff: (!profile.handoffs.is_empty()).then(handoff) }
    }

    pub(in crate::tool_loop) async fn for_thread(&self, cx: &Context) -> Result<ToolSet, Failure> {
        // A thread that release 0.1.0 began was offered all of it.
        let is_narrowed = cx.assignment().roots().is_empty() && cx.reads_strictly();
        let own = if is_narrowed { &self.without_files } else { &self.with_files };
        // A small model that is told to hand off calls `delegate` all the same if that is listed first.
        Ok(own.for_thread(cx).await?.led_by(cx, self.handoff.clone()))
    }
}

fn delegation_tools(sub_agents: &[String]) -> ToolSet {
    let whole = |minimum: u32| json!({"type": "integer", "minimum": minimum});
    let texts =
        |about: &str| json!({"type": "array", "items": {"type": "string"}, "maxItems": 128, "description": about});
    let path = text("The child's path, or its last part.");
    let budget = json!({
        "max_depth": whole(0), "max_agent_runs": whole(1), "max_delegations": whole(0), "max_llm_calls": whole(0),
        "max_parallel": whole(1), "max_tokens": whole(0), "timeout_s": {"type": "number", "minimum": 0.001},
    });
    let terms = &shape::schema_of::<Terms>()["properties"];
    let delegate = json!({
        "agent": {"type": "string", "enum": sub_agents},
        "goal": {"type": "string", "minLength": 1, "description": "The whole task. The agent does not see this conversation."},
        "criteria": terms["criteria"],
        "checks": terms["checks"],
        "risk": terms["risk"],
        "workspace_roots": terms["workspace_roots"],
        "inputs": texts("Keys of values to give it: an input's name, or a finished child's path. Default: its usual inputs."),
        "budget": object_of(&[], budget),
        "background": {"type": "boolean", "description": "Return its path at once instead of its result."},
    });
    let delegate =
        spec_of("delegate", "Give a task to one of your agents and get its result.", &["agent", "goal"], delegate);
    let wait = json!({"paths": texts("Default: all that you have no result from.")});
    let wait = spec_of("wait", "Wait for children and get their results.", &[], wait);
    let steer = json!({"path": path, "message": {"type": "string", "minLength": 1}});
    let steer = spec_of("steer", "Send a message to a child that is still working.", &["path", "message"], steer);
    let of_child = |name, about| spec_of(name, about, &["path"], json!({"path": path}));
    ToolSet::new(vec![
        Arc::new(Delegate(delegate)),
        Arc::new(Wait(wait)),
        Arc::new(Steer(steer)),
        Arc::new(Cancel(of_child("cancel", "Stop a child. The work that it has finished is kept."))),
        Arc::new(Accept(of_child("accept", "Merge a finished child's change into your files."))),
    ])
}

#[derive(Deserialize)]
struct DelegateArguments {
    agent: String,
    goal: String,
    #[serde(default)]
    inputs: Vec<String>,
    #[serde(default)]
    budget: BudgetSettings,
    #[serde(default)]
    background: bool,
}

#[async_trait]
impl Tool for Delegate {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::StartsChild
    }

    async fn child_to_start(
        &self,
        cx: &Context,
        key: &str,
        request: &ToolRequest,
    ) -> Result<Option<NewChild>, Failure> {
        let mut request = request.clone();
        if let Ok(mut given) = crate::data::parse_json(&request.arguments) {
            Terms::spell_out_checks(&mut given);
            request.arguments = given.to_string();
        }
        let DelegateArguments { agent, goal, inputs, budget, background } = arguments(&self.0, &request)?;
        let assignment = arguments::<Terms>(&self.0, &request)?.for_goal(goal);
        cx.blackboard().look_up(inputs.clone()).await?;
        let delegation = Delegation {
            key: key.to_owned(),
            profile: agent,
            assignment,
            input_keys: inputs,
            budget: budget.into(),
            ..Delegation::default()
        };
        Ok(Some(NewChild { delegation, is_awaited: !background }))
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        match call.child {
            Some(child) if !call.beside.awaited.contains(&child.path) && !child.was_skipped() => {
                Ok(ToolOutcome::ok(json!({"path": child.path, "state": "started"}).to_string()))
            }
            child => gather(cx, call.key, child.into_iter().collect(), call.beside.about_children).await,
        }
    }
}

#[derive(Deserialize)]
struct WaitArguments {
    #[serde(default)]
    paths: Vec<String>,
}

#[async_trait]
impl Tool for Wait {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::DirectsChildren
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let WaitArguments { paths } = arguments(&self.0, call.request)?;
        let mut children = if paths.is_empty() { cx.children().uncollected().await? } else { Vec::new() };
        for path in paths.iter().collect::<indexmap::IndexSet<_>>() {
            // One child has a short path and a full one.
            let child = cx.children().named(path).await?;
            if !children.iter().any(|named| named.path == child.path) {
                children.push(child);
            }
        }
        children.retain(|child| !call.beside.awaited.contains(&child.path));
        if children.is_empty() {
            return Ok(ToolOutcome::ok("There is no other result to wait for."));
        }
        gather(cx, call.key, children, call.beside.about_children).await
    }
}

#[derive(Deserialize)]
struct SteerArguments {
    path: String,
    message: String,
}

#[async_trait]
impl Tool for Steer {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::DirectsChildren
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let SteerArguments { path, message } = arguments(&self.0, call.request)?;
        let limit = cx.limits().message_bytes;
        if message.len() > limit && !cx.has_logged(call.key) {
            return Ok(ToolOutcome::error(format!("The message may have at most {limit} bytes.")));
        }
        let child = cx.children().named(&path).await?;
        cx.children().steer(call.key, &child, message).await?;
        let path = child.path;
        Ok(ToolOutcome::ok(format!(
            "The message is in the inbox of {path}. It is read if that agent calls its model again."
        )))
    }
}

#[derive(Deserialize)]
struct OfChild {
    path: String,
}

#[async_trait]
impl Tool for Cancel {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::DirectsChildren
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let OfChild { path } = arguments(&self.0, call.request)?;
        let child = cx.children().named(&path).await?;
        let cause = Failure::new(Category::Cancelled, CANCELLED_BY_PARENT, format!("cancelled by {}", cx.path()));
        cx.children().cancel(&child, cause).await?;
        Ok(ToolOutcome {
            status: ToolStatus::Ok,
            ..gather(cx, call.key, vec![child], call.beside.about_children).await?
        })
    }
}

#[async_trait]
impl Tool for Accept {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::MergesChild
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let OfChild { path } = arguments(&self.0, call.request)?;
        let settled = cx.files().accept(call.key, &cx.children().named(&path).await?).await?;
        if settled.state() == ChangeState::Merged {
            Ok(ToolOutcome::ok("Its change is now in your files."))
        } else {
            Err(conflict(&settled))
        }
    }
}
