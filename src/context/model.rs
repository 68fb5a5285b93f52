//! Asking a model: a keyed call, and one more for each fallback that takes it over.

use futures::FutureExt;

use super::Context;
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use super::model_call::{CallEnd, LoggedReply, ModelCall};
use super::model_chain::Chain;
use crate::failure::Failure;
use crate::model::Admission;
use crate::proto::{Detail, Fallback, Kind};
use crate::run::{ModelCallTerms, Refusal, SteerText};
use crate::transcript::Transcript;
use crate::util::blocking::lock;
use crate::util::text::cut;

/// A thread's model calls.
#[derive(Clone, Copy)]
pub struct ModelCalls<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn models(&self) -> ModelCalls<'_> {
        ModelCalls { cx: self }
    }
}

impl ModelCalls<'_> {
    /// Asks the model. On success, the steers that the request carried are appended to `transcript`. The reply is not.
    pub async fn ask(
        self,
        key: &str,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<LoggedReply, Failure> {
        let mut chain = Chain::new(self.cx, key, &transcript.request().model);
        loop {
            match self.ask_one(&chain, transcript, terms).await? {
                CallEnd::Answered(reply) => return Ok(reply),
                CallEnd::Failed(failure) => return Err(failure),
                CallEnd::HandedOver(Fallback { model, reason, .. }) => {
                    // Only the first reason is noted, since a server may word each failure differently.
                    let takeover = format!("the model `{model}` took over from `{}`", chain.alias());
                    if !lock(&self.cx.thread.notes).all.iter().any(|note| note.starts_with(&takeover)) {
                        self.cx.note(format!("{takeover}: {}", cut(&reason, 300)));
                    }
                    chain.hand_over_to(model);
                }
            }
        }
    }

    /// During replay the log alone says whether a model was asked, and whether another took over.
    async fn ask_one(
        self,
        chain: &Chain<'_>,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<CallEnd, Failure> {
        let key = chain.call_key();
        let was_begun = self.cx.thread.is_resumed && lock(&self.cx.thread.journal).has_entry(&self.cx.full_key(&key));
        if self.cx.thread.is_resumed
            && !was_begun
            && let Some(fallback) = self.logged_fallback(chain).boxed().await?
        {
            return Ok(CallEnd::HandedOver(fallback));
        }
        match self.cx.keyed_step(&key, StepKind::ModelCall, |logged| Some(Box::new(logged))).await? {
            Step::Finished(logged) => match self.replay_call(*logged, transcript, terms).boxed().await {
                Ok(reply) => Ok(CallEnd::Answered(reply)),
                Err(failure) => {
                    Ok(self.logged_fallback(chain).boxed().await?.map_or(CallEnd::Failed(failure), CallEnd::HandedOver))
                }
            },
            Step::ToDo { key, .. } => {
                let mut call = ModelCall { cx: self.cx, chain, key, terms, admission: Admission::Free };
                if self.cx.reuses_answers()
                    && let Some(end) = call.reuse(transcript).boxed().await?
                {
                    return Ok(end);
                }
                call.admission = chain.admission();
                if let Some(fallback) = chain.instead_of_asking(call.admission).filter(|_| !was_begun) {
                    self.cx.report_fallback(&chain.fallback_key(), fallback.clone()).boxed().await?;
                    return Ok(CallEnd::HandedOver(fallback));
                }
                call.make(transcript).await
            }
        }
    }

    async fn logged_fallback(self, chain: &Chain<'_>) -> Result<Option<Fallback>, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Fallback(fallback) => Some(fallback),
            _ => None,
        };
        Ok(match self.cx.keyed_step(&chain.fallback_key(), StepKind::Fallback, read).await? {
            Step::Finished(fallback) => Some(fallback),
            Step::ToDo { .. } => None,
        })
    }

    /// The context window for the first of the calls `keys` that is made. A call that was begun before a restart keeps
    /// the window that was logged.
    pub fn context_window(self, keys: &[&str], alias: &str) -> Option<u64> {
        let logged = |key: &&str| lock(&self.cx.thread.journal).window_of(&self.cx.full_key(key));
        match keys.iter().filter(|_| self.cx.thread.is_resumed).find_map(logged) {
            Some(window) => Some(window).filter(|window| *window > 0),
            None => Chain::window_of(self.cx, alias),
        }
    }

    /// Whether release 0.1.0 began the call `key`, which replay has not taken yet.
    pub fn was_begun_by_first_release(self, key: &str) -> bool {
        self.cx.thread.is_resumed && lock(&self.cx.thread.journal).has_call_of_format_1(&self.cx.full_key(key))
    }

    pub fn has_fallback(self, alias: &str) -> bool {
        self.cx.host().settings().models.chain(alias).len() > 1
    }

    /// The steers that the thread's model had read by the event numbered `seq`.
    pub async fn steers_before(self, seq: u64) -> Result<Vec<SteerText>, Failure> {
        self.cx.inspect(move |run, no| run[no].delivered_before(seq).cloned().collect()).await
    }

    async fn replay_call(
        self,
        logged: Logged,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<LoggedReply, Failure> {
        let seq = logged.record.seq();
        let result = match logged.record.event.and_then(|event| event.kind) {
            Some(Kind::LlmResult(result)) => result,
            Some(Kind::Refused(error)) => return Err(Failure::from_proto(error)),
            _ => return Err(Refusal::OutOfTurn.into()),
        };
        if let Some(error) = result.error {
            return Err(Failure::from_proto(error));
        }
        let mut steers = if terms.is_opening { self.steers_before(result.call).await? } else { Vec::new() };
        steers.extend(logged.steers);
        if let Some(call) = &logged.call {
            transcript.was_replayed_as(result.call, call, &steers);
        }
        let answer = if let Some(Detail::Answer(answer)) = logged.record.detail { answer } else { Box::default() };
        Ok(LoggedReply::to(transcript, steers, seq, self.cx.text_of(result.text).await?, *answer))
    }
}
