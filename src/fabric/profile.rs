//! A profile: the frontmatter and body of one `AGENT.md`. The doc comments become its published JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::authority::{Network, PolicySettings, Sandbox};
use super::budget::BudgetSettings;
use super::variables::Variables;
use crate::proto::Policy;
use crate::util::text::first_paragraph;

pub const AGENT_NAME: &str = "^[a-z][a-z0-9_]{0,39}$";

/// One agent's definition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "AGENT.md", deny_unknown_fields, extend("required" = ["kind"]))]
pub struct Profile {
    /// If given, the name of the folder.
    pub name: String,
    /// supervisor, planner, pipeline, llm or function.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Which implementation of the kind does the work.
    pub backend: String,
    /// Another backend of the same kind, for when the first fails or is not available.
    pub fallback: Option<String>,
    /// Who the agent is.
    pub role: String,
    /// What it is for.
    pub goal: String,
    /// More about who it is.
    pub backstory: String,
    /// What a supervisor is told that it does.
    pub description: String,
    /// Replaces the planner and interpreter models for this agent alone.
    pub model: Option<String>,
    /// Replaces llm.temperature.
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    /// Replaces llm.max_correction_attempts, so 1 means no retry.
    #[schemars(range(min = 1, max = 6))]
    pub max_retries: Option<u32>,
    /// The agents that a supervisor may delegate to.
    #[schemars(length(max = 500))]
    pub sub_agents: Vec<String>,
    /// Those of sub_agents that may take over the conversation, for a supervisor with the backend tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handoffs: Vec<String>,
    /// The names that a Spawn fills in for {{name}} in the instructions: a list, or a map from each to its default.
    #[serde(skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
    /// How a supervisor with the backend fabric delegates.
    pub strategy: Strategy,
    /// Whether that supervisor merges its children's results into one answer.
    pub synthesize: bool,
    /// The most delegations in a router's plan.
    #[schemars(range(min = 1, max = 20))]
    pub max_delegations: u32,
    /// The domains whose skills a planner may use. None means all.
    #[schemars(length(max = 500))]
    pub domains: Vec<String>,
    /// The pipeline that a pipeline agent or a template planner runs.
    pub pipeline: Option<String>,
    /// The function that a function agent calls.
    pub function: Option<String>,
    /// The name of a file in schemas/ that the output must fit.
    pub output_schema: Option<String>,
    /// How the results of steps are put into words.
    pub interpret: Interpret,
    /// The blackboard keys that it reads, unless its delegation names others.
    pub inputs: Vec<String>,
    /// Settings of the backend.
    #[schemars(with = "Options")]
    pub options: Map<String, Json>,
    /// Limits on each thread of this agent and all below it. They can only lower the run's.
    pub budget: BudgetSettings,
    /// How hard the model thinks, such as low, medium or high. For Anthropic's older models, a number of tokens: budget_8000.
    #[schemars(regex(pattern = "^[a-z0-9_]{1,20}$"))]
    pub reasoning: Option<String>,
    /// Patterns of the tools that this agent, and all below it, may call at most.
    pub tools: Option<Vec<String>>,
    /// Patterns of the tools that this agent itself is offered. Default: its `tools`, else none.
    #[serde(rename = "use")]
    pub uses: Option<Vec<String>>,
    /// read_only keeps it, and all below it, from writing.
    pub sandbox: Option<Sandbox>,
    /// none keeps their commands off the network.
    pub network: Option<Network>,
    /// Patterns of the hosts that their commands may reach at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
    /// Whether it is given the workspace's AGENTS.md and CLAUDE.md. For an llm agent or a tools supervisor.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub project_instructions: bool,
    /// Patterns of the skills that they may load at most.
    pub skills: Option<Vec<String>>,
    /// Patterns of the MCP servers that they may call at most.
    pub mcp: Option<Vec<String>>,
    #[schemars(skip)]
    pub origin: ProfileSource,
    /// The body.
    #[schemars(skip)]
    pub instructions: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    Router,
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Interpret {
    Rules,
    Llm,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileSource {
    Config,
    BuiltIn,
    ClaudeCode,
}

/// The options that built-in backends read. Others' backends may add their own.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// Refuses numbers that are in none of the sources. Default: on for synthesis, off for llm agents.
    pub check_grounding: Option<bool>,
    /// Blackboard keys, by the name of the pipeline input that each becomes.
    pub input_map: BTreeMap<String, String>,
    /// Lets a model correct the parameters of a step that failed, once.
    pub repair: bool,
    /// continue, or fail_fast to skip every step after a failure.
    pub fail_policy: Option<String>,
    /// The pipeline's parameters.
    pub params: Map<String, Json>,
    /// For a template planner with no `pipeline` of its own.
    pub pipeline: Option<String>,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: String::new(),
            kind: String::new(),
            backend: "fabric".into(),
            fallback: None,
            role: String::new(),
            goal: String::new(),
            backstory: String::new(),
            description: String::new(),
            model: None,
            temperature: None,
            max_retries: None,
            sub_agents: Vec::new(),
            handoffs: Vec::new(),
            variables: Variables::default(),
            strategy: Strategy::Router,
            synthesize: true,
            max_delegations: 6,
            domains: Vec::new(),
            pipeline: None,
            function: None,
            output_schema: None,
            interpret: Interpret::Rules,
            inputs: Vec::new(),
            options: Map::new(),
            budget: BudgetSettings::default(),
            reasoning: None,
            tools: None,
            uses: None,
            sandbox: None,
            network: None,
            hosts: None,
            project_instructions: false,
            skills: None,
            mcp: None,
            origin: ProfileSource::Config,
            instructions: String::new(),
        }
    }
}

impl Profile {
    /// The policy that bounds this agent and all below it. `None` if the profile sets no restriction.
    pub fn ceiling(&self) -> Option<Policy> {
        let Self { tools, sandbox, network, hosts, skills, mcp, .. } = self;
        let settings = PolicySettings {
            tools: tools.clone(),
            ask: Vec::new(),
            sandbox: *sandbox,
            network: *network,
            hosts: hosts.clone(),
            skills: skills.clone(),
            mcp: mcp.clone(),
        };
        Some(settings.into()).filter(|policy| *policy != Policy::default())
    }

    pub fn offered_tools(&self) -> Option<&[String]> {
        self.uses.as_deref().or(self.tools.as_deref())
    }

    /// The `options` that built-in backends read. Their types were checked at load.
    pub fn known_options(&self) -> Options {
        serde_json::from_value(self.options.clone().into()).unwrap_or_default()
    }

    /// The agent's description for supervisors and listings: `description`, else `goal`, else its first paragraph.
    pub fn card_text(&self) -> String {
        let written = [&self.description, &self.goal].into_iter().map(|text| text.trim()).find(|text| !text.is_empty());
        written.map_or_else(|| first_paragraph(&self.instructions, 200), str::to_owned)
    }

    /// The same profile, with its variables filled in wherever its system prompt or its description can have one.
    pub fn filled(&self, given: &BTreeMap<String, String>) -> Self {
        let mut filled = self.clone();
        let Self { role, goal, backstory, description, instructions, .. } = &mut filled;
        for text in [role, goal, backstory, description, instructions] {
            *text = self.variables.fill(text, given);
        }
        filled
    }

    pub fn system_prompt(&self) -> String {
        let mut header = Vec::new();
        if self.instructions.is_empty() || [&self.role, &self.goal, &self.backstory].iter().any(|text| !text.is_empty())
        {
            let role = if self.role.is_empty() { self.name.replace('_', " ") } else { self.role.clone() };
            header.push(format!("Your role: {role}"));
            let goal = if self.goal.is_empty() { &self.description } else { &self.goal };
            header.extend((!goal.is_empty()).then(|| format!("Your purpose: {goal}")));
            header.extend((!self.backstory.is_empty()).then(|| self.backstory.clone()));
        }
        format!("{}\n\n{}", header.join("\n"), self.instructions).trim().to_owned()
    }
}
