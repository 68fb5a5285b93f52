//! The part of a config that a run keeps to its end, and reading it back from the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::authority::{AcceptanceSettings, PolicySettings};
use super::budget::BudgetSettings;
use super::guide::Guide;
use super::profile::{Profile, ProfileSource};
use super::settings::{LlmSettings, ModelRole};
use super::skill::Skill;
use super::workers::WorkerPool;

/// All of a config that a run pins. It is stored as JSON, so a field that is added anywhere in it needs a default.
/// Leave the field out of the JSON while it has that default, or older builds will park every run (see
/// [`Self::from_pin`]).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub root: Option<String>,
    pub budget: BudgetSettings,
    /// The budget of a run that starts at a built-in or Claude Code profile. `None` if the config sets a budget.
    pub built_in_budget: Option<BudgetSettings>,
    pub llm: LlmSettings,
    pub policy: PolicySettings,
    pub acceptance: AcceptanceSettings,
    pub guides: BTreeMap<String, Guide>,
    pub profiles: BTreeMap<String, Arc<Profile>>,
    pub schemas: BTreeMap<String, serde_json::Value>,
    pub skills: BTreeMap<String, Arc<Skill>>,
    pub workers: BTreeMap<String, WorkerPool>,
}

impl Definition {
    /// The budget of a run that starts at `profile`.
    pub fn budget_from(&self, profile: &str) -> BudgetSettings {
        let is_built_in = self.profiles.get(profile).is_some_and(|profile| profile.origin != ProfileSource::Config);
        self.built_in_budget.filter(|_| is_built_in).unwrap_or(self.budget)
    }

    /// The agents that a run may start at by default: the config's `root`, or else each `AGENT.md` that no other lists
    /// as a sub-agent. A config with no `AGENT.md` has `default`.
    pub fn roots(&self) -> Vec<&str> {
        if let Some(root) = &self.root {
            return vec![root];
        }
        let own = || self.profiles.values().filter(|profile| profile.origin == ProfileSource::Config);
        let listed: BTreeSet<&String> = own().flat_map(|profile| &profile.sub_agents).collect();
        let unlisted: Vec<&str> =
            own().filter(|profile| !listed.contains(&profile.name)).map(|profile| profile.name.as_str()).collect();
        if own().next().is_none() { vec!["default"] } else { unlisted }
    }

    /// The models that this config names, or that its own agents get by default. Never empty.
    pub fn model_aliases(&self) -> Vec<String> {
        let llm = &self.llm;
        let roles = [&llm.model, &llm.planner_model, &llm.interpreter_model, &llm.repair_model].into_iter().flatten();
        let of_skills = self.skills.values().filter_map(|skill| skill.as_prompt()?.prompt.as_ref()?.model.as_ref());
        let mut aliases: IndexSet<&str> = roles.chain(llm.models.keys()).chain(of_skills).map(String::as_str).collect();
        let own_agents = self.profiles.values().filter(|profile| profile.origin != ProfileSource::BuiltIn);
        aliases.extend(own_agents.filter_map(|profile| self.model_of(profile)));
        if aliases.is_empty() {
            aliases.insert(llm.model_for(ModelRole::Interpreter));
        }
        aliases.into_iter().map(str::to_owned).collect()
    }

    /// The names of the variables that any agent declares.
    pub fn variables(&self) -> BTreeSet<&String> {
        self.profiles.values().flat_map(|profile| profile.variables.0.keys()).collect()
    }

    /// The alias that an agent asks for. `None` if it names none, and its kind needs none.
    pub fn model_of<'a>(&'a self, profile: &'a Profile) -> Option<&'a str> {
        let role = match profile.kind.as_str() {
            "llm" => Some(ModelRole::Interpreter),
            "supervisor" | "planner" => Some(ModelRole::Planner),
            _ => None,
        };
        profile.model.as_deref().or(role.map(|role| self.llm.model_for(role)))
    }

    /// Reads a run's pinned config. It fails on a setting that only a newer build knows, since ignoring that setting
    /// might let agents do more than it allows.
    pub fn from_pin(json: &[u8]) -> Result<Self, String> {
        let unreadable = |error| format!("the config that it started with cannot be read by this build: {error}");
        let stored: Json = serde_json::from_slice(json).map_err(unreadable)?;
        let definition = Self::deserialize(&stored).map_err(unreadable)?;
        match first_lost(&stored, &serde_json::to_value(&definition).map_err(unreadable)?) {
            None => Ok(definition),
            Some(place) => {
                Err(format!("the config that it started with sets `{place}`, which this build does not know"))
            }
        }
    }
}

/// The dotted path of the first setting that `stored` has and `kept` lacks.
fn first_lost(stored: &Json, kept: &Json) -> Option<String> {
    let under = |outer: &dyn std::fmt::Display, inner: String| format!("{outer}.{inner}");
    match (stored, kept) {
        (Json::Object(stored), Json::Object(kept)) => stored.iter().find_map(|(key, value)| match kept.get(key) {
            Some(kept) => first_lost(value, kept).map(|inner| under(key, inner)),
            None => (!value.is_null()).then(|| key.clone()),
        }),
        (Json::Array(stored), Json::Array(kept)) => {
            let mut pairs = stored.iter().zip(kept).enumerate();
            pairs.find_map(|(i, (stored, kept))| first_lost(stored, kept).map(|inner| under(&i, inner)))
        }
        _ => None,
    }
}
