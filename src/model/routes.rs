//! From a model's alias to the endpoint that answers for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::credentials::CredentialSettings;
use super::endpoint::Endpoint;
use super::error::{NO_KEY, NO_MODEL};
use super::provider::{ModelProvider, Unavailable};
use super::script::Scripted;
use super::sources::{self, EndpointSettings};
use crate::fabric::{LlmSettings, ModelAlias, ModelApi, ModelRole, Script, Seconds, Vendor};
use crate::run::Prices;
use crate::util::blocking::lock;
use crate::util::text::did_you_mean;

const FALLBACK_AFTER: Duration = Duration::from_secs(10);

/// What an alias stands for.
#[derive(Clone)]
pub struct Route {
    pub endpoint: Arc<Endpoint>,
    pub name: String,
    configured_window: Option<u64>,
    pub prices: Option<Prices>,
    pub fallback_after: Duration,
}

impl Route {
    /// The lower of the config's, and the one that the server has stated in a refusal.
    pub fn context_window(&self) -> Option<u64> {
        self.configured_window.into_iter().chain(self.endpoint.stated_window(&self.name)).min()
    }
}

/// Settings from the command line, or from the program that embeds Tenter, that override the config.
#[derive(Clone, Default)]
pub struct Overrides {
    pub url: Option<String>,
    pub api: Option<ModelApi>,
    pub model: Option<String>,
    pub provider: Option<Arc<dyn ModelProvider>>,
}

pub struct Models {
    pub usual: Arc<Endpoint>,
    routes: BTreeMap<String, Route>,
    llm: LlmSettings,
    overrides: Overrides,
    /// Aliases with equal settings get one endpoint, so that they share a rate limit and a breaker.
    remote: Mutex<Vec<(EndpointSettings, Arc<Endpoint>)>>,
}

impl Models {
    /// `--llm-url` and a script win over an alias's own endpoint too.
    pub fn new(llm: &LlmSettings, script: Option<&Script>, overrides: &Overrides) -> Result<Self, String> {
        let mut models = Self {
            usual: Endpoint::local(Arc::new(Unavailable::no_model())),
            routes: BTreeMap::new(),
            llm: llm.clone(),
            overrides: overrides.clone(),
            remote: Mutex::default(),
        };
        match (&overrides.url, script, &overrides.provider) {
            (None, Some(script), _) => models.usual = Endpoint::local(Arc::new(Scripted(script.clone()))),
            (None, None, Some(provider)) => models.usual = Endpoint::local(provider.clone()),
            (url, ..) => {
                if let Some(settings) = sources::usual(llm, models.usual_api(), url.as_deref()) {
                    models.usual = models.connect(settings)?;
                }
            }
        }
        for (alias, model) in &llm.models {
            let route = models.route_of(alias, model, overrides.url.is_none() && script.is_none());
            models.routes.insert(alias.clone(), route.map_err(|why| format!("llm.models.{alias}: {why}"))?);
        }
        Ok(models)
    }

    fn usual_api(&self) -> Option<ModelApi> {
        self.overrides.api.or(self.llm.api)
    }

    fn connect(&self, settings: EndpointSettings) -> Result<Arc<Endpoint>, String> {
        let mut remote = lock(&self.remote);
        if let Some((_, shared)) = remote.iter().find(|(known, _)| *known == settings) {
            return Ok(shared.clone());
        }
        let endpoint = Endpoint::remote(&settings)?;
        remote.push((settings, endpoint.clone()));
        Ok(endpoint)
    }

    fn route_of(&self, alias: &str, model: &ModelAlias, allows_own_endpoint: bool) -> Result<Route, String> {
        let route = self.route_without_url(alias, model, allows_own_endpoint);
        let Some(url) = model.base_url.clone().filter(|_| allows_own_endpoint) else { return Ok(route) };
        let endpoint = self.connect(EndpointSettings {
            url,
            api: model.api.or(self.llm.api),
            cap_field: model.max_tokens_field.unwrap_or(self.llm.max_tokens_field),
            credentials: sources::own_credentials(model),
        })?;
        Ok(Route { endpoint, ..route })
    }

    fn route_without_url(&self, alias: &str, model: &ModelAlias, allows_own_endpoint: bool) -> Route {
        let written = model.name.as_deref().unwrap_or(alias);
        let credentials = sources::own_credentials(model);
        // Settings of its own say that the alias means the vendor's endpoint, even where there is a usual one.
        let has_own_settings = credentials != CredentialSettings::default() || model.api.is_some();
        let names_url = model.base_url.is_some() || model.has_unset_url;
        let picks_vendor = !names_url && (!self.usual.is_set() || (allows_own_endpoint && has_own_settings));
        let (endpoint, name) = match Vendor::named_in(written).filter(|_| picks_vendor) {
            Some((vendor, name)) => {
                let credentials = if has_own_settings { credentials } else { self.credentials_for(vendor) };
                let cap_field = model.max_tokens_field.unwrap_or(self.llm.max_tokens_field);
                let settings = sources::of_vendor(vendor, model.api.or(self.usual_api()), cap_field, credentials);
                (self.connect_or_explain(settings), name)
            }
            None => (self.usual_for(alias), written),
        };
        Route {
            endpoint,
            name: name.to_owned(),
            configured_window: model.context_window,
            prices: model.prices.map(Prices::from),
            fallback_after: model.fallback_after_s.map_or(FALLBACK_AFTER, Seconds::duration),
        }
    }

    /// With no usual endpoint, a name that is nearly an alias is more likely a slip than a missing setting.
    fn usual_for(&self, name: &str) -> Arc<Endpoint> {
        if !self.usual.is_set()
            && !self.llm.models.contains_key(name)
            && let Some(hint) = did_you_mean(name, self.llm.models.keys())
        {
            let message = format!("`{name}` is no alias under llm.models, and has no endpoint; {hint}");
            return Endpoint::local(Arc::new(Unavailable { code: NO_MODEL, message }));
        }
        self.usual.clone()
    }

    /// The key and headers under `llm` are for the vendor that `llm.model` names, unless they come with a URL.
    fn credentials_for(&self, vendor: Vendor) -> CredentialSettings {
        let model = self.llm.model.as_deref().unwrap_or_default();
        let name = self.llm.models.get(model).and_then(|alias| alias.name.as_deref()).unwrap_or(model);
        match Vendor::named_in(name) {
            Some((named, _)) if named == vendor && !self.llm.has_unset_url => sources::credentials_of(&self.llm),
            _ => CredentialSettings::default(),
        }
    }

    /// A vendor's missing key fails only the calls that need it.
    fn connect_or_explain(&self, settings: Result<EndpointSettings, String>) -> Arc<Endpoint> {
        let unavailable = |message| Endpoint::local(Arc::new(Unavailable { code: NO_KEY, message }));
        settings.and_then(|settings| self.connect(settings)).unwrap_or_else(unavailable)
    }

    /// The names under `llm.models`.
    pub fn aliases(&self) -> Vec<&String> {
        self.llm.models.keys().collect()
    }

    /// The distinct ids of the endpoints that can be called, as far as the settings under `llm` show.
    pub fn endpoint_ids(&self) -> Vec<Arc<str>> {
        let roles =
            [ModelRole::Planner, ModelRole::Interpreter, ModelRole::Repair].map(|role| self.llm.model_for(role));
        // The empty name stands for any that a profile may give.
        let named = self.routes.keys().map(String::as_str).chain(roles).chain([""]);
        let endpoints = named.flat_map(|alias| self.chain(alias)).map(|alias| self.route(&alias).endpoint);
        let ids: BTreeSet<_> =
            endpoints.filter(|endpoint| endpoint.is_set()).map(|endpoint| endpoint.id.clone()).collect();
        ids.into_iter().collect()
    }

    /// `--model` replaces every alias that a call asks for, and may itself be an alias.
    pub fn first_for<'a>(&'a self, alias: &'a str) -> &'a str {
        self.overrides.model.as_deref().unwrap_or(alias)
    }

    /// The aliases to try for a call of `alias`, in order. A fallback's own fallbacks follow it, and none comes twice.
    pub fn chain(&self, alias: &str) -> Vec<String> {
        let mut chain: Vec<String> = Vec::new();
        let mut to_visit = vec![self.first_for(alias)];
        while let Some(next) = to_visit.pop() {
            if !chain.iter().any(|known| known == next) {
                chain.push(next.to_owned());
                let fallback = self.llm.models.get(next).map_or(&[][..], |model| &model.fallback);
                to_visit.extend(fallback.iter().rev().map(String::as_str));
            }
        }
        chain
    }

    /// Resolves one alias of a chain. A name that the config does not define is sent as written, unless it picks a vendor.
    pub fn route(&self, alias: &str) -> Route {
        let as_written = || self.route_without_url(alias, &ModelAlias::default(), false);
        self.routes.get(alias).cloned().unwrap_or_else(as_written)
    }
}
