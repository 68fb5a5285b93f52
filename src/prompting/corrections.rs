//! Shows a model what was wrong with its answer. A correction stays in the transcript, since later reasoning is signed
//! over it.

use crate::context::LoggedReply;
use crate::failure::{Category, Failure};
use crate::model::{BAD_TOOL_CALL, Format, Role, TRUNCATED};
use crate::transcript::Transcript;
use crate::util::text::{counted, first_chars};

const REJECTED_CHARS_SHOWN: usize = 4000;

pub struct Corrections {
    /// Tries at one valid answer, the first included.
    max: u32,
    /// The feedback on each answer that was rejected since the last progress.
    pub feedback: Vec<String>,
    /// The format to ask for once the model has ignored JSON mode.
    pub stricter: Option<Format>,
    temperature: Option<f64>,
}

impl Corrections {
    pub fn new(max: u32, temperature: Option<f64>) -> Self {
        Self { max, feedback: Vec::new(), stricter: None, temperature }
    }

    pub fn has_attempts_left(&self) -> bool {
        self.feedback.len() + 1 < self.max as usize
    }

    /// Appends the rejected reply, if any arrived, and what is wrong with it. Fails when the attempts have run out.
    pub fn add(
        &mut self,
        transcript: &mut Transcript,
        reply: Option<LoggedReply>,
        wrong: Failure,
    ) -> Result<(), Failure> {
        if !self.has_attempts_left() {
            let cause = wrong.details().first().map_or(wrong.message(), |first| &first.msg);
            let message =
                format!("the model gave no valid answer in {}: {cause}", counted(self.max as usize, "attempt"));
            return Err(Failure::new(Category::LlmOutput, wrong.code(), message).with(wrong.details().to_vec()));
        }
        if let Some(stricter) = self.stricter.take_if(|_| ["no_json", TRUNCATED].contains(&wrong.code())) {
            transcript.set_format(stricter, true);
        }
        append_rejected(transcript, reply);
        let request = match (wrong.code(), &transcript.request().format) {
            (BAD_TOOL_CALL, _) => "Make the call again, as a tool call and not as text.",
            (_, Format::Text) => "Fix only these problems, and send the whole answer.",
            _ => "Fix only these problems, and send the whole answer, as JSON.",
        };
        let feedback = wrong.feedback();
        transcript.append(Role::User, format!("That answer was rejected:\n{feedback}\n{request}"));
        self.feedback.push(feedback);
        // A slightly higher temperature, so that it does not just say the same again.
        let raised = |now: f64| (((now.max(0.1) + 0.1).min(0.5) * 100.0).round() / 100.0).max(now);
        transcript.set_temperature(transcript.request().temperature.map(raised));
        Ok(())
    }

    /// After progress, a later turn starts with all its attempts and the original temperature.
    pub fn reset(&mut self, transcript: &mut Transcript) {
        if !self.feedback.is_empty() {
            self.feedback.clear();
            transcript.set_temperature(self.temperature);
        }
    }
}

/// A reply goes back as it came, with its reasoning, unless it is empty or long, or has calls that get no results.
fn append_rejected(transcript: &mut Transcript, reply: Option<LoggedReply>) {
    let message = reply.as_ref().map(|reply| &reply.message);
    let said = message.map_or("", |message| message.tool_calls.first().map_or(&message.text, |call| &call.arguments));
    let shown = first_chars(said, REJECTED_CHARS_SHOWN);
    if said.trim().is_empty() {
        // Servers refuse an empty assistant message.
        transcript.append(Role::Assistant, "(no usable answer)");
    } else if shown.len() < said.len() || message.is_some_and(|message| !message.tool_calls.is_empty()) {
        transcript.append(Role::Assistant, shown);
    } else if let Some(reply) = reply {
        transcript.append_logged(reply.seq, reply.message);
    }
}
