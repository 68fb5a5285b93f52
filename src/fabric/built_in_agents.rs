//! The profiles that every config has: `default`, `worker`, `explorer`, and the host's own reviewer.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::budget::BudgetSettings;
use super::parsed::ParsedConfig;
use super::profile::{Profile, ProfileSource};
use super::source::Source;
use crate::data::shape::schema_of;

/// No folder or file can give an agent this name, and no Spawn or delegation can ask for it.
pub const REVIEWER: &str = "@review";
/// It judges the rubrics of `tenter eval`, and no other command has it.
pub const JUDGE: &str = "@judge";

const SHADOWABLE: [(&str, &str); 3] = [
    ("default", include_str!("builtin/agents/default.md")),
    ("worker", include_str!("builtin/agents/worker.md")),
    ("explorer", include_str!("builtin/agents/explorer.md")),
];

pub(super) fn is_built_in(name: &str) -> bool {
    SHADOWABLE.iter().any(|(own, _)| *own == name)
}

impl ParsedConfig {
    /// Adds the reviewer, and each built-in profile whose name is not yet in `declared`. If `default` is a supervisor,
    /// the Claude Code agents become its sub-agents.
    pub(super) fn add_built_in_agents(&mut self, declared: &mut BTreeSet<String>) {
        for (name, text) in SHADOWABLE {
            if declared.insert(name.to_owned()) {
                let profile = self.built_in(name, text);
                self.definition.profiles.insert(name.to_owned(), Arc::new(profile));
            }
        }
        let flat = self
            .definition
            .profiles
            .values()
            .filter(|profile| profile.origin == ProfileSource::ClaudeCode && profile.name != "default");
        let flat: Vec<String> = flat.map(|profile| profile.name.clone()).collect();
        if let Some(default) = self
            .definition
            .profiles
            .get_mut("default")
            .filter(|default| default.kind == "supervisor")
            .map(Arc::make_mut)
        {
            let unlisted: Vec<String> = flat.into_iter().filter(|name| !default.sub_agents.contains(name)).collect();
            default.sub_agents.extend(unlisted);
        }

        let rules = self.definition.acceptance.clone();
        let budget = BudgetSettings { max_llm_calls: rules.budget.max_llm_calls.or(Some(30)), ..rules.budget };
        let reviewer = self.built_in(REVIEWER, include_str!("builtin/agents/review.md"));
        self.add_with_verdicts(Profile { model: rules.model, budget, ..reviewer }, ["approve", "reject"]);
    }

    pub fn add_judge(&mut self, model: Option<String>) {
        let judge = self.built_in(JUDGE, include_str!("builtin/agents/judge.md"));
        self.add_with_verdicts(Profile { model, ..judge }, ["pass", "fail"]);
    }

    /// Adds a profile that answers with its reasons, and then one of `verdicts`.
    fn add_with_verdicts(&mut self, profile: Profile, verdicts: [&str; 2]) {
        let name = profile.name.clone();
        let properties = json!({"reasons": {"type": "string", "maxLength": 4000}, "verdict": {"enum": verdicts}});
        let schema = json!({"type": "object", "properties": properties, "required": ["reasons", "verdict"]});
        self.definition.schemas.insert(name.clone(), schema);
        self.definition.profiles.insert(name.clone(), Arc::new(Profile { output_schema: Some(name), ..profile }));
    }

    fn built_in(&mut self, name: &str, text: &str) -> Profile {
        let mut source = Source::new(&Path::new("<built in>").join(name), text);
        let profile = source
            .frontmatter(&mut self.problems)
            .and_then(|fields| source.typed(fields, &schema_of::<Profile>(), &mut self.problems));
        Profile {
            name: name.to_owned(),
            instructions: source.body().to_owned(),
            origin: ProfileSource::BuiltIn,
            ..profile.unwrap_or_default()
        }
    }
}
