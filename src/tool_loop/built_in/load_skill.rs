//! `load_skill`: the body of a skill that is only instructions, or one of the files beside it.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::files::outcome_of;
use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::Need;
use crate::run::lets_in;
use crate::tool_loop::arguments::{arguments_in_range, spec_of, text};
use crate::tool_loop::tool::{Effect, Tool, ToolUse};
use crate::tools::skill_files;
use crate::util::blocking;
use crate::util::text::{clip, suggest};

pub const LOAD_SKILL: &str = "load_skill";

pub struct LoadSkill {
    spec: ToolSpec,
    has_shell: bool,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    file: Option<String>,
}

impl LoadSkill {
    /// The tool's description lists the skills that the thread's profile may load.
    pub fn new(cx: &Context, has_shell: bool) -> Self {
        let may_load = |name: &str| cx.profile().skills.as_ref().is_none_or(|own| lets_in(own, name));
        let mut about = "Read the instructions of a skill. Load one before a task that it covers:".to_owned();
        for (name, guide) in cx.definition().guides.iter().filter(|(name, _)| may_load(name)) {
            about += &format!("\n- {name}: {}", clip(&guide.description, 1024));
        }
        let mut properties = json!({"name": {"type": "string"}});
        if cx.host().settings().skill_folders.keys().any(|name| may_load(name)) {
            properties["file"] = text("One of the skill's other files, to read that instead.");
        }
        Self { spec: spec_of(LOAD_SKILL, about, &["name"], properties), has_shell }
    }
}

#[async_trait]
impl Tool for LoadSkill {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::Reads
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let Arguments { name, file } = arguments_in_range(&self.spec, call.request)?;
        let need = Need { skill: name.clone(), ..cx.tools().need(&self.spec.name) };
        Ok(match cx.tools().dispatch(call.seq, need).await? {
            Ok(allowed) => {
                allowed.with_reason(load(cx, &name, file.filter(|file| !file.is_empty()), self.has_shell).await)
            }
            Err(denial) => denial,
        })
    }
}

async fn load(cx: &Context, name: &str, file: Option<String>, has_shell: bool) -> ToolOutcome {
    let guides = &cx.definition().guides;
    let Some(guide) = guides.get(name) else {
        return ToolOutcome::error(format!("There is no skill `{name}`; {}", suggest(name, guides.keys())));
    };
    let folder = cx.host().settings().skill_folders.get(name).cloned();
    let shown = folder.and_then(|folder| Some((cx.host().workspaces.place_of_skill(name, &folder)?, folder)));
    match (shown, file) {
        (None, None) => ToolOutcome::ok(&guide.body),
        (None, Some(_)) => ToolOutcome::error(format!("The skill `{name}` has no other files.")),
        (Some((_, folder)), Some(file)) => {
            let read_slot = Some(cx.tools().read_slot().await);
            let read = blocking::always(move || skill_files::read(&folder, &file)).await;
            ToolOutcome { read_slot, ..outcome_of(cx, read).await }
        }
        (Some((place, folder)), None) => {
            let files = blocking::always(move || skill_files::list(&folder)).await;
            let place = if has_shell { format!(" Commands find them in {}.", place.display()) } else { String::new() };
            ToolOutcome::ok(format!("{}\n\n[Its other files, which `file` reads: {files}.{place}]", guide.body))
        }
    }
}
