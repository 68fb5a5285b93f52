//! The settings that `tenter run` and `tenter chat` leave beside a run, so that its change can be merged with no server
//! and no config, and so that it can be forked or rerun without its flags.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::builder::Tenter;
use super::error::ServerError;
use super::loaded::Fabric;
use crate::fabric::{Limits, ModelApi, Workspace};
use crate::workspace::Workspaces;

/// The run's agents and policy are pinned in the store, and these are the rest.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedSettings {
    workspaces: BTreeMap<String, Workspace>,
    /// Only those that differ from the defaults, so that a build which knows fewer can mostly read them.
    limits: serde_json::Map<String, serde_json::Value>,
    no_sandbox: bool,
    pub launch: Launch,
}

/// How the run's command was started. Its paths are absolute.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub config: Option<PathBuf>,
    pub skills: Vec<PathBuf>,
    pub workspaces: Vec<PathBuf>,
    pub script: Option<PathBuf>,
    pub model: Option<String>,
    pub llm_api: Option<ModelApi>,
    /// A URL and a worker's command can hold secrets, so only the fact that there was one is kept.
    pub had_llm_url: bool,
    pub had_workers: bool,
    pub shows_history: bool,
    pub usual_shell: Option<String>,
}

impl Launch {
    fn of(Fabric { tenter, config, .. }: &Fabric) -> Self {
        // JSON cannot hold a path that is not UTF-8. Such a one has to be given again.
        let absolute = |path: &PathBuf| std::path::absolute(path).ok().filter(|path| path.to_str().is_some());
        Self {
            config: absolute(config),
            skills: tenter.additions.skill_dirs.iter().filter_map(absolute).collect(),
            workspaces: tenter.workspaces.iter().filter_map(absolute).collect(),
            script: tenter.additions.script.as_ref().and_then(absolute),
            model: tenter.models.model.clone(),
            llm_api: tenter.models.api,
            had_llm_url: tenter.models.url.is_some(),
            had_workers: !tenter.additions.workers.is_empty(),
            shows_history: tenter.shows_history,
            usual_shell: tenter.usual_shell.clone(),
        }
    }
}

impl SavedSettings {
    pub fn of(fabric: &Fabric) -> Result<Self, ServerError> {
        let usual = serde_json::json!(Limits::default());
        let mut limits = serde_json::json!(fabric.parsed.limits).as_object().cloned().unwrap_or_default();
        limits.retain(|name, value| usual[name] != *value);
        Ok(Self {
            workspaces: fabric.folders()?,
            limits,
            no_sandbox: fabric.tenter.unconfined,
            launch: Launch::of(fabric),
        })
    }

    pub fn save(&self, data: &Path, run: &str) -> io::Result<()> {
        let file = Workspaces::settings_file(data, run);
        std::fs::create_dir_all(file.parent().unwrap_or(data))?;
        std::fs::write(file, serde_json::to_vec(self)?)
    }

    /// `None` if `run` has left none in `data`.
    pub fn load(data: &Path, run: &str) -> anyhow::Result<Option<Self>> {
        let file = Workspaces::settings_file(data, run);
        Ok(if file.exists() { Some(serde_json::from_slice(&std::fs::read(file)?)?) } else { None })
    }

    /// A config with no agents, and with the workspaces and limits that the run had.
    pub fn into_fabric(self, mut tenter: Tenter) -> anyhow::Result<Fabric> {
        let Self { workspaces, limits, no_sandbox, .. } = self;
        tenter.unconfined = no_sandbox;
        let mut fabric = tenter.load_if_any(None)?;
        fabric.parsed.workspaces = workspaces;
        fabric.parsed.limits = serde_json::from_value(limits.into())?;
        // The run's own pinned policy still applies, and no other must narrow it.
        fabric.parsed.definition.policy.network = None;
        Ok(fabric)
    }
}
