//! Checks: commands that the host runs on a throwaway copy of the frozen files. Each is logged as a call of `check`.

use std::collections::HashSet;

use serde_json::json;

use crate::context::{Context, ToolOutcome, ToolProgress, VerificationState};
use crate::failure::Failure;
use crate::model::ToolRequest;
use crate::proto::{Check, CheckResult, Need, Risk, ToolStatus, Verdict};
use crate::run::{ThreadNo, WorkState, keys};
use crate::runtime::CommandOrder;
use crate::util::text::last_bytes;

/// What is kept of the end of a check's output.
const FAILED_OUTPUT_BYTES: usize = 8 << 10;
const PASSED_OUTPUT_BYTES: usize = 500;
/// The most checks in one verification, those of merged children included. With more, the verdict is `unavailable`.
const MAX_CHECKS: usize = 128;

/// The checks to run, each with the thread whose model wrote it, if one did. At medium risk or above, a root also runs
/// the config's checks and those of its merged children.
pub fn needed(cx: &Context, risk: Risk, state: &VerificationState) -> Vec<(Check, Option<ThreadNo>)> {
    let roots = cx.assignment().roots();
    let mut all = state.own_checks.clone();
    if cx.is_root() && risk >= Risk::Medium {
        for check in cx.definition().acceptance.checks.iter().cloned().map(Check::from) {
            let applies = roots.iter().filter(|root| check.root.is_empty() || check.root == **root);
            all.extend(applies.map(|root| (Check { root: root.clone(), ..check.clone() }, None)));
        }
        all.extend(state.work.inherited_checks.iter().cloned());
    }
    let mut seen = HashSet::new();
    all.retain(|(check, _)| {
        // With one workspace root, a check that names it is the same as one that names none.
        let root = if roots.len() == 1 { String::new() } else { check.root.clone() };
        seen.insert((check.command.clone(), root))
    });
    all
}

/// Runs `checks` on `tree` in order, adding to `results`. Stops at the first check that does not pass, and runs that one on
/// the thread's base too, so that everyone learns whether the change broke it.
pub async fn run_all(
    cx: &Context,
    tree: &str,
    work: &WorkState,
    checks: Vec<(Check, Option<ThreadNo>)>,
    results: &mut Vec<CheckResult>,
) -> Result<Verdict, Failure> {
    if checks.len() > MAX_CHECKS {
        results
            .push(CheckResult { output: format!("there are more than {MAX_CHECKS} checks"), ..CheckResult::default() });
        return Ok(Verdict::Unavailable);
    }
    for (i, (check, author)) in checks.into_iter().enumerate() {
        let request = ToolRequest::new(format!("check_{i}"), "check", json!({"command": check.command}).to_string());
        let outcome = run_logged(cx, &keys::check(i), &request, tree, &check, author).await?;
        let passed = outcome.exit_code == Some(0);
        let mut base_exit_code = None;
        if outcome.exit_code.is_some() && !passed && tree != work.base {
            base_exit_code = work.on_base.iter().find(|(known, _)| *known == check).map(|(_, code)| *code);
            let key = keys::check_on_base(i);
            if cx.takes_step(&key, base_exit_code.is_none()) {
                let arguments = json!({"command": check.command, "on_base": true}).to_string();
                let request = ToolRequest::new(format!("check_{i}_on_base"), "check", arguments);
                base_exit_code = run_logged(cx, &key, &request, &work.base, &check, author).await?.exit_code;
            }
        }
        let output =
            last_bytes(&outcome.text, if passed { PASSED_OUTPUT_BYTES } else { FAILED_OUTPUT_BYTES }).to_owned();
        results.push(CheckResult { check: Some(check), exit_code: outcome.exit_code, output, base_exit_code });
        if !passed {
            return Ok(if outcome.status == ToolStatus::Error { Verdict::Failed } else { Verdict::Unavailable });
        }
    }
    Ok(if results.is_empty() { Verdict::Unverified } else { Verdict::Verified })
}

async fn run_logged(
    cx: &Context,
    key: &str,
    request: &ToolRequest,
    tree: &str,
    check: &Check,
    author: Option<ThreadNo>,
) -> Result<ToolOutcome, Failure> {
    match cx.tools().open(key, request).await? {
        ToolProgress::Done(outcome) => Ok(outcome),
        ToolProgress::Open(call) => {
            let cx = &cx.for_call();
            cx.tools().close(call, run(cx, call, tree, check, author).await?).await
        }
    }
}

/// Runs one check. A check that a model wrote has only the rights of that model's own `shell`. A check changes only its
/// own copy, so it is run again if a restart cut it off.
async fn run(
    cx: &Context,
    call: u64,
    tree: &str,
    check: &Check,
    author: Option<ThreadNo>,
) -> Result<ToolOutcome, Failure> {
    let need = author
        .map_or_else(|| Need { trusted: true, ..cx.tools().need("shell") }, |author| Need::of_tool("shell", author));
    let get_ready = |_| async {
        let caches = cx.host().workspaces.lock_check_caches(cx.assignment().roots()).await?;
        let (sandbox, copy) = cx.files().throwaway(tree).await?;
        Ok((sandbox, (cx.tools().command_slot().await, copy, caches)))
    };
    let (dispatched, (sandbox, held)) = match cx.tools().dispatch_when_ready(call, need, get_ready).await? {
        Ok(ready) => ready,
        Err(denial) => return Ok(denial),
    };
    let order = CommandOrder::of_check(check, dispatched.permit.clone(), cx.limits().check_s);
    let outcome = cx.tools().run_command(call, &dispatched, order, sandbox, held).await?;
    Ok(cx.tools().shortened(dispatched.with_reason(outcome), true).await)
}
