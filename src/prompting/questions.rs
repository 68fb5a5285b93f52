//! One question to a model, asked until the answer is valid.

use super::prompt::{ModelTurn, Prompt};
use crate::context::Context;
use crate::failure::{Category, Failure};
use crate::model::Message;
use crate::run::keys;

pub struct Answered<T> {
    pub value: T,
    /// The feedback on each earlier answer that was rejected.
    pub rejected: Vec<String>,
}

impl Prompt {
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
        self,
        cx: &Context,
        key: &str,
        read: impl Fn(&Message, &[String]) -> Result<T, Failure>,
    ) -> Result<Answered<T>, Failure> {
        self.until_flawless(cx, key, read, |_| None).await
    }

    /// As `until_grounded`, but the model is also asked to mend what `flaw_in` finds. If it does not, the flawed answer
    /// stands.
    pub async fn until_flawless<T>(
        mut self,
        cx: &Context,
        key: &str,
        read: impl Fn(&Message, &[String]) -> Result<T, Failure>,
        flaw_in: impl Fn(&T) -> Option<Failure>,
    ) -> Result<Answered<T>, Failure> {
        let mut flawed = None;
        let failure = loop {
            let attempt = self.corrections.feedback.len() + 1;
            let corrected = match self.next_turn(cx, &keys::attempt(key, attempt)).await {
                Err(failure) => Err(failure),
                Ok(ModelTurn::Slipped(slip)) => self.correct(None, slip),
                Ok(ModelTurn::Replied(reply)) => match read(&reply.message, &self.steers) {
                    Err(wrong) => self.correct(Some(reply), wrong),
                    Ok(value) => {
                        // An earlier build may have rejected what this one can read.
                        let was_rejected = || Failure::new(Category::LlmOutput, "invalid", "the answer is not valid");
                        let is_in_log = cx.has_begun(&keys::attempt(key, attempt + 1));
                        let Some(flaw) = flaw_in(&value).or_else(|| is_in_log.then(was_rejected)) else {
                            return Ok(Answered { value, rejected: self.corrections.feedback });
                        };
                        flawed = Some(value);
                        self.correct(Some(reply), flaw)
                    }
                },
            };
            if let Err(failure) = corrected {
                break failure;
            }
        };
        let value = flawed.filter(|_| !failure.ends_thread()).ok_or(failure)?;
        Ok(Answered { value, rejected: self.corrections.feedback })
    }
}
