//! The file of recorded answers that is kept beside the cases.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::recorded_run::RecordedRun;
use crate::cli::exit::bad_usage;

const FORMAT: u32 = 1;

/// The runs of one case, by a name such as `message 2` or `rubric`.
pub type RecordedCase = IndexMap<String, RecordedRun>;

#[derive(Serialize, Deserialize)]
pub struct Recordings {
    format: u32,
    #[serde(flatten)]
    pub model: RecordedModel,
    pub cases: BTreeMap<String, RecordedCase>,
}

/// What decides the model's name in a request, besides the config. A replay needs the same, or no hash would match.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedModel {
    /// As `--model`.
    pub model: Option<String>,
    /// There was an endpoint or a script, so a name such as `openai/NAME` was sent whole.
    pub has_endpoint: bool,
}

impl Recordings {
    pub fn new(model: RecordedModel) -> Self {
        Self { format: FORMAT, model, cases: BTreeMap::new() }
    }

    pub fn path_for(cases: &Path) -> PathBuf {
        cases.with_extension("recorded.json")
    }

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        let unusable = |why: &dyn std::fmt::Display| {
            bad_usage(format!("cannot use {}: {why}\nTo record it anew, pass --fresh --record.", path.display()))
        };
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| unusable(&error))?,
        };
        let json: serde_json::Value = text.trim_start_matches('\u{feff}').parse().map_err(|error| unusable(&error))?;
        if json["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            return Err(unusable(&"a later release of Tenter wrote it"));
        }
        serde_json::from_value(json).map(Some).map_err(|error| unusable(&error))
    }

    /// Replaces the file in one step, so that a crash leaves the old one.
    pub fn write(&self, path: &Path) -> std::io::Result<()> {
        let unfinished = path.with_extension(format!("{}.tmp", std::process::id()));
        let mut file = std::fs::File::create(&unfinished)?;
        let written =
            writeln!(file, "{}", serde_json::to_string_pretty(self)?).and_then(|()| std::fs::rename(&unfinished, path));
        written.inspect_err(|_| drop(std::fs::remove_file(&unfinished)))
    }
}
