//! Every kind, backend, function and component that a server knows, and how a config is built from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::backend::{Backend, Setup};
use super::function::Function;
use super::function_agent::FunctionAgent;
use super::llm::Llm;
use super::planning::{CustomPlanner, ModelPlanner, PipelineAgent, PlanBy, Planner, WorkerPlanner};
use super::supervisor::{Router, Sequential, ToolsSupervisor};
use super::wrapper::{Built, WithFallbackAndChecks};
use crate::context::Behaviour;
use crate::fabric::{Definition, OutputSchema, Profile, Strategy};
use crate::failure::detail;
use crate::owner::BuildBehaviour;
use crate::pipeline::{Catalog, Components, WorkerComponent, built_in_components};
use crate::proto::ErrorDetail;
use crate::util::text::suggest;

#[derive(Clone)]
pub struct Registry {
    /// A later one replaces an earlier one of the same kind and name.
    pub backends: Vec<Backend>,
    pub functions: BTreeMap<String, Function>,
    pub components: Components,
}

/// A wildcard for a worker's planner, whose options are not known until the worker attaches.
pub const ANY_OPTION: &str = "*";

/// The profile fields that every backend which runs a plan reads.
const PLAN_FIELDS: [&str; 4] = ["interpret", "options.input_map", "options.repair", "options.fail_policy"];

impl Default for Registry {
    fn default() -> Self {
        const GROUNDING: &str = "options.check_grounding";
        let by_strategy = Backend::of_any("supervisor", "fabric", |setup| match setup.profile.strategy {
            Strategy::Router => Ok(Arc::new(Router::new(setup))),
            Strategy::Sequential => Ok(Arc::new(Sequential::new(setup))),
        });
        let by_tools = |name| {
            Backend::new("supervisor", name, |setup| Ok(ToolsSupervisor::new(setup)))
                .with_sub_agents()
                .with_tool_loop()
                .reads(&[GROUNDING, "handoffs"])
        };
        let named_pipeline = |kind, name| {
            Backend::new(kind, name, |setup| Ok(PipelineAgent::new(setup)))
                .reads(&PLAN_FIELDS)
                .reads(&["options.params"])
        };
        let by_model = |name, by| {
            Backend::new("planner", name, move |setup| Ok(ModelPlanner::new(setup, by)))
                .reads(&PLAN_FIELDS)
                .reads(&["domains"])
        };
        let in_worker = |name: &'static str, options| {
            let unmet = move |_: &Setup| {
                Err(format!("the backend `{name}` runs in a worker, and none offers it (see --worker)"))
            };
            Backend::of_any("planner", name, unmet).reads(&PLAN_FIELDS).reads(&["domains"]).reads(options)
        };
        let backends = vec![
            Backend::new("llm", "fabric", |setup| Ok(Llm::new(setup))).with_tool_loop().reads(&[GROUNDING]),
            by_strategy.with_sub_agents().reads(&["strategy", "synthesize", "max_delegations", GROUNDING]),
            // `rules` is always sequential and never synthesizes. These fields can say just that, so they get no
            // warning.
            Backend::new("supervisor", "rules", |_| Ok(Sequential::by_rules()))
                .with_sub_agents()
                .reads(&["strategy", "synthesize"]),
            by_tools("tools"),
            by_tools("pydantic_ai"),
            named_pipeline("pipeline", "fabric").requires("pipeline"),
            named_pipeline("planner", "template").reads(&["pipeline", "options.pipeline"]),
            by_model("fabric", PlanBy::Fabric),
            by_model("pydantic_ai", PlanBy::PydanticAi),
            in_worker("dspy", &["options.configure", "options.lm", "options.compiled_path"]),
            in_worker("stats_rules", &["options.hints"]),
            Backend::new("function", "fabric", FunctionAgent::new).requires("function"),
        ];
        Self { backends, functions: Function::built_in(), components: built_in_components() }
    }
}

impl Registry {
    pub fn add_planner(&mut self, name: &str, options: &[impl AsRef<str>], planner: Arc<dyn Planner>) {
        let own_name = name.to_owned();
        let build = move |setup: &Setup| Ok(CustomPlanner::new(setup, &own_name, planner.clone()));
        let mut backend = Backend::new("planner", name, build).reads(&PLAN_FIELDS).reads(&["domains"]);
        backend.read.extend(options.iter().map(|key| format!("options.{}", AsRef::<str>::as_ref(key))));
        self.backends.push(backend);
    }

    /// A copy of the registry with what the config's workers offer, which replaces anything of the same name.
    pub fn with_workers(&self, definition: &Definition) -> Self {
        let mut all = self.clone();
        for (pool, offers) in &definition.workers {
            all.functions.extend(offers.functions.iter().map(|name| (name.clone(), Function::in_worker(pool, name))));
            for name in &offers.components {
                all.components.insert(name.clone(), Arc::new(WorkerComponent::new(pool, offers, name)));
            }
            for name in &offers.planners {
                let options = offers.announced.as_ref().and_then(|known| known.options.get(name).cloned());
                let planner = WorkerPlanner { pool: pool.clone(), name: name.clone() };
                all.add_planner(name, &options.unwrap_or_else(|| vec![ANY_OPTION.to_owned()]), Arc::new(planner));
            }
        }
        all
    }

    pub fn catalog(&self, definition: &Definition) -> Catalog {
        Catalog::new(&definition.skills, &self.components, Vec::new())
    }

    pub fn into_builder(self, definition: &Arc<Definition>) -> BuildBehaviour {
        let catalog = Arc::new(self.catalog(definition));
        let definition = definition.clone();
        Box::new(move |profile, variables, own_schema| {
            let mut setup = Setup { variables, ..self.setup(&definition, &catalog, profile) };
            if let Some(json) = own_schema {
                setup.schema = Some(Arc::new(OutputSchema::new(json).map_err(|invalid| invalid.msg)?));
            }
            self.build(setup)
        })
    }

    pub(super) fn setup<'a>(
        &'a self,
        definition: &'a Definition,
        catalog: &'a Arc<Catalog>,
        profile: &'a Profile,
    ) -> Setup<'a> {
        let schema = profile.output_schema.as_ref().and_then(|name| definition.schemas.get(name));
        let schema = schema.and_then(|json| OutputSchema::new(json.clone()).ok()).map(Arc::new);
        Setup {
            functions: &self.functions,
            definition,
            catalog,
            profile,
            variables: const { &BTreeMap::new() },
            schema,
        }
    }

    /// The profile's own backend, then its fallback if that is registered.
    pub(super) fn backends_of(&self, profile: &Profile) -> Result<Vec<&Backend>, ErrorDetail> {
        let kinds: BTreeSet<&String> = self.backends.iter().map(|backend| &backend.kind).collect();
        if !kinds.contains(&profile.kind) {
            let unknown = detail("kind", "unknown_kind", format!("there is no kind `{}`", profile.kind));
            return Err(unknown.hinting(suggest(&profile.kind, kinds)));
        }
        let find =
            |name: &String| self.backends.iter().rfind(|backend| backend.kind == profile.kind && backend.name == *name);
        let own =
            find(&profile.backend).ok_or_else(|| self.unknown_backend("backend", &profile.kind, &profile.backend))?;
        Ok([own].into_iter().chain(profile.fallback.as_ref().and_then(find)).collect())
    }

    pub(super) fn unknown_backend(&self, loc: &str, kind: &str, name: &str) -> ErrorDetail {
        let known = self.backends.iter().filter(|backend| backend.kind == kind).map(|backend| &backend.name);
        detail(loc, "unknown_backend", format!("the kind `{kind}` has no backend `{name}`"))
            .hinting(suggest(name, known))
    }

    fn build(&self, setup: Setup) -> Result<Arc<dyn Behaviour>, String> {
        let build = |backend: &Backend| {
            (backend.build)(&setup).map(|behaviour| Built { backend: backend.name.clone(), behaviour })
        };
        let backends = self.backends_of(setup.profile).map_err(|unknown| unknown.msg)?;
        let fallback = backends.get(1).and_then(|backend| build(backend).ok());
        let (first, standing_in, fallback) = match (build(backends[0]), fallback) {
            (Ok(own), fallback) => (own, None, fallback),
            (Err(unmet), Some(fallback)) => (fallback, Some(unmet), None),
            (Err(unmet), None) => return Err(unmet),
        };
        Ok(Arc::new(WithFallbackAndChecks { first, standing_in, fallback, schema: setup.schema }))
    }
}
