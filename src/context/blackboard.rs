//! Reading the run's blackboard. What a thread sees there is fixed when it starts, so these steps need no key.

use futures::FutureExt;

use super::{Context, HISTORY_KEY};
use crate::data::{Data, Media, Stored};
use crate::failure::{Category, Failure, detail};
use crate::proto::{Reference, Value};
use crate::run::Run;
use crate::util::text::suggest;

/// The run's blackboard, as one thread sees it.
#[derive(Clone, Copy)]
pub struct Blackboard<'a> {
    cx: &'a Context,
}

impl Context {
    /// The blackboard keys to work on: the delegation's, else the profile's, else all of the run's inputs.
    pub fn input_keys(&self) -> Vec<String> {
        let named = [&self.thread.input_keys, &self.thread.profile.inputs].into_iter().find(|keys| !keys.is_empty());
        let all = || self.thread.run_inputs.iter().filter(|name| *name != HISTORY_KEY).cloned().collect();
        named.map_or_else(all, Clone::clone)
    }

    /// The values under [`Self::input_keys`], in that order.
    pub async fn inputs(&self) -> Result<Vec<(String, Data)>, Failure> {
        self.blackboard().read_data(self.input_keys()).await
    }

    pub(crate) fn blackboard(&self) -> Blackboard<'_> {
        Blackboard { cx: self }
    }
}

impl Blackboard<'_> {
    pub fn has_history(self) -> bool {
        self.cx.conversation().gets_history() || self.cx.thread.run_inputs.iter().any(|name| name == HISTORY_KEY)
    }

    /// The keys that were on the blackboard when the thread started, sorted. A reviewer gets only its own input keys,
    /// in their given order.
    pub async fn keys_at_start(self) -> Result<Vec<String>, Failure> {
        let mut keys = self.cx.inspect(|run, no| run.keys_at_start(no)).await?;
        if self.cx.conversation().gets_history() {
            keys.insert(keys.partition_point(|key| key.as_str() < HISTORY_KEY), HISTORY_KEY.to_owned());
        }
        Ok(keys)
    }

    /// The values under `keys`, large ones still as references.
    pub async fn look_up(self, keys: Vec<String>) -> Result<Vec<(String, Value)>, Failure> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        // A conversation's `history` is made when it is asked for. Stored with each run, it would grow with the square
        // of their number.
        let conversation = self.cx.conversation();
        let wants_history = conversation.is_continued() && keys.iter().any(|key| key == HISTORY_KEY);
        let history = if wants_history { conversation.history().boxed().await? } else { None };
        let look = move |run: &Run, no| {
            let find = |key: String| match history.as_ref().filter(|_| key == HISTORY_KEY).or(run.value_for(no, &key)) {
                Some(value) => Ok((key, value.clone())),
                None => {
                    let message = format!("there is no input `{key}`");
                    let missing = detail(format!("inputs.{key}"), "missing_input", &message);
                    Err(Failure::of(
                        Category::Dependency,
                        message,
                        vec![missing.hinting(suggest(&key, run.keys_at_start(no)))],
                    ))
                }
            };
            keys.into_iter().map(find).collect()
        };
        self.cx.inspect(look).await?
    }

    pub async fn read_data(self, keys: Vec<String>) -> Result<Vec<(String, Data)>, Failure> {
        let mut inputs = Vec::new();
        for (key, value) in self.look_up(keys).await? {
            inputs.push((key, self.data_of(value).await?));
        }
        Ok(inputs)
    }

    pub async fn data_of(self, value: Value) -> Result<Data, Failure> {
        Data::read(self.cx.resolve(value).await?, self.value_bytes()).await
    }

    /// Like `data_of`, but for callers that do not need a large JSON value parsed into a tree.
    pub async fn stored(self, value: Value) -> Result<Stored, Failure> {
        Stored::read(self.cx.resolve(value).await?, self.value_bytes()).await
    }

    pub fn value_bytes(self) -> usize {
        self.cx.shown_limits().value_bytes as usize
    }

    /// For `read_value`: what is under a blackboard key, or under the key that a cut tool output named.
    pub async fn value_under(self, key: &str) -> Result<Value, Failure> {
        let stored = if key.starts_with("sha256:") { self.stored_under(key).await? } else { None };
        match stored {
            Some(value) => Ok(value),
            None => self.cx.resolve(self.look_up(vec![key.to_owned()]).await?.remove(0).1).await,
        }
    }

    /// The transcript may name a value that an earlier run of the conversation stored.
    async fn stored_under(self, key: &str) -> Result<Option<Value>, Failure> {
        let store = &self.cx.thread.host.store;
        match (self.cx.read_store(|| store.value(&self.cx.thread.id.run, key)).await?, self.cx.conversation().name()) {
            (None, Some(name)) => self.cx.read_store(|| store.conversations().value_in(name, key)).await,
            (found, _) => Ok(found),
        }
    }

    /// The reference to an image or a PDF that is among the run's values, as every input and output of a step is.
    pub fn reference_to(self, media: &Media) -> Reference {
        self.cx.value_batch().media(media)
    }
}
