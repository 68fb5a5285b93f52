//! Finished is not accepted. The host freezes a thread's files, works out the risk from the whole diff, runs the
//! checks itself, and has high risks reviewed. Nothing that the author says is an input to any of it.

mod checks;
mod review;
mod risk;

pub use review::review_call;

use crate::failure::Failure;
use crate::keys;
use crate::proto::{Change, ChangedFile, Risk, Verdict, Verification};
use crate::scheduler::Context;
use crate::workspace::{Desk, FilesError};

const FILES_LISTED: usize = 1000;

/// A verdict, and the tree that it is about.
#[derive(Clone)]
pub struct Judged {
    tree: Option<String>,
    pub verification: Verification,
}

pub fn has_begun(cx: &Context, key: &str) -> bool {
    cx.has_logged(&keys::within(key, keys::FREEZE))
}

/// A failure is given again for the same files, so that an author cannot ask until a reviewer gives in.
pub async fn verify(cx: &Context, key: &str, earlier: Option<&Judged>) -> Result<Judged, Failure> {
    let cx = &cx.scoped(key);
    let change = cx.begin_verifying(keys::FREEZE, freeze(cx)).await?;
    let tree = change.as_ref().map(|change| change.tree.clone());
    let verdict = async {
        match earlier.filter(|earlier| tree.is_some() && earlier.tree == tree) {
            Some(earlier) => Ok(earlier.verification.clone()),
            None => judge(cx, change.as_ref()).await,
        }
    };
    Ok(Judged { verification: cx.settle_verdict(keys::VERDICT, verdict).await?, tree })
}

async fn freeze(cx: &Context) -> Result<Option<Change>, Failure> {
    let (work, files) = (cx.standing().await?.work, cx.host().workspaces.clone());
    if !work.touched {
        return Ok(None);
    }
    let compare = move |desk: &mut Desk| -> Result<_, FilesError> {
        let (repository, base, tree) = (files.repository()?, work.base.parse()?, desk.current()?);
        let deltas =
            repository.deltas(repository.as_seen(base, &desk.roots)?, repository.as_seen(tree, &desk.roots)?)?;
        let listed = |delta: &crate::workspace::Delta| ChangedFile {
            path: crate::text::clip(&delta.path.to_string_lossy(), 200),
            how: delta.how().into(),
        };
        let (files, file_count) = (deltas.iter().take(FILES_LISTED).map(listed).collect(), deltas.len() as u32);
        Ok((tree != base).then(|| Change {
            base: work.base,
            tree: tree.to_string(),
            files,
            file_count,
            ..Change::default()
        }))
    };
    Ok(cx.at_desk(cx.turn().await?, compare).await?.0)
}

async fn judge(cx: &Context, change: Option<&Change>) -> Result<Verification, Failure> {
    let (standing, assignment) = (cx.standing().await?, cx.assignment());
    let risk_reasons = match change {
        Some(change) => {
            let checks: Vec<_> =
                checks::needed(cx, Risk::Medium, &standing).into_iter().map(|(check, _)| check).collect();
            risk::reasons_for_high(cx, change, &checks).await?
        }
        None => Vec::new(),
    };
    let observed = match change {
        None => Risk::Low,
        Some(_) if risk_reasons.is_empty() => Risk::Medium,
        Some(_) => Risk::High,
    };
    let risk = observed.max(assignment.risk());
    let mut verification = Verification { risk: risk.into(), risk_reasons, ..Verification::default() };
    let tree = change.map_or(&standing.work.base, |change| &change.tree);

    let mut verdict = checks::run_all(cx, tree, checks::needed(cx, risk, &standing), &mut verification.checks).await?;
    if verdict.passes() && (risk == Risk::High || assignment.review) {
        let (reviewed, review) = review::review_work(cx, tree, change, &standing, &verification).await?;
        (verdict, verification.review) = (reviewed, Some(review));
    }
    verification.set_verdict(verdict);
    Ok(verification)
}

/// What an author is told, if it may try again.
pub fn feedback(verification: &Verification) -> Option<String> {
    let cause = verification.cause().filter(|_| verification.verdict() == Verdict::Failed)?;
    Some(format!("The host verified your work, and it did not pass: {cause}\n\nFix the cause, then finish again."))
}
