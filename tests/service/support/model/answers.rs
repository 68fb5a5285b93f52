//! What the mock answers. An answer made of steps is written in the request's API, and one made of bytes as it is.

use serde_json::{Value as Json, json};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Gate(pub(super) watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }
}

#[derive(Clone)]
pub enum Step {
    Text(String),
    Call {
        name: String,
        arguments: String,
    },
    /// A finish reason of Chat Completions.
    End(&'static str),
}

#[derive(Clone)]
pub(super) enum Piece {
    Step(Step),
    Bytes(String),
    Wait(Gate),
}

#[derive(Clone)]
pub struct Answer {
    pub(super) head: String,
    pub(super) pieces: Vec<Piece>,
    pub(super) before_headers: Option<Gate>,
    /// What the model thinks first. On the other APIs it thinks a little even without this.
    pub(super) thought: Option<String>,
}

pub fn chunk(delta: Json, finish: Option<&str>) -> String {
    format!(
        "data: {}\n\n",
        json!({"id": "answer-1", "model": "mock-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
    )
}

pub fn stream(pieces: impl IntoIterator<Item = String>) -> Answer {
    Answer {
        head: "200 OK\r\ncontent-type: text/event-stream".into(),
        pieces: pieces.into_iter().map(Piece::Bytes).collect(),
        before_headers: None,
        thought: None,
    }
}

/// With 10 tokens in and 5 out, as every whole answer has unless the mock has a window.
pub fn ending(finish: &str) -> String {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    format!("{}data: {usage}\n\ndata: [DONE]\n\n", chunk(json!({}), Some(finish)))
}

pub fn steps(steps: impl IntoIterator<Item = Step>) -> Answer {
    Answer { pieces: steps.into_iter().map(Piece::Step).collect(), ..stream([]) }
}

fn words(said: &str) -> impl Iterator<Item = Step> {
    said.split_inclusive(' ').map(|word| Step::Text(word.to_owned()))
}

pub fn text(said: impl ToString) -> Answer {
    steps(words(&said.to_string()).chain([Step::End("stop")]))
}

/// An answer that ends at the output limit.
pub fn cut(said: &str) -> Answer {
    steps(words(said).chain([Step::End("length")]))
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Json)>) -> Answer {
    let call = |(name, arguments): (&str, Json)| Step::Call {
        name: name.to_owned(),
        arguments: arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned),
    };
    steps(calls.into_iter().map(call).chain([Step::End("tool_calls")]))
}

pub fn delegate(agent: &str) -> (&'static str, Json) {
    ("delegate", json!({"agent": agent, "goal": format!("task for {agent}")}))
}

pub fn in_background(agent: &str) -> (&'static str, Json) {
    ("delegate", json!({"agent": agent, "goal": format!("task for {agent}"), "background": true}))
}

/// A router's plan, from `id agent [input...]` lines.
pub fn plan(delegations: &[&str]) -> Answer {
    let planned = |line: &&str| {
        let words: Vec<&str> = line.split(' ').collect();
        json!({"id": words[0], "agent": words[1], "instruction": format!("task {}", words[0]), "inputs": words[2..]})
    };
    text(json!({"rationale": "because", "delegations": delegations.iter().map(planned).collect::<Json>()}))
}

pub fn status(code: u16, body: impl ToString) -> Answer {
    Answer {
        head: format!("{code} Status\r\ncontent-type: application/json"),
        pieces: vec![Piece::Bytes(body.to_string())],
        before_headers: None,
        thought: None,
    }
}

pub fn refusal() -> Answer {
    status(400, json!({"error": {"message": "the mock refuses"}}))
}

/// Starts an answer and never finishes it.
pub fn held() -> Answer {
    text("begun ").until(&Gate::default())
}

impl Answer {
    /// Stops in mid-stream, before the last piece.
    pub fn until(mut self, gate: &Gate) -> Self {
        self.pieces.insert(self.pieces.len() - 1, Piece::Wait(gate.clone()));
        self
    }

    /// Sends nothing at all until the gate opens.
    pub fn before_headers(self, gate: &Gate) -> Self {
        Self { before_headers: Some(gate.clone()), ..self }
    }

    /// Begins with these bytes, and then waits.
    pub fn after(mut self, bytes: &str, gate: &Gate) -> Self {
        self.pieces.splice(..0, [Piece::Bytes(bytes.to_owned()), Piece::Wait(gate.clone())]);
        self
    }

    /// Says this before its calls.
    pub fn saying(mut self, said: &str) -> Self {
        self.pieces.insert(0, Piece::Step(Step::Text(said.to_owned())));
        self
    }

    pub fn thinking(self, thought: &str) -> Self {
        Self { thought: Some(thought.to_owned()), ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: format!("{}\r\n{name}: {value}", self.head), ..self }
    }
}
