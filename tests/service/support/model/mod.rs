//! A mock of all four model APIs, which it tells apart by the path. It refuses what the vendors refuse, and a test in
//! which it had to fails.
//!
//! `TENTER_TEST_API` makes Tenter speak another API than Chat Completions in every test. With `TENTER_TEST_WIRE`, the
//! exchanges are written to that folder, for `tests/vendors` to judge by the types of the vendors' SDKs.

mod answers;
mod anthropic;
mod asked;
mod chat;
mod gemini;
mod responses;
mod rules;

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use self::answers::Piece;
pub use self::answers::*;
pub use self::asked::Asked;
pub use self::gemini::STAND_IN;
use self::rules::{Api, Reply};
use super::{http, soon};

pub const APIS: [&str; 4] = ["openai", "responses", "anthropic", "gemini"];

/// The API that Tenter speaks in a test that names none.
pub fn usual_api() -> String {
    std::env::var("TENTER_TEST_API").unwrap_or_else(|_| "openai".into())
}

#[derive(Default)]
struct Seen {
    asked: Vec<Asked>,
    /// A second handle on the socket of each request that is being answered.
    open: HashMap<usize, std::net::TcpStream>,
    waiting: usize,
    most_open: usize,
    /// In tokens.
    window: Option<usize>,
    overflows: usize,
    probes: usize,
    is_lenient: bool,
    broken_rules: Vec<String>,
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

    /// Answers in this order, and with the last one from then on.
    pub async fn answering(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers: Vec<Answer> = answers.into_iter().collect();
        let mut turn = 0;
        Self::start(move |_| {
            turn += 1;
            answers[answers.len().min(turn) - 1].clone()
        })
        .await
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

    /// Refuses a prompt of more tokens, and reports real counts.
    pub fn with_window(self, tokens: usize) -> Self {
        self.seen.send_modify(|seen| seen.window = Some(tokens));
        self
    }

    /// Checks nothing, for a test whose own bytes hold signatures that the mock did not make.
    pub fn lenient(self) -> Self {
        self.seen.send_modify(|seen| seen.is_lenient = true);
        self
    }

    /// How many prompts it has refused as too long.
    pub fn overflows(&self) -> usize {
        self.seen.borrow().overflows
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

    /// Until it has had this many requests that only ask whether it is there.
    pub async fn until_probed(&self, count: usize) {
        soon("probes", self.seen.subscribe().wait_for(|seen| seen.probes >= count)).await.unwrap();
    }

    pub async fn until_asked(&self, wanted: impl Fn(&Asked) -> bool) -> Asked {
        let mut seen = self.seen.subscribe();
        let seen = soon("a request", seen.wait_for(|seen| seen.asked.iter().any(&wanted))).await.unwrap();
        seen.asked.iter().find(|asked| wanted(asked)).unwrap().clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.seen.borrow().broken_rules, [""; 0], "the vendor would have refused these");
        }
    }
}

fn api_at(target: &str) -> (&'static str, &'static dyn Api) {
    match target.split('?').next().unwrap() {
        path if path.ends_with("/chat/completions") => ("openai", &chat::Chat),
        path if path.ends_with("/responses") => ("responses", &responses::Responses),
        path if path.ends_with("/v1/messages") || path.ends_with(":streamRawPredict") => {
            ("anthropic", &anthropic::Messages)
        }
        path if path.ends_with(":streamGenerateContent") => ("gemini", &gemini::Gemini),
        _ => panic!("no API has the path {target}"),
    }
}

/// Returns the request, and the answer as bytes.
fn answer_to(request: http::Received, seen: &watch::Sender<Seen>, respond: &Respond) -> (Asked, Answer) {
    let (name, api) = api_at(&request.target);
    let raw: Json = serde_json::from_slice(&request.body).unwrap();
    let mut asked = Asked { body: Json::Null, raw, target: request.target, headers: request.headers, answered: false };
    match api.read(&asked).and_then(|body| rules::check_conversation(&body).map(|()| body)) {
        Ok(body) => asked.body = body,
        Err(_) if seen.borrow().is_lenient => asked.body = asked.raw.clone(),
        Err(rule) => {
            seen.send_modify(|seen| seen.broken_rules.push(format!("{name}: {rule}")));
            asked.body = json!({"messages": [{"role": "system", "content": "refused"}]});
            return (asked, status(400, json!({"error": {"message": "the request breaks a rule"}})));
        }
    }
    let window = seen.borrow().window;
    let input_tokens = window.map_or(10, |_| rules::tokens_in(&asked.raw));
    if let Some(window) = window.filter(|window| input_tokens > *window) {
        seen.send_modify(|seen| seen.overflows += 1);
        return (asked, status(400, api.overflow(input_tokens, window)));
    }

    let mut answer = respond.lock().unwrap()(&asked);
    let step_in = |piece: &Piece| if let Piece::Step(step) = piece { Some(step.clone()) } else { None };
    let steps: Vec<Step> = answer.pieces.iter().filter_map(step_in).collect();
    let written = api.write(&Reply { to: &asked, steps: &steps, thought: answer.thought.as_deref(), input_tokens });
    if !seen.borrow().is_lenient {
        // An answer that a test breaks on purpose says nothing about the mock.
        let is_broken =
            |step: &Step| matches!(step, Step::Call { arguments, .. } if arguments.parse::<Json>().is_err());
        let is_whole = matches!(steps.last(), Some(Step::End(_))) && !steps.iter().any(is_broken);
        record(name, &asked, is_whole.then(|| written.concat()));
    }
    for (piece, bytes) in answer.pieces.iter_mut().filter(|piece| matches!(piece, Piece::Step(_))).zip(written) {
        *piece = Piece::Bytes(bytes);
    }
    (asked, answer)
}

fn record(api: &str, asked: &Asked, response: Option<String>) {
    static FILE: Mutex<()> = Mutex::new(());
    let Some(folder) = std::env::var_os("TENTER_TEST_WIRE") else { return };
    let line = format!("{}\n", json!({"api": api, "target": asked.target, "request": asked.raw, "response": response}));
    // Longer ones only have more of the same.
    if line.len() < 24_000 {
        let _one_writer = FILE.lock().unwrap();
        let path = std::path::Path::new(&folder).join(format!("{}.jsonl", std::process::id()));
        std::fs::File::options().create(true).append(true).open(path).unwrap().write_all(line.as_bytes()).unwrap();
    }
}

async fn serve(socket: TcpStream, seen: watch::Sender<Seen>, respond: Arc<Respond>) {
    socket.set_nodelay(true).unwrap();
    let raw = socket.into_std().unwrap();
    let mut socket = BufReader::new(TcpStream::from_std(raw.try_clone().unwrap()).unwrap());
    while let Some(request) = http::receive(&mut socket).await {
        if request.body.is_empty() {
            seen.send_modify(|seen| seen.probes += 1);
            let _ = socket.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").await;
            continue;
        }
        let (asked, answer) = answer_to(request, &seen, &respond);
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
    if let Some(gate) = &answer.before_headers {
        gate.0.subscribe().wait_for(|open| *open).await.ok()?;
    }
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
            Piece::Step(_) => unreachable!("steps have been written"),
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
