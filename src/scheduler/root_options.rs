//! What only a root's Spawn can ask for, and checking it against the config.

use std::collections::BTreeMap;

use crate::fabric::{Definition, Profile};
use crate::proto::{Priority, Spawned, WhenBusy};
use crate::runtime::Rejection;
use crate::util::text::suggest;

/// An empty text is unset.
#[derive(Clone, Default)]
pub struct RootOptions {
    pub conversation_id: String,
    pub after_run_id: String,
    pub from_start: bool,
    pub discard_change: bool,
    pub when_busy: WhenBusy,
    pub interactive: bool,
    pub variables: BTreeMap<String, String>,
    pub output_schema: String,
    pub model: String,
    pub priority: Priority,
}

impl RootOptions {
    pub(super) fn check(&self, definition: &Definition, root: &str, aliases: &[&String]) -> Result<(), Rejection> {
        let invalid = |field: String, why: String| Err(Rejection::InvalidField { field, why });
        if !self.model.is_empty() && !aliases.contains(&&self.model) {
            let hint = suggest(&self.model, aliases.iter().copied());
            return invalid("model".into(), format!("`{}` is no alias under llm.models; {hint}", self.model));
        }
        let declared = definition.variables();
        if let Some(name) = self.variables.keys().find(|name| !declared.contains(name)) {
            let hint = suggest(name, &declared);
            return invalid(format!("variables.{name}"), format!("no agent declares it; {hint}"));
        }
        if declared.is_empty() {
            return Ok(());
        }
        // A child that lacked one would fail only once it is delegated to, after work has been paid for.
        for profile in reachable(definition, root) {
            let lacks =
                |(name, default): &(&String, &Option<String>)| default.is_none() && !self.variables.contains_key(*name);
            if let Some((name, _)) = profile.variables.0.iter().find(lacks) {
                return invalid(format!("variables.{name}"), format!("it is required by the agent `{}`", profile.name));
            }
        }
        Ok(())
    }

    pub(super) fn add_to(self, root: &mut Spawned) {
        root.conversation_id = self.conversation_id;
        root.after_run_id = self.after_run_id;
        root.discard_change = self.discard_change;
        root.when_busy = self.when_busy.into();
        root.interactive = self.interactive;
        root.variables = self.variables;
        root.output_schema = self.output_schema;
        root.model = self.model;
        root.priority = self.priority.into();
    }
}

fn reachable<'a>(definition: &'a Definition, root: &'a str) -> Vec<&'a Profile> {
    let mut names = indexmap::IndexSet::from([root]);
    let mut profiles = Vec::new();
    while let Some(profile) = names.get_index(profiles.len()).and_then(|name| definition.profiles.get(*name)) {
        names.extend(profile.sub_agents.iter().map(String::as_str));
        profiles.push(&**profile);
    }
    profiles
}
