//! Running many cases at once, and saying how far they are.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::StreamExt;
use indexmap::IndexSet;

use super::answers::Answers;
use super::cases::Case;
use super::play::{Played, play};
use super::recordings::RecordedCase;
use super::report::{BaselineResult, CaseResult};
use super::runner::Runner;
use super::suite::Suite;
use crate::cli::args::{Eval, was_typed};
use crate::cli::compare::{Comparison, Side};
use crate::cli::stop_signal::stop_signal;
use crate::cli::terminal::{fitted, say, say_json_text, tell};
use crate::util::blocking::lock;

/// After this long with no result, the cases that are still running are named.
const QUIET_TIME: Duration = Duration::from_secs(5);

pub struct Session<'a> {
    pub runner: &'a Runner,
    pub baseline: Option<&'a Runner>,
    pub suite: &'a Suite,
    pub answers: &'a Answers,
    pub args: &'a Eval,
}

pub struct Ended {
    /// In the order of the file. A case that an interrupt cut off has failed.
    pub results: Vec<CaseResult>,
    pub was_interrupted: bool,
    pub recorded: Vec<(String, RecordedCase)>,
    pub duration: Duration,
}

impl Session<'_> {
    pub async fn run(&self, cases: &[&Case]) -> anyhow::Result<Ended> {
        let began = Instant::now();
        let mut interrupt = Box::pin(stop_signal()?);
        let running = Mutex::new(IndexSet::new());
        let mut finishing = futures::stream::iter(cases)
            .map(async |case| {
                lock(&running).insert(case.name.as_str());
                let finished = self.run_case(case).await;
                lock(&running).shift_remove(case.name.as_str());
                finished
            })
            .buffer_unordered(self.args.jobs.get());
        let mut results = Vec::new();
        let mut recorded = Vec::new();
        let count = |done: usize| format!("[{done:>0$}/{1}]", cases.len().to_string().len(), cases.len());
        loop {
            let (result, played) = tokio::select! {
                () = &mut interrupt => break,
                finished = finishing.next() => match finished {
                    Some(finished) => finished?,
                    None => break,
                },
                () = tokio::time::sleep(QUIET_TIME) => {
                    let names = Vec::from_iter(lock(&running).iter().copied()).join(", ");
                    let seconds = began.elapsed().as_secs();
                    tell(format_args!("{} after {seconds} s, still running: {}", count(results.len()), fitted(&names, 200)));
                    continue;
                }
            };
            match self.args.json {
                true => say_json_text(&serde_json::to_string(&result)?)?,
                false => say(result.described(&count(results.len() + 1), was_typed("data")))?,
            }
            match (self.args.record, played.is_incomplete) {
                (true, true) => {
                    tell(format_args!("`{}` is not recorded, since it lacks an answer.", fitted(&result.name, 200)))
                }
                (true, false) => recorded.push((result.name.clone(), played.recorded)),
                (false, _) => {}
            }
            results.push(result);
        }
        let was_interrupted = results.len() < cases.len();
        let finished: HashSet<String> = results.iter().map(|result| result.name.clone()).collect();
        let cut_off = Played { failures: vec!["the eval was interrupted".to_owned()], ..Played::default() };
        results.extend(
            cases.iter().filter(|case| !finished.contains(&case.name)).map(|case| CaseResult::of(&case.name, &cut_off)),
        );
        results.sort_by_cached_key(|result| cases.iter().position(|case| case.name == result.name));
        Ok(Ended { results, was_interrupted, recorded, duration: began.elapsed() })
    }

    /// The baseline goes first, and its answers are reused. So what differs comes from the config, and not from chance.
    async fn run_case(&self, case: &Case) -> anyhow::Result<(CaseResult, Played)> {
        let recorded = self.answers.of_case(&case.name);
        let Some(baseline) = self.baseline else {
            let played = play(self.runner, self.suite, case, recorded).await;
            return Ok((CaseResult::of(&case.name, &played), played));
        };
        let before = play(baseline, self.suite, case, recorded).await;
        let mut known = before.recorded.clone();
        for (name, run) in recorded.into_iter().flatten() {
            known.entry(name.clone()).or_default().add_other_answers(run);
        }
        let after = play(self.runner, self.suite, case, Some(&known)).await;
        let mut comparisons = Vec::new();
        for (old, new) in before.runs.iter().zip(&after.runs) {
            let old = Side { client: baseline.client(), log: &old.log };
            comparisons.push(Comparison::of(old, Side { client: self.runner.client(), log: &new.log }).await?);
        }
        let mut result = CaseResult::of(&case.name, &after);
        result.baseline = Some(Box::new(BaselineResult { result: CaseResult::of(&case.name, &before), comparisons }));
        Ok((result, after))
    }
}
