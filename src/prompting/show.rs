//! What a thread's model is shown of its assignment. Everything is whole up to a stated limit, and a cut is marked.

use std::fmt::Write;

use serde::Deserialize;
use serde_json::Value as Json;

use super::grounding::Sources;
use crate::context::{Context, HISTORY_KEY};
use crate::data::{Data, render_stored};
use crate::failure::Failure;
use crate::model::{Message, Role};
use crate::proto::Reference;
use crate::util::text::{first_bytes, last_bytes};

/// Results that are shown together may total this many times `limits.child_result_bytes`.
const RESULTS_AT_FULL_SIZE: usize = 4;
/// The same for inputs and `limits.input_shown_bytes`.
const INPUTS_AT_FULL_SIZE: usize = 16;
const HISTORY_AS_INPUT_BYTES: usize = 8 << 10;

/// `text` if it fits. Otherwise its start and a notice that names `key`; the cut is also noted in the thread's result.
pub fn bounded(cx: &Context, key: &str, mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        let whole = text.len();
        let shown = first_bytes(&text, max_bytes).len();
        cx.note(format!("the model saw only the first {shown} of the {whole} bytes of `{key}`"));
        text.truncate(shown);
        text.shrink_to_fit();
        let _ = write!(text, "\n[cut: {} more bytes are stored under the key `{key}`]", whole - shown);
    }
    text
}

/// How many bytes each of `count` results that are shown together may take.
pub fn share_of_results(cx: &Context, count: usize) -> usize {
    share_of(cx.shown_limits().child_result_bytes as usize, RESULTS_AT_FULL_SIZE, count)
}

/// Up to `at_full_size` items get `each_bytes` each. More than that divide the same total among them.
fn share_of(each_bytes: usize, at_full_size: usize, count: usize) -> usize {
    each_bytes.min(each_bytes.saturating_mul(at_full_size) / count.max(1))
}

pub async fn memory_section(cx: &Context) -> Result<String, Failure> {
    cx.memory().await.map(with_memory_heading)
}

pub fn with_memory_heading(memory: String) -> String {
    if memory.is_empty() { memory } else { format!("\n\nEarlier in this session:\n{memory}") }
}

/// The opening of a conversation about the thread's assignment.
pub struct OpeningMessages {
    /// The caller's conversation so far, for a root.
    pub history: Vec<Message>,
    /// The goal, and each input under its key.
    pub text: String,
    /// The inputs that are images or PDFs, in the order in which `text` names them.
    pub media: Vec<Reference>,
    /// Set if the answer must be grounded: the numbers in the history, goal and inputs, before any cut.
    pub sources: Option<Sources>,
}

impl OpeningMessages {
    /// The goal and any history. This is all that a model needs if it only plans, or merges results.
    pub async fn without_inputs(cx: &Context, grounded: bool) -> Result<Self, Failure> {
        Self::with_inputs(cx, Vec::new(), cx.blackboard().has_history(), grounded).await
    }

    pub async fn with_inputs(
        cx: &Context,
        mut keys: Vec<String>,
        shows_history: bool,
        grounded: bool,
    ) -> Result<Self, Failure> {
        keys.retain(|key| key != HISTORY_KEY || !cx.blackboard().has_history());
        keys.extend(shows_history.then(|| HISTORY_KEY.to_owned()));
        let mut opening = Self {
            history: Vec::new(),
            text: cx.goal().to_owned(),
            media: Vec::new(),
            sources: grounded.then(Sources::default),
        };
        let assignment = cx.assignment();
        opening.text.extend(assignment.criteria.iter().map(|criterion| format!("\nIt must hold that: {criterion}")));
        let checks = assignment.checks.iter().map(|check| &check.command);
        opening.text.extend(checks.map(|command| format!("\nThe host will run this, and it must exit 0: {command}")));
        if assignment.roots().len() > 1 {
            let _ = write!(opening.text, "\nThe workspace has these folders: {}", assignment.roots().join(", "));
        }
        if let Some(sources) = &mut opening.sources {
            sources.add_text(&opening.text);
        }
        let share = share_of(cx.shown_limits().input_shown_bytes as usize, INPUTS_AT_FULL_SIZE, keys.len());
        for (key, value) in cx.blackboard().look_up(keys).await? {
            if let Some(file) = value.as_media_reference() {
                let name = file.describe();
                let _ = write!(opening.text, "\n\n[{key}]\n[{name} is attached]");
                opening.media.push(file.clone());
                continue;
            }
            let is_history = key == HISTORY_KEY && cx.blackboard().has_history();
            // An input's name lasts only as long as its run, and a conversation's transcript lasts longer.
            let lasting = value.as_reference().filter(|_| cx.conversation().is_in_conversation());
            let stored_under = lasting.map_or(&key, |large| &large.key).clone();
            let whole = if is_history || opening.sources.is_some() {
                let data = cx.blackboard().data_of(value).await?;
                if let Some(sources) = &mut opening.sources {
                    sources.add_text(&key);
                    sources.add(&data);
                }
                if is_history && let Some(history) = as_conversation(&data) {
                    opening.add_history(cx, history, &data, share);
                    continue;
                }
                data.render()
            } else {
                render_stored(cx.resolve(value).await?, cx.blackboard().value_bytes()).await?
            };
            let _ = write!(opening.text, "\n\n[{key}]\n{}", bounded(cx, &stored_under, whole, share));
        }
        Ok(opening)
    }

    /// A root goes on with the conversation. A child is shown a short one as an input, like any other. A long one it gets
    /// as messages too, since those can be compacted and an input cannot. It gets the newest that fit in `max_bytes`.
    fn add_history(&mut self, cx: &Context, mut history: Vec<Message>, stored: &Data, max_bytes: usize) {
        if !cx.is_root() {
            let whole = stored.as_json().map(Json::to_string).unwrap_or_default();
            if whole.len() <= HISTORY_AS_INPUT_BYTES.min(max_bytes) {
                let _ = write!(self.text, "\n\n[{HISTORY_KEY}]\n{whole}");
                return;
            }
            let _ = write!(
                self.text,
                "\n\n[{HISTORY_KEY}]\nThe messages above are the conversation that led to this task."
            );
            if keep_newest(&mut history, max_bytes) {
                cx.note(format!(
                    "the model saw only the newest {max_bytes} of the {} bytes of `{HISTORY_KEY}`",
                    whole.len()
                ));
                let _ = write!(self.text, "\n[cut: its start is stored under the key `{HISTORY_KEY}`]");
            }
        }
        self.history = history;
    }
}

/// Keeps the last `max_bytes` of the text, which may begin inside a message. Returns whether anything was left out.
fn keep_newest(history: &mut Vec<Message>, max_bytes: usize) -> bool {
    let mut room = max_bytes;
    for at in (0..history.len()).rev() {
        let text = &history[at].text;
        if text.len() > room {
            *history[at].text_mut() = last_bytes(text, room).to_owned();
            let first_kept = if history[at].text.trim().is_empty() { at + 1 } else { at };
            history.drain(..first_kept);
            return true;
        }
        room -= text.len();
    }
    false
}

fn as_conversation(history: &Data) -> Option<Vec<Message>> {
    #[derive(Deserialize)]
    struct HistoryEntry {
        role: String,
        text: String,
    }
    let message = |HistoryEntry { role, text }| {
        Message::new(if role == "assistant" { Role::Assistant } else { Role::User }, text)
    };
    Some(Vec::<HistoryEntry>::deserialize(history.as_json()?).ok()?.into_iter().map(message).collect())
}
