//! Runs each sub-agent in turn on the same goal, and hands each the outputs of those before it.

use async_trait::async_trait;

use super::synthesis::{Synthesis, conclude};
use crate::agents::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context, Delegation};
use crate::failure::Failure;
use crate::proto::Assignment;
use crate::run::keys;
use crate::tool_loop::next_result_merged;

pub struct Sequential(Option<Synthesis>);

impl Sequential {
    pub fn new(setup: &Setup) -> Self {
        Self(Synthesis::if_wanted(setup))
    }

    /// The backend `rules`, which never calls a model.
    pub fn by_rules() -> Self {
        Self(None)
    }
}

#[async_trait]
impl Behaviour for Sequential {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let mut children = Vec::new();
        let mut carried = Vec::<String>::new();
        for profile in &cx.profile().sub_agents {
            let own =
                cx.definition().profiles.get(profile).map(|child| child.inputs.clone()).filter(|keys| !keys.is_empty());
            let mut input_keys = own.unwrap_or_else(|| cx.input_keys());
            let unlisted: Vec<String> = carried.iter().filter(|key| !input_keys.contains(key)).cloned().collect();
            input_keys.extend(unlisted);

            let key = keys::delegate(profile);
            let assignment = Assignment { goal: cx.goal().to_owned(), ..Assignment::default() };
            let delegation =
                Delegation { key, profile: profile.clone(), assignment, input_keys, ..Delegation::default() };
            for child in cx.children().delegate_all(vec![delegation]).await? {
                let (path, result) = next_result_merged(cx, child).await?;
                carried.extend(result.artifacts.first().filter(|_| result.outcome().has_work()).cloned());
                children.push((path, result));
            }
        }
        conclude(cx, self.0.as_ref(), "sequential", "sequential", &children).await
    }
}
