//! Verifies finished work before it can be accepted. The host snapshots ("freezes") a thread's files, works out the
//! risk from the whole diff, runs the checks itself, and has high risks reviewed. None of this uses what the author
//! says of its change.

mod checks;
mod review;
mod risk;

pub use self::review::review_call;
use crate::context::{Conclusion, Context};
use crate::failure::Failure;
use crate::proto::{Change, ChangedFile, Risk, Verdict, Verification};
use crate::run::keys;
use crate::util::text::clip;
use crate::workspace::{Delta, FilesError, Repository, WorkingCopy};

const FILES_LISTED: usize = 1000;

/// Whether the verification under `key` had frozen the files before a restart, so that replay must go through it.
pub fn has_begun(cx: &Context, key: &str) -> bool {
    cx.has_logged(&keys::within(key, keys::FREEZE))
}

/// Freezes the thread's files and logs a verdict on them. If no file changed, a review judges `conclusion` instead.
pub async fn verify(cx: &Context, key: &str, conclusion: &Conclusion) -> Result<Verification, Failure> {
    let cx = &cx.scoped(key);
    let change = cx.verification().begin_verifying(keys::FREEZE, freeze(cx)).await?;
    cx.verification().settle_verdict(keys::VERDICT, judge(cx, change.as_ref(), conclusion)).await
}

async fn freeze(cx: &Context) -> Result<Option<Change>, Failure> {
    let work = cx.verification().state().await?.work;
    if !work.touched {
        return Ok(None);
    }
    let compare = move |working_copy: &mut WorkingCopy, repository: &Repository| -> Result<_, FilesError> {
        let base = work.base.parse()?;
        let tree = working_copy.current(repository)?;
        let deltas = repository
            .deltas(repository.as_seen(base, &working_copy.roots)?, repository.as_seen(tree, &working_copy.roots)?)?;
        let listed =
            |delta: &Delta| ChangedFile { path: clip(&delta.path.to_string_lossy(), 200), how: delta.how().into() };
        let files = deltas.iter().take(FILES_LISTED).map(listed).collect();
        let file_count = deltas.len() as u32;
        let change = (tree != base).then(|| Change {
            base: work.base,
            tree: tree.to_string(),
            files,
            file_count,
            ..Change::default()
        });
        Ok((change, working_copy.left_out()?))
    };
    let ((change, left_out), _) = cx.files().with_copy(cx.files().lock_copy().await?, compare).await?;
    left_out.into_iter().for_each(|note| cx.note(note));
    Ok(change)
}

async fn judge(cx: &Context, change: Option<&Change>, conclusion: &Conclusion) -> Result<Verification, Failure> {
    let state = cx.verification().state().await?;
    let assignment = cx.assignment();
    let risk_reasons = match change {
        Some(change) => {
            let checks: Vec<_> = checks::needed(cx, Risk::Medium, &state).into_iter().map(|(check, _)| check).collect();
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
    let tree = change.map_or(&state.work.base, |change| &change.tree);

    let mut verdict =
        checks::run_all(cx, tree, &state.work, checks::needed(cx, risk, &state), &mut verification.checks).await?;
    if verdict.passes() && (risk == Risk::High || assignment.review) {
        let (reviewed, review) = review::review_work(cx, change, conclusion, &state, &verification).await?;
        verdict = reviewed;
        verification.review = Some(review);
    }
    verification.set_verdict(verdict);
    Ok(verification)
}

/// The message that asks the author to fix its work. `None` unless the verdict is `failed`.
pub fn feedback(verification: &Verification) -> Option<String> {
    let cause = verification.cause().filter(|_| verification.verdict() == Verdict::Failed)?;
    Some(format!("The host verified your work, and it did not pass: {cause}\n\nFix the cause, then finish again."))
}
