//! The steps that a behaviour written outside this crate can take. They wrap the steps that the built-in kinds use,
//! with simpler types.

use crate::context::{Conclusion, Context, Delegation};
use crate::data::Data;
use crate::fabric::ModelRole;
use crate::failure::Failure;
use crate::prompting::{ModelChoice, Prompt, text_in};
use crate::proto::Outcome;
use crate::run::OBSERVATION;

impl Conclusion {
    /// Finished work. Its summary is taken from `output`.
    pub fn ok(output: impl Into<Data>) -> Self {
        let output = output.into();
        Self::new(output.summary(), output.to_value())
    }

    /// Replaces the summary, which is cut to 300 characters.
    pub fn with_summary(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    /// Also puts `value` on the blackboard, at `<path>.<name>`.
    pub fn with_artifact(mut self, name: &str, value: impl Into<Data>) -> Self {
        self.artifacts.insert(crate::util::text::first_chars(name, 200).to_owned(), value.into().to_value());
        self
    }
}

/// How a child ended, as the host saw it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChildResult {
    /// Its path, which is also the blackboard key of its output.
    pub path: String,
    /// At most 300 characters.
    pub summary: String,
    /// What it made, if anything.
    pub output: Option<Data>,
    /// Set unless it ended OK.
    pub error: Option<Failure>,
}

impl Context {
    /// Asks the agent's model, and returns its text. The call is charged, logged, traced and retried.
    pub async fn ask(&self, key: &str, system: &str, user: &str) -> Result<String, Failure> {
        let prompt = Prompt::new(&ModelChoice::of(self, ModelRole::Interpreter), system, Vec::new(), user);
        Ok(prompt.until_valid(self, &self.own_key(key)?, |reply| text_in(&reply.text).map(str::to_owned)).await?.value)
    }

    /// Spawns one of the profile's `sub_agents` on the blackboard keys `inputs`, and waits for its result. If it ends
    /// OK, what it changed in the files is merged.
    /// Several of these that are awaited together run together, up to `max_parallel`.
    pub async fn delegate(
        &self,
        key: &str,
        agent: &str,
        goal: &str,
        inputs: &[String],
    ) -> Result<ChildResult, Failure> {
        let key = self.own_key(key)?;
        // The calling code may do anything while it waits.
        let _awake = self.keep_awake();
        let profile = agent.to_owned();
        let input_keys = inputs.to_vec();
        let assignment = crate::proto::Assignment { goal: goal.to_owned(), ..Default::default() };
        let child = self
            .children()
            .delegate_all(vec![Delegation { key, profile, assignment, input_keys, ..Delegation::default() }])
            .await?
            .remove(0);
        let (path, result) = crate::tool_loop::result_merged(self, child).await?;
        let output = match result.output.clone() {
            Some(output) => Some(self.blackboard().data_of(output).await?),
            None => None,
        };
        let error = result.error.clone().filter(|_| result.outcome() != Outcome::Ok).map(Failure::from_proto);
        Ok(ChildResult { path, summary: result.summary.clone(), output, error })
    }

    /// Logs what `observe` returns, such as the time, and returns the same after a restart. If a restart comes before
    /// the value is logged, `observe` runs again, so it must have no effect that matters. A fork or a rerun gets the
    /// value that its source logged.
    pub async fn observe(
        &self,
        key: &str,
        observe: impl Future<Output = Result<String, Failure>>,
    ) -> Result<String, Failure> {
        self.observe_once(&self.own_key(key)?, OBSERVATION, observe).await
    }
}
