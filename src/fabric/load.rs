//! Reads a config folder. It goes on past every problem that it can, so that all are reported at once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::load_header::LEGACY;
use super::parsed::ParsedConfig;
use super::problem::Problem;
use super::tree;
use crate::failure::detail;

/// What the command line adds to a config.
#[derive(Clone, Default)]
pub struct Additions {
    pub skill_dirs: Vec<PathBuf>,
    /// The announcements of the workers that `--worker` started.
    pub workers: Vec<crate::proto::Announcement>,
    /// Replaces `llm.script`.
    pub script: Option<PathBuf>,
    /// The built-in profiles are enough, as they are for `run` and `chat`.
    pub needs_no_agents: bool,
}

/// `config` is a folder, or any Markdown file in it. With `None`, there are only the built-in profiles and skills, and no
/// file is read that `additions` does not name.
pub fn load(config: Option<&Path>, additions: &Additions) -> ParsedConfig {
    let Additions { skill_dirs: more_skills, workers, script, needs_no_agents } = additions;
    let mut parsed = ParsedConfig::default();
    let folder = match config.map(folder_of).transpose() {
        Ok(folder) => folder,
        Err(problem) => {
            parsed.problems.push(*problem);
            return parsed;
        }
    };
    let skill_dirs = [parsed.read_header(folder), more_skills.clone()].concat();
    if let Some(path) = script {
        parsed.read_script(path);
    }
    let skill_files = parsed.read_skills(&skill_dirs, workers);
    let mut declared = BTreeSet::new();
    if let Some(folder) = folder {
        parsed.report_added_suffixes(folder, &skill_dirs);
        parsed.read_guides(folder, &skill_files);
        declared = parsed.read_agents(folder, *needs_no_agents);
    }
    parsed.add_built_in_agents(&mut declared);
    if let Some(folder) = folder {
        parsed.read_schemas(folder);
    }
    parsed.add_started_workers(workers);
    parsed.check_prices_for_quotas();
    tree::check(&mut parsed, &declared);
    parsed
}

fn folder_of(config: &Path) -> Result<&Path, Box<Problem>> {
    let refused = |code: &str, message: &str| Box::new(Problem::with_file(config, detail("", code, message)));
    match config.extension().and_then(|extension| extension.to_str()).map(str::to_ascii_lowercase).as_deref() {
        _ if config.is_dir() => Ok(config),
        _ if !config.exists() => Err(refused("no_config", "there is no such folder")),
        Some("md") => Ok(config.parent().unwrap_or(config)),
        Some("yaml" | "yml") => Err(refused("legacy_config", LEGACY)),
        _ => Err(refused("no_config", "expected a folder that holds fabric.md and agents/")),
    }
}
