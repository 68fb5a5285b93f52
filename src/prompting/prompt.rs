//! Asks until the answer is valid, showing the model what was wrong with its last one.

use std::sync::Arc;

use crate::context::{Context, LoggedReply};
use crate::fabric::ModelRole;
use crate::failure::{Category, Failure, detail};
use crate::model::{Format, Message, ModelRequest, Role, ToolSpec};
use crate::run::{ModelCallTerms, keys};
use crate::transcript::Transcript;
use crate::util::text::{counted, first_chars};

const REJECTED_CHARS_SHOWN: usize = 4000;

/// Which model a thread asks, and how.
#[derive(Clone, Debug)]
pub struct ModelChoice {
    pub model: String,
    pub temperature: Option<f64>,
    pub reasoning: Option<String>,
    pub max_output_tokens: Option<u64>,
    pub attempts: u32,
    pub json_mode: bool,
}

impl ModelChoice {
    pub fn of(cx: &Context, role: ModelRole) -> Self {
        let llm = &cx.definition().llm;
        let profile = cx.profile();
        // Repair is the same task for every agent, so it ignores the profile's model, temperature and reasoning.
        let own = Some(profile).filter(|_| role != ModelRole::Repair);
        Self {
            model: own.and_then(|own| own.model.as_deref()).unwrap_or(llm.model_for(role)).to_owned(),
            // Reasoning models refuse a temperature, so with `reasoning` only the profile's own temperature is sent.
            temperature: own
                .and_then(|own| own.temperature)
                .or(llm.temperature.filter(|_| own.is_none_or(|own| own.reasoning.is_none()))),
            reasoning: own.and_then(|own| own.reasoning.clone()),
            max_output_tokens: llm.max_output_tokens,
            attempts: profile.max_retries.unwrap_or(llm.max_correction_attempts),
            json_mode: llm.json_mode,
        }
    }

    /// A request with these settings and no messages yet.
    pub fn request(&self) -> ModelRequest {
        let Self { model, temperature, reasoning, max_output_tokens, .. } = self.clone();
        ModelRequest { model, temperature, reasoning, max_output_tokens, ..ModelRequest::default() }
    }
}

/// One question to a model.
pub struct Prompt {
    pub transcript: Transcript,
    corrections: Corrections,
    /// The terms of the next model call.
    pub terms: ModelCallTerms,
    /// The steers that its model has read.
    pub steers: Vec<String>,
}

/// What came of a model call that did not fail.
pub enum ModelTurn {
    Replied(LoggedReply),
    /// The answer was cut off at the output limit, so the model can be asked for a shorter one.
    CutOff(Failure),
}

pub struct Answered<T> {
    pub value: T,
    /// The feedback on each earlier answer that was rejected.
    pub rejected: Vec<String>,
}

impl Prompt {
    /// `history` goes between the instructions and the question.
    pub fn new(
        choice: &ModelChoice,
        system: impl Into<String>,
        history: Vec<Message>,
        user: impl Into<String>,
    ) -> Self {
        let mut transcript = Transcript::new(choice.request());
        transcript.append(Role::System, system);
        for message in history {
            transcript.append(message.role, message.text);
        }
        transcript.append(Role::User, user);
        Self {
            transcript,
            corrections: Corrections {
                max: choice.attempts,
                feedback: Vec::new(),
                shown_at: None,
                stricter: None,
                temperature: choice.temperature,
            },
            terms: ModelCallTerms { is_opening: true, ..ModelCallTerms::default() },
            steers: Vec::new(),
        }
    }

    pub fn answering_in(mut self, format: Format) -> Self {
        self.transcript.set_format(format);
        self
    }

    /// Asks for a JSON object. Some servers ignore JSON mode and answer in prose, even endlessly, but do enforce a
    /// schema. After such an answer `schema` is sent instead. It is not sent at first because other servers refuse any
    /// schema.
    pub fn for_json(mut self, choice: &ModelChoice, schema: Option<Arc<serde_json::Value>>) -> Self {
        if choice.json_mode {
            self.transcript.set_format(Format::Json);
            self.corrections.stricter = schema.map(Format::Schema);
        }
        self
    }

    pub fn offering(mut self, tools: Arc<[ToolSpec]>) -> Self {
        self.transcript.set_tools(tools);
        self
    }

    /// One model call.
    pub async fn once(&mut self, cx: &Context, key: &str) -> Result<ModelTurn, Failure> {
        let asked = self.transcript.messages().len();
        let reply = cx.models().ask(key, &mut self.transcript, self.terms).await;
        self.steers.extend(self.transcript.messages()[asked..].iter().map(|steer| steer.text.clone()));
        // Steers enter the transcript only if the call is answered, so after a failure the next call is still the
        // opening one.
        self.terms.is_opening &= reply.is_err();
        if let Some(at) = self.corrections.shown_at.take() {
            self.transcript.remove(at..at + 2);
        }
        match reply {
            Err(cut) if cut.code() == "truncated" => {
                let shorter = detail("", cut.code(), cut.message()).hinting("answer more briefly");
                Ok(ModelTurn::CutOff(cut.with([shorter])))
            }
            other => other.map(ModelTurn::Replied),
        }
    }

    /// Adds the rejected answer and what is wrong with it to the next request only. Fails when the attempts have run
    /// out.
    pub fn correct(&mut self, answer: &str, wrong: Failure) -> Result<(), Failure> {
        let corrections = &mut self.corrections;
        let feedback = wrong.feedback();
        if corrections.feedback.len() + 1 >= corrections.max as usize {
            let cause = wrong.details().first().map_or(wrong.message(), |first| &first.msg);
            let message =
                format!("the model gave no valid answer in {}: {cause}", counted(corrections.max as usize, "attempt"));
            return Err(Failure::new(Category::LlmOutput, wrong.code(), message).with(wrong.details().to_vec()));
        }
        let transcript = &mut self.transcript;
        if let Some(stricter) = corrections.stricter.take_if(|_| ["no_json", "truncated"].contains(&wrong.code())) {
            transcript.set_format(stricter);
        }
        let form = if matches!(transcript.request().format, Format::Text) {
            "the whole answer"
        } else {
            "the whole answer, as JSON"
        };
        // Servers refuse an empty assistant message.
        let answer =
            if answer.trim().is_empty() { "(no usable answer)" } else { first_chars(answer, REJECTED_CHARS_SHOWN) };
        corrections.shown_at = Some(transcript.messages().len());
        transcript.append(Role::Assistant, answer);
        transcript.append(
            Role::User,
            format!("That answer was rejected:\n{feedback}\nFix only these problems, and send {form}."),
        );
        corrections.feedback.push(feedback);
        // A slightly higher temperature, so that it does not just say the same again.
        let raised = |now: f64| (((now.max(0.1) + 0.1).min(0.5) * 100.0).round() / 100.0).max(now);
        transcript.set_temperature(transcript.request().temperature.map(raised));
        Ok(())
    }

    /// Call this after a valid answer, so that a later turn starts with all its attempts and the original temperature.
    pub fn reset_corrections(&mut self) {
        self.corrections.feedback.clear();
        self.transcript.set_temperature(self.corrections.temperature);
    }

    pub async fn until_valid<T>(
        self,
        cx: &Context,
        key: &str,
        read: impl Fn(&Message) -> Result<T, Failure>,
    ) -> Result<Answered<T>, Failure> {
        self.until_grounded(cx, key, |reply, _| read(reply)).await
    }

    /// As `until_valid`, but `read` is also given the steers that the model has read, since an answer may rest on them.
    pub async fn until_grounded<T>(
        mut self,
        cx: &Context,
        key: &str,
        read: impl Fn(&Message, &[String]) -> Result<T, Failure>,
    ) -> Result<Answered<T>, Failure> {
        loop {
            let attempt = self.corrections.feedback.len() + 1;
            match self.once(cx, &keys::attempt(key, attempt)).await? {
                ModelTurn::CutOff(cut) => self.correct("", cut)?,
                ModelTurn::Replied(LoggedReply { message: reply, .. }) => match read(&reply, &self.steers) {
                    Ok(value) => return Ok(Answered { value, rejected: self.corrections.feedback }),
                    Err(wrong) => {
                        self.correct(reply.tool_calls.first().map_or(&reply.text, |call| &call.arguments), wrong)?
                    }
                },
            }
        }
    }
}

struct Corrections {
    max: u32,
    feedback: Vec<String>,
    /// Where the last rejected answer and its feedback stand in the request.
    shown_at: Option<usize>,
    stricter: Option<Format>,
    temperature: Option<f64>,
}
