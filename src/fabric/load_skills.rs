//! Finds and reads `SKILL.md` files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};
use walkdir::WalkDir;

use super::check_skill::{frontmatter_mistakes, template_problems};
use super::folders::{file_name, folder_name};
use super::load_guides::is_plain;
use super::load_workers::skill_sources;
use super::parsed::ParsedConfig;
use super::problem::Problem;
use super::skill::{Skill, SkillBody, SkillKind};
use super::source::Source;
use crate::failure::detail;
use crate::proto::Announcement;

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("builtin/", $name, "/SKILL.md")))),*] };
}
/// The built-in skills of the `text` domain that belong to the fabric format. A config cannot redefine these names.
const RESERVED: [(&str, &str); 5] =
    built_in!("text_stats", "keywords", "summarize_text", "document_digest", "document_summary");
/// Built-in skills that a config's skill of the same name replaces, so adding to this list breaks no config.
const REPLACEABLE: [(&str, &str); 1] = built_in!("key_sentences");

impl ParsedConfig {
    /// Returns the canonical paths of the files that it read.
    pub(super) fn read_skills(&mut self, folders: &[PathBuf], workers: &[Announcement]) -> HashSet<PathBuf> {
        let built_in =
            |(name, text): (&str, &str)| Source::new(&Path::new("<built in>").join(name).join("SKILL.md"), text);
        for source in RESERVED.map(built_in) {
            self.add_skill(source, true);
        }
        let mut seen = HashSet::new();
        for path in folders.iter().flat_map(|folder| self.skill_files(folder)).collect::<Vec<_>>() {
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                match self.open(&path) {
                    Some(source) => self.add_skill(source, false),
                    None => self.unreadable_skills.extend([folder_name(&path)]),
                }
            }
        }
        for (name, source) in skill_sources(workers).chain(REPLACEABLE.map(|own| (own.0, built_in(own)))) {
            if !self.definition.skills.contains_key(name) {
                self.add_skill(source, true);
            }
        }
        seen
    }

    fn skill_files(&mut self, folder: &Path) -> Vec<PathBuf> {
        let is_searched = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !(name.starts_with('.') || name == "references")
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_searched) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if file_name(entry.path()).eq_ignore_ascii_case("SKILL.md") => files.push(entry.into_path()),
                Ok(entry) if is_legacy_spec(entry.path()) => {
                    let legacy = detail("", "legacy_config", "YAML-only skills are not supported");
                    self.problems.push(Problem::with_file(
                        entry.path(),
                        legacy.hinting("make it the frontmatter of <name>/SKILL.md"),
                    ));
                }
                Err(error) if error.loop_ancestor().is_none() => {
                    let code = if error.depth() == 0 { "missing_skill_dir" } else { "unreadable" };
                    self.problems.push(Problem::with_file(error.path().unwrap_or(folder), detail("", code, &error)));
                }
                _ => {}
            }
        }
        files
    }

    fn add_skill(&mut self, mut source: Source, is_built_in: bool) {
        let name = folder_name(&source.path);
        let fields = source.optional_frontmatter(&mut self.problems);
        if let Some(fields) = fields.as_ref().filter(|fields| is_plain(fields) && fields.get("version").is_none()) {
            let added = self.add_guide(fields, &source);
            self.problems.extend(added.err().map(|wrong| source.problem(wrong)));
            return;
        }
        let Some(skill) = fields.and_then(|fields| self.read_skill(&name, fields, &mut source)) else {
            self.unreadable_skills.insert(name);
            return;
        };
        match self.definition.skills.get(&name) {
            Some(earlier) if json!(earlier) == json!(skill) => {}
            Some(_) => {
                let first = self.skill_sources[&name].path.display();
                let twice = detail("name", "duplicate_name", format!("another skill is named `{name}`"));
                self.problems.push(source.problem(twice.hinting(format!("the other is {first}"))));
            }
            None => {
                self.built_in_skills.extend(is_built_in.then(|| name.clone()));
                self.definition.skills.insert(name.clone(), Arc::new(skill));
                self.skill_sources.insert(name, source);
            }
        }
    }

    fn read_skill(&mut self, name: &str, mut fields: Json, source: &mut Source) -> Option<Skill> {
        static SCHEMAS: LazyLock<[Json; 2]> =
            LazyLock::new(|| [SkillKind::Component, SkillKind::Pipeline].map(SkillKind::schema));
        if fields.as_object_mut()?.shift_remove("guidance").is_some() {
            let derived = detail("guidance", "derived_field", "`guidance` cannot be set");
            self.problems.push(source.problem(derived.hinting("guidance is the text below the frontmatter")));
        }
        // If `kind` is misspelt or left out, a skill that has `steps` is taken for a pipeline.
        let is_pipeline =
            fields["kind"] == "pipeline" || (fields["kind"] != "component" && fields.get("steps").is_some());
        let fields: Json = source.typed(fields, &SCHEMAS[usize::from(is_pipeline)], &mut self.problems)?;
        let typed = || -> serde_json::Result<Skill> {
            let own = fields.clone();
            let work = if is_pipeline {
                SkillBody::Pipeline(serde_json::from_value(own)?)
            } else {
                SkillBody::Component(serde_json::from_value(own)?)
            };
            Ok(Skill { work, body: source.body().to_owned(), ..serde_json::from_value(fields.clone())? })
        };
        let skill =
            typed().map_err(|error| self.problems.push(source.problem(detail("", "invalid_spec", error)))).ok()?;

        let mut wrong = frontmatter_mistakes(&skill);
        wrong.retain(|wrong| wrong.loc != "prompt" || !source.is_spoiled("runtime"));
        if is_pipeline && skill.kind != SkillKind::Pipeline && !source.is_spoiled("kind") {
            wrong.push(detail("steps", "missing", "a skill with steps needs `kind: pipeline`"));
        }
        if !skill.name.is_empty() && skill.name != name {
            let mismatch = detail("name", "name_mismatch", format!("`{}` is not the name of the folder", skill.name));
            wrong.push(mismatch.hinting(format!("did you mean `{name}`?")));
            self.unreadable_skills.insert(skill.name.clone());
        }
        self.problems.extend(wrong.into_iter().map(|wrong| source.problem(wrong)));
        // If one of these was dropped as invalid, further checks would only report on the default that replaced it.
        if ["steps", "runtime", "inputs", "params", "outputs"].iter().any(|key| source.has_lost(key)) {
            return None;
        }
        if skill.as_prompt().is_some() {
            self.problems.extend(template_problems(&skill, source));
        }
        Some(Skill { name: name.to_owned(), ..skill })
    }
}

fn is_legacy_spec(path: &Path) -> bool {
    let declares_skill = |source: Source| {
        ["name:", "version:"].iter().all(|key| source.text().lines().any(|line| line.starts_with(key)))
    };
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
        && Source::read(path).is_ok_and(declares_skill)
}
