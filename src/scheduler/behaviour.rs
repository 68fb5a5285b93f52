//! What the scheduler knows of an agent: a function to call, and what it returns.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::Context;
use crate::fabric::Definition;
use crate::failure::Failure;
use crate::proto::{Assignment, Birth, Budget, Outcome, Spawned, Value};
use crate::run::{NewThread, Origin, lower};
use crate::store::Pin;

/// The work of one kind of agent.
///
/// After a restart `run` is called again from the top, and each step of [`Context`] that is in the log returns at
/// once. So it needs no recovery code, and anything that could differ between two calls must go through a step.
#[async_trait]
pub trait Behaviour: Send + Sync + 'static {
    /// Does one thread's work. An error lets the profile's fallback take over. A cancel drops the future.
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure>;

    /// Change it when the keys or the order of steps change. Threads begun on another end with `cannot_resume`, unless
    /// [`can_resume`](Self::can_resume) agrees.
    fn version(&self) -> String {
        "1".to_owned()
    }

    /// Whether it can take up a thread that began on another `version`. If its steps then differ from those in the log,
    /// the run is parked.
    fn can_resume(&self, version: &str) -> bool {
        version == self.version()
    }

    /// Whether callers may add children with `parent_thread_id`.
    fn adopts_children(&self) -> bool {
        false
    }
}

/// What a behaviour says of its work. The host adds the usage and the children's real outcomes.
#[derive(Clone, Debug)]
pub struct Conclusion {
    pub(crate) outcome: Outcome,
    pub(crate) summary: String,
    pub(crate) output: Option<Value>,
    pub(crate) artifacts: BTreeMap<String, Value>,
    pub(crate) error: Option<Failure>,
    /// The behaviour has had it verified itself, so it is the thread's result as it stands.
    pub(crate) is_final: bool,
}

impl Conclusion {
    pub(crate) fn new(summary: impl Into<String>, output: Value) -> Self {
        Self {
            outcome: Outcome::Ok,
            summary: summary.into(),
            output: Some(output),
            artifacts: BTreeMap::new(),
            error: None,
            is_final: false,
        }
    }

    /// The same work, marked as unfinished for this reason.
    pub fn partial(self, reason: Failure) -> Self {
        Self { outcome: Outcome::Partial, error: Some(reason), ..self }
    }

    pub(crate) fn failed(self, reason: Failure) -> Self {
        Self { outcome: Outcome::Failed, error: Some(reason), ..self }
    }
}

/// Each profile's behaviour, or why this server cannot provide it.
pub type Behaviours = BTreeMap<String, Result<Arc<dyn Behaviour>, String>>;

/// Builds the behaviours of the current config, and of the pinned ones that resumed runs bring.
pub type Assemble = Arc<dyn Fn(&Arc<Definition>) -> Behaviours + Send + Sync>;

/// One config, ready to run.
#[derive(Default)]
pub struct Roster {
    pub definition: Arc<Definition>,
    pub(super) pin: Pin,
    behaviours: Behaviours,
}

impl Roster {
    pub fn new(definition: Definition, assemble: &Assemble) -> Self {
        let content = serde_json::to_vec(&definition).expect("a definition has only string keys");
        let pin = Pin { hash: hex::encode(Sha256::digest(&content)), content: content.into() };
        let definition = Arc::new(definition);
        Self { behaviours: assemble(&definition), definition, pin }
    }

    pub(super) fn behaviour(&self, profile: &str) -> Result<&Arc<dyn Behaviour>, String> {
        let built = self.behaviours.get(profile).ok_or_else(|| format!("there is no profile `{profile}`"))?;
        built.as_ref().map_err(Clone::clone)
    }

    /// Why a thread of `profile` that began on `version` of its behaviour cannot go on, if it cannot.
    pub(super) fn why_not_resumable(&self, profile: &str, version: &str) -> Option<String> {
        match self.behaviour(profile) {
            Err(reason) => Some(reason),
            Ok(found) if found.version() == version || found.can_resume(version) => None,
            Ok(found) => {
                Some(format!("it began on version {version} of its behaviour, and this is {}", found.version()))
            }
        }
    }

    pub(super) fn may_delegate(&self, parent: &str, child: &str) -> bool {
        self.definition.profiles.get(parent).is_some_and(|parent| parent.sub_agents.iter().any(|name| name == child))
    }

    /// Every thread is made here, so that its profile's budget and ceiling always bind it.
    pub(super) fn new_thread(
        &self,
        origin: Origin,
        profile: &str,
        assignment: Assignment,
        asked: Budget,
    ) -> Option<NewThread> {
        let (definition, behaviour) = (self.definition.profiles.get(profile)?, self.behaviour(profile).ok());
        let spawned = Spawned {
            profile: profile.to_owned(),
            kind: definition.kind.clone(),
            assignment: Some(assignment),
            budget: Some(lower(definition.budget.into(), asked)).filter(|budget| *budget != Budget::default()),
            ..Spawned::default()
        };
        let birth = Birth {
            behaviour_version: behaviour.map(|behaviour| behaviour.version()).unwrap_or_default(),
            adopts_children: behaviour.is_some_and(|behaviour| behaviour.adopts_children()),
            ceiling: definition.ceiling(),
            checks_by_parent: matches!(origin, Origin::Delegated { .. }),
            ..Birth::default()
        };
        Some(NewThread { origin, spawned, birth })
    }
}
