//! Reads a config folder. It goes on past every problem that it can, so that all are reported at once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value as Json;

use super::authority::Network;
use super::environment::expand_variables;
use super::folders::{entries, file_name, find};
use super::misnamed_files::without_added_suffix;
use super::parsed::{File, ParsedConfig};
use super::problem::{Problem, Problems};
use super::profile::{AGENT_NAME, Profile};
use super::script::Script;
use super::settings::Header;
use super::source::Source;
use super::tree;
use crate::data::shape::schema_of;
use crate::failure::detail;
use crate::run::flaw_in_host_pattern;
use crate::util::text::suggest;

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
        Err((config, code, message)) => return parsed.failing(config, code, message),
    };
    let skill_dirs = [parsed.read_header(folder), more_skills.clone()].concat();
    if let Some(path) = script {
        parsed.script = parsed.open(path).and_then(|source| Script::load(source, &mut parsed.problems));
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

/// The error is the path, with the code and the message of its problem.
fn folder_of(config: &Path) -> Result<&Path, (&Path, &'static str, &'static str)> {
    match config.extension().and_then(|extension| extension.to_str()).map(str::to_ascii_lowercase).as_deref() {
        _ if config.is_dir() => Ok(config),
        _ if !config.exists() => Err((config, "no_config", "there is no such folder")),
        Some("md") => Ok(config.parent().unwrap_or(config)),
        Some("yaml" | "yml") => Err((config, "legacy_config", LEGACY)),
        _ => Err((config, "no_config", "expected a folder that holds fabric.md and agents/")),
    }
}

const LEGACY: &str = "YAML-only configs are not supported: put the settings in the frontmatter of fabric.md, \
                      and each agent in agents/<name>/AGENT.md";

/// The folder's `AGENT.md`, in any letter case. A Claude Code agent may be called `agent.md` too, but has no `kind`, and
/// a name that is not its folder's.
fn own_agent_in(folder: &Path) -> Option<PathBuf> {
    let is_foreign = |mut source: Source| {
        let fields = source.frontmatter(&mut Problems::default()).unwrap_or_default();
        fields["kind"].is_null() && fields["name"].as_str().is_some_and(|name| name != file_name(folder))
    };
    let path = entries(folder).into_iter().find(|path| file_name(path).eq_ignore_ascii_case("AGENT.md"))?;
    (file_name(&path) == "AGENT.md" || !Source::read(&path).is_ok_and(is_foreign)).then_some(path)
}

impl ParsedConfig {
    fn failing(mut self, path: &Path, code: &str, message: &str) -> Self {
        self.problems.push(Problem::with_file(path, detail("", code, message)));
        self
    }

    pub(super) fn open(&mut self, path: &Path) -> Option<Source> {
        Source::read(path).map_err(|problem| self.problems.push(*problem)).ok()
    }

    /// Reads `fabric.md`, and returns the skill folders that it names.
    fn read_header(&mut self, folder: Option<&Path>) -> Vec<PathBuf> {
        let named = |name: &str| find(folder?, name);
        let path = named("fabric.md");
        if let Some(legacy) = named("fabric.yaml").or_else(|| named("fabric.yml")).filter(|_| path.is_none()) {
            self.problems.push(Problem::with_file(&legacy, detail("", "legacy_config", LEGACY)));
        }
        self.header_source = path.and_then(|path| self.open(&path));
        let mut has_budget = false;
        let mut has_temperature = false;
        let mut written_quotas = Json::Null;
        let header = self.header_source.as_mut().and_then(|source| {
            let mut fields = source.frontmatter(&mut self.problems)?;
            if fields.as_object_mut()?.shift_remove("agents").is_some() {
                let misplaced = detail("agents", "agents_in_header", "agents are not defined in fabric.md");
                self.problems.push(source.problem(misplaced.hinting("give each one a file, agents/<name>/AGENT.md")));
            }
            has_temperature = fields.pointer("/llm/temperature").is_some();
            has_budget = fields.get("budget").is_some();
            written_quotas = fields["quotas"].clone();
            let checks = fields.pointer_mut("/acceptance/checks").and_then(Json::as_array_mut);
            checks
                .into_iter()
                .flatten()
                .filter(|check| check.is_string())
                .for_each(|check| *check = serde_json::json!({"command": check}));
            source.typed(fields, &schema_of::<Header>(), &mut self.problems)
        });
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
        self.add_quotas(quotas, usage, &written_quotas);
        self.definition.workers = workers;
        for (i, invalid) in acceptance
            .protected
            .iter()
            .flatten()
            .enumerate()
            .filter_map(|(i, pattern)| Some((i, globset::Glob::new(pattern).err()?)))
        {
            self.error(File::Header, detail(format!("acceptance.protected.{i}"), "value_error", invalid));
        }
        policy.network.get_or_insert(Network::None);
        self.check_hosts(File::Header, "policy.hosts", policy.hosts.as_deref(), policy.network);
        self.definition.policy = policy;
        self.definition.acceptance = acceptance;
        self.leaves_calls_at_default = has_budget && budget.max_llm_calls.is_none();
        self.definition.built_in_budget = (!has_budget).then(super::budget::BudgetSettings::for_built_in_profiles);
        llm.sets_temperature = has_temperature;
        self.check_models(&mut llm);
        if let Some(path) = llm.script.as_ref().map(|script| folder.join(script)) {
            match path.is_file() {
                true => self.script = self.open(&path).and_then(|source| Script::load(source, &mut self.problems)),
                false => self.error(
                    File::Header,
                    detail("llm.script", "missing_file", format!("there is no file {}", path.display())),
                ),
            }
        }
        let mut found = Vec::new();
        for (i, dir) in skill_dirs.iter().map(|dir| folder.join(dir)).enumerate() {
            match dir.is_dir() {
                true => found.push(dir.components().collect()),
                false => {
                    let message = format!("there is no folder {}", dir.display());
                    let beside = entries(dir.parent().unwrap_or(folder)).into_iter().filter(|path| path.is_dir());
                    let hint = suggest(&file_name(&dir), beside.map(|path| file_name(&path)));
                    self.error(
                        File::Header,
                        detail(format!("skill_dirs.{i}"), "missing_skill_dir", message).hinting(hint),
                    );
                    self.skills_incomplete = true;
                }
            }
        }
        self.definition.root = root;
        self.definition.budget = budget.or_run_defaults();
        self.definition.llm = llm;
        self.limits = limits;
        found
    }

    fn check_hosts(&mut self, file: File, loc: &str, hosts: Option<&[String]>, network: Option<Network>) {
        let Some(hosts) = hosts else { return };
        for (i, flaw) in hosts.iter().enumerate().filter_map(|(i, pattern)| Some((i, flaw_in_host_pattern(pattern)?))) {
            self.error(file, detail(format!("{loc}.{i}"), "value_error", flaw));
        }
        if network == Some(Network::None) {
            let idle = detail(loc, "hosts_without_network", "commands have no network, so they reach none of these");
            self.warning(file, idle.hinting("set `network: all` under `policy` in fabric.md; `hosts` narrows that"));
        }
    }

    /// Replaces each `${VAR}`. An unset variable gives `None` and only a warning, since `lint` must pass without
    /// production's keys. An empty result is `None` too.
    pub(super) fn expand(&mut self, loc: &str, text: &str) -> Option<String> {
        let name = match expand_variables(text) {
            Ok(expanded) => return Some(expanded).filter(|text| !text.is_empty()),
            Err(unset) => unset,
        };
        let ignored = detail(loc, "unset_variable", format!("{name} is not set, so neither is this"));
        self.problems.extend(self.header_source.as_ref().map(|source| source.problem(ignored).into_warning()));
        None
    }

    /// Loads the agents and returns their names, including those whose `AGENT.md` could not be read.
    fn read_agents(&mut self, folder: &Path, may_be_none: bool) -> BTreeSet<String> {
        let agents = find(folder, "agents").unwrap_or_else(|| folder.join("agents"));
        let files: Vec<(String, PathBuf)> =
            entries(&agents).iter().filter_map(|dir| Some((file_name(dir), own_agent_in(dir)?))).collect();
        let schema = schema_of::<Profile>();
        for (name, path) in &files {
            let Some(mut source) = self.open(path) else { continue };
            if let Some(profile) = self.read_profile(name, &mut source, &schema) {
                self.agent_sources.insert(name.clone(), source);
                let of_host = self.definition.policy.network.filter(|network| *network == Network::None);
                self.check_hosts(File::Agent(name), "hosts", profile.hosts.as_deref(), of_host.or(profile.network));
                self.definition.profiles.insert(name.clone(), Arc::new(profile));
            }
        }
        let mut declared: BTreeSet<String> = files.into_iter().map(|(name, _)| name).collect();
        let is_searched = |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || !(file_name(entry.path()).starts_with('.')
                    || (entry.file_type().is_dir() && own_agent_in(entry.path()).is_some()))
        };
        let others = walkdir::WalkDir::new(&agents)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_searched)
            .flatten();
        let is_flat = |path: &PathBuf| {
            path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("md"))
                && !file_name(path).eq_ignore_ascii_case("README.md")
                && without_added_suffix(path).is_none_or(|meant| !file_name(&meant).eq_ignore_ascii_case("AGENT.md"))
        };
        let flat: Vec<PathBuf> = others.map(walkdir::DirEntry::into_path).filter(is_flat).collect();
        if declared.is_empty() && flat.is_empty() && self.definition.guides.is_empty() && !may_be_none {
            let none = detail("", "no_agents", "there are no agents");
            self.problems.push(Problem::with_file(&agents, none.hinting("each is a file, agents/<name>/AGENT.md")));
        }
        declared.extend(flat.iter().filter_map(|path| self.read_flat_agent(path)));
        // Without its own file, an agent that has a built-in one's name would get that one's rights.
        let listed = self.definition.profiles.values().flat_map(|profile| &profile.sub_agents);
        let named: BTreeSet<&String> = listed.chain(&self.definition.root).collect();
        self.problems.insist_on(|name| {
            (declared.is_empty() && !flat.is_empty())
                || named.contains(&name.to_owned())
                || super::built_in_agents::is_built_in(name)
        });
        declared
    }

    fn read_profile(&mut self, name: &str, source: &mut Source, schema: &Json) -> Option<Profile> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(AGENT_NAME).expect("a valid pattern"));
        let mut fields = source.frontmatter(&mut self.problems)?;
        let mut wrong = Vec::new();
        for key in ["instructions", "source"] {
            if fields.as_object_mut()?.shift_remove(key).is_some() {
                let derived = detail(key, "derived_field", format!("`{key}` cannot be set"));
                wrong.push(derived.hinting("the instructions are the text below the frontmatter"));
            }
        }
        let profile: Profile = source.typed(fields, schema, &mut self.problems)?;
        if !NAME.is_match(name) {
            let invalid = detail(
                "name",
                "string_pattern_mismatch",
                format!("the folder's name, `{name}`, is not a valid agent name"),
            );
            wrong.push(invalid.hinting("use up to 40 lower-case letters, digits and `_`, starting with a letter"));
        } else if !profile.name.is_empty() && profile.name != name {
            let mismatch = detail("name", "name_mismatch", format!("`{}` is not the name of the folder", profile.name));
            wrong.push(mismatch.hinting(format!("did you mean `{name}`?")));
        }
        let profile = Profile { name: name.to_owned(), instructions: source.body().to_owned(), ..profile };
        if profile.card_text().is_empty() && !["goal", "description"].iter().any(|key| source.is_spoiled(key)) {
            wrong.push(detail("", "value_error", "an agent needs a goal, a description or a body"));
        }
        self.problems.extend(wrong.into_iter().map(|wrong| source.problem(wrong)));
        Some(profile)
    }
}
