//! Where the answers of an eval come from, and what it does to its recordings.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use super::recordings::{RecordedCase, RecordedModel, Recordings};
use crate::cli::args::{Eval, was_typed};
use crate::cli::exit::bad_usage;
use crate::failure::NOT_RECORDED;
use crate::model::{ModelError, ModelProvider, ModelRequest, Reply};
use crate::server::Tenter;

pub struct Answers {
    pub path: PathBuf,
    /// The file as it was found.
    recordings: Option<Recordings>,
    is_fresh: bool,
    pub asks_model: bool,
}

/// Takes the place of the endpoint that the recordings were made with, or of its absence.
struct RecordedEndpoint {
    is_set: bool,
}

#[async_trait]
impl ModelProvider for RecordedEndpoint {
    async fn answer(&self, _: &ModelRequest, _: &mut Reply<'_>) -> Result<(), ModelError> {
        Err(ModelError::permanent(NOT_RECORDED, "no answer is recorded for this request"))
    }

    fn name(&self) -> &str {
        if self.is_set { "recording" } else { "none" }
    }

    fn takes_media(&self) -> bool {
        true
    }
}

impl Answers {
    /// Reads the recordings, and sets the flags in `args` so that requests name the model that they were made with.
    pub fn choose(mut tenter: Tenter, args: &mut Eval) -> anyhow::Result<(Tenter, Self)> {
        let path = Recordings::path_for(&args.cases);
        let is_needed = !args.fresh || (args.record && !args.only.is_empty());
        let recordings = if is_needed { Recordings::read(&path)? } else { None };
        let asks_model = recordings.is_none() || args.fresh || args.record || args.baseline.is_some();
        if let Some(RecordedModel { model, has_endpoint }) =
            recordings.as_ref().filter(|_| !args.fresh).map(|file| &file.model)
        {
            let flags = &mut args.runtime.model;
            if !was_typed("model") && (!asks_model || flags.model.is_none()) {
                flags.model.clone_from(model);
            }
            if !asks_model {
                flags.llm_url = None;
                args.runtime.script = None;
                tenter.models.provider = Some(Arc::new(RecordedEndpoint { is_set: *has_endpoint }));
            }
        }
        Ok((tenter, Self { path, recordings, is_fresh: args.fresh, asks_model }))
    }

    pub fn of_case(&self, name: &str) -> Option<&RecordedCase> {
        self.recordings.as_ref().filter(|_| !self.is_fresh)?.cases.get(name)
    }

    /// One file has one model, so some of its cases cannot be recorded with another.
    pub fn check_model(&self, model: &RecordedModel, chosen: &[String]) -> anyhow::Result<()> {
        let keeps_others =
            |file: &&Recordings| !chosen.is_empty() && file.cases.keys().any(|name| !chosen.contains(name));
        match self.recordings.as_ref().filter(keeps_others) {
            Some(file) if file.model != *model => Err(bad_usage(format!(
                "the other cases in {} were recorded with another model; record them all, with no --case",
                self.path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// Writes `new` over the cases of the same names, and drops those for which `still_exists` is false.
    pub fn save(
        self,
        model: RecordedModel,
        new: Vec<(String, RecordedCase)>,
        still_exists: impl Fn(&str) -> bool,
    ) -> anyhow::Result<()> {
        let mut file = Recordings::new(model);
        // Also with --fresh, a case that could not be recorded keeps what it had.
        let old = self.recordings.or_else(|| Recordings::read(&self.path).ok().flatten());
        file.cases = old.map(|old| old.cases).unwrap_or_default();
        file.cases.retain(|name, _| still_exists(name));
        file.cases.extend(new);
        file.write(&self.path).map_err(|error| anyhow::anyhow!("cannot write {}: {error}", self.path.display()))
    }
}
