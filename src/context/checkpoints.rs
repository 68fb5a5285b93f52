//! Steps that only log a value or an event, so that replay sees the same one.

use futures::FutureExt;

use super::Context;
use super::children::Child;
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use crate::fabric::without_ordinals;
use crate::failure::Failure;
use crate::proto::{Compacted, Detail, Error, Fallback, Kind, Value};
use crate::run::{Command, MEMORY, Run, keys};
use crate::store::MemoryQuery;

impl Context {
    /// The failure that [`Self::report_error`] logged under `key` before a restart.
    pub(crate) async fn logged_error(&self, key: &str) -> Result<Option<Failure>, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Error(error) => Some(Failure::from_proto(error)),
            _ => None,
        };
        Ok(match self.keyed_step(key, StepKind::Error, read).await? {
            Step::Finished(failure) => Some(failure),
            Step::ToDo { .. } => None,
        })
    }

    pub(crate) async fn report_error(&self, key: &str, error: Error) -> Result<(), Failure> {
        self.report(key, StepKind::Error, Kind::Error(error)).await
    }

    pub(crate) async fn report_fallback(&self, key: &str, fallback: Fallback) -> Result<(), Failure> {
        self.report(key, StepKind::Fallback, Kind::Fallback(fallback)).await
    }

    pub(crate) async fn report_compaction(&self, key: &str, compacted: Compacted) -> Result<(), Failure> {
        self.report(key, StepKind::Compaction, Kind::Compacted(Box::new(compacted))).await
    }

    async fn report(&self, key: &str, kind: StepKind, event: Kind) -> Result<(), Failure> {
        if let Step::ToDo { key, .. } = self.keyed_step(key, kind, Some).await? {
            self.commit(Command::Report { thread: self.no(), key, event }, self.value_batch()).await?;
        }
        Ok(())
    }

    /// Logs the text that `observe` returns, and returns the same text on replay. `observe` also returns the children
    /// whose results are in the text, which are marked as collected.
    pub(crate) async fn checkpoint(
        &self,
        key: &str,
        name: &'static str,
        observe: impl Future<Output = Result<(String, Vec<Child>), Failure>>,
    ) -> Result<String, Failure> {
        let read = |logged: Logged| match logged.record.detail? {
            Detail::Observed(observed) => Some(observed),
            _ => None,
        };
        let key = match self.keyed_step(key, StepKind::Checkpoint, read).await? {
            Step::Finished(observed) => return self.text_of(Some(observed)).await,
            Step::ToDo { key, .. } => key,
        };
        let (text, collected) = observe.await?;
        let mut values = self.value_batch();
        let observed = values.one(Value::text(&text));
        let collected = Child::numbers(&collected);
        self.commit(Command::Checkpoint { thread: self.no(), key, name, observed, collected }, values).await?;
        Ok(text)
    }

    /// As [`Self::checkpoint`], but a failure is logged too, so that replay fails in the same way.
    pub(crate) async fn checkpoint_outcome(
        &self,
        key: &str,
        name: &'static str,
        observe: impl Future<Output = Result<String, Failure>>,
    ) -> Result<String, Failure> {
        let failed = keys::failed(key);
        if let Some(failure) = self.logged_error(&failed).await? {
            return Err(failure);
        }
        let outcome = self.checkpoint(key, name, async { Ok((observe.await?, Vec::new())) }).await;
        if let Err(failure) = &outcome {
            self.report_error(&failed, failure.clone().into_proto()).await?;
        }
        outcome
    }

    /// As [`Self::checkpoint`], for a look at the world. A fork or a rerun gets what its source saw.
    pub(crate) async fn observe_once(
        &self,
        key: &str,
        name: &'static str,
        observe: impl Future<Output = Result<String, Failure>>,
    ) -> Result<String, Failure> {
        let observed = async {
            let full_key = self.full_key(key);
            let find = move |run: &Run, no| {
                let agent = without_ordinals(&run[no].path);
                run.observed_in_source(no, &full_key, |path| without_ordinals(path) == agent).cloned()
            };
            let recorded = if self.thread.source.is_some() { self.inspect(find).await? } else { None };
            Ok((if recorded.is_some() { self.text_of(recorded).await? } else { observe.await? }, Vec::new()))
        };
        self.checkpoint(key, name, observed).await
    }

    /// What earlier runs of this session did at this path, a line each. Empty without a session.
    pub async fn memory(&self) -> Result<String, Failure> {
        let Some((principal, session)) = &self.thread.memory else { return Ok(String::new()) };
        let recalled = async {
            // The session's lines are by now those of the source itself, and of later runs.
            if self.thread.source.is_some() {
                return Ok(String::new());
            }
            // A thread that is shown its conversation needs no lines about it.
            let shown = self.conversation().name().filter(|_| self.conversation().gets_history());
            let query = MemoryQuery {
                principal: principal.clone(),
                session: session.clone(),
                path: without_ordinals(self.path()),
                except_conversation: shown.map(|name| name.id.clone()),
            };
            let lines = self.read_store(|| self.thread.host.store.recall(&query)).await?;
            Ok(lines.join("\n"))
        };
        self.observe_once(keys::MEMORY, MEMORY, recalled).boxed().await
    }
}
