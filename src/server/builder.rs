//! What a program registers before it loads a config.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::agents::{Backend, Function, Planner, Registry};
use crate::fabric::{Additions, ModelApi, ParsedConfig, load};
use crate::model::{ModelProvider, Overrides};
use crate::pipeline::Component;
use crate::workers::Pools;

/// The built-in kinds and components, and whatever you register beside them.
#[derive(Clone, Default)]
#[must_use]
pub struct Tenter {
    pub(crate) registry: Registry,
    pub(crate) models: Overrides,
    pub(crate) additions: Additions,
    pub(crate) pools: Arc<Pools>,
    pub(super) workspaces: Vec<PathBuf>,
    pub(crate) unconfined: bool,
    /// What a command takes for a workspace's `history` and `shell` where the config says nothing.
    pub(crate) shows_history: bool,
    pub(crate) usual_shell: Option<String>,
}

impl Tenter {
    /// Starts with only the built-in kinds and components.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a backend, and its kind if that is new. Replaces any backend of the same kind and name.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.registry.backends.push(backend);
        self
    }

    /// Adds a backend of the kind `planner`.
    pub fn planner(mut self, name: &str, planner: impl Planner) -> Self {
        let planner = Arc::new(planner);
        self.registry.add_planner(name, planner.options(), planner.clone());
        self
    }

    /// Adds a function, for agents of the kind `function`.
    pub fn function(mut self, name: &str, function: Function) -> Self {
        self.registry.functions.insert(name.to_owned(), function);
        self
    }

    /// Adds the code of the skill `name`, whose `SKILL.md` is in a skill folder.
    pub fn component(mut self, name: &str, component: impl Component) -> Self {
        self.registry.components.insert(name.to_owned(), Arc::new(component));
        self
    }

    /// Answers every model call, unless there is an [`llm_url`](Self::llm_url) or the config has an `llm.script`.
    pub fn model_provider(self, provider: impl ModelProvider) -> Self {
        Self { models: Overrides { provider: Some(Arc::new(provider)), ..self.models }, ..self }
    }

    /// As `--llm-url`: an endpoint that wins over every other source of answers.
    pub fn llm_url(self, url: impl Into<String>) -> Self {
        Self { models: Overrides { url: Some(url.into()), ..self.models }, ..self }
    }

    /// As `--llm-api`: what the endpoint speaks, in place of `llm.api`.
    pub fn llm_api(self, api: ModelApi) -> Self {
        Self { models: Overrides { api: Some(api), ..self.models }, ..self }
    }

    /// As `--model`: replaces every model that the config names.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { models: Overrides { model: Some(name.into()), ..self.models }, ..self }
    }

    /// As `--script`: answers from this file of scripted replies, in place of `llm.script`.
    pub fn script(mut self, file: impl Into<PathBuf>) -> Self {
        self.additions.script = Some(file.into());
        self
    }

    /// As `--skills`: also loads the skills in this folder.
    pub fn skills(mut self, folder: impl Into<PathBuf>) -> Self {
        self.additions.skill_dirs.push(folder.into());
        self
    }

    /// As `--workspace`: lets agents work on this folder, under the folder's own name.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspaces.push(folder.into());
        self
    }

    /// As `--no-sandbox`: commands run with all the rights of this process.
    pub fn no_sandbox(self) -> Self {
        Self { unconfined: true, ..self }
    }

    pub(crate) fn parsed(&self, config: Option<&Path>) -> ParsedConfig {
        let mut parsed = load(config, &self.additions);
        self.registry.with_workers(&parsed.definition).check(&mut parsed);
        parsed
    }
}
