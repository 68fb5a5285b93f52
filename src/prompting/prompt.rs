//! A conversation with a model, and one call in it.

use std::sync::Arc;

use futures::FutureExt;

use super::corrections::Corrections;
use super::model_choice::ModelChoice;
use super::shrink::what_is_left;
use super::window::Window;
use crate::context::{Context, LoggedReply};
use crate::failure::{Failure, detail};
use crate::model::{BAD_TOOL_CALL, CONTEXT_OVERFLOW, Format, Message, Role, TRUNCATED, ToolSpec, asks_for_less};
use crate::proto::{Reference, RequestSize, Turns};
use crate::run::{ModelCallTerms, keys};
use crate::transcript::{PastTurns, Transcript};

/// How often one request is made shorter. Each time at least halves it.
const MAX_SHRINKS: usize = 8;

pub struct Prompt {
    pub transcript: Transcript,
    pub(super) corrections: Corrections,
    window: Window,
    /// The terms of the next model call.
    pub terms: ModelCallTerms,
    /// The steers that its model has read.
    pub steers: Vec<String>,
}

/// What came of a model call that did not fail.
pub enum ModelTurn {
    Replied(LoggedReply),
    /// The answer was cut off, or held a tool call that could not be read. The model can be asked again.
    Slipped(Failure),
}

impl Prompt {
    /// `history` goes between the instructions and the question.
    pub fn new(
        choice: &ModelChoice,
        system: impl Into<String>,
        history: Vec<Message>,
        user: impl Into<String>,
    ) -> Self {
        Self::begin(choice, system).after(history).asking(user)
    }

    /// With the instructions alone.
    pub fn begin(choice: &ModelChoice, system: impl Into<String>) -> Self {
        let mut transcript = Transcript::new(choice.request());
        transcript.append(Role::System, system);
        Self {
            transcript,
            corrections: Corrections::new(choice.attempts, choice.temperature),
            window: Window::default(),
            terms: ModelCallTerms { is_opening: true, ..ModelCallTerms::default() },
            steers: Vec::new(),
        }
    }

    pub fn after(mut self, history: Vec<Message>) -> Self {
        for message in history {
            self.transcript.append(message.role, message.text);
        }
        self
    }

    pub fn asking(mut self, question: impl Into<String>) -> Self {
        self.transcript.append(Role::User, question);
        self.transcript.keep_last();
        self
    }

    /// Replaces all but the instructions by `past`, which is what the log has for `turns`.
    pub fn go_on_from(&mut self, turns: Turns, past: PastTurns) {
        self.transcript.clear_turns();
        self.transcript.append_turns(turns, past.messages);
        if let Some(RequestSize { estimated_tokens, counted_tokens }) = past.last_request {
            self.window.calibrate_by_tokens(estimated_tokens, counted_tokens);
        }
    }

    /// Has compaction keep the message that holds `goal`, among turns that were read from the log.
    pub fn keep_goal(&mut self, goal: &str) {
        let holds_it = |message: &Message| message.role == Role::User && message.text.starts_with(goal);
        if let Some(at) = self.transcript.messages().iter().rposition(holds_it) {
            self.transcript.keep(at);
        }
    }

    /// Adds images and PDFs to the question.
    pub fn showing(mut self, media: Vec<Reference>) -> Self {
        for file in media {
            self.transcript.attach(file);
        }
        self
    }

    pub fn answering_in(mut self, format: Format) -> Self {
        self.transcript.set_format(format, false);
        self
    }

    /// Asks for a JSON object. Some servers ignore JSON mode and answer in prose, even endlessly, but do enforce a
    /// schema. After such an answer `schema` is sent instead. It is not sent at first because other servers refuse any
    /// schema.
    pub fn for_json(mut self, choice: &ModelChoice, schema: Option<Arc<serde_json::Value>>) -> Self {
        if choice.json_mode {
            self.transcript.set_format(Format::Json, true);
            self.corrections.stricter = schema.map(Format::Schema);
        }
        self
    }

    pub fn offering(mut self, tools: Arc<[ToolSpec]>) -> Self {
        self.transcript.set_tools(tools);
        self
    }

    /// One turn. A request that nearly fills the model's window is made shorter first, and again if the server finds it
    /// too long or does not take a tool's image.
    pub async fn next_turn(&mut self, cx: &Context, key: &str) -> Result<ModelTurn, Failure> {
        self.terms.context_window = self.window.fit(cx, &mut self.transcript, key).await?;
        self.terms.can_shrink = self.transcript.messages().iter().any(|message| message.role == Role::Assistant);
        match self.call(cx, key).await {
            Err(failure) if asks_for_less(&failure) => self.call_shorter(cx, key, failure).boxed().await,
            other => other,
        }
    }

    async fn call_shorter(&mut self, cx: &Context, key: &str, mut failure: Failure) -> Result<ModelTurn, Failure> {
        let mut key = key.to_owned();
        for _ in 0..MAX_SHRINKS {
            key = keys::shrunk(&key);
            let before = self.transcript.hash().messages;
            self.window.note_refusal(cx, &mut self.transcript, &failure);
            self.terms.context_window = self.window.fit(cx, &mut self.transcript, &key).await?;
            let has_shrunk = self.transcript.hash().messages != before;
            // With nothing left to take out, one more call lets the fallbacks try.
            let may_hand_over = self.terms.can_shrink && cx.models().has_fallback(&self.transcript.request().model);
            if !cx.takes_step(&key, has_shrunk || may_hand_over) {
                break;
            }
            self.terms.can_shrink = has_shrunk;
            match self.call(cx, &key).await {
                Err(again) if asks_for_less(&again) => failure = again,
                other => return other,
            }
        }
        if failure.code() == CONTEXT_OVERFLOW {
            cx.note(what_is_left(&self.transcript));
        }
        Err(failure)
    }

    async fn call(&mut self, cx: &Context, key: &str) -> Result<ModelTurn, Failure> {
        let asked = self.transcript.messages().len();
        let reply = cx.models().ask(key, &mut self.transcript, self.terms).await;
        self.steers.extend(self.transcript.messages()[asked..].iter().map(|steer| steer.text.clone()));
        // Steers enter the transcript only if the call is answered, so after a failure the next call is still the
        // opening one.
        self.terms.is_opening &= reply.is_err();
        match reply {
            Ok(reply) => {
                self.window.calibrate(self.transcript.request().size(), reply.prompt_tokens);
                Ok(ModelTurn::Replied(reply))
            }
            Err(cut) if cut.code() == TRUNCATED => {
                let shorter = detail("", cut.code(), cut.message()).hinting("answer more briefly");
                Ok(ModelTurn::Slipped(cut.with([shorter])))
            }
            Err(unreadable) if unreadable.code() == BAD_TOOL_CALL => Ok(ModelTurn::Slipped(unreadable)),
            Err(failure) => Err(failure),
        }
    }

    pub fn can_correct(&self) -> bool {
        self.corrections.has_attempts_left()
    }

    /// Tells the model what is wrong with `reply`. Fails when the attempts have run out.
    pub fn correct(&mut self, reply: Option<LoggedReply>, wrong: Failure) -> Result<(), Failure> {
        self.corrections.add(&mut self.transcript, reply, wrong)
    }

    pub fn reset_corrections(&mut self) {
        self.corrections.reset(&mut self.transcript);
    }
}
