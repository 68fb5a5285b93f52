//! Reading the run's blackboard. What a thread sees there is fixed when it starts, so these steps need no key.

use super::{Context, HISTORY_KEY};
use crate::failure::{Category, Failure, detail};
use crate::proto::Value;
use crate::util::text::suggest;

impl Context {
    /// The blackboard keys to work on: the delegation's, else the profile's, else all of the run's inputs.
    pub fn input_keys(&self) -> Vec<String> {
        let named = [&self.thread.input_keys, &self.thread.profile.inputs].into_iter().find(|keys| !keys.is_empty());
        let all = || self.thread.run_inputs.iter().filter(|name| *name != HISTORY_KEY).cloned().collect();
        named.map_or_else(all, Clone::clone)
    }

    pub(crate) fn has_history(&self) -> bool {
        self.thread.run_inputs.iter().any(|name| name == HISTORY_KEY)
    }

    /// Sorted.
    pub(crate) async fn keys_at_start(&self) -> Result<Vec<String>, Failure> {
        self.inspect(|run, no| run.keys_at_start(no)).await
    }

    /// The values under `keys`, large ones still as references.
    pub(crate) async fn look_up(&self, keys: Vec<String>) -> Result<Vec<(String, Value)>, Failure> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let look = move |run: &crate::run::Run, no| {
            let find = |key: String| match run.value_for(no, &key) {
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
        self.inspect(look).await?
    }

    /// For `read_value`: what is under a blackboard key, or under the key that a cut tool output named.
    pub(crate) async fn text_under(&self, key: &str) -> Result<String, Failure> {
        let stored = if key.starts_with("sha256:") {
            self.read_store(|| self.thread.host.store.value(&self.thread.id.run, key)).await?
        } else {
            None
        };
        let value = match stored {
            Some(value) => value,
            None => self.resolve(self.look_up(vec![key.to_owned()]).await?.remove(0).1).await?,
        };
        crate::data::render_stored(value, self.shown_limits().value_bytes as usize).await
    }
}
