//! Finds and reads the agents in `agents/`: each folder's `AGENT.md`, and then Claude Code's single files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value as Json;
use walkdir::{DirEntry, WalkDir};

use super::authority::Network;
use super::built_in_agents::is_built_in;
use super::folders::{entries, file_name, find};
use super::misnamed_files::without_added_suffix;
use super::parsed::{File, ParsedConfig};
use super::problem::{Problem, Problems};
use super::profile::{AGENT_NAME, Profile};
use super::source::Source;
use crate::data::shape::schema_of;
use crate::failure::detail;

impl ParsedConfig {
    /// Loads the agents and returns their names, including those whose `AGENT.md` could not be read.
    pub(super) fn read_agents(&mut self, folder: &Path, may_be_none: bool) -> BTreeSet<String> {
        let agents = find(folder, "agents").unwrap_or_else(|| folder.join("agents"));
        let mut declared = self.read_own_agents(&agents);
        let flat = flat_agents_in(&agents);
        if declared.is_empty() && flat.is_empty() && self.definition.guides.is_empty() && !may_be_none {
            let none = detail("", "no_agents", "there are no agents");
            self.problems.push(Problem::with_file(&agents, none.hinting("each is a file, agents/<name>/AGENT.md")));
        }
        declared.extend(flat.iter().filter_map(|path| self.read_flat_agent(path)));

        let is_none_left = declared.is_empty() && !flat.is_empty();
        let listed = self.definition.profiles.values().flat_map(|profile| &profile.sub_agents);
        let named: BTreeSet<&String> = listed.chain(&self.definition.root).collect();
        // Without its own file, an agent that has a built-in one's name would get that one's rights.
        self.problems.insist_on(|name| is_none_left || named.contains(&name.to_owned()) || is_built_in(name));
        declared
    }

    /// Loads each `<name>/AGENT.md`, and returns the names.
    fn read_own_agents(&mut self, agents: &Path) -> BTreeSet<String> {
        let files: Vec<(String, PathBuf)> =
            entries(agents).iter().filter_map(|dir| Some((file_name(dir), own_agent_in(dir)?))).collect();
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
        files.into_iter().map(|(name, _)| name).collect()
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

/// The Markdown files at any depth that may be Claude Code agents. A folder that has an `AGENT.md` is not searched.
fn flat_agents_in(agents: &Path) -> Vec<PathBuf> {
    let is_searched = |entry: &DirEntry| {
        entry.depth() == 0
            || !(file_name(entry.path()).starts_with('.')
                || (entry.file_type().is_dir() && own_agent_in(entry.path()).is_some()))
    };
    let is_flat = |path: &PathBuf| {
        path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("md"))
            && !file_name(path).eq_ignore_ascii_case("README.md")
            && without_added_suffix(path).is_none_or(|meant| !file_name(&meant).eq_ignore_ascii_case("AGENT.md"))
    };
    let walk = WalkDir::new(agents).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_searched);
    walk.flatten().map(DirEntry::into_path).filter(is_flat).collect()
}
