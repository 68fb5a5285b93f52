//! The profiles of a run's config, with what is needed to create threads from them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fabric::{Definition, Profile};
use crate::proto::{Assignment, Birth, Budget, Spawned};
use crate::run::{NewThread, Run, SpawnedBy, ThreadNo, lower};

/// The properties that a profile's `Behaviour` declares.
#[derive(Clone, Default)]
pub struct Traits {
    pub version: String,
    pub adopts_children: bool,
    pub may_start_early: bool,
}

#[derive(Default)]
pub struct Profiles {
    pub definition: Arc<Definition>,
    /// By profile name. A profile whose behaviour cannot be built has no entry.
    pub traits: BTreeMap<String, Traits>,
}

impl Profiles {
    pub fn may_delegate(&self, parent: &str, child: &str) -> bool {
        self.definition.profiles.get(parent).is_some_and(|parent| parent.sub_agents.iter().any(|name| name == child))
    }

    /// The thread's profile, with the run's variables and any model that its Spawn named.
    pub fn of_thread(&self, run: &Run, no: ThreadNo) -> Arc<Profile> {
        let profile = self.definition.profiles.get(&run[no].profile).cloned().unwrap_or_default();
        let model = run[no].extras.as_ref().map(|extras| extras.model.clone()).filter(|model| !model.is_empty());
        if model.is_none() && profile.variables.is_empty() {
            return profile;
        }
        Arc::new(Profile { model: model.or(profile.model.clone()), ..profile.filled(&run.variables) })
    }

    /// Every thread is made here, so that its profile's budget and policy ceiling always apply. `None` if there is no
    /// such profile.
    pub fn new_thread(
        &self,
        origin: SpawnedBy,
        profile: &str,
        assignment: Assignment,
        asked: Budget,
    ) -> Option<NewThread> {
        let definition = self.definition.profiles.get(profile)?;
        let traits = self.traits.get(profile).cloned().unwrap_or_default();
        let spawned = Spawned {
            profile: profile.to_owned(),
            kind: definition.kind.clone(),
            assignment: Some(assignment),
            budget: Some(lower(definition.budget.into(), asked)).filter(|budget| *budget != Budget::default()),
            ..Spawned::default()
        };
        let birth = Birth {
            behaviour_version: traits.version,
            adopts_children: traits.adopts_children,
            ceiling: definition.ceiling(),
            checks_by_parent: matches!(origin, SpawnedBy::Delegated { .. }),
            ..Birth::default()
        };
        Some(NewThread { origin, spawned, birth })
    }
}
