//! The tools that need no server or worker. Those that `use` selects are named in `fabric::BUILT_IN_TOOLS` too.

mod ask_user;
mod files;
mod load_skill;
mod read_value;
mod shell;

use std::sync::Arc;

pub use self::ask_user::AskUser;
use self::files::file_tools;
pub use self::load_skill::LOAD_SKILL;
use self::load_skill::LoadSkill;
use self::read_value::ReadValue;
use self::shell::{SHELL, Shell};
use super::tool::{Effect, Tool};
use crate::context::Context;
use crate::failure::Failure;
use crate::run::lets_in;

/// The built-in tools that match `wanted`. File tools and `shell` also need a workspace, and `load_skill` a skill to
/// load.
pub async fn offered(cx: &Context, wanted: &[String]) -> Result<Vec<Arc<dyn Tool>>, Failure> {
    let is_wanted = |tool: &Arc<dyn Tool>| lets_in(wanted, &tool.spec().name);
    let mut tools = Vec::new();
    let has_files = !cx.assignment().roots().is_empty();
    let has_shell = has_files && lets_in(wanted, SHELL);
    if has_files {
        let writes = |tool: &Arc<dyn Tool>| is_wanted(tool) && tool.effect(cx) == Effect::ChangesFiles;
        let thread_can_write = has_shell || file_tools(false).iter().any(writes);
        tools.extend(file_tools(thread_can_write));
        if has_shell {
            tools.push(Arc::new(Shell::new(cx).await?));
        }
    }
    tools.push(Arc::new(ReadValue));
    if !cx.definition().guides.is_empty() {
        tools.push(Arc::new(LoadSkill::new(cx, has_shell)));
    }
    tools.retain(is_wanted);
    Ok(tools)
}
