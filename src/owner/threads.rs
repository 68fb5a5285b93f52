//! The tasks that run behaviours. Only the owner starts one, and none outlives its thread or its owner.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, maybe_done};

use super::Owner;
use super::task::Task;
use crate::context::Context;
use crate::fabric::without_ordinals;
use crate::failure::{Category, Failure, panicked};
use crate::proto::{Event, Kind};
use crate::run::{Command, Phase, ThreadNo};
use crate::runtime::{CopyLocation, Signals, ThreadSignals};
use crate::store::Memory;
use crate::util::text::{clip, one_line};

impl Owner {
    /// `is_replaying` holds the thread back at the end of its log, until it is told to go on.
    pub(super) fn launch(&mut self, no: ThreadNo, is_replaying: bool) {
        if let Some((work, signals)) = self.work_of(no, is_replaying) {
            self.spawn_task(no, work, signals);
        }
    }

    /// Starts those of the batch's new threads that need not wait for its commit, and takes their first steps into it.
    /// So a model is asked one commit after a Spawn, and not two.
    pub(super) fn launch_early(&mut self) {
        let launches = std::mem::take(&mut self.batch.launches);
        let (early, later): (Vec<_>, _) = launches.into_iter().partition(|no| self.may_start_early(*no));
        self.batch.launches = later;
        for &no in &early {
            let Some((work, signals)) = self.work_of(no, false) else { continue };
            // One poll takes it to its first step. Its task polls it again, and so leaves a real waker.
            let mut work = maybe_done(work);
            (&mut work).now_or_never();
            self.spawn_task(no, work, signals);
        }
        if !early.is_empty() {
            self.receive_waiting();
        }
    }

    /// A thread that is resumed, copied, handed a conversation or in a session reads what its run has stored, which must be
    /// on disk first.
    fn may_start_early(&self, no: ThreadNo) -> bool {
        let thread = &self.run[no];
        let is_derived = self.run.source.is_some() || self.run.recording.is_some();
        let reads_store =
            is_derived || thread.took_over || !self.run.session.is_empty() || self.journals.contains_key(&no);
        let traits = self.config.profiles.traits.get(&thread.profile);
        !reads_store && thread.assignment.roots().is_empty() && traits.is_some_and(|traits| traits.may_start_early)
    }

    /// `None` if the thread has a task already, or was cancelled while its `started` was being written.
    fn work_of(&mut self, no: ThreadNo, is_replaying: bool) -> Option<(BoxFuture<'static, ()>, Arc<Signals>)> {
        let thread = &self.run[no];
        if !matches!(thread.phase, Phase::Working) || self.suspended || self.tasks.contains_key(&no) {
            return None;
        }
        let last_interrupt = thread.unread_steers().rfind(|steer| steer.interrupts).map_or(0, |steer| steer.seq);
        let signals = Arc::new(Signals::new(ThreadSignals {
            has_unread_steer: thread.has_unread_steer(),
            last_interrupt,
            is_replaying,
        }));
        let journal = self.journals.remove(&no);
        let config = self.config.clone();
        let extras = thread.extras.clone();
        let variables = self.run.variables.clone();
        let cx = Context::new(&self.host, &self.config.profiles, &self.handle, &self.run, no, journal, signals.clone());
        let work = async move {
            let run = async {
                let own_schema = extras.and_then(|extras| serde_json::from_str(&extras.output_schema).ok());
                let built = config.behaviour_of_thread(cx.profile(), &variables, own_schema);
                built.map_err(|reason| Failure::new(Category::Agent, "unknown_backend", reason))?.run(&cx).await
            };
            let concluded = AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|panic| Err(panicked(&*panic)));
            cx.finish(concluded).boxed().await;
        };
        Some((work.boxed(), signals))
    }

    fn spawn_task(&mut self, no: ThreadNo, work: impl Future<Output = ()> + Send + 'static, signals: Arc<Signals>) {
        let abort = tokio::spawn(work).abort_handle();
        self.tasks.insert(no, Task { abort, signals, _counted: self.host.metrics.live_thread() });
    }

    pub(super) fn signal(&self, event: &Event) {
        let no = ThreadNo::in_id(&event.thread_id);
        let (no, interrupts) = match (&event.kind, self.run[no].parent) {
            (Some(Kind::Steered(steered)), _) => (no, steered.interrupt),
            (Some(Kind::LlmCall(_) | Kind::LlmResult(_)), _) => (no, false),
            // Unread steers move with the conversation.
            (Some(Kind::Spawned(_) | Kind::Ended(_)), Some(parent)) if self.run[no].took_over => (parent, false),
            _ => return,
        };
        let Some(task) = self.tasks.get(&no) else { return };
        task.signals.update(self.run[no].has_unread_steer(), interrupts.then_some(event.seq));
    }

    /// Aborts the tasks of a subtree that has begun stopping.
    pub(super) fn halt(&mut self, top: ThreadNo) {
        for no in self.run.live_subtree(top).into_iter().rev() {
            match self.tasks.get(&no) {
                Some(task) => task.abort.abort(),
                None => self.end_if_halted(no),
            }
        }
    }

    /// A stopped thread ends only once its future is gone, so its `ended` says that its streams are closed.
    pub(super) fn end_if_halted(&mut self, no: ThreadNo) {
        let thread = &self.run[no];
        if matches!(thread.phase, Phase::Stopping(_))
            && thread.children.live.is_empty()
            && !self.tasks.contains_key(&no)
        {
            self.order(Command::End { thread: no });
        }
    }

    pub(super) fn retire(&mut self, no: ThreadNo) {
        self.tasks.remove(&no);
        self.journals.remove(&no);
        self.answer_waiters(no);
        if self.run[no].work().touched && no != ThreadNo::ROOT {
            let working_copies = self.handle.working_copies.clone();
            let files = self.host.workspaces.clone();
            let location = CopyLocation::of(&self.run, no);
            self.batch.effects.push(Box::new(move || {
                drop(tokio::spawn(async move { working_copies.close(&files, location).await }))
            }));
        }
        let memory = self.memory_of(no);
        self.batch.extras.memories.extend(memory);
        if let Some(parent) = self.run[no].parent {
            self.end_if_halted(parent);
        }
    }

    pub(super) fn answer_waiters(&mut self, no: ThreadNo) {
        let Some(result) = self.run[no].result() else { return };
        for waiter in self.waiters.remove(&no).unwrap_or_default() {
            let result = result.clone();
            self.batch.effects.push(Box::new(move || drop(waiter.send(result))));
        }
    }

    fn memory_of(&self, no: ThreadNo) -> Option<Memory> {
        let is_remembered = !self.run.session.is_empty() && self.run.source.is_none();
        let thread = Some(&self.run[no])
            .filter(|thread| is_remembered && thread.started.is_some() && thread.reviews.is_none())?;
        let result = thread.result()?;
        let path = without_ordinals(&thread.path);
        let line = format!(
            "{:.0} {path} | asked: {} | {}: {}",
            jiff::Timestamp::try_from(thread.ended?.time).ok()?,
            one_line(&clip(&thread.assignment.goal, 200)),
            result.outcome().word(),
            one_line(&clip(&result.summary, 200)),
        );
        Some(Memory { session: self.run.session.clone(), path, line })
    }
}
