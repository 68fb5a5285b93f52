//! `shell`: one command in the thread's copy of the files, or a look at one that runs in the background.

use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::load_skill::LOAD_SKILL;
use crate::context::{BackgroundCommand, Context, ToolOutcome};
use crate::fabric::{Seconds, Workspace};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::Need;
use crate::run::Permit;
use crate::runtime::CommandOrder;
use crate::tool_loop::arguments::{arguments_in_range, flag, spec_of, text, whole_number};
use crate::tool_loop::tool::{Effect, Tool, ToolUse, cut_off};
use crate::util::blocking::lock;

pub const SHELL: &str = "shell";
const MAX_JOBS: usize = 8;
/// Long enough for most programs that cannot start to say so.
const FIRST_WAIT_S: f64 = 1.0;

pub struct Shell {
    spec: ToolSpec,
    /// By the `seq` of the call that started each. They are here, and not in the thread's context, so that stopping the
    /// thread's task drops them.
    jobs: Mutex<BTreeMap<u64, BackgroundCommand>>,
}

#[derive(Deserialize)]
struct Arguments {
    command: Option<String>,
    timeout_s: Option<f64>,
    #[serde(default)]
    background: bool,
    job: Option<u64>,
    #[serde(default)]
    stop: bool,
}

impl Shell {
    /// The tool's description says what the thread's commands may do, as the policy is now.
    pub async fn new(cx: &Context) -> Result<Self, Failure> {
        let workspaces = &cx.host().workspaces;
        let permit = cx.tools().would_permit(cx.tools().need(SHELL)).await?;
        let about = format!(
            "Run a command in your own copy of the workspace. Each starts in its top folder, and nothing that it starts \
             outlives it. Git shows your edits. Its last commit includes any that the user has not committed, and your \
             own commits reach nobody. {}",
            permit.map_or_else(|why| format!("For now {why}."), |permit| workspaces.confinement.describe(&permit)),
        );
        let selected = cx.assignment().roots().iter().filter_map(|root| workspaces.named(root).ok());
        let shell = Workspace::shell_of(selected.map(|workspace| &**workspace));
        let properties = json!({
            "command": text(&format!("For {shell}.")),
            "timeout_s": {"type": "number", "minimum": 0.001, "description": "For a job, how long to wait for it."},
            "background": flag("Keep it running as a job, such as a server, until you answer."),
            "job": whole_number(0, "In place of `command`: read this job's new output."),
            "stop": flag("With `job`: stop it."),
        });
        Ok(Self { spec: spec_of(SHELL, about, &[], properties), jobs: Mutex::default() })
    }

    async fn run_command(
        &self,
        cx: &Context,
        call: u64,
        command: String,
        timeout_s: Option<f64>,
        is_job: bool,
    ) -> Result<ToolOutcome, Failure> {
        let tools = cx.tools();
        if tools.may_have_had_effect(call).await? {
            return Ok(cut_off());
        }
        let job_slot = match is_job.then(|| self.job_slot(cx)).transpose() {
            Ok(slot) => slot,
            Err(refusal) => return Ok(ToolOutcome::error(refusal)),
        };
        let need = Need {
            may_change_files: true,
            is_unconfined: !cx.host().workspaces.confinement.is_enforced(),
            ..tools.need(SHELL)
        };
        let get_ready = |permit: Permit| async move {
            let (sandbox, locked) = cx.files().sandbox(permit.may_write).await?;
            Ok((sandbox, (locked, tools.command_slot().await)))
        };
        let (dispatched, (sandbox, held)) = match tools.dispatch_when_ready(call, need, get_ready).await? {
            Ok(ready) => ready,
            Err(denial) => return Ok(denial),
        };
        let skills = tools.readable_skills(LOAD_SKILL).await?;
        let order = |command: String, asked_s, limit| {
            let permit = dispatched.permit.clone();
            CommandOrder { command, root: String::new(), permit, skills: skills.clone(), asked_s, limit }
        };
        let limits = cx.limits();
        if !is_job {
            let running =
                tools.run_command(call, &dispatched, order(command, timeout_s, limits.shell_s), sandbox, held);
            return Ok(dispatched.with_reason(running.await?));
        }
        // The workspace's set-up must be over before the next command, so it runs first, with one that does nothing.
        let set_up = tools
            .run_command(call, &dispatched, order(":".into(), None, limits.shell_s), sandbox.clone(), held)
            .await?;
        if set_up.exit_code != Some(0) {
            return Ok(dispatched.with_reason(set_up));
        }
        let job = tools.start_in_background(dispatched.clone(), order(command, None, limits.run_s), sandbox, job_slot);
        Ok(dispatched.with_reason(self.wait_for(cx, call, job, timeout_s.unwrap_or(FIRST_WAIT_S)).await?))
    }

    fn job_slot(&self, cx: &Context) -> Result<impl Send + use<>, String> {
        if lock(&self.jobs).values().filter(|job| !job.has_ended()).count() >= MAX_JOBS {
            return Err(format!("You have {MAX_JOBS} jobs running. Stop one first."));
        }
        let slot = cx.host().background_slots.clone().try_acquire_owned();
        slot.map_err(|_| "The server is at limits.background_commands. Run it within one command, with `&`.".to_owned())
    }

    async fn look_at(&self, cx: &Context, id: u64, wait_s: Option<f64>, stop: bool) -> Result<ToolOutcome, Failure> {
        let Some(job) = lock(&self.jobs).remove(&id) else {
            return Ok(ToolOutcome::error(format!("There is no job {id}. It has ended, or a restart has stopped it.")));
        };
        if stop { job.stop().await } else { self.wait_for(cx, id, job, wait_s.unwrap_or_default()).await }
    }

    async fn wait_for(
        &self,
        cx: &Context,
        id: u64,
        mut job: BackgroundCommand,
        seconds: f64,
    ) -> Result<ToolOutcome, Failure> {
        let patience = Seconds(seconds.min(cx.limits().shell_s.0)).duration();
        let has_ended = job.has_ended();
        let ended = job.ended();
        if let Some(ended) = if has_ended { Some(ended.await) } else { cx.host().clock.within(patience, ended).await } {
            return ended;
        }
        let outcome = ToolOutcome::ok(format!("{}\n[still running, as job {id}]", job.news()).trim_start());
        lock(&self.jobs).insert(id, job);
        Ok(outcome)
    }
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::ChangesFiles
    }

    fn works_in_background(&self) -> bool {
        lock(&self.jobs).values().any(|job| !job.has_ended())
    }

    async fn stop_background(&self) {
        let jobs = std::mem::take(&mut *lock(&self.jobs));
        futures::future::join_all(jobs.into_values().map(BackgroundCommand::stop)).await;
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let Arguments { command, timeout_s, background, job, stop } = arguments_in_range(&self.spec, call.request)?;
        // Some models fill in every argument, with an empty text or a zero for those that they do not mean.
        match (command, job.filter(|job| *job != 0)) {
            (Some(command), None) if !stop => self.run_command(cx, call.seq, command, timeout_s, background).await,
            (command, Some(job)) if command.as_deref().is_none_or(str::is_empty) => {
                self.look_at(cx, job, timeout_s, stop).await
            }
            _ => Ok(ToolOutcome::error("Give either `command`, or `job` with or without `stop`.")),
        }
    }
}
