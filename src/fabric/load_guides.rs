//! Reads skills that are only instructions, by Claude Code's rules: the frontmatter and every field in it are optional.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::folders::{entries, find, folder_name};
use super::guide::Guide;
use super::parsed::ParsedConfig;
use super::problem::Problems;
use super::source::Source;
use crate::data::shape::yes_or_no;
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::first_paragraph;

/// As much as Claude Code lists of a skill.
const DESCRIPTION_CHARS: usize = 1536;

impl ParsedConfig {
    /// Loads the plain skills in the config's own `skills/`, but for the files that are already `read`. One that cannot be
    /// read is left out.
    pub(super) fn read_guides(&mut self, config: &Path, read: &HashSet<PathBuf>) {
        let folders = find(config, "skills").into_iter().flat_map(|skills| entries(&skills));
        let is_unread = |path: &PathBuf| !path.canonicalize().is_ok_and(|path| read.contains(&path));
        for path in folders.filter_map(|folder| find(&folder, "SKILL.md")).filter(is_unread) {
            let mut found = Problems::default();
            if let Ok(mut source) = Source::read(&path).map_err(|problem| found.push(*problem))
                && let Some(fields) = source.optional_frontmatter(&mut found)
                && !found.has_errors()
                // With no fabric.md this is another program's folder, where a key such as `domain` means something else.
                && (is_plain(&fields) || (self.header_source.is_none() && !is_runnable(&fields)))
            {
                found.extend(self.add_guide(&fields, &source).err().map(|wrong| source.problem(wrong)));
            }
            self.problems.extend(found.into_vec().into_iter().map(|problem| problem.leaving_out(&folder_name(&path))));
        }
    }

    pub(super) fn add_guide(&mut self, fields: &Json, source: &Source) -> Result<(), ErrorDetail> {
        // Only a user may invoke such a skill, and Tenter gives users no way to, so it is left out.
        let hidden = &fields["disable-model-invocation"];
        if *hidden == true || *hidden == 1 || hidden.as_str().and_then(yes_or_no) == Some(true) {
            return Ok(());
        }
        let text = |key: &str| fields[key].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
        let description = text("description")
            .unwrap_or_else(|| first_paragraph(source.body().trim_start_matches(['#', ' ']), DESCRIPTION_CHARS));
        let description = Vec::from_iter([description].into_iter().chain(text("when_to_use"))).join(" ");
        if description.is_empty() {
            return Err(detail("description", "missing", "a skill needs a `description` or a body"));
        }
        let name = text("name").unwrap_or_else(|| folder_name(&source.path));
        if self.definition.guides.contains_key(&name) {
            return Err(detail("name", "duplicate_name", format!("another skill is named `{name}`")));
        }
        let folder = source.path.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
        self.skill_folders
            .extend(folder.filter(|folder| entries(folder).len() > 1).map(|folder| (name.clone(), folder)));
        self.definition.guides.insert(name, Guide { description, body: source.body().to_owned() });
        Ok(())
    }
}

/// Whether the frontmatter has a key that only a component or a pipeline would have.
fn is_runnable(fields: &Json) -> bool {
    ["component", "pipeline"].iter().any(|kind| fields["kind"] == *kind)
        || ["code", "prompt"].iter().any(|runtime| fields["runtime"] == *runtime)
        || fields["inputs"].is_object()
}

/// Whether the frontmatter has none of the keys of a component or a pipeline.
pub(super) fn is_plain(fields: &Json) -> bool {
    ["kind", "runtime", "inputs", "outputs", "params", "steps", "domain", "prompt"]
        .iter()
        .all(|key| fields.get(key).is_none())
}
