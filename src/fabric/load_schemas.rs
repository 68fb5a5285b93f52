//! Reads the output schemas in `schemas/`.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::folders::{entries, find};
use super::parsed::ParsedConfig;
use super::problem::{Problem, Problems};
use super::schema::OutputSchema;
use super::source::Source;

impl ParsedConfig {
    pub(super) fn read_schemas(&mut self, folder: &Path) {
        let is_json = |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        for path in find(folder, "schemas").iter().flat_map(|schemas| entries(schemas)).filter(is_json) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let mut found = Problems::default();
            let source = Source::read(&path).map_err(|problem| found.push(*problem));
            let schema = source.ok().and_then(|source| OutputSchema::load(&source, &mut found));
            let is_used =
                self.definition.profiles.values().any(|profile| profile.output_schema.as_ref() == Some(&name));
            // Other JSON may lie in this folder, such as an example.
            if schema.is_none() && !is_used {
                self.problems.extend(found.into_vec().into_iter().map(Problem::into_warning));
                continue;
            }
            self.problems.extend(found.into_vec());
            // An unreadable schema keeps its name and accepts anything, so that its users are not reported too.
            self.definition.schemas.insert(name, schema.unwrap_or(Json::Bool(true)));
        }
    }
}
