//! The operator's resources, which are never pinned with a run: workspaces and MCP servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Seconds;

/// A folder that agents may work on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields, extend("required" = ["path"]))]
pub struct Workspace {
    /// Absolute, or relative to this file.
    pub path: PathBuf,
    /// More folders that commands may read and that are not copied: inside it, or absolute.
    pub share: Vec<PathBuf>,
    /// Folders inside it that commands may write, that last between runs and are no part of any change, like target.
    pub caches: Vec<PathBuf>,
    /// Variables for commands. Agents can read them.
    pub env: BTreeMap<String, String>,
    /// A command to run once in each copy, before any other.
    pub setup: Option<String>,
    /// Whether git in a copy sees the commits up to HEAD. Default: on for run and chat, off for serve.
    pub history: Option<bool>,
    /// The program that runs commands, such as bash. Default: /bin/sh, and bash for chat.
    #[schemars(length(min = 1))]
    pub shell: Option<String>,
}

impl Workspace {
    /// The program that runs a command in these workspaces: the first that one of them names.
    pub fn shell_of<'a>(workspaces: impl IntoIterator<Item = &'a Self>) -> &'a str {
        workspaces.into_iter().find_map(|workspace| workspace.shell.as_deref()).unwrap_or("/bin/sh")
    }

    /// The folders of `share` that lie inside the workspace, relative to it.
    pub fn shared_inside(&self) -> impl Iterator<Item = &Path> {
        let inside = self.share.iter().map(|shared| shared.strip_prefix(&self.path).unwrap_or(shared));
        inside.filter(|shared| shared.is_relative() && shared.file_name().is_some())
    }

    /// Those, and its caches. No snapshot includes them.
    pub fn kept_apart(&self) -> Vec<PathBuf> {
        self.shared_inside().map(Path::to_owned).chain(self.caches.iter().cloned()).collect()
    }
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
    /// How long it may take to start and list its tools. Default: 60.
    pub connect_timeout_s: Option<Seconds>,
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
    /// For a tool's name, a JSON Schema. A call whose arguments fit both it and the tool's own counts as harmless.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub harmless_when: BTreeMap<String, serde_json::Value>,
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
