//! The runs that are recorded. Each model's answer depends only on the request, so any cut of a run has one ending.

use crate::support::*;

/// So that a run is not out of time, and its approval not expired, when its recording is opened.
const PATIENT: &str = "limits: {run_s: 3000000000, approval_s: 300000000, drain_s: 0.01}";

/// An agent whose answer never comes. How often it is asked depends on timing.
pub const HELD: &str = "held";

/// What a caller does during the recording, while the model holds the answer that waits for the gate.
#[derive(Clone, Copy, PartialEq)]
pub enum Meddling {
    None,
    Steer,
    NarrowAndInterrupt,
    Restart,
}

pub struct Scenario {
    pub name: &'static str,
    pub project: fn() -> Project,
    pub request: fn() -> SpawnRequest,
    pub answer: fn(&Asked, &Gate) -> Answer,
    pub meddling: Meddling,
}

pub const SCENARIOS: [Scenario; 7] = [
    Scenario { name: "files", project: coders, request: to_merge, answer: code, meddling: Meddling::Steer },
    Scenario {
        name: "outside",
        project: clerk,
        request: plain,
        answer: call_out,
        meddling: Meddling::NarrowAndInterrupt,
    },
    Scenario { name: "router", project: router, request: to_merge, answer: route, meddling: Meddling::None },
    Scenario { name: "fallback", project: fallback, request: plain, answer: fail_to_plan, meddling: Meddling::None },
    Scenario { name: "pipeline", project: pipeline, request: plain, answer: take_step, meddling: Meddling::Steer },
    Scenario { name: "window", project: reader, request: plain, answer: overflow, meddling: Meddling::None },
    Scenario { name: "background", project: waiter, request: plain, answer: call_off, meddling: Meddling::Restart },
];

fn plain() -> SpawnRequest {
    SpawnRequest { session_id: "kept".into(), ..with_input("report", text_value("The bridge held.")) }
}

fn to_merge() -> SpawnRequest {
    SpawnRequest { auto_accept: true, ..goal("the goal") }
}

fn coders() -> Project {
    Project::coders(PATIENT, "backend: tools\nuse: ['*']", &["fixer"])
}

/// Files, a command, a child whose check fails once, a merge, a review and an Accept.
fn code(asked: &Asked, gate: &Gate) -> Answer {
    let fix = json!({"agent": "fixer", "goal": "fix it", "checks": ["grep -q right b.txt"]});
    match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([write("Makefile", "all:\n")]).until(gate),
        ("lead", 2) => calls([shell("echo ran >> a.txt")]),
        ("lead", 3) => calls([("delegate", fix)]),
        ("lead", 4) => calls([accept("fixer")]),
        ("fixer", 1) => calls([write("b.txt", "wrong\n")]),
        ("fixer", 3) => calls([edit("b.txt", "wrong", "right")]),
        ("@review", 1) => calls([read("b.txt")]),
        ("@review", _) => verdict("approve"),
        _ => text("done"),
    }
}

fn clerk() -> Project {
    let program = repository().join("tests/mcp/awkward.cjs");
    let server = |trust: &str| format!("{{command: node, args: ['{}', heard.jsonl], {trust}}}", program.display());
    let mcp = format!("mcp: {{odd: {}, other: {}}}", server("read_only: [fail]"), server("verified_by: reviewer"));
    Project::new(&format!("{PATIENT}\n{POOL}\n{mcp}")).agent("solo", ALL_TOOLS).file("heard.jsonl", "")
}

/// Tools of MCP servers and of a worker, allowed by a person, by the reviewer and by the operator.
fn call_out(asked: &Asked, gate: &Gate) -> Answer {
    match (asked.agent(), asked.turn()) {
        ("@review", _) => verdict("approve"),
        (_, 1) => calls([("mcp__odd__fail", json!({})), ("pay", json!({"cents": 5}))]).until(gate),
        (_, 2) => calls([("mcp__odd__work", json!({"by": "person"}))]),
        (_, 3) => calls([("mcp__other__work", json!({"by": "reviewer"}))]),
        _ => text("done"),
    }
}

fn router() -> Project {
    let header = format!("{PATIENT}\n{POOL}\nbudget: {{max_parallel: 1}}");
    Project::coders(&header, "", &["writer", "coded", "poor"])
        .agent("coded", "kind: function\nfunction: again")
        .agent("poor", "kind: llm\nbudget: {max_tokens: 1}")
}

/// A corrected plan, a merged child, a worker's function, a refused call, a skipped delegation and a synthesis.
fn route(asked: &Asked, _: &Gate) -> Answer {
    match (asked.agent(), asked.turn()) {
        ("lead", 1) if asked.is_plan() => text("no plan"),
        ("lead", _) if asked.is_plan() => plan(&["a writer", "b coded @a", "c poor", "d writer @c"]),
        ("writer", 1) => calls([write("b.txt", "written\n")]),
        _ => text("done"),
    }
}

fn fallback() -> Project {
    Project::team(PATIENT, "fallback: rules", &["first", "second"])
}

fn fail_to_plan(asked: &Asked, _: &Gate) -> Answer {
    if asked.agent() == "lead" { refusal() } else { text("done") }
}

fn pipeline() -> Project {
    let steps = "steps:\n  - {id: one, component: a}\n  - {id: two, component: inner, inputs: {text: one.out}}";
    let of_text = "kind: pipeline\ninputs: {text: {type: text}}";
    Project::new(&format!("{PATIENT}\nskill_dirs: [skills]"))
        .agent("runner", "kind: pipeline\npipeline: flow\ninterpret: llm")
        .skill("flow", &format!("{of_text}\n{steps}"), "")
        .skill("inner", &format!("{of_text}\nsteps:\n  - {{id: deep, component: b}}"), "")
        .prompt_skill("a")
        .prompt_skill("b")
}

/// Prompt steps, one of them nested, and interpretations, one of which falls back.
fn take_step(asked: &Asked, gate: &Gate) -> Answer {
    match asked.content(1) {
        step if step.starts_with("a for") => text(json!({"out": "made by a"})).until(gate),
        step if step.starts_with("b for") => text(json!({"out": "made by b"})),
        reading if reading.contains("Step: one") => {
            text(json!({"headline": "It held", "findings": ["It did."], "confidence": "high"}))
        }
        _ => refusal(),
    }
}

fn reader() -> Project {
    let llm = "llm: {model: small, models: {small: {context_window: 3000}}}";
    Project::new(&format!("{PATIENT}\n{WORKSPACE}\n{llm}"))
        .agent("solo", "kind: llm\nuse: [read_file]")
        .file("repo/long.txt", "word ".repeat(800))
}

/// The window fills at the fourth turn, and at the fifth the server still finds the request too long.
fn overflow(asked: &Asked, _: &Gate) -> Answer {
    match asked.turn() {
        5 if asked.body.to_string().len() > 8000 => status(400, json!({"error": {"code": "context_length_exceeded"}})),
        ..=5 => calls([read("long.txt")]),
        _ => text("done"),
    }
}

fn waiter() -> Project {
    Project::team(PATIENT, "backend: tools", &["quick", HELD])
}

/// Children in the background, of which one is steered and cancelled, and one outstanding when the answer comes.
fn call_off(asked: &Asked, gate: &Gate) -> Answer {
    match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([in_background(HELD), in_background("quick")]),
        ("lead", 2) => calls([("steer", json!({"path": HELD, "message": "hurry"}))]),
        ("lead", 3) => calls([("cancel", json!({"path": HELD}))]),
        ("lead", 5) => text("done").until(gate),
        (HELD, _) => held(),
        _ => text("done"),
    }
}
