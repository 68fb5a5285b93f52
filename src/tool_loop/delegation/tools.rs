//! `delegate`, `wait`, `steer`, `cancel` and `accept`. They reach only the thread's own children, and each is safe to take up
//! again after a restart.

use std::sync::Arc;

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::judge::judged_by;
use super::terms::{Terms, conflict};
use crate::context::{Child, Conclusion, Context, Delegation, ToolOutcome};
use crate::data::shape;
use crate::fabric::BudgetSettings;
use crate::failure::{Category, Failure};
use crate::model::{ToolRequest, ToolSpec};
use crate::prompting::{bounded, share_of_results};
use crate::proto::{ChangeState, Outcome, ThreadResult, ToolStatus};
use crate::tool_loop::arguments::arguments;
use crate::tool_loop::tool::Running;

const CANCELLED_BY_PARENT: &str = "cancelled_by_parent";
const MAX_LISTED: usize = 20;

#[derive(Deserialize)]
struct Delegate {
    agent: String,
    goal: String,
    #[serde(default)]
    inputs: Vec<String>,
    #[serde(default)]
    budget: BudgetSettings,
    #[serde(default)]
    background: bool,
}

#[derive(Deserialize)]
struct Wait {
    #[serde(default)]
    paths: Vec<String>,
}

#[derive(Deserialize)]
struct Steer {
    path: String,
    message: String,
}

#[derive(Deserialize)]
struct OfChild {
    path: String,
}

enum Call {
    Delegate { background: bool },
    Wait(Wait),
    Steer(Steer),
    Cancel(OfChild),
    Accept(OfChild),
}

pub struct DelegationTools(Arc<[ToolSpec]>);

impl DelegationTools {
    pub fn new(sub_agents: &[String]) -> Self {
        let object = |required: &[&str], properties: Json| json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let whole = |least: u32| json!({"type": "integer", "minimum": least});
        let texts =
            |about: &str| json!({"type": "array", "items": {"type": "string"}, "maxItems": 128, "description": about});
        let path = json!({"type": "string", "description": "The child's path, or its last part."});
        let budget = json!({
            "max_depth": whole(0), "max_agent_runs": whole(1), "max_delegations": whole(0), "max_llm_calls": whole(0),
            "max_parallel": whole(1), "max_tokens": whole(0), "timeout_s": {"type": "number", "minimum": 0.001},
        });
        let terms = &shape::schema_of::<Terms>()["properties"];
        let delegate = json!({
            "agent": {"type": "string", "enum": sub_agents},
            "goal": {"type": "string", "minLength": 1, "description": "The whole task. The agent does not see this conversation."},
            "criteria": terms["criteria"], "checks": terms["checks"], "risk": terms["risk"], "workspace_roots": terms["workspace_roots"],
            "inputs": texts("Keys of values to give it: an input's name, or a finished child's path. Default: its usual inputs."),
            "budget": object(&[], budget),
            "background": {"type": "boolean", "description": "Return its path at once instead of its result."},
        });
        let steer = json!({"path": path, "message": {"type": "string", "minLength": 1}});
        Self(Arc::new([
            ToolSpec::new(
                "delegate",
                "Give a task to one of your agents and get its result.",
                object(&["agent", "goal"], delegate),
            ),
            ToolSpec::new(
                "wait",
                "Wait for children and get their results.",
                object(&[], json!({"paths": texts("Default: all that you have no result from.")})),
            ),
            ToolSpec::new(
                "steer",
                "Send a message to a child that is still working.",
                object(&["path", "message"], steer),
            ),
            ToolSpec::new(
                "cancel",
                "Stop a child. The work that it has finished is kept.",
                object(&["path"], json!({"path": path})),
            ),
            ToolSpec::new(
                "accept",
                "Merge a finished child's change into your files.",
                object(&["path"], json!({"path": path})),
            ),
        ]))
    }

    /// The error is for the model to read. A delegation joins `wave`.
    async fn read(
        &self,
        cx: &Context,
        key: &str,
        request: &ToolRequest,
        wave: &mut Vec<Delegation>,
    ) -> Result<Call, Failure> {
        let spec = self.0.iter().find(|spec| spec.name == request.name).unwrap_or(&self.0[0]);
        Ok(match request.name.as_str() {
            "wait" => Call::Wait(arguments(spec, request)?),
            "steer" => Call::Steer(arguments(spec, request)?),
            "cancel" => Call::Cancel(arguments(spec, request)?),
            "accept" => Call::Accept(arguments(spec, request)?),
            _ => {
                let mut given = crate::data::parse_json(&request.arguments).unwrap_or_default();
                Terms::spell_out_checks(&mut given);
                let request = &if given.is_object() {
                    ToolRequest { arguments: given.to_string(), ..request.clone() }
                } else {
                    request.clone()
                };
                let Delegate { agent, goal, inputs, budget, background } = arguments(spec, request)?;
                let assignment = arguments::<Terms>(spec, request)?.for_goal(goal);
                cx.look_up(inputs.clone()).await?;
                let (key, budget) = (key.to_owned(), budget.into());
                wave.push(Delegation {
                    key,
                    profile: agent,
                    assignment,
                    input_keys: inputs,
                    budget,
                    ..Delegation::default()
                });
                Call::Delegate { background }
            }
        })
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.0
    }

    pub fn shared_specs(&self) -> Arc<[ToolSpec]> {
        self.0.clone()
    }

    /// Starts a turn's calls together, each under its key, and returns their work in the same order.
    pub async fn start<'a>(
        &'a self,
        cx: &'a Context,
        requests: Vec<(String, &'a ToolRequest)>,
    ) -> Result<Vec<Running<'a>>, Failure> {
        let (mut calls, mut wave) = (Vec::new(), Vec::new());
        for (key, request) in requests {
            calls.push((self.read(cx, &key, request, &mut wave).await, key));
        }
        let mut children = cx.delegate_all(wave).await?.into_iter();
        let delegated = calls.iter().filter_map(|(call, _)| {
            if let Ok(Call::Delegate { background }) = call { Some(*background) } else { None }
        });
        let foreground = delegated
            .zip(children.as_slice())
            .filter(|(background, _)| !background)
            .map(|(_, child)| child.path.clone());
        let turn = Arc::new(CallsBeside { calls: calls.len(), foreground: foreground.collect() });
        let work = |(call, key): (Result<Call, Failure>, String)| -> Running<'a> {
            let child = matches!(call, Ok(Call::Delegate { .. })).then(|| children.next()).flatten();
            let turn = turn.clone();
            Box::pin(async move {
                ToolOutcome::unless_stopped(async { carry_out(cx, &key, call?, child, &turn).await }.await)
            })
        };
        Ok(calls.into_iter().map(work).collect())
    }

    /// What the model must hear before it may end. Empty if there is nothing.
    pub async fn outstanding(&self, cx: &Context, key: &str) -> Result<String, Failure> {
        let results = async {
            let children = cx.uncollected().await?;
            if children.is_empty() {
                return Ok((String::new(), children));
            }
            let ToolOutcome { text, collected, .. } = gather(cx, children, 1).await?;
            Ok((
                format!("Before you finish, here is what became of children that you had no result from:\n{text}"),
                collected,
            ))
        };
        cx.checkpoint(key, "results", results).await
    }

    /// Lowers the conclusion to what the host saw.
    pub async fn judge(&self, cx: &Context, conclusion: Conclusion) -> Result<Conclusion, Failure> {
        let mut children = cx.outcomes().await?;
        // Calling off a child, such as the slower of two, is no failure of the supervisor's.
        children.retain(|(_, result)| result.error.as_ref().is_none_or(|error| error.code != CANCELLED_BY_PARENT));
        // Nor is doing a failed child's work itself, where checks will show whether it did.
        let has_own_work = !cx.assignment().roots().is_empty() && cx.verification_state().await?.work.touched;
        if has_own_work && !cx.assignment().checks.is_empty() {
            return Ok(conclusion);
        }
        let judged = judged_by(&children, conclusion);
        Ok(if has_own_work && judged.outcome == Outcome::Failed {
            Conclusion { outcome: Outcome::Partial, ..judged }
        } else {
            judged
        })
    }
}

/// What one call needs to know of those beside it.
struct CallsBeside {
    /// Their results share one request.
    calls: usize,
    /// Children whose results their own `delegate` will bring.
    foreground: Vec<String>,
}

async fn carry_out(
    cx: &Context,
    key: &str,
    call: Call,
    child: Option<Child>,
    turn: &CallsBeside,
) -> Result<ToolOutcome, Failure> {
    let together = turn.calls;
    match call {
        Call::Delegate { background } => match child {
            Some(child) if background && !child.was_skipped() => {
                Ok(ToolOutcome::ok(json!({"path": child.path, "state": "started"}).to_string()))
            }
            child => gather(cx, child.into_iter().collect(), together).await,
        },
        Call::Wait(Wait { paths }) => {
            let mut children = if paths.is_empty() { cx.uncollected().await? } else { Vec::new() };
            for path in paths.iter().collect::<indexmap::IndexSet<_>>() {
                children.push(cx.child_named(path).await?);
            }
            children.retain(|child| !turn.foreground.contains(&child.path));
            if children.is_empty() {
                return Ok(ToolOutcome::ok("There is no other result to wait for."));
            }
            gather(cx, children, together).await
        }
        Call::Steer(Steer { message, .. }) if message.len() > cx.limits().message_bytes && !cx.has_logged(key) => {
            Ok(ToolOutcome::error(format!("The message may have at most {} bytes.", cx.limits().message_bytes)))
        }
        Call::Steer(Steer { path, message }) => {
            let child = cx.child_named(&path).await?;
            cx.steer(key, &child, message).await?;
            Ok(ToolOutcome::ok(format!(
                "The message is in the inbox of {}. It is read if that agent calls its model again.",
                child.path
            )))
        }
        Call::Accept(OfChild { path }) => {
            let settled = cx.accept(key, &cx.child_named(&path).await?).await?;
            if settled.state() == ChangeState::Merged {
                Ok(ToolOutcome::ok("Its change is now in your files."))
            } else {
                Err(conflict(&settled))
            }
        }
        Call::Cancel(OfChild { path }) => {
            let child = cx.child_named(&path).await?;
            cx.cancel(
                &child,
                Failure::new(Category::Cancelled, CANCELLED_BY_PARENT, format!("cancelled by {}", cx.path())),
            )
            .await?;
            Ok(ToolOutcome { status: ToolStatus::Ok, ..gather(cx, vec![child], together).await? })
        }
    }
}

/// Waits for `children`, or until a steer comes, and reports on each in a line of JSON.
async fn gather(cx: &Context, children: Vec<Child>, together: usize) -> Result<ToolOutcome, Failure> {
    let results: Vec<Option<Arc<ThreadResult>>> = tokio::select! {
        biased;
        all = try_join_all(children.iter().map(|child| cx.result_of(child))) => all?.into_iter().map(Some).collect(),
        () = cx.steered() => try_join_all(children.iter().map(|child| cx.peek(child))).await?,
    };
    let all_failed = results.iter().all(|result| result.as_ref().is_some_and(|result| !result.outcome().has_work()));
    let (mut lines, mut collected, share) = (Vec::new(), Vec::new(), share_of_results(cx, together * children.len()));
    for (child, result) in children.into_iter().zip(results) {
        let Some(result) = result else {
            lines.push(json!({"path": child.path, "state": "still running"}).to_string());
            continue;
        };
        lines.push(show(cx, &child.path, &result, share).await?.to_string());
        collected.push(child);
    }
    Ok(ToolOutcome {
        status: if all_failed { ToolStatus::Error } else { ToolStatus::Ok },
        collected,
        ..ToolOutcome::ok(lines.join("\n"))
    })
}

/// The host's account comes apart from the child's own words, which cannot pose as it.
async fn show(cx: &Context, path: &str, result: &ThreadResult, max_bytes: usize) -> Result<Json, Failure> {
    let mut shown = json!({"path": path, "outcome": result.outcome().word()});
    if let Some(error) = &result.error {
        shown["error"] = crate::util::text::clip(&error.message, 500).into();
    }
    if let Some(change) = &result.change {
        let files: Vec<&str> = change.files.iter().take(MAX_LISTED).map(|file| &*file.path).collect();
        shown["change"] = json!({"state": change.state().word(), "file_count": change.file_count, "files": files});
    }
    if let Some(verified) =
        result.verification.as_ref().filter(|verified| result.change.is_some() || verified.risk != 0)
    {
        let passed = verified.checks.iter().filter(|check| check.exit_code == Some(0)).count();
        shown["verification"] = json!({"verdict": verified.verdict().word(), "checks_passed": passed, "reviewed": verified.review.is_some()});
    }
    if !result.children.is_empty() {
        let mut children: Vec<_> = result.children.iter().collect();
        children.sort_by_key(|child| child.outcome() == Outcome::Ok);
        shown["children"] =
            children.iter().take(MAX_LISTED).map(|child| (&*child.path, child.outcome().word())).collect();
    }
    if let Some(output) = result.output.clone() {
        let output = cx.data_of(output).await?;
        let (written, whole) = (output.render(), output.as_json());
        shown["agent_says"] = match whole.filter(|_| written.len() <= max_bytes) {
            Some(json) => json.clone(),
            None => bounded(cx, path, written, max_bytes).into(),
        };
    }
    Ok(shown)
}
