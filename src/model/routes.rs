//! From a model's alias to the endpoint that answers for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::anthropic::Anthropic;
use super::openai::OpenAi;
use super::provider::{ModelProvider, NoModel};
use super::script::Scripted;
use crate::fabric::{Api, LlmSettings, MaxTokensField, Script};
use crate::run::Prices;
use crate::util::blocking::lock;

/// One source of answers, shared by all runs.
pub struct Endpoint {
    pub provider: Arc<dyn ModelProvider>,
    /// A hash of its URL, which is the same after a reload. Empty if it has none.
    pub id: Arc<str>,
    paused_until: Mutex<SystemTime>,
}

impl Endpoint {
    fn new(provider: Arc<dyn ModelProvider>, url: Option<&str>) -> Arc<Self> {
        let id = url.map(|url| hex::encode(&Sha256::digest(url)[..8])).unwrap_or_default().into();
        Arc::new(Self { provider, id, paused_until: Mutex::new(SystemTime::UNIX_EPOCH) })
    }

    pub fn pause_until(&self, time: SystemTime) {
        let mut until = lock(&self.paused_until);
        *until = time.max(*until);
    }

    pub fn pause_left(&self, now: SystemTime) -> Option<Duration> {
        lock(&self.paused_until).duration_since(now).ok().filter(|left| !left.is_zero())
    }
}

/// What an alias stands for.
#[derive(Clone)]
pub struct Route {
    pub endpoint: Arc<Endpoint>,
    pub name: String,
    pub context_window: Option<u64>,
    pub prices: Option<Prices>,
}

/// Settings from the command line, or from the program that embeds Tenter, that override the config.
#[derive(Clone, Default)]
pub struct Overrides {
    pub url: Option<String>,
    pub model: Option<String>,
    pub provider: Option<Arc<dyn ModelProvider>>,
}

pub struct Models {
    pub usual: Arc<Endpoint>,
    routes: BTreeMap<String, Route>,
    only_model: Option<String>,
}

fn connect(api: Api, url: &str, key: Option<String>, cap: MaxTokensField) -> Result<Arc<Endpoint>, String> {
    let provider: Arc<dyn ModelProvider> = match api {
        Api::Openai => Arc::new(OpenAi::new(url, key, cap)?),
        Api::Anthropic => Arc::new(Anthropic::new(url, key)?),
    };
    Ok(Endpoint::new(provider, Some(url)))
}

fn usual(llm: &LlmSettings, script: Option<&Script>, overrides: &Overrides) -> Result<Arc<Endpoint>, String> {
    match (&overrides.url, script, &overrides.provider) {
        (None, Some(script), _) => return Ok(Endpoint::new(Arc::new(Scripted(script.clone())), None)),
        (None, None, Some(provider)) => return Ok(Endpoint::new(provider.clone(), None)),
        _ => {}
    }
    // In order of precedence.
    let makers: &[&str] = if llm.api == Api::Anthropic { &["ANTHROPIC"] } else { &["OPENAI", "LITELLM"] };
    let variable =
        |maker: &str, name: &str| std::env::var(format!("{maker}_{name}")).ok().filter(|set| !set.is_empty());
    let (url, key) = match overrides.url.clone().or_else(|| llm.base_url.clone()) {
        Some(url) => (url, makers.iter().find_map(|maker| variable(maker, "API_KEY"))),
        // A URL from the environment gets the key with the same prefix, and never another provider's key.
        None => {
            match makers.iter().find_map(|maker| Some((variable(maker, "BASE_URL")?, variable(maker, "API_KEY")))) {
                Some(pair) => pair,
                None => return Ok(Endpoint::new(Arc::new(NoModel), None)),
            }
        }
    };
    connect(llm.api, &url, llm.api_key.clone().or(key), llm.max_tokens_field)
}

impl Models {
    /// `--llm-url` and a script win over an alias's own endpoint too.
    pub fn new(llm: &LlmSettings, script: Option<&Script>, overrides: &Overrides) -> Result<Self, String> {
        let usual = usual(llm, script, overrides)?;
        let mut endpoints = Vec::new();
        let mut routes = BTreeMap::new();
        for (alias, model) in &llm.models {
            let endpoint = match model.base_url.as_ref().filter(|_| overrides.url.is_none() && script.is_none()) {
                Some(url) => {
                    let api = model.api.unwrap_or(llm.api);
                    let cap = model.max_tokens_field.unwrap_or(llm.max_tokens_field);
                    // Aliases that name the same endpoint share its rate limit.
                    let own = (api, url, &model.api_key, cap);
                    match endpoints.iter().find(|(known, _)| *known == own) {
                        Some((_, shared)) => Arc::clone(shared),
                        None => {
                            let endpoint = connect(api, url, model.api_key.clone(), cap);
                            let endpoint = endpoint.map_err(|why| format!("llm.models.{alias}: {why}"))?;
                            endpoints.push_mut((own, endpoint)).1.clone()
                        }
                    }
                }
                None => usual.clone(),
            };
            let name = model.name.clone().unwrap_or_else(|| alias.clone());
            let prices = model.prices.map(Prices::from);
            routes.insert(alias.clone(), Route { endpoint, name, context_window: model.context_window, prices });
        }
        Ok(Self { usual, routes, only_model: overrides.model.clone() })
    }

    /// The distinct ids of the endpoints that can be called.
    pub fn endpoint_ids(&self) -> Vec<Arc<str>> {
        if let Some(only) = &self.only_model {
            return vec![self.route(only).endpoint.id.clone()];
        }
        let all = self.routes.values().map(|route| &route.endpoint).chain([&self.usual]);
        let real = all.filter(|endpoint| endpoint.provider.name() != NoModel.name());
        real.map(|endpoint| endpoint.id.clone()).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Resolves `alias`. `--model` replaces every alias, and may itself be an alias. A name that the config does not
    /// define is sent as written.
    pub fn route(&self, alias: &str) -> Route {
        let alias = self.only_model.as_deref().unwrap_or(alias);
        let as_written =
            || Route { endpoint: self.usual.clone(), name: alias.to_owned(), context_window: None, prices: None };
        self.routes.get(alias).cloned().unwrap_or_else(as_written)
    }
}
