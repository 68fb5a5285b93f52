//! The settings that `tenter run` and `tenter chat` leave beside a run, so that its change can be merged with no server
//! and no config.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::builder::Tenter;
use super::error::ServerError;
use super::loaded::Fabric;
use crate::fabric::{Limits, Workspace};
use crate::workspace::Workspaces;

/// The run's agents and policy are pinned in the store, and these are the rest.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedSettings {
    workspaces: BTreeMap<String, Workspace>,
    /// Only those that differ from the defaults, so that a build which knows fewer can mostly read them.
    limits: serde_json::Map<String, serde_json::Value>,
    no_sandbox: bool,
}

impl SavedSettings {
    pub fn of(fabric: &Fabric) -> Result<Self, ServerError> {
        let usual = serde_json::json!(Limits::default());
        let mut limits = serde_json::json!(fabric.parsed.limits).as_object().cloned().unwrap_or_default();
        limits.retain(|name, value| usual[name] != *value);
        Ok(Self { workspaces: fabric.folders()?, limits, no_sandbox: fabric.tenter.unconfined })
    }

    pub fn save(&self, data: &Path, run: &str) -> io::Result<()> {
        if self.workspaces.is_empty() {
            return Ok(());
        }
        let file = Workspaces::settings_file(data, run);
        std::fs::create_dir_all(file.parent().unwrap_or(data))?;
        std::fs::write(file, serde_json::to_vec(self)?)
    }

    /// A config with the settings that `run` was started with. `None` if it has left none in `data`.
    pub fn load(mut tenter: Tenter, data: &Path, run: &str) -> anyhow::Result<Option<Fabric>> {
        let file = Workspaces::settings_file(data, run);
        if !file.exists() {
            return Ok(None);
        }
        let Self { workspaces, limits, no_sandbox } = serde_json::from_slice(&std::fs::read(file)?)?;
        tenter.unconfined = no_sandbox;
        let mut fabric = tenter.load_if_any(None)?;
        fabric.parsed.workspaces = workspaces;
        fabric.parsed.limits = serde_json::from_value(limits.into())?;
        // The run's own pinned policy still applies, and no other must narrow it.
        fabric.parsed.definition.policy.network = None;
        Ok(Some(fabric))
    }
}
