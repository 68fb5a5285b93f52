//! The agents that a world runs, and the settings that change from one server to the next.

use std::sync::{Arc, LazyLock};

use super::world::World;
use crate::agents::Registry;
use crate::fabric::{Definition, Limits, LlmSettings, ParsedConfig, load};
use crate::model::ModelRequest;
use crate::proto::LlmResult;

pub const MODEL_SLOTS: usize = 3;
pub const INBOX: usize = 2;
const PRICES: &str = "prices: {input: 1, output: 4}";

const AGENTS: [(&str, &str); 8] = [
    (
        "lead",
        "kind: supervisor\nbackend: tools\nuse: [look, pay, write_file]
sub_agents: [mid, router, line, leaf, writer, flow, charger]\nhandoffs: [mid, leaf, writer]",
    ),
    ("mid", "kind: supervisor\nbackend: tools\nsub_agents: [router, leaf, writer, charger]\nhandoffs: [leaf]"),
    ("router", "kind: supervisor\nfallback: rules\nsub_agents: [leaf, writer, charger]"),
    ("line", "kind: supervisor\nstrategy: sequential\nsub_agents: [writer, leaf, charger]"),
    ("leaf", "kind: llm\nuse: [look, pay, wipe]"),
    ("writer", "kind: llm\nuse: [write_file, read_file, look]"),
    ("flow", "kind: pipeline\npipeline: sim_flow"),
    ("charger", "kind: function\nfunction: charge"),
];

/// The pipeline's steps, each of them a prompt skill. `a` and `b` run side by side; `c` follows `a`, and `d` follows
/// `c`.
const STEPS: [&str; 4] = ["a", "b", "c", "d"];
const STEP: &str = "runtime: prompt\ninputs: {text: {type: text}}\noutputs: {out: {type: text}}";
const PIPELINE: &str = "kind: pipeline\ninputs: {text: {type: text}}\nsteps:
  - {id: a, component: sim_a}
  - {id: b, component: sim_b}
  - {id: c, component: sim_c, inputs: {text: a.out}}
  - {id: d, component: sim_d, inputs: {text: c.out}}";
const STEP_PROMPT: &str = "Take the step ";

/// What a model call costs at `PRICES`, in millionths of a dollar.
pub fn cost_of(result: &LlmResult) -> u64 {
    result.input_tokens + 4 * result.output_tokens
}

/// The id of the pipeline's step that makes this request, if one does.
pub fn step_of(request: &ModelRequest) -> Option<&str> {
    request.messages.iter().find_map(|message| message.text.strip_prefix(STEP_PROMPT)?.get(..1))
}

pub static CONFIG: LazyLock<(ParsedConfig, Registry)> = LazyLock::new(|| {
    let header = format!(
        "llm: {{model: m, models: {{m: {{{PRICES}, fallback: [n], fallback_after_s: 1}}, n: {{{PRICES}}}}}}}
skill_dirs: [skills]
budget: {{max_parallel: 4, max_llm_calls: 80}}
workers: {{pool: {{functions: [charge], tools: [look, pay, wipe], read_only: [look], harmless: [pay]}}}}
limits: {{model_calls: {MODEL_SLOTS}, inbox_messages: {INBOX}, approval_s: 1, question_s: 1,
  remote_cancel_s: 1, worker_wait_s: 1, drain_s: 1}}"
    );
    let folder = tempfile::tempdir().unwrap();
    let write = |file: String, fields: &str, body: &str| {
        std::fs::create_dir_all(folder.path().join(&file).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(file), format!("---\n{fields}\n---\n{body}")).unwrap();
    };
    write("fabric.md".to_owned(), &header, "");
    for (name, fields) in AGENTS {
        write(format!("agents/{name}/AGENT.md"), fields, "Work.");
    }
    for (id, fields) in STEPS.map(|id| (id, STEP)).into_iter().chain([("flow", PIPELINE)]) {
        let fields =
            format!("name: sim_{id}\nversion: 1.0.0\ndescription: Does its work when it is asked to\n{fields}");
        write(
            format!("skills/sim_{id}/SKILL.md"),
            &fields,
            &format!("## Instructions\n{STEP_PROMPT}{id}: {{inputs.text}}"),
        );
    }
    let mut parsed = load(Some(folder.path()), &Default::default());
    let registry = Registry::default().with_workers(&parsed.definition);
    registry.check(&mut parsed);
    assert!(parsed.problems.is_empty(), "{}", parsed.problems);
    // The built-in skills would only make each start slower.
    parsed.definition.skills.retain(|name, _| name.starts_with("sim_"));
    (parsed, registry)
});

/// The agents, with random budgets and tools. These depend only on the seed, so they are the same after every restart.
pub fn definition(world: &World) -> Definition {
    let mut definition = CONFIG.0.definition.clone();
    if world.is_calm {
        // Threads that work at once would race for the end of a budget.
        definition.budget.max_llm_calls = Some(10_000);
        definition.budget.max_agent_runs = Some(1000);
        return definition;
    }
    let mut dice = fastrand::Rng::with_seed(world.seed);
    for (name, _) in AGENTS {
        let profile = Arc::make_mut(definition.profiles.get_mut(name).unwrap());
        let mut limit = |range| (dice.u8(..10) == 0).then(|| dice.u32(range));
        let budget = &mut profile.budget;
        budget.max_depth = limit(1..3);
        budget.max_agent_runs = limit(1..8);
        budget.max_parallel = limit(1..3);
        budget.max_llm_calls = limit(0..12);
        budget.max_tokens = limit(500..4000).map(u64::from);
        budget.max_cost_usd = limit(500..4000).map(|micro| f64::from(micro) / 1e6);
        budget.timeout_s = limit(1..30).map(|tenths| f64::from(tenths) / 10.0);
        profile.tools = (dice.u8(..8) == 0).then(|| vec!["look".to_owned(), "wipe".to_owned()]);
    }
    definition
}

/// Draws new limits for each server, as if an operator edited them before every restart.
pub fn limits(world: &World) -> Limits {
    let mut limits = CONFIG.0.limits.clone();
    limits.sleep_after_s.0 = world.pick(&[0.001, 0.02, 0.2, 5.0]).unwrap();
    limits.revisions = world.below(4) as usize;
    for (limit, lower, percent) in [
        (&mut limits.repeated_failures.0, 1, 35),
        (&mut limits.input_shown_bytes.0, 100, 35),
        (&mut limits.child_result_bytes.0, 100, 35),
        (&mut limits.tool_shown_bytes.0, 100, 35),
        (&mut limits.tool_calls_per_turn.0, 2, 5),
        (&mut limits.threads_per_run, 4, 10),
    ] {
        if world.chance(percent) {
            *limit = lower;
        }
    }
    if world.is_calm {
        // Threads would race for the first, and a rerun asks again where the second has failed a call.
        limits.threads_per_run = CONFIG.0.limits.threads_per_run;
        limits.tool_calls_per_turn = CONFIG.0.limits.tool_calls_per_turn;
    }
    limits
}

/// Draws each server's settings for the first model: a window that long conversations fill, and whether it has a fallback.
pub fn models(world: &World) -> LlmSettings {
    let mut llm = CONFIG.0.definition.llm.clone();
    let first = llm.models.get_mut("m").unwrap();
    first.context_window = world.chance(50).then(|| 500 + u64::from(world.below(1500)));
    if world.chance(40) || world.is_calm {
        first.fallback.clear();
    }
    llm
}
