//! Loads a folder of Markdown into an immutable [`Definition`], and says where each problem is.

mod authority;
mod built_in_agents;
mod claude_code;
mod draft;
mod limits;
mod load;
mod load_skills;
mod pin;
mod port;
mod positions;
mod problem;
mod profile;
mod resources;
mod schema;
mod script;
mod settings;
mod skill;
mod source;
mod template;
mod tokens;
mod tree;
mod workers;
mod yaml;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use authority::{AcceptanceSettings, BUILT_IN_TOOLS, CheckSettings, Network, PolicySettings};
pub use built_in_agents::REVIEWER;
pub use draft::{Draft, File};
pub use limits::{Limits, Seconds};
pub use load::{Additions, load};
pub use load_skills::MAX_PORTS;
pub use port::{ColumnRole, ColumnType, Port, PortType, TableConstraints, TextConstraints};
pub use problem::{Problem, Problems};
pub use profile::{Interpret, Origin, Profile, Strategy};
pub use resources::{Api, MaxTokensField, McpServer, ModelAlias, Trust, Verifier, Workspace, plain_name};
pub use schema::OutputSchema;
pub use script::Script;
use serde::{Deserialize, Serialize};
pub use settings::{BudgetSettings, Header, LlmSettings, ModelRole, OutputMode};
pub use skill::{ComponentSpec, Param, PipelineSpec, Runtime, Skill, SkillKind, Step, Work};
pub use template::{Part as TemplatePart, parts as template_parts};
pub use tokens::{Grant, Right};
pub use workers::WorkerPool;

/// All of a config that a run pins. It is stored as JSON, so a field that is added anywhere in it needs a default. Leave
/// the field out while it has that default, or the build before will park every run (see [`Self::from_pin`]).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub root: Option<String>,
    pub budget: BudgetSettings,
    /// For a run that starts at a built-in profile, if the config sets no budget.
    pub built_in_budget: Option<BudgetSettings>,
    pub llm: LlmSettings,
    pub policy: PolicySettings,
    pub acceptance: AcceptanceSettings,
    pub guides: BTreeMap<String, claude_code::Guide>,
    pub profiles: BTreeMap<String, Arc<Profile>>,
    pub schemas: BTreeMap<String, serde_json::Value>,
    pub skills: BTreeMap<String, Arc<Skill>>,
    pub workers: BTreeMap<String, WorkerPool>,
}

/// A thread's path as profile names alone: `lead/writer#2` is `lead/writer`.
pub fn without_ordinals(path: &str) -> String {
    path.split('/').map(|part| part.split_once('#').map_or(part, |(name, _)| name)).collect::<Vec<_>>().join("/")
}
