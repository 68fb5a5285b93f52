//! A call of a built-in tool: what it needs, what it waits for, and running it.

use serde_json::{Value as Json, json};

use super::tool::cut_off;
use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::proto::Need;
use crate::run::{Permit, lets_in};
use crate::runtime::LockedCopy;
use crate::tools::files::{self, ToolText};
use crate::tools::{BuiltIn, search};
use crate::util::text::{first_bytes, suggest};
use crate::workspace::{CommandDir, Walk};

/// The tools that can change the thread's files.
pub const WRITING: [&str; 3] = ["write_file", "edit_file", "shell"];

/// `call` is the number of its `tool_call`.
pub async fn run(cx: &Context, call: u64, name: &str, given: Json) -> Result<ToolOutcome, Failure> {
    let Ok(tool) = serde_json::from_value::<BuiltIn>(json!({name: given})) else {
        return Ok(ToolOutcome::error("A number is out of range."));
    };
    let need = Need {
        writes: matches!(tool, BuiltIn::WriteFile { .. } | BuiltIn::EditFile { .. }),
        may_change_files: WRITING.contains(&name),
        skill: if let BuiltIn::LoadSkill { name } = &tool { name.clone() } else { String::new() },
        ..cx.need(name)
    };
    if need.may_change_files && cx.may_have_had_effect(call).await? {
        return Ok(cut_off());
    }
    match tool {
        BuiltIn::Shell { command, timeout_s } => shell(cx, call, need, command, timeout_s).await,
        BuiltIn::ReadValue { key, offset } => read_value(cx, call, need, &key, offset.unwrap_or(0)).await,
        BuiltIn::LoadSkill { name } => load_skill(cx, call, need, &name).await,
        on_files => file_tool(cx, call, need, on_files).await,
    }
}

async fn shell(
    cx: &Context,
    call: u64,
    need: Need,
    command: String,
    timeout_s: Option<f64>,
) -> Result<ToolOutcome, Failure> {
    let get_ready =
        |permit: Permit| async move { Ok((cx.command_dir(permit.may_write).await?, cx.command_slot().await)) };
    let (dispatched, ((dir, locked), slot)) = match cx.dispatch_when_ready(call, need, get_ready).await? {
        Ok(ready) => ready,
        Err(denial) => return Ok(denial),
    };
    let permit = dispatched.permit;
    let running = cx.run_stoppable(&dispatched, |host, stop| async move {
        let _held = (locked, slot);
        host.run_command(dir, &command, permit, (timeout_s, host.limits.shell_s), stop).await
    });
    Ok(dispatched.with_reason(ToolOutcome::of_command(running.await?)))
}

async fn read_value(cx: &Context, call: u64, need: Need, key: &str, offset: usize) -> Result<ToolOutcome, Failure> {
    let (dispatched, _slot) = match cx.dispatch_when_ready(call, need, |_| async { Ok(cx.read_slot().await) }).await? {
        Ok(ready) => ready,
        Err(denial) => return Ok(denial),
    };
    let whole = cx.text_under(key).await?;
    let start = whole.floor_char_boundary(offset);
    // With room for the mark, so that the page is not cut again.
    let page = first_bytes(&whole[start..], cx.limits().tool_shown_bytes.0.saturating_sub(key.len() + 100).max(4));
    let text = match start + page.len() {
        end if end < whole.len() => format!("{page}\n[cut: read_value `{key}` from offset {end} of {}]", whole.len()),
        _ => page.to_owned(),
    };
    Ok(dispatched.with_reason(ToolOutcome::ok(text)))
}

async fn load_skill(cx: &Context, call: u64, need: Need, name: &str) -> Result<ToolOutcome, Failure> {
    let guides = &cx.definition().guides;
    let outcome = match guides.get(name) {
        Some(guide) => ToolOutcome::ok(&guide.body),
        None => ToolOutcome::error(format!("There is no skill `{name}`; {}", suggest(name, guides.keys()))),
    };
    Ok(cx.dispatch(call, need).await?.map_or_else(|denial| denial, |dispatched| dispatched.with_reason(outcome)))
}

async fn file_tool(cx: &Context, call: u64, need: Need, tool: BuiltIn) -> Result<ToolOutcome, Failure> {
    // A thread that can write reads its own copy too, so that no second checkout is made for it.
    let can_write = cx.profile().offered_tools().is_some_and(|wanted| WRITING.iter().any(|tool| lets_in(wanted, tool)));
    let reads_whole_file = matches!(tool, BuiltIn::ReadFile { .. } | BuiltIn::EditFile { .. });
    let get_ready = |permit: Permit| async move {
        let dir = cx.command_dir(permit.may_write && can_write).await?;
        Ok((dir, if reads_whole_file { Some(cx.read_slot().await) } else { None }))
    };
    let (dispatched, ((dir, locked), read_slot)) = match cx.dispatch_when_ready(call, need, get_ready).await? {
        Ok(ready) => ready,
        Err(denial) => return Ok(denial),
    };
    let told = match tool {
        // Nothing else bounds how long a pattern can take.
        BuiltIn::Grep { .. } | BuiltIn::ListFiles { .. } => {
            let out_of_time =
                || Ok(Err("The search ran out of time. Narrow the path, or simplify the pattern.".to_owned()));
            let patience = cx.limits().shell_s.duration();
            cx.host().clock.within(patience, in_dir(cx, dir, locked, tool)).await.unwrap_or_else(out_of_time)?
        }
        _ => in_dir(cx, dir, locked, tool).await?,
    };
    Ok(dispatched.with_reason(ToolOutcome { read_slot, ..told.map_or_else(ToolOutcome::error, ToolOutcome::ok) }))
}

async fn in_dir(cx: &Context, dir: CommandDir, locked: LockedCopy, tool: BuiltIn) -> Result<ToolText, Failure> {
    let limits = cx.host().workspaces.limits;
    Ok(cx.with_copy(locked, move |_, repository| Ok(use_files(&dir, limits.walk(&repository.cancel), tool))).await?.0)
}

fn use_files(dir: &CommandDir, walk: Walk, tool: BuiltIn) -> ToolText {
    match tool {
        BuiltIn::ReadFile { path, offset, limit } => files::read(dir, &path, offset, limit),
        BuiltIn::WriteFile { path, content } => files::write(dir, &path, &content),
        BuiltIn::EditFile { path, old, new } => files::edit(dir, &path, &old, &new),
        BuiltIn::ListFiles { path, pattern } => search::list(dir, walk, path.as_deref(), pattern.as_deref()),
        BuiltIn::Grep { pattern, path, glob } => search::grep(dir, walk, &pattern, path.as_deref(), glob.as_deref()),
        BuiltIn::Shell { .. } | BuiltIn::ReadValue { .. } | BuiltIn::LoadSkill { .. } => {
            Err("That is no file tool.".to_owned())
        }
    }
}
