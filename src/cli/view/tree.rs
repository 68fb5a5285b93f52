//! What a client knows of a subtree from its stream.

use std::collections::HashMap;
use std::time::SystemTime;

use indexmap::IndexMap;

use crate::proto::{CommandOutput, Delta, Event, Forked, Kind, StepEnded, ThreadResult, ThreadState, Usage};
use crate::util::text::clip;

const LATEST_BYTES: usize = 400;

pub struct Node {
    pub id: String,
    pub kind: String,
    pub goal: String,
    pub started: Option<SystemTime>,
    pub ended: Option<SystemTime>,
    pub result: Option<ThreadResult>,
    pub steps: Vec<StepEnded>,
    /// Tokens used so far by this thread and all below it.
    pub tokens: u64,
    /// The end of the text that its model is writing, or what else it is doing.
    pub latest: String,
    verifying: bool,
    open_calls: u32,
    live_children: u32,
}

/// Threads by path, in the order that they were spawned.
#[derive(Default)]
pub struct Tree {
    pub nodes: IndexMap<String, Node>,
    pub run_id: String,
    pub began: Option<SystemTime>,
    /// The calls that a model has answered, and those that had a recorded answer.
    pub answered_calls: usize,
    pub reused_calls: usize,
    /// In a fork: what its source had used by then, which the totals include.
    pub copied_usage: Usage,
    /// In a fork: the last event that it has from its source.
    source_seq: u64,
    /// The user has been told that no model is set, so what only follows from that is not shown.
    pub has_no_model: bool,
}

impl Node {
    pub fn state(&self) -> &'static str {
        let state = match self {
            Self { started: None, .. } => ThreadState::Queued,
            Self { verifying: true, .. } => ThreadState::Verifying,
            Self { open_calls: 0, live_children: 1.., .. } => ThreadState::Waiting,
            _ => ThreadState::Running,
        };
        state_word(state, self.result.as_ref())
    }

    pub fn seconds(&self) -> Option<f64> {
        Some(self.ended.unwrap_or_else(SystemTime::now).duration_since(self.started?).unwrap_or_default().as_secs_f64())
    }
}

pub fn state_word(state: ThreadState, result: Option<&ThreadResult>) -> &'static str {
    match (state, result) {
        (_, Some(result)) => result.outcome().word(),
        (ThreadState::Queued, _) => "queued",
        (ThreadState::Waiting, _) => "waiting",
        (ThreadState::Verifying, _) => "verifying",
        _ => "running",
    }
}

fn parent_of(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(parent, _)| parent)
}

impl Tree {
    /// The thread that the stream was asked for. It is the root unless a subtree is watched.
    pub fn top(&self) -> Option<&Node> {
        self.nodes.first().map(|(_, top)| top)
    }

    pub fn top_id(&self) -> Option<String> {
        self.top().map(|top| top.id.clone())
    }

    /// `None` until the top thread has ended.
    pub fn top_result(&self) -> Option<&ThreadResult> {
        self.top()?.result.as_ref()
    }

    /// Whether `event` is a fork's copy of one of its source's. Such an approval or question does not wait.
    pub fn is_copied(&self, event: &Event) -> bool {
        event.seq <= self.source_seq
    }

    /// Moves the times so far to just before the fork, so that the pause is in no thread's duration.
    fn skip_pause(&mut self, forked: &Forked, now: SystemTime) {
        let source_time = forked.source_time.and_then(|time| SystemTime::try_from(time).ok());
        let pause = source_time.and_then(|then| now.duration_since(then).ok()).unwrap_or_default();
        let times = self.nodes.values_mut().flat_map(|node| [&mut node.started, &mut node.ended]);
        times.chain([&mut self.began]).flatten().for_each(|time| *time += pause);
    }

    pub fn apply(&mut self, event: &Event) {
        let Some(kind) = &event.kind else { return };
        let path = event.path.as_str();
        if let Kind::Forked(forked) = kind {
            self.skip_pause(forked, event.at());
            self.copied_usage = forked.usage.unwrap_or_default();
        }
        if let Kind::Spawned(spawned) = kind {
            self.source_seq = self.source_seq.max(spawned.source_seq);
            self.run_id.clone_from(&event.run_id);
            self.began.get_or_insert(event.at());
            let node = Node {
                id: event.thread_id.clone(),
                kind: spawned.kind.clone(),
                goal: spawned.assignment.as_ref().map(|given| clip(&given.goal, 500)).unwrap_or_default(),
                started: None,
                ended: None,
                result: None,
                steps: Vec::new(),
                tokens: 0,
                latest: String::new(),
                verifying: false,
                open_calls: 0,
                live_children: 0,
            };
            self.nodes.insert(path.to_owned(), node);
        }
        let Some(node) = self.nodes.get_mut(path) else { return };
        match kind {
            Kind::Started(_) => node.started = Some(event.at()),
            Kind::LlmCall(call) => {
                node.open_calls += 1;
                node.latest = format!("asking {}{}", call.model, if call.compaction { " for a summary" } else { "" });
            }
            Kind::LlmResult(_) => {
                node.open_calls = node.open_calls.saturating_sub(1);
                node.latest.clear();
            }
            Kind::ToolCall(call) => node.latest = format!("calling {}", super::calls::brief(call)),
            Kind::ApprovalRequested(asked) => {
                node.latest = format!("{} needs approval: tenter show {}", asked.tool, event.run_id)
            }
            Kind::QuestionAsked(_) => node.latest = format!("has a question: tenter show {}", event.run_id),
            Kind::Verifying(_) | Kind::Verified(_) => node.verifying = matches!(kind, Kind::Verifying(_)),
            Kind::ChangeSettled(settled) => {
                let author = self.nodes.values_mut().find(|author| author.id == settled.thread_id);
                if let Some(change) = author.and_then(|author| author.result.as_mut()?.change.as_mut()) {
                    change.state = settled.state;
                }
            }
            Kind::StepStarted(step) => node.latest = format!("step {}", step.id),
            Kind::StepEnded(step) => node.steps.push(StepEnded::clone(step)),
            Kind::Ended(ended) => {
                node.ended = Some(event.at());
                node.result = ended.result.as_deref().cloned();
            }
            _ => {}
        }
        match (kind, parent_of(path).and_then(|parent| self.nodes.get_mut(parent))) {
            (Kind::Spawned(_), Some(parent)) => parent.live_children += 1,
            (Kind::Ended(_), Some(parent)) => parent.live_children -= 1,
            (Kind::LlmResult(result), _) => {
                self.answered_calls += usize::from(result.error.is_none() && !result.reused);
                self.reused_calls += usize::from(result.reused);
                for path in std::iter::successors(Some(path), |path| parent_of(path)) {
                    if let Some(node) = self.nodes.get_mut(path) {
                        node.tokens += result.input_tokens + result.output_tokens;
                    }
                }
            }
            _ => {}
        }
    }

    pub fn add_text(&mut self, delta: &Delta) {
        self.add_latest(&delta.path, delta.offset, &delta.text);
    }

    pub fn add_output(&mut self, output: &CommandOutput) {
        self.add_latest(&output.path, output.offset, &String::from_utf8_lossy(&output.data));
    }

    fn add_latest(&mut self, path: &str, offset: u64, text: &str) {
        let Some(Node { latest, .. }) = self.nodes.get_mut(path) else { return };
        if offset == 0 {
            latest.clear();
        }
        latest.push_str(text);
        latest.drain(..latest.floor_char_boundary(latest.len().saturating_sub(LATEST_BYTES)));
    }
}

/// Puts `paths` in tree order, with the first as the top. Each row is an index into `paths`, and the thread's name
/// prefixed with the branch lines to draw.
pub fn outline(paths: &[&str]) -> Vec<(usize, String)> {
    let mut children: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, path) in paths.iter().enumerate().skip(1) {
        children.entry(parent_of(path).unwrap_or_default()).or_default().push(index);
    }
    let mut rows = Vec::new();
    let mut pending: Vec<_> = paths.first().map(|_| (0, String::new(), String::new())).into_iter().collect();
    while let Some((index, branch, indent)) = pending.pop() {
        rows.push((index, format!("{branch}{}", paths[index].rsplit('/').next().unwrap_or_default())));
        for (from_last, child) in children.get(paths[index]).into_iter().flatten().rev().enumerate() {
            let (branch, below) = if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            pending.push((*child, format!("{indent}{branch}"), format!("{indent}{below}")));
        }
    }
    rows
}
