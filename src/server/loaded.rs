//! A config that has been read and found valid.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::builder::Tenter;
use super::error::ServerError;
use crate::fabric::{self, ParsedConfig, Problems, Workspace};
use crate::model::Models;
use crate::runtime::Settings;
use crate::tools::McpServers;

/// A valid config.
pub struct Fabric {
    pub(super) tenter: Tenter,
    pub(super) config: PathBuf,
    pub(super) parsed: ParsedConfig,
}

/// The name of the workspace in `folders` whose folder is `given`.
fn name_of(folders: &BTreeMap<String, Workspace>, given: &Path) -> Option<String> {
    let path = given.canonicalize().ok()?;
    folders.iter().find(|(_, workspace)| workspace.path == path).map(|(name, _)| name.clone())
}

impl Tenter {
    /// Reads and validates a config folder. The error holds every problem, warnings included.
    pub fn load(self, config: impl AsRef<Path>) -> Result<Fabric, Problems> {
        self.load_if_any(Some(config.as_ref()))
    }

    /// With `None`, the config has the built-in profiles and the default settings.
    pub(crate) fn load_if_any(self, config: Option<&Path>) -> Result<Fabric, Problems> {
        let parsed = self.parsed(config);
        if parsed.problems.has_errors() {
            Err(parsed.problems)
        } else {
            Ok(Fabric { tenter: self, config: config.map(Path::to_owned).unwrap_or_default(), parsed })
        }
    }
}

impl Fabric {
    /// Problems in the config that did not stop it from loading.
    pub fn warnings(&self) -> &Problems {
        &self.parsed.problems
    }

    /// Builds the settings that a reload can change. The MCP sessions of `earlier` are reused unless their config
    /// changed.
    pub(crate) fn settings(&self, earlier: Option<&Settings>) -> Result<Settings, ServerError> {
        let ParsedConfig { definition, script, mcp, .. } = &self.parsed;
        let unchanged = earlier.map(|earlier| earlier.mcp.clone()).filter(|earlier| earlier.has_settings(mcp));
        Ok(Settings {
            models: Models::new(&definition.llm, script.as_ref(), &self.tenter.models).map_err(ServerError)?,
            mcp: unchanged.unwrap_or_else(|| Arc::new(McpServers::new(mcp.clone()))),
            policy: Arc::new(definition.policy.clone().into()),
            quotas: self.parsed.quotas.clone(),
            usage_labels: self.parsed.usage_labels.clone(),
            skill_folders: self.parsed.skill_folders.clone(),
        })
    }

    /// The settings that only a restart can change, as JSON so that a reload can compare them.
    pub(super) fn fixed(&self) -> serde_json::Value {
        serde_json::json!([self.parsed.limits, self.parsed.workspaces])
    }

    /// All workspaces by name: the config's and those given to the builder. A folder that is in both keeps the config's
    /// name and settings.
    pub(crate) fn folders(&self) -> Result<BTreeMap<String, Workspace>, ServerError> {
        let mut folders = self.parsed.workspaces.clone();
        for given in &self.tenter.workspaces {
            let path = given.canonicalize().ok().filter(|path| path.is_dir());
            let path = path.ok_or_else(|| ServerError(format!("the workspace {} is not a folder", given.display())))?;
            let name = fabric::plain_name(&path.file_name().unwrap_or_default().to_string_lossy());
            if name_of(&folders, &path).is_none()
                && folders.insert(name.clone(), Workspace { path, ..Workspace::default() }).is_some()
            {
                return Err(ServerError(format!(
                    "two workspaces would be named `{name}`; name them under `workspaces` in fabric.md"
                )));
            }
        }
        for workspace in folders.values_mut() {
            workspace.history.get_or_insert(self.tenter.shows_history);
            workspace.shell = workspace.shell.take().or_else(|| self.tenter.usual_shell.clone());
        }
        Ok(folders)
    }

    pub(crate) fn parsed(&self) -> &ParsedConfig {
        &self.parsed
    }

    pub(crate) fn parsed_mut(&mut self) -> &mut ParsedConfig {
        &mut self.parsed
    }

    /// The names of the folders given to [`Tenter::workspace`].
    pub(crate) fn workspace_names(&self) -> Result<Vec<String>, ServerError> {
        let folders = self.folders()?;
        Ok(self.tenter.workspaces.iter().filter_map(|given| name_of(&folders, given)).collect())
    }
}
