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
use self::shell::Shell;
use super::tool::{Effect, Tool};
use crate::context::Context;
use crate::run::lets_in;

/// The built-in tools that match `wanted`. File tools and `shell` also need a workspace, and `load_skill` a skill to
/// load.
pub fn offered(cx: &Context, wanted: &[String]) -> Vec<Arc<dyn Tool>> {
    let is_wanted = |tool: &Arc<dyn Tool>| lets_in(wanted, &tool.spec().name);
    let on_files =
        |can_write| file_tools(can_write).into_iter().chain([Arc::new(Shell) as Arc<dyn Tool>]).filter(is_wanted);
    let mut tools = Vec::new();
    if !cx.assignment().roots().is_empty() {
        let can_write = on_files(false).any(|tool| tool.effect(cx) == Effect::ChangesFiles);
        tools.extend(on_files(can_write));
    }
    tools.push(Arc::new(ReadValue));
    if !cx.definition().guides.is_empty() {
        tools.push(Arc::new(LoadSkill::new(cx)));
    }
    tools.retain(is_wanted);
    tools
}
