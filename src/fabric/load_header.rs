//! Reads `fabric.md`, whose frontmatter is the config's [`Header`].

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::authority::Network;
use super::budget::BudgetSettings;
use super::folders::{entries, file_name, find};
use super::parsed::{File, ParsedConfig};
use super::problem::Problem;
use super::script::Script;
use super::settings::Header;
use crate::data::shape::schema_of;
use crate::failure::detail;
use crate::util::text::suggest;

pub(super) const LEGACY: &str = "YAML-only configs are not supported: put the settings in the frontmatter of \
    fabric.md, and each agent in agents/<name>/AGENT.md";

impl ParsedConfig {
    /// Returns the skill folders that `fabric.md` names.
    pub(super) fn read_header(&mut self, folder: Option<&Path>) -> Vec<PathBuf> {
        self.open_header(folder);
        // Only the fields as they are written tell a setting that is left out from one that has its default.
        let written = self.header_fields();
        let header: Option<Header> = written
            .clone()
            .and_then(|fields| self.header_source.as_mut()?.typed(fields, &schema_of::<Header>(), &mut self.problems));
        let written = written.unwrap_or_default();
        self.skills_incomplete =
            self.header_source.as_ref().is_some_and(|source| header.is_none() || source.is_spoiled("skill_dirs"));
        let Header {
            root,
            skill_dirs,
            budget,
            mut llm,
            mut policy,
            acceptance,
            workspaces,
            mcp,
            workers,
            limits,
            quotas,
            usage,
        } = header.unwrap_or_default();
        // With no folder there is no header, and so no path that is relative to it.
        let folder = folder.unwrap_or(Path::new(""));

        self.add_workspaces(folder, workspaces);
        self.add_mcp_servers(mcp);
        self.add_quotas(quotas, usage, &written["quotas"]);
        self.check_protected(acceptance.protected.as_deref().unwrap_or_default());
        policy.network.get_or_insert(Network::None);
        self.check_hosts(File::Header, "policy.hosts", policy.hosts.as_deref(), policy.network);
        llm.sets_temperature = written.pointer("/llm/temperature").is_some();
        self.check_models(&mut llm);
        if let Some(path) = llm.script.as_ref().map(|script| folder.join(script)) {
            if path.is_file() {
                self.read_script(&path);
            } else {
                let message = format!("there is no file {}", path.display());
                self.error(File::Header, detail("llm.script", "missing_file", message));
            }
        }

        let has_budget = written.get("budget").is_some();
        self.leaves_calls_at_default = has_budget && budget.max_llm_calls.is_none();
        self.limits = limits;
        self.definition.root = root;
        self.definition.budget = budget.or_run_defaults();
        self.definition.built_in_budget = (!has_budget).then(BudgetSettings::for_built_in_profiles);
        self.definition.llm = llm;
        self.definition.policy = policy;
        self.definition.acceptance = acceptance;
        self.definition.workers = workers;
        self.find_skill_dirs(folder, &skill_dirs)
    }

    pub(super) fn read_script(&mut self, path: &Path) {
        self.script = self.open(path).and_then(|source| Script::load(source, &mut self.problems));
    }

    fn open_header(&mut self, folder: Option<&Path>) {
        let named = |name: &str| find(folder?, name);
        let path = named("fabric.md");
        if let Some(legacy) = named("fabric.yaml").or_else(|| named("fabric.yml")).filter(|_| path.is_none()) {
            self.problems.push(Problem::with_file(&legacy, detail("", "legacy_config", LEGACY)));
        }
        self.header_source = path.and_then(|path| self.open(&path));
    }

    /// The frontmatter of `fabric.md`, with each check that is only a command written out in full.
    fn header_fields(&mut self) -> Option<Json> {
        let source = self.header_source.as_mut()?;
        let mut fields = source.frontmatter(&mut self.problems)?;
        if fields.as_object_mut()?.shift_remove("agents").is_some() {
            let misplaced = detail("agents", "agents_in_header", "agents are not defined in fabric.md");
            self.problems.push(source.problem(misplaced.hinting("give each one a file, agents/<name>/AGENT.md")));
        }
        let checks = fields.pointer_mut("/acceptance/checks").and_then(Json::as_array_mut);
        for check in checks.into_iter().flatten().filter(|check| check.is_string()) {
            *check = json!({"command": check});
        }
        Some(fields)
    }

    fn check_protected(&mut self, patterns: &[String]) {
        for (i, pattern) in patterns.iter().enumerate() {
            if let Err(invalid) = globset::Glob::new(pattern) {
                self.error(File::Header, detail(format!("acceptance.protected.{i}"), "value_error", invalid));
            }
        }
    }

    /// Returns those of `skill_dirs` that exist, and reports the others.
    fn find_skill_dirs(&mut self, folder: &Path, skill_dirs: &[String]) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for (i, dir) in skill_dirs.iter().map(|dir| folder.join(dir)).enumerate() {
            if dir.is_dir() {
                found.push(dir.components().collect());
                continue;
            }
            let message = format!("there is no folder {}", dir.display());
            let beside = entries(dir.parent().unwrap_or(folder)).into_iter().filter(|path| path.is_dir());
            let hint = suggest(&file_name(&dir), beside.map(|path| file_name(&path)));
            self.error(File::Header, detail(format!("skill_dirs.{i}"), "missing_skill_dir", message).hinting(hint));
            self.skills_incomplete = true;
        }
        found
    }
}
