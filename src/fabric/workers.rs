//! Pools of workers: those that `fabric.md` declares, and those that the server started and has heard from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::resources::Trust;
use crate::proto::Announcement;
use crate::util::text::suggest;

/// A pool of workers. It must offer all that is listed here.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct WorkerPool {
    /// For agents of the kind function.
    pub functions: Vec<String>,
    /// For models to call.
    pub tools: Vec<String>,
    /// The skills whose code it has.
    pub components: Vec<String>,
    /// Backends of the kind planner.
    pub planners: Vec<String>,
    #[serde(flatten)]
    pub trust: Trust,
    /// Known only of a worker that the server started.
    #[schemars(skip)]
    pub announced: Option<Announced>,
}

/// What a started worker announced beyond names. Each map's key is the name of a component or a planner.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Announced {
    pub params: BTreeMap<String, Json>,
    pub result_fields: BTreeMap<String, Vec<String>>,
    pub options: BTreeMap<String, Vec<String>>,
}

impl WorkerPool {
    pub(super) fn groups(&self) -> [(&'static str, &Vec<String>); 4] {
        let Self { functions, tools, components, planners, .. } = self;
        [("functions", functions), ("tools", tools), ("components", components), ("planners", planners)]
    }

    pub(super) fn offered_by(worker: &Announcement) -> Self {
        let components = || worker.components.iter();
        let planners = || worker.planners.iter();
        let schema = |text: &str| serde_json::from_str(text).unwrap_or_default();
        Self {
            functions: worker.functions.iter().map(|offer| offer.name.clone()).collect(),
            tools: worker.tools.iter().map(|offer| offer.name.clone()).collect(),
            components: components().map(|offer| offer.name.clone()).collect(),
            planners: planners().map(|offer| offer.name.clone()).collect(),
            trust: Trust::default(),
            announced: Some(Announced {
                params: components().map(|offer| (offer.name.clone(), schema(&offer.parameters))).collect(),
                result_fields: components().map(|offer| (offer.name.clone(), offer.result_fields.clone())).collect(),
                options: planners().map(|offer| (offer.name.clone(), offer.options.clone())).collect(),
            }),
        }
    }

    /// The first name that this pool lists and `worker` does not offer, as its dotted path and an error message.
    pub fn lacking_in(&self, worker: &Announcement) -> Option<(String, String)> {
        let offered = Self::offered_by(worker);
        self.groups().into_iter().zip(offered.groups()).find_map(|((group, wanted), (_, offered))| {
            let (i, name) = wanted.iter().enumerate().find(|(_, name)| !offered.contains(name))?;
            let message = format!("`{name}` is not among the worker's {group}; {}", suggest(name, offered));
            Some((format!("{group}.{i}"), message))
        })
    }
}
