//! A way to do the work of one kind of agent, as the registry knows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::function::Function;
use crate::context::Behaviour;
use crate::fabric::{Definition, OutputSchema, Profile};
use crate::pipeline::Catalog;
use crate::prompting::AnswerRules;

type Build = dyn Fn(&Setup<'_>) -> Result<Arc<dyn Behaviour>, String> + Send + Sync;

/// One implementation of a kind of agent. The first backend of a new kind also introduces that kind.
#[derive(Clone)]
pub struct Backend {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) build: Arc<Build>,
    pub(super) takes_sub_agents: bool,
    pub(super) has_tool_loop: bool,
    /// The frontmatter fields that a profile must set, such as `pipeline` or `options.limit`.
    pub(super) required: Vec<String>,
    pub(super) read: Vec<String>,
}

impl Backend {
    /// `build` is called once for each profile that names the backend, and again for each thread that has an
    /// `output_schema` of its own, or whose profile or sub-agents have `variables`. Its error says which need is unmet:
    /// the profile's fallback then takes over, or else the config is refused.
    pub fn new<B: Behaviour>(
        kind: &str,
        name: &str,
        build: impl Fn(&Setup<'_>) -> Result<B, String> + Send + Sync + 'static,
    ) -> Self {
        Self::of_any(kind, name, move |setup| Ok(Arc::new(build(setup)?)))
    }

    pub(super) fn of_any(
        kind: &str,
        name: &str,
        build: impl Fn(&Setup<'_>) -> Result<Arc<dyn Behaviour>, String> + Send + Sync + 'static,
    ) -> Self {
        let kind = kind.to_owned();
        let name = name.to_owned();
        Self {
            kind,
            name,
            build: Arc::new(build),
            takes_sub_agents: false,
            has_tool_loop: false,
            required: Vec::new(),
            read: Vec::new(),
        }
    }

    /// Its profiles must list `sub_agents`. Without this they may not.
    pub fn with_sub_agents(self) -> Self {
        Self { takes_sub_agents: true, ..self }
    }

    pub(super) fn with_tool_loop(self) -> Self {
        Self { has_tool_loop: true, ..self }.reads(&["use"])
    }

    /// Its profiles must set this field, such as `pipeline` or `options.limit`.
    pub fn requires(mut self, field: &str) -> Self {
        self.required.push(field.to_owned());
        self.reads(&[field])
    }

    /// Names fields that it uses, such as `options.limit`. An option that no backend reads gets a warning.
    pub fn reads(mut self, fields: &[&str]) -> Self {
        self.read.extend(fields.iter().map(|field| (*field).to_owned()));
        self
    }
}

/// The profile that a [`Backend`] builds a behaviour for.
pub struct Setup<'a> {
    pub(super) functions: &'a BTreeMap<String, Function>,
    pub(super) definition: &'a Definition,
    pub(super) catalog: &'a Arc<Catalog>,
    pub(super) profile: &'a Profile,
    /// The run's. `profile` is filled with them already, and the definition's other profiles are not.
    pub(super) variables: &'a BTreeMap<String, String>,
    pub(super) schema: Option<Arc<OutputSchema>>,
}

impl Setup<'_> {
    /// The agent's name.
    pub fn name(&self) -> &str {
        &self.profile.name
    }

    /// Its role, goal, backstory and body, as one system prompt.
    pub fn instructions(&self) -> String {
        self.profile.system_prompt()
    }

    /// The agents that it may delegate to.
    pub fn sub_agents(&self) -> &[String] {
        &self.profile.sub_agents
    }

    /// A value under `options`.
    pub fn option(&self, key: &str) -> Option<&Json> {
        self.profile.options.get(key)
    }

    pub(super) fn answer_rules(&self, grounded_by_default: bool) -> AnswerRules {
        let grounded = self.profile.known_options().check_grounding.unwrap_or(grounded_by_default);
        AnswerRules { schema: self.schema.clone(), grounded }
    }
}
