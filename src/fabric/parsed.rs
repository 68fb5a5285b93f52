//! A config as far as it could be read. `agents`, which knows the kinds and components, adds further problems to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::definition::Definition;
use super::environment::expand_variables;
use super::limits::Limits;
use super::problem::{Problem, Problems};
use super::quotas::Quota;
use super::resources::{McpServer, Workspace};
use super::script::Script;
use super::source::Source;
use crate::failure::detail;
use crate::proto::ErrorDetail;

#[derive(Debug, Default)]
pub struct ParsedConfig {
    pub definition: Definition,
    pub limits: Limits,
    pub quotas: Vec<Quota>,
    /// The keys of the labels that usage is kept by.
    pub usage_labels: BTreeSet<String>,
    pub script: Option<Script>,
    pub workspaces: BTreeMap<String, Workspace>,
    pub mcp: BTreeMap<String, McpServer>,
    /// The folders of the plain skills that have files beside their `SKILL.md`. They are not pinned with a run.
    pub skill_folders: BTreeMap<String, PathBuf>,
    /// `fabric.md` has a `budget` with no `max_llm_calls`.
    pub leaves_calls_at_default: bool,
    pub problems: Problems,
    /// Skills that failed to load. Their problems have been reported, and they are not in the definition.
    pub unreadable_skills: BTreeSet<String>,
    /// A skill folder could not be read, so a name that is unknown may be in it.
    pub(super) skills_incomplete: bool,
    pub(super) built_in_skills: BTreeSet<String>,
    pub(super) header_source: Option<Source>,
    pub(super) agent_sources: BTreeMap<String, Source>,
    pub(super) skill_sources: BTreeMap<String, Source>,
}

/// The file that a problem is in.
#[derive(Clone, Copy)]
pub enum File<'a> {
    Header,
    Agent(&'a str),
    Skill(&'a str),
}

impl ParsedConfig {
    /// Reads a file, or reports why it cannot be read.
    pub(super) fn open(&mut self, path: &Path) -> Option<Source> {
        Source::read(path).map_err(|problem| self.problems.push(*problem)).ok()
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

    fn source(&self, file: File) -> Option<&Source> {
        match file {
            File::Header => self.header_source.as_ref(),
            File::Agent(name) => self.agent_sources.get(name),
            File::Skill(name) => self.skill_sources.get(name),
        }
    }

    /// Gives `found` its position in `file`. `None` if the file was not loaded, or if `found` may only be a consequence
    /// of a problem that is already reported.
    fn located(&self, file: File, found: ErrorDetail) -> Option<Problem> {
        let unknowable = self.skills_incomplete
            && ["unknown_pipeline", "unknown_component", "unknown_domain"].contains(&&*found.r#type);
        self.source(file)
            .filter(|source| !unknowable && !source.is_spoiled(&found.loc))
            .map(|source| source.problem(found))
    }

    pub fn error(&mut self, file: File, wrong: ErrorDetail) {
        self.problems.extend(self.located(file, wrong));
    }

    pub fn warning(&mut self, file: File, doubtful: ErrorDetail) {
        self.problems.extend(self.located(file, doubtful).map(Problem::into_warning));
    }

    /// Reports an error at the byte range `at` of `body`, which is the file's body or a part of it.
    pub fn error_in_body(&mut self, file: File, body: &str, at: Range<usize>, wrong: ErrorDetail) {
        self.problems.extend(self.source(file).map(|source| source.problem_in_body(body, at, wrong)));
    }

    pub fn warning_in_body(&mut self, file: File, body: &str, at: Range<usize>, doubtful: ErrorDetail) {
        self.problems.extend(self.source(file).map(|source| source.problem_in_body(body, at, doubtful).into_warning()));
    }

    pub fn folder_of(&self, file: File) -> PathBuf {
        self.source(file).and_then(|source| source.path.parent()).unwrap_or(Path::new("")).to_owned()
    }

    pub fn is_built_in(&self, skill: &str) -> bool {
        self.built_in_skills.contains(skill)
    }
}
