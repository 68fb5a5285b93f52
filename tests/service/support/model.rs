//! An OpenAI-compatible mock. Like a real provider, it refuses a history whose tool calls and results do not pair up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{http, soon};

#[derive(Clone, Debug)]
pub struct Asked {
    pub body: Json,
    pub headers: HashMap<String, String>,
    /// The whole answer has been written.
    pub answered: bool,
}

impl Asked {
    pub fn messages(&self) -> &[Json] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn content(&self, index: usize) -> &str {
        self.messages()[index]["content"].as_str().unwrap()
    }

    pub fn last(&self) -> &str {
        self.content(self.messages().len() - 1)
    }

    /// `Project` gives each agent the instructions "I am <name>."
    pub fn agent(&self) -> &str {
        if self.content(0).starts_with("You review another agent's work") {
            return "@review";
        }
        self.content(0).split_once("I am ").and_then(|(_, rest)| rest.split_once('.')).map_or("", |(name, _)| name)
    }

    pub fn offered(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }

    /// From 1, within one conversation.
    pub fn turn(&self) -> usize {
        1 + self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub fn is_plan(&self) -> bool {
        self.content(0).contains("Plan how to delegate")
    }

    pub fn holds(&self, text: &str) -> bool {
        (0..self.messages().len()).any(|index| self.content(index).contains(text))
    }

    pub fn tool_results(&self) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == "tool")
            .map(|message| message["content"].as_str().unwrap())
            .collect()
    }

    fn calls_pair_up(&self) -> bool {
        let mut awaited = Vec::new();
        let mut seen = Vec::new();
        for message in self.messages() {
            let in_order = if message["role"] == "tool" {
                awaited.pop() == Some(&message["tool_call_id"])
            } else {
                awaited.is_empty()
            };
            for call in message["tool_calls"].as_array().into_iter().flatten().rev() {
                let arguments = serde_json::from_str::<Json>(call["function"]["arguments"].as_str().unwrap());
                if arguments.is_err() || call["id"].as_str().is_none_or(str::is_empty) || seen.contains(&&call["id"]) {
                    return false;
                }
                awaited.push(&call["id"]);
                seen.push(&call["id"]);
            }
            if !in_order {
                return false;
            }
        }
        awaited.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }
}

#[derive(Clone)]
enum Piece {
    Bytes(String),
    Wait(Gate),
}

#[derive(Clone)]
pub struct Answer {
    head: String,
    pieces: Vec<Piece>,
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
    }
}

/// Every whole answer reports 10 tokens in and 5 out.
pub fn ending(finish: &str) -> String {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    format!("{}data: {usage}\n\ndata: [DONE]\n\n", chunk(json!({}), Some(finish)))
}

pub fn text(said: impl ToString) -> Answer {
    stream(
        said.to_string().split_inclusive(' ').map(|word| chunk(json!({"content": word}), None)).chain([ending("stop")]),
    )
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Json)>) -> Answer {
    let call = |(i, (name, arguments)): (usize, (&str, Json))| {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        chunk(
            json!({"tool_calls": [{"index": i, "id": format!("id{i}"), "function": {"name": name, "arguments": arguments}}]}),
            None,
        )
    };
    stream(calls.into_iter().enumerate().map(call).chain([ending("tool_calls")]))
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

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: format!("{}\r\n{name}: {value}", self.head), ..self }
    }
}

#[derive(Default)]
struct Seen {
    asked: Vec<Asked>,
    /// A second handle on the socket of each request that is being answered.
    open: HashMap<usize, std::net::TcpStream>,
    waiting: usize,
    most_open: usize,
}

type Respond = Mutex<dyn FnMut(&Asked) -> Answer + Send>;

pub struct Model {
    pub url: String,
    seen: watch::Sender<Seen>,
}

impl Model {
    pub async fn start(respond: impl FnMut(&Asked) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model =
            Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), seen: watch::Sender::default() };
        let (seen, respond): (_, Arc<Respond>) = (model.seen.clone(), Arc::new(Mutex::new(respond)));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, seen.clone(), respond.clone()));
            }
        });
        model
    }

    /// Each agent's answers, turn by turn. After them it says "done", but a reviewer without any is refused.
    pub async fn playing(parts: impl IntoIterator<Item = (&'static str, Vec<Answer>)>) -> Self {
        let parts: HashMap<_, _> = parts.into_iter().collect();
        Self::start(move |asked| match parts.get(asked.agent()).and_then(|answers| answers.get(asked.turn() - 1)) {
            Some(answer) => answer.clone(),
            None if asked.agent() == "@review" => refusal(),
            None => text("done"),
        })
        .await
    }

    /// The tool results in an agent's last request.
    pub fn results_of(&self, agent: &str) -> Vec<String> {
        self.asked_by(agent).last().unwrap().tool_results().into_iter().map(str::to_owned).collect()
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.seen.borrow().asked.clone()
    }

    pub fn asked_by(&self, agent: &str) -> Vec<Asked> {
        self.asked().into_iter().filter(|asked| asked.agent() == agent).collect()
    }

    pub fn most_open(&self) -> usize {
        self.seen.borrow().most_open
    }

    /// Asks the kernel, so it does not depend on when the mock's own tasks notice.
    pub fn still_connected(&self) -> usize {
        let is_open = |socket: &&std::net::TcpStream| {
            socket.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        self.seen.borrow().open.values().filter(is_open).count()
    }

    /// Until exactly this many answers are stopped at a gate.
    pub async fn holding(&self, count: usize) {
        soon("streams held", self.seen.subscribe().wait_for(|seen| seen.waiting == count)).await.unwrap();
    }

    pub async fn until_asked(&self, wanted: impl Fn(&Asked) -> bool) -> Asked {
        let mut seen = self.seen.subscribe();
        let seen = soon("a request", seen.wait_for(|seen| seen.asked.iter().any(&wanted))).await.unwrap();
        seen.asked.iter().find(|asked| wanted(asked)).unwrap().clone()
    }
}

async fn serve(socket: TcpStream, seen: watch::Sender<Seen>, respond: Arc<Respond>) {
    socket.set_nodelay(true).unwrap();
    let raw = socket.into_std().unwrap();
    let mut socket = BufReader::new(TcpStream::from_std(raw.try_clone().unwrap()).unwrap());
    while let Some(request) = http::receive(&mut socket).await {
        let is_anthropic = request.headers.contains_key("anthropic-version");
        assert_eq!(request.target, if is_anthropic { "/v1/messages" } else { "/v1/chat/completions" });
        let asked =
            Asked { body: serde_json::from_slice(&request.body).unwrap(), headers: request.headers, answered: false };
        let answer = if asked.calls_pair_up() {
            respond.lock().unwrap()(&asked)
        } else {
            status(400, "calls and results do not pair up")
        };
        let mut index = 0;
        seen.send_modify(|seen| {
            index = seen.asked.len();
            seen.asked.push(asked);
            seen.open.insert(index, raw.try_clone().unwrap());
            seen.most_open = seen.most_open.max(seen.open.len());
        });
        if write(&mut socket, answer, &seen, index).await.is_none() {
            return seen.send_modify(|seen| drop(seen.open.remove(&index)));
        }
    }
}

async fn write(
    socket: &mut BufReader<TcpStream>,
    answer: Answer,
    seen: &watch::Sender<Seen>,
    index: usize,
) -> Option<()> {
    socket
        .write_all(format!("HTTP/1.1 {}\r\ntransfer-encoding: chunked\r\n\r\n", answer.head).as_bytes())
        .await
        .ok()?;
    let last = answer.pieces.len() - 1;
    for (i, piece) in answer.pieces.into_iter().enumerate() {
        match piece {
            Piece::Bytes(bytes) => {
                if i == last {
                    // Before the client can act on it.
                    seen.send_modify(|seen| {
                        (seen.asked[index].answered, _) = (answer.head.starts_with("200"), seen.open.remove(&index))
                    });
                }
                let end = if i == last { "0\r\n\r\n" } else { "" };
                socket.write_all(format!("{:x}\r\n{bytes}\r\n{end}", bytes.len()).as_bytes()).await.ok()?;
            }
            Piece::Wait(gate) => {
                seen.send_modify(|seen| seen.waiting += 1);
                let mut gate_state = gate.0.subscribe();
                let opened = tokio::select! {
                    _ = gate_state.wait_for(|open| *open) => Some(()),
                    _ = socket.read_u8() => None,
                };
                seen.send_modify(|seen| seen.waiting -= 1);
                opened?;
            }
        }
    }
    Some(())
}
