//! The kind `supervisor`, and what its backends share: judging by the children's real outcomes, and merging them.

mod delegation_tools;
mod router;
mod sequential;
mod synthesis;
mod terms;
mod tools;

use std::sync::Arc;

pub use delegation_tools::DelegationTools;
pub use router::Router;
pub use sequential::Sequential;
use serde_json::{Value as Json, json};
use terms::next_result_merged;
pub use terms::result_merged;
pub use tools::ToolsSupervisor;

use super::Setup;
use crate::failure::{Category, Failure, detail};
use crate::proto::{Outcome, ThreadResult};
use crate::scheduler::Conclusion;
use crate::text::clip;

/// A child's path and result.
type Report = (String, Arc<ThreadResult>);

/// What a supervisor's model is told of its sub-agents. It never holds their instructions.
fn cards(setup: &Setup) -> Json {
    let card = |name: &String| {
        let child = setup.definition.profiles.get(name)?;
        let mut card =
            json!({"name": name, "kind": child.kind, "role": child.role, "does": clip(&child.card_text(), 2000)});
        if !child.sub_agents.is_empty() {
            card["sub_agents"] = child
                .sub_agents
                .iter()
                .map(String::as_str)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect();
        }
        Some(card)
    };
    setup.profile.sub_agents.iter().filter_map(card).collect()
}

/// OK only if every child is, whatever the supervisor's model says.
fn judged_by(children: &[Report], conclusion: Conclusion) -> Conclusion {
    let mut wanting: Vec<&Report> = children.iter().filter(|(_, result)| result.outcome() != Outcome::Ok).collect();
    if wanting.is_empty() {
        return conclusion;
    }
    wanting.sort_by_key(|(_, result)| result.outcome() == Outcome::Partial);
    let details = wanting.iter().map(|(path, result)| {
        let cause = result
            .error
            .as_ref()
            .filter(|_| !result.outcome().has_work())
            .map_or(&result.summary, |error| &error.message);
        detail(
            format!("sub_agents.{}", path.rsplit('/').next().unwrap_or(path)),
            result.outcome().word(),
            clip(cause, 200),
        )
    });
    let message = format!("{} of {} delegations did not end ok", wanting.len(), children.len());
    let error = Failure::new(Category::Dependency, "children_not_ok", message).with(details);
    if children.iter().any(|(_, result)| result.outcome().has_work()) {
        conclusion.partial(error)
    } else {
        conclusion.failed(error)
    }
}
