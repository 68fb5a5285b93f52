//! A supervisor's outcome follows from its children's real outcomes.

use std::sync::Arc;

use crate::context::{Conclusion, Context};
use crate::failure::{CHILDREN_NOT_OK, Category, Failure, detail};
use crate::proto::{Outcome, ThreadResult};
use crate::util::text::clip;

/// The error code of a child that its supervisor's model has cancelled.
pub const CANCELLED_BY_PARENT: &str = "cancelled_by_parent";

/// A child's path and result.
pub type ChildReport = (String, Arc<ThreadResult>);

/// Lowers `conclusion` unless every child ended OK, whatever the supervisor's model says: to partial if any child has
/// usable work, and otherwise to failed.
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
    let error = Failure::new(Category::Dependency, CHILDREN_NOT_OK, message).with(details);
    if children.iter().any(|(_, result)| result.outcome().has_work()) {
        conclusion.partial(error)
    } else {
        conclusion.failed(error)
    }
}

/// As `judged_by`, for a supervisor that can cancel children and change files itself.
pub async fn judge(cx: &Context, conclusion: Conclusion) -> Result<Conclusion, Failure> {
    let mut children = cx.children().outcomes().await?;
    // Calling off a child, such as the slower of two, is no failure of the supervisor's.
    children.retain(|(_, result)| result.error.as_ref().is_none_or(|error| error.code != CANCELLED_BY_PARENT));
    // Nor does a failed child count if the supervisor changed files itself, and checks will show whether that worked.
    let has_own_work = !cx.assignment().roots().is_empty() && cx.verification().state().await?.work.touched;
    if has_own_work && !cx.assignment().checks.is_empty() {
        return Ok(conclusion);
    }
    let judged = judged_by(&children, conclusion);
    Ok(if has_own_work && judged.outcome == Outcome::Failed {
        Conclusion { outcome: Outcome::Partial, ..judged }
    } else {
        judged
    })
}
