//! How a thread ends.

use super::Context;
use super::conclusion::Conclusion;
use super::journal::StepKind;
use super::keyed_step::Step;
use crate::failure::{CANNOT_RESUME, Failure};
use crate::proto::ThreadResult;
use crate::run::Command;
use crate::runtime::{MAX_VALUES_IN_EVENT, Submission, ValueBatch};
use crate::util::blocking::lock;

impl Context {
    /// Ends the thread, unless it has a steer or a child's result that its model has not seen. Returns whether it
    /// ended. The check and the ending are one command, so nothing can arrive between them.
    pub(crate) async fn finish_unless_news(&self, key: &str, conclusion: Conclusion) -> Result<bool, Failure> {
        let Step::ToDo { key, .. } = self.keyed_step(key, StepKind::Checkpoint, Some).await? else { return Ok(false) };
        let (command, values) = self.finish_command(Ok(conclusion), Some(key));
        let no = self.no();
        let submission = Submission { values: values.stored, ..command.into() };
        self.submit(submission, move |decided| decided.run[no].ended.is_some()).await
    }

    /// Whether [`Self::finish_unless_news`] would not end the thread now.
    pub(crate) async fn has_news(&self) -> Result<bool, Failure> {
        self.inspect(|run, no| run[no].has_news()).await
    }

    /// Ends the thread with what its behaviour returned.
    pub(crate) async fn finish(&self, concluded: Result<Conclusion, Failure>) {
        if concluded.as_ref().is_err_and(|failure| failure.code() == CANNOT_RESUME) {
            // No other build could resume the thread either, so unreplayed steps do not count as a divergence here.
            self.until_run_has_replayed().await;
        } else if self.before_new_work().await.is_err() {
            return;
        }
        let (command, values) = self.finish_command(concluded, None);
        self.thread.owner.tell(Submission { values: values.stored, ..command.into() });
    }

    fn finish_command(
        &self,
        concluded: Result<Conclusion, Failure>,
        unless_news: Option<String>,
    ) -> (Command, ValueBatch) {
        let mut values = self.value_batch();
        let (mut result, artifacts) = match concluded {
            Err(failure) => (ThreadResult::stopped_by(failure), Default::default()),
            Ok(Conclusion { outcome, summary, output, artifacts, error, hands_back, .. }) => {
                if artifacts.len() > MAX_VALUES_IN_EVENT {
                    self.note(format!("only the first {MAX_VALUES_IN_EVENT} artifacts were kept"));
                }
                let output = output.map(|output| values.one(output));
                let error = error.map(Failure::into_proto);
                let result = ThreadResult {
                    outcome: outcome.into(),
                    summary,
                    output,
                    error,
                    handed_back: hands_back,
                    ..ThreadResult::default()
                };
                (result, values.many(artifacts.into_iter().take(MAX_VALUES_IN_EVENT)))
            }
        };
        result.notes.clone_from(&lock(&self.thread.notes).all);
        (Command::Finish { thread: self.no(), result: Box::new(result), artifacts, unless_news }, values)
    }
}
