//! Has a model plan the delegations once, then runs them in waves by their dependencies.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::cards::cards;
use super::synthesis::{Synthesis, conclude};
use crate::agents::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context, Delegation};
use crate::data::{shape, unquote_nested};
use crate::fabric::{ModelRole, Profile};
use crate::failure::{Category, Failure, detail};
use crate::prompting::{ModelChoice, OpeningMessages, Prompt, json_in, memory_section};
use crate::proto::ErrorDetail;
use crate::run::keys;
use crate::tool_loop::{ChildReport, Terms, next_result_merged};
use crate::util::order::dependencies_first;
use crate::util::text::{counted, suggest};

/// Limits the blackboard keys in the prompt. Late in a huge run they would otherwise fill the model's context.
const MAX_KEYS_SHOWN: usize = 500;
const ON_FILES: &str = "\nThe agents work on files. A delegation may also have `checks` (commands that must exit 0), `criteria` \
                        (sentences), `risk` (\"high\" has it reviewed) and `workspace_roots`. One sees another's edits only if it depends on it.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    #[serde(default)]
    rationale: String,
    #[schemars(length(min = 1))]
    delegations: Vec<Planned>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Planned {
    #[schemars(regex(pattern = "^[a-z][a-z0-9_]{0,19}$"))]
    id: String,
    agent: String,
    #[schemars(length(min = 3))]
    instruction: String,
    #[serde(default)]
    inputs: Vec<String>,
    #[serde(default)]
    depends_on: Vec<String>,
    #[serde(skip)]
    terms: Terms,
}

impl Planned {
    fn needs(&self) -> BTreeSet<&str> {
        let referred = self.inputs.iter().filter_map(|input| input.strip_prefix('@'));
        self.depends_on.iter().map(String::as_str).chain(referred).collect()
    }
}

impl Plan {
    fn schema() -> Json {
        let mut schema = shape::schema_of::<Self>();
        let terms = shape::schema_of::<Terms>();
        for field in Terms::FIELDS {
            schema["properties"]["delegations"]["items"]["properties"][field] = terms["properties"][field].clone();
        }
        schema
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.delegations.iter().position(|planned| planned.id == id)
    }

    fn needs(&self, position: usize) -> Vec<usize> {
        self.delegations[position].needs().into_iter().filter_map(|id| self.position(id)).collect()
    }

    /// The plan, and the order to run it in.
    fn read(cx: &Context, reply: &str, keys: &[String]) -> Result<(Self, Vec<usize>), Failure> {
        static SCHEMA: LazyLock<Json> = LazyLock::new(Plan::schema);
        let invalid = |details| Failure::of(Category::Agent, "the plan is not valid", details);
        let mut written = json_in(cx, reply)?;
        unquote_nested(&mut written, &SCHEMA);
        if let Some(delegations) = written.get_mut("delegations").and_then(Json::as_array_mut) {
            delegations.iter_mut().for_each(Terms::spell_out_checks);
        }
        let written: Json = shape::parse(written, &SCHEMA).map_err(invalid)?;
        let mut plan: Self = shape::parse(written.clone(), &Json::Null).map_err(invalid)?;
        for (i, planned) in plan.delegations.iter_mut().enumerate() {
            planned.terms = shape::parse(written["delegations"][i].clone(), &Json::Null).map_err(invalid)?;
        }
        let mistakes = plan.mistakes(cx.profile(), keys);
        if !mistakes.is_empty() {
            return Err(invalid(mistakes));
        }
        match dependencies_first(0..plan.delegations.len(), |position| plan.needs(position)) {
            Ok(order) => Ok((plan, order)),
            Err(cycle) => {
                let ids: Vec<&str> = cycle.iter().map(|position| &*plan.delegations[*position].id).collect();
                Err(invalid(vec![detail("delegations", "cycle", ids.join(" -> "))]))
            }
        }
    }

    fn mistakes(&self, profile: &Profile, keys: &[String]) -> Vec<ErrorDetail> {
        let mut found = Vec::new();
        if self.delegations.len() > profile.max_delegations as usize {
            let message =
                format!("there are {}, and at most {} are allowed", self.delegations.len(), profile.max_delegations);
            found.push(detail("delegations", "too_many_delegations", message));
        }
        for (i, planned) in self.delegations.iter().enumerate().take(100) {
            let loc = |field: &str| format!("delegations.{i}.{field}");
            let others = || self.delegations.iter().map(|other| &other.id).filter(|id| **id != planned.id);
            let unknown = |field: &str, code: &str, id: &str| {
                let wrong = detail(loc(field), code, format!("`{id}` is not another delegation's id"));
                (!others().any(|other| other == id)).then(|| wrong.hinting(suggest(id, others())))
            };
            if self.position(&planned.id) != Some(i) {
                found.push(detail(loc("id"), "duplicate_id", format!("`{}` is used twice", planned.id)));
            }
            if !profile.sub_agents.contains(&planned.agent) {
                let wrong =
                    detail(loc("agent"), "unknown_agent", format!("`{}` is not one of your agents", planned.agent));
                found.push(wrong.hinting(suggest(&planned.agent, &profile.sub_agents)));
            }
            found.extend(planned.depends_on.iter().filter_map(|id| unknown("depends_on", "unknown_dependency", id)));
            found.extend(planned.inputs.iter().filter_map(|input| {
                match input.strip_prefix('@') {
                    Some(id) => unknown("inputs", "unknown_reference", id),
                    None if keys.contains(input) => None,
                    None => Some(
                        detail(loc("inputs"), "unknown_key", format!("there is no key `{input}`"))
                            .hinting(suggest(input, keys)),
                    ),
                }
            }));
        }
        found
    }

    fn delegation(&self, position: usize, done: &[Option<ChildReport>]) -> Delegation {
        let planned = &self.delegations[position];
        let result_of = |id: &str| done[self.position(id)?].as_ref().map(|(_, result)| result);
        let key_for = |input: &String| match input.strip_prefix('@') {
            Some(id) => result_of(id)?.artifacts.first().cloned(),
            None => Some(input.clone()),
        };
        let failed =
            planned.needs().into_iter().filter(|id| result_of(id).is_none_or(|result| !result.outcome().has_work()));
        let failed: Vec<String> = failed.map(|id| format!("'{id}'")).collect();
        let blocked = || {
            Failure::new(
                Category::Dependency,
                "upstream_failed",
                format!("depends on failed delegation(s) [{}]", failed.join(", ")),
            )
        };
        Delegation {
            key: keys::delegate(&planned.id),
            profile: planned.agent.clone(),
            assignment: planned.terms.clone().for_goal(planned.instruction.clone()),
            input_keys: planned.inputs.iter().filter_map(key_for).collect(),
            id: planned.id.clone(),
            position: position as u32,
            skip: (!failed.is_empty()).then(blocked),
            ..Delegation::default()
        }
    }
}

pub struct Router {
    system: String,
    schema: Arc<Json>,
    synthesis: Option<Synthesis>,
}

impl Router {
    pub fn new(setup: &Setup) -> Self {
        let first = setup.profile.sub_agents.first();
        let shape = json!({
            "rationale": "why this split",
            "delegations": [{"id": "d1", "agent": first, "instruction": "what to do", "inputs": [], "depends_on": []}],
        });
        let system = format!(
            "{}\n\nPlan how to delegate the request to these agents:\n{}\n\n\
             You plan once, so the plan must hold all the work, in at most {}. An agent sees only its `instruction` and \
             its `inputs`. An input is a key from the list below, or \"@\" and the id of another delegation, which passes \
             on that one's output. With no inputs, an agent gets its usual ones. `depends_on` only makes it wait.\n\
             Answer with JSON alone, in this shape:\n{shape}",
            setup.profile.system_prompt(),
            cards(setup),
            counted(setup.profile.max_delegations as usize, "delegation"),
        );
        let mut schema = Plan::schema();
        let delegations = &mut schema["properties"]["delegations"];
        delegations["maxItems"] = setup.profile.max_delegations.into();
        delegations["items"]["properties"]["agent"]["enum"] = json!(setup.profile.sub_agents);
        Self { system, schema: Arc::new(schema), synthesis: Synthesis::if_wanted(setup) }
    }

    async fn plan(&self, cx: &Context) -> Result<(Plan, Vec<usize>), Failure> {
        let keys = cx.blackboard().keys_at_start().await?;
        let choice = ModelChoice::of(cx, ModelRole::Planner);
        let OpeningMessages { history, text, .. } = OpeningMessages::without_inputs(cx, false).await?;
        let on_files = if cx.assignment().roots().is_empty() { "" } else { ON_FILES };
        let system = format!("{}{on_files}\n\nKeys: {}", self.system, json!(keys[..keys.len().min(MAX_KEYS_SHOWN)]));
        let prompt = Prompt::new(&choice, system, history, text + &memory_section(cx).await?)
            .for_json(&choice, Some(self.schema.clone()));
        let planned = prompt.until_valid(cx, keys::PLAN, |reply| Plan::read(cx, &reply.text, &keys)).await?;
        if !planned.rejected.is_empty() {
            cx.note(format!("the plan needed {}", counted(planned.rejected.len(), "correction")));
        }
        Ok(planned.value)
    }
}

#[async_trait]
impl Behaviour for Router {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let (plan, order) = self.plan(cx).await?;
        let mut done: Vec<Option<ChildReport>> = vec![None; order.len()];
        let widest = if cx.max_parallel() == 1 { 1 } else { usize::MAX };
        loop {
            let is_ready = |position: &usize| {
                done[*position].is_none() && plan.needs(*position).iter().all(|need| done[*need].is_some())
            };
            let mut wave: Vec<usize> = order.iter().copied().filter(is_ready).take(widest).collect();
            if wave.is_empty() {
                break;
            }
            wave.sort_unstable();
            let children = cx
                .children()
                .delegate_all(wave.iter().map(|position| plan.delegation(*position, &done)).collect())
                .await?;
            for (position, child) in wave.into_iter().zip(children) {
                done[position] = Some(next_result_merged(cx, child).await?);
            }
        }
        let children: Vec<ChildReport> = done.into_iter().flatten().collect();
        conclude(cx, self.synthesis.as_ref(), "router", &plan.rationale, &children).await
    }
}
