//! `shell`: one command, in the thread's copy of the files.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::Need;
use crate::run::Permit;
use crate::runtime::Timeout;
use crate::tool_loop::arguments::{arguments_in_range, spec_of, text};
use crate::tool_loop::tool::{Effect, Tool, ToolUse, cut_off};

pub struct Shell;

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout_s: Option<f64>,
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| {
            let about = "Run a command in the workspace, which has no .git. Nothing that it starts outlives it.";
            let timeout = json!({"type": "number", "minimum": 0.001});
            spec_of("shell", about, &["command"], json!({"command": text("For /bin/sh."), "timeout_s": timeout}))
        });
        &SPEC
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::ChangesFiles
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let Arguments { command, timeout_s } = arguments_in_range(self.spec(), call.request)?;
        if cx.tools().may_have_had_effect(call.seq).await? {
            return Ok(cut_off());
        }
        let need = Need { may_change_files: true, ..cx.tools().need(&self.spec().name) };
        let get_ready = |permit: Permit| async move {
            Ok((cx.files().command_dir(permit.may_write).await?, cx.tools().command_slot().await))
        };
        let (dispatched, ((dir, locked), slot)) =
            match cx.tools().dispatch_when_ready(call.seq, need, get_ready).await? {
                Ok(ready) => ready,
                Err(denial) => return Ok(denial),
            };
        let permit = dispatched.permit;
        let running = cx.tools().run_stoppable(&dispatched, |host, stop| async move {
            let _held = (locked, slot);
            let timeout = Timeout { asked_s: timeout_s, limit: host.limits.shell_s };
            host.run_command(dir, &command, permit, timeout, stop).await
        });
        let (ended, forbidden) = running.await?;
        Ok(dispatched.with_reason(ToolOutcome::of_command(ended, forbidden)))
    }
}
