//! A config with its behaviours built.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::context::{Behaviour, Profiles, Traits};
use crate::fabric::{Definition, Profile};
use crate::store::Pin;

/// A profile's behaviour, or why this server cannot provide it.
type Built = Result<Arc<dyn Behaviour>, String>;

/// Builds the behaviour of one of a config's profiles, for a run with these variables. A schema that it is given
/// replaces the profile's.
pub type BuildBehaviour =
    Box<dyn Fn(&Profile, &BTreeMap<String, String>, Option<serde_json::Value>) -> Built + Send + Sync>;

/// It is called for the current config, and for the pinned configs of resumed runs.
pub type BuildBehaviours = Arc<dyn Fn(&Arc<Definition>) -> BuildBehaviour + Send + Sync>;

/// One config, ready to run.
#[derive(Default)]
pub struct LoadedConfig {
    pub profiles: Arc<Profiles>,
    pub pin: Pin,
    behaviours: BTreeMap<String, Built>,
    /// `None` for the empty config with which a parked run is stopped.
    build: Option<BuildBehaviour>,
}

impl LoadedConfig {
    pub fn new(definition: Definition, build_behaviours: &BuildBehaviours) -> Self {
        let content = serde_json::to_vec(&definition).expect("a definition has only string keys");
        let pin = Pin { hash: hex::encode(Sha256::digest(&content)), content: content.into() };
        let definition = Arc::new(definition);
        let build = build_behaviours(&definition);
        let usual = |profile: &Profile| build(profile, &BTreeMap::new(), None);
        let behaviours: BTreeMap<_, _> =
            definition.profiles.iter().map(|(name, profile)| (name.clone(), usual(profile))).collect();
        let traits_of = |name: &String, built: &Arc<dyn Behaviour>| Traits {
            version: built.version(),
            adopts_children: built.adopts_children(),
            // Listing a profile's tools may start an MCP server.
            may_start_early: built.may_start_early() && definition.profiles[name].offered_tools().is_none(),
        };
        let traits =
            behaviours.iter().filter_map(|(name, built)| Some((name.clone(), traits_of(name, built.as_ref().ok()?))));
        let traits = traits.collect();
        Self { profiles: Arc::new(Profiles { definition, traits }), behaviours, pin, build: Some(build) }
    }

    /// A behaviour holds its instructions, its sub-agents' descriptions and its schema. A thread for which any of those
    /// differs from the config's gets a behaviour of its own.
    pub fn behaviour_of_thread(
        &self,
        profile: &Profile,
        variables: &BTreeMap<String, String>,
        own_schema: Option<serde_json::Value>,
    ) -> Built {
        let mut sub_agents = profile.sub_agents.iter().filter_map(|name| self.profiles.definition.profiles.get(name));
        let has_variables = !profile.variables.is_empty()
            || (!variables.is_empty() && sub_agents.any(|child| !child.variables.is_empty()));
        match &self.build {
            Some(build) if has_variables || own_schema.is_some() => build(profile, variables, own_schema),
            _ => self.behaviour(&profile.name).cloned(),
        }
    }

    fn behaviour(&self, profile: &str) -> Result<&Arc<dyn Behaviour>, String> {
        let built = self.behaviours.get(profile).ok_or_else(|| format!("there is no profile `{profile}`"))?;
        built.as_ref().map_err(Clone::clone)
    }

    /// Why a thread of `profile` that began on `version` of its behaviour cannot go on, if it cannot.
    pub fn why_not_resumable(&self, profile: &str, version: &str) -> Option<String> {
        match self.behaviour(profile) {
            Err(reason) => Some(reason),
            Ok(found) if found.version() == version || found.can_resume(version) => None,
            Ok(found) => {
                Some(format!("it began on version {version} of its behaviour, and this is {}", found.version()))
            }
        }
    }
}
