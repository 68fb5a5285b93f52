//! A supervisor's outcome follows from its children's real outcomes.

use std::sync::Arc;

use crate::context::Conclusion;
use crate::failure::{Category, Failure, detail};
use crate::proto::{Outcome, ThreadResult};
use crate::util::text::clip;

/// A child's path and result.
pub type ChildReport = (String, Arc<ThreadResult>);

/// OK only if every child is, whatever the supervisor's model says.
pub fn judged_by(children: &[ChildReport], conclusion: Conclusion) -> Conclusion {
    let mut wanting: Vec<&ChildReport> =
        children.iter().filter(|(_, result)| result.outcome() != Outcome::Ok).collect();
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
