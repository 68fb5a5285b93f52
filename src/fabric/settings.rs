//! The frontmatter of `fabric.md`. The doc comments become the descriptions in its published JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authority::{AcceptanceSettings, PolicySettings};
use super::budget::BudgetSettings;
use super::limits::Limits;
use super::models::{MaxTokensField, ModelAlias, ModelApi};
use super::quotas::{Quota, UsageSettings};
use super::resources::{McpServer, Workspace};
use super::workers::WorkerPool;

const DEFAULT_TEMPERATURE: f64 = 0.1;

/// Settings for every run.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "fabric.md")]
pub struct Header {
    /// The agent that a run starts at. Default: the one that no other lists as a sub-agent.
    pub root: Option<String>,
    /// Folders that hold SKILL.md files, absolute or relative to this file.
    pub skill_dirs: Vec<String>,
    /// What one run may use.
    pub budget: BudgetSettings,
    /// The model server, and how it is asked.
    pub llm: LlmSettings,
    /// What any thread may do.
    pub policy: PolicySettings,
    /// What finished work must pass.
    pub acceptance: AcceptanceSettings,
    /// The folders that agents may work on, by name.
    pub workspaces: BTreeMap<String, Workspace>,
    /// MCP servers, by name. A tool of theirs is called mcp__<server>__<tool>.
    pub mcp: BTreeMap<String, McpServer>,
    /// Pools of workers that may attach, by name.
    pub workers: BTreeMap<String, WorkerPool>,
    /// The server's own bounds.
    pub limits: Limits,
    /// What each principal, or each value of a label, may use over all its runs.
    pub quotas: Vec<Quota>,
    /// How usage is kept.
    pub usage: UsageSettings,
}

/// The model server, and how it is asked.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields, extend("x-warn-unknown" = true))]
pub struct LlmSettings {
    /// The endpoint, such as http://localhost:11434/v1. May hold ${VAR}.
    // The `skip_serializing` fields say where answers come from. They are read live, and never pinned with a run.
    #[serde(skip_serializing)]
    pub base_url: Option<String>,
    /// `base_url` is written, and its variable is not set.
    #[serde(skip)]
    pub has_unset_url: bool,
    /// Its key, if it needs one. May hold ${VAR}.
    #[serde(skip_serializing)]
    pub api_key: Option<String>,
    /// A shell command that prints its key, for tokens that expire.
    #[serde(skip_serializing)]
    pub api_key_command: Option<String>,
    /// HTTP headers for it. Their values may hold ${VAR}.
    #[serde(skip_serializing)]
    pub headers: BTreeMap<String, String>,
    /// What it speaks. Default: openai, or responses for a model that asks for that.
    #[serde(skip_serializing)]
    pub api: Option<ModelApi>,
    /// What an OpenAI-compatible server calls the cap on output. Ollama needs max_tokens.
    #[serde(skip_serializing)]
    pub max_tokens_field: MaxTokensField,
    /// A YAML file of scripted replies, used in place of any endpoint but --llm-url.
    #[serde(skip_serializing)]
    pub script: Option<String>,
    /// What each alias stands for. One that is not here is sent as written.
    #[serde(skip_serializing)]
    pub models: BTreeMap<String, ModelAlias>,
    /// The model for every role that names none.
    pub model: Option<String>,
    /// For supervisors and planners.
    pub planner_model: Option<String>,
    /// For llm agents, prompt steps and interpretation.
    pub interpreter_model: Option<String>,
    /// For repairing a step's parameters.
    pub repair_model: Option<String>,
    /// The sampling temperature; null sends none. The default goes only to Chat Completions models that take it.
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    /// Whether the config wrote `temperature` itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub sets_temperature: bool,
    /// Seconds that a request may make no progress. Replaces limits.first_token_s and limits.stall_s.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub timeout_s: Option<f64>,
    /// The longest answer to one call. A model that runs on is cut off there, and asked for a shorter one.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u64>,
    /// Tries at a valid answer, the first included.
    #[schemars(range(min = 1, max = 6))]
    pub max_correction_attempts: u32,
    /// Whether calls that want JSON ask the server for it.
    pub json_mode: bool,
    /// How a planner with the backend pydantic_ai asks for its plan.
    pub pydantic_ai_output_mode: OutputMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutputMode {
    Prompted,
    Tool,
    Native,
}

impl Default for LlmSettings {
    fn default() -> Self {
        Self {
            base_url: None,
            has_unset_url: false,
            api_key: None,
            api_key_command: None,
            headers: BTreeMap::new(),
            api: None,
            max_tokens_field: MaxTokensField::default(),
            script: None,
            models: BTreeMap::new(),
            model: None,
            planner_model: None,
            interpreter_model: None,
            repair_model: None,
            temperature: Some(DEFAULT_TEMPERATURE),
            sets_temperature: false,
            timeout_s: None,
            max_output_tokens: None,
            max_correction_attempts: 3,
            json_mode: true,
            pydantic_ai_output_mode: OutputMode::Prompted,
        }
    }
}

impl std::fmt::Debug for LlmSettings {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("LlmSettings").field("model", &self.model).finish_non_exhaustive()
    }
}

/// What a model is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelRole {
    Planner,
    Interpreter,
    Repair,
}

impl LlmSettings {
    /// Release 0.1.0 pinned no `sets_temperature`, so the value counts too.
    pub fn has_default_temperature(&self) -> bool {
        !self.sets_temperature && self.temperature == Some(DEFAULT_TEMPERATURE)
    }

    pub fn model_for(&self, role: ModelRole) -> &str {
        let (named, default) = match role {
            ModelRole::Planner => (&self.planner_model, "local-planner"),
            ModelRole::Interpreter => (&self.interpreter_model, "local-writer"),
            ModelRole::Repair => (&self.repair_model, "local-fast"),
        };
        named.as_deref().or(self.model.as_deref()).unwrap_or(default)
    }
}
