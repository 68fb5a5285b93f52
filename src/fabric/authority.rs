//! The settings that say what agents may do and what their work must pass: `policy` and `acceptance`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::BudgetSettings;
use crate::proto::{self, Check, Policy};

pub const BUILT_IN_TOOLS: [&str; 8] =
    ["read_file", "write_file", "edit_file", "list_files", "grep", "shell", "read_value", "load_skill"];
/// The tools with which a model directs other agents. No policy lists them.
pub const LOOP_TOOLS: [&str; 7] = ["delegate", "wait", "steer", "cancel", "accept", "handoff", "hand_back"];

/// What any thread may do. Agents, Spawns and SetPolicy can only narrow it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct PolicySettings {
    /// Patterns of the tools allowed; one that starts with ! takes tools out. Default: all.
    pub tools: Option<Vec<String>>,
    /// Patterns of the tools that wait for a person.
    pub ask: Vec<String>,
    /// Default workspace_write.
    pub sandbox: Option<Sandbox>,
    /// Default none.
    pub network: Option<Network>,
    /// With network: all, patterns of the only hosts that commands may reach, such as example.org or *.example.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
    /// Patterns of the skills that load_skill may read. Default: all.
    pub skills: Option<Vec<String>>,
    /// Patterns of the MCP servers allowed. Default: all.
    pub mcp: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    None,
    All,
}

impl From<PolicySettings> for Policy {
    fn from(PolicySettings { tools, ask, sandbox, network, hosts, skills, mcp }: PolicySettings) -> Self {
        let names = |list: Option<Vec<String>>| list.map(proto::Names::from_iter);
        let sandbox = sandbox.map(|mode| {
            if mode == Sandbox::ReadOnly { proto::Sandbox::ReadOnly } else { proto::Sandbox::WorkspaceWrite }
        });
        let network =
            network.map(|mode| if mode == Network::None { proto::Network::None } else { proto::Network::All });
        let sandbox = sandbox.unwrap_or_default().into();
        let network = network.unwrap_or_default().into();
        Self { tools: names(tools), ask, sandbox, network, hosts: names(hosts), skills: names(skills), mcp: names(mcp) }
    }
}

/// What finished work must pass.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct AcceptanceSettings {
    /// Run on every root's change. An entry may also be just its command.
    #[schemars(length(max = 16))]
    pub checks: Vec<CheckSettings>,
    /// Globs of the paths whose change is high risk. It replaces the default list.
    pub protected: Option<Vec<String>>,
    /// Deleting more files than this is high risk.
    pub max_deleted_files: usize,
    /// So is adding and removing more lines than this.
    pub max_changed_lines: usize,
    /// What one review may use. Default: 30 model calls.
    pub budget: BudgetSettings,
    /// The reviewer's model. Default: llm.interpreter_model.
    pub model: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct CheckSettings {
    #[schemars(length(min = 1, max = 1000))]
    pub command: String,
    /// The workspace that it is for.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub root: String,
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub timeout_s: Option<f64>,
}

impl From<CheckSettings> for Check {
    fn from(CheckSettings { command, root, timeout_s }: CheckSettings) -> Self {
        Self { command, root, timeout_s }
    }
}

impl Default for AcceptanceSettings {
    fn default() -> Self {
        Self {
            checks: Vec::new(),
            protected: None,
            max_deleted_files: 5,
            max_changed_lines: 1000,
            budget: BudgetSettings::default(),
            model: None,
        }
    }
}
