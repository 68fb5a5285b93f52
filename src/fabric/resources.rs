//! The operator's resources, which are never pinned with a run: workspaces, MCP servers and model endpoints.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::run::Prices;

/// A folder that agents may work on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields, extend("required" = ["path"]))]
pub struct Workspace {
    /// Absolute, or relative to this file.
    pub path: PathBuf,
    /// Folders that commands may read and that are not copied: inside it, like node_modules, or absolute.
    pub share: Vec<PathBuf>,
    /// Folders inside it that commands may write, that last between runs and are no part of any change, like target.
    pub caches: Vec<PathBuf>,
    /// Variables for commands. Agents can read them.
    pub env: BTreeMap<String, String>,
    /// A command to run once in each copy, before any other.
    pub setup: Option<String>,
}

/// An MCP server. Give `command` or `url`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct McpServer {
    /// A program that speaks MCP on its standard input and output.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its variables. Values may hold ${VAR}.
    pub env: BTreeMap<String, String>,
    /// A streamable HTTP endpoint. May hold ${VAR}.
    pub url: Option<String>,
    /// HTTP headers. Values may hold ${VAR}.
    pub headers: BTreeMap<String, String>,
    #[serde(flatten)]
    pub trust: Trust,
}

/// What the operator says of tools that no sandbox binds. Their own word on it counts for nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Trust {
    /// Patterns of its tools that only read.
    pub read_only: Vec<String>,
    /// Patterns of its tools that write, but nothing that matters.
    pub harmless: Vec<String>,
    /// Who must allow any other tool before it runs.
    pub verified_by: Verifier,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verifier {
    #[default]
    Person,
    Reviewer,
}

/// What a model's alias stands for.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct ModelAlias {
    /// What the server calls it. Default: the alias.
    pub name: Option<String>,
    /// Its own endpoint. May hold ${VAR}.
    pub base_url: Option<String>,
    /// The key for that endpoint, which gets no other. May hold ${VAR}.
    pub api_key: Option<String>,
    /// In tokens. A conversation that nears it drops its oldest tool results.
    #[schemars(range(min = 1))]
    pub context_window: Option<u64>,
    /// What its own endpoint speaks. Default: llm.api.
    pub api: Option<Api>,
    /// For its own endpoint. Default: llm.max_tokens_field.
    pub max_tokens_field: Option<MaxTokensField>,
    /// A cost budget needs them.
    pub prices: Option<PriceList>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    #[default]
    Openai,
    Anthropic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    #[default]
    MaxCompletionTokens,
    MaxTokens,
}

/// In dollars for a million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PriceList {
    #[schemars(range(min = 0))]
    input: f64,
    #[schemars(range(min = 0))]
    output: f64,
    /// Default: as input.
    #[schemars(range(min = 0))]
    cache_read: Option<f64>,
    /// Default: as input.
    #[schemars(range(min = 0))]
    cache_write: Option<f64>,
}

impl From<PriceList> for Prices {
    fn from(PriceList { input, output, cache_read, cache_write }: PriceList) -> Self {
        Self { input, output, cache_read: cache_read.unwrap_or(input), cache_write: cache_write.unwrap_or(input) }
    }
}

impl std::fmt::Debug for McpServer {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("McpServer").finish_non_exhaustive()
    }
}

impl McpServer {
    /// `message` with the parts of this server's URL, headers and variables redacted, since they may be secrets.
    pub fn redact(&self, message: &str) -> String {
        let secrets = self
            .url
            .iter()
            .chain(self.headers.values())
            .chain(self.env.values())
            .flat_map(|value| value.split([' ', '?', '&', '=', '@']));
        secrets.collect::<crate::util::secrets::Secrets>().redact(message)
    }
}

/// `name` made safe for a workspace root, whose name is also a folder's and appears in patches.
/// Other names are validated by checking that this leaves them unchanged.
pub fn plain_name(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    if name.is_empty() { "workspace".to_owned() } else { crate::util::text::first_chars(&name, 64).to_owned() }
}
