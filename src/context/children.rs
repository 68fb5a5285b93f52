//! Delegating, and what a thread may do to its own children.

use std::sync::Arc;

use indexmap::IndexSet;
use tokio::sync::oneshot;

use super::journal::StepKind;
use super::keyed_step::Step;
use super::{Context, stopped};
use crate::failure::{Category, Failure};
use crate::model::Message;
use crate::proto::{Assignment, Budget, Kind, NewMessage, Record, ThreadResult, Turns, Value};
use crate::run::{Command, Refusal, Run, SpawnedBy, ThreadNo};
use crate::runtime::{Decided, OwnerMessage, Submission};
use crate::util::text::suggest;

/// Work for a child.
#[derive(Clone, Debug, Default)]
pub struct Delegation {
    pub key: String,
    pub profile: String,
    pub assignment: Assignment,
    pub input_keys: Vec<String>,
    pub budget: Budget,
    /// The delegation's id and position in a router's plan.
    pub id: String,
    pub position: u32,
    /// If set, no child starts, and the delegation is logged as skipped for this reason.
    pub skip: Option<Failure>,
}

/// What became of a delegation.
#[derive(Clone, Debug)]
pub struct Child {
    pub path: String,
    /// The child's thread number, or why it was skipped.
    thread: Result<ThreadNo, Failure>,
}

impl Child {
    fn of(run: &Run, no: ThreadNo) -> Self {
        Self { path: run[no].path.to_string(), thread: Ok(no) }
    }

    pub(super) fn logged(record: &Record) -> Option<Self> {
        match record.kind()? {
            Kind::Spawned(_) => {
                Some(Self { path: record.event.as_ref()?.path.clone(), thread: Ok(ThreadNo::of(record)) })
            }
            Kind::Skipped(skipped) => {
                Some(Self { path: skipped.path.clone(), thread: Err(Failure::from_proto(skipped.error.clone()?)) })
            }
            _ => None,
        }
    }

    pub fn was_skipped(&self) -> bool {
        self.thread.is_err()
    }

    pub(super) fn numbers(children: &[Self]) -> Vec<ThreadNo> {
        children.iter().filter_map(|child| child.thread.as_ref().ok().copied()).collect()
    }
}

/// A thread's children.
#[derive(Clone, Copy)]
pub struct ChildThreads<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn children(&self) -> ChildThreads<'_> {
        ChildThreads { cx: self }
    }
}

impl ChildThreads<'_> {
    /// Submits the delegations together, so all are charged and logged, in order, before any child starts.
    pub async fn delegate_all(self, wave: Vec<Delegation>) -> Result<Vec<Child>, Failure> {
        let mut replayed = Vec::new();
        let mut commands = Vec::new();
        for delegation in wave {
            match self.cx.keyed_step(&delegation.key, StepKind::Child, |logged| Child::logged(&logged.record)).await? {
                Step::Finished(child) => replayed.push(Some(child)),
                Step::ToDo { key, .. } => {
                    replayed.push(None);
                    commands.push(self.command_for(key, delegation)?);
                }
            }
        }
        let mut new = Vec::new().into_iter();
        if !commands.is_empty() {
            let read = |decided: Decided| decided.records.iter().filter_map(Child::logged).collect::<Vec<_>>();
            new = self.cx.submit(Submission { commands, ..Submission::default() }, read).await?.into_iter();
        }
        replayed.into_iter().map(|child| child.or_else(|| new.next()).ok_or_else(stopped)).collect()
    }

    /// Starts `agent` as the child that takes over the conversation. It reads `message` after the turns that are in
    /// the log, and answers in `schema` unless it has one of its own.
    pub async fn hand_off(
        self,
        key: &str,
        agent: &str,
        message: Option<&Message>,
        schema: Option<&serde_json::Value>,
    ) -> Result<Child, Failure> {
        let cx = self.cx;
        let key = match cx.keyed_step(key, StepKind::Child, |logged| Child::logged(&logged.record)).await? {
            Step::Finished(child) => return Ok(child),
            Step::ToDo { key, .. } => key,
        };
        // The checks stay with the parent, whose work this becomes.
        let Assignment { goal, criteria, .. } = cx.assignment().clone();
        let assignment = Assignment { goal, criteria, ..Assignment::default() };
        let mut command =
            self.command_for(key, Delegation { profile: agent.to_owned(), assignment, ..Delegation::default() })?;
        let mut values = cx.value_batch();
        if let Command::Spawn(new) = &mut command {
            let has_own_schema = cx.definition().profiles.get(agent).is_some_and(|own| own.output_schema.is_some());
            let chosen_model = |run: &Run, no: ThreadNo| run[no].extras.as_ref().map(|extras| extras.model.clone());
            new.spawned.model = cx.inspect(chosen_model).await?.unwrap_or_default();
            new.spawned.handoff = true;
            new.spawned.input_keys.clone_from(&cx.thread.input_keys);
            new.spawned.output_schema = schema.filter(|_| !has_own_schema).map(ToString::to_string).unwrap_or_default();
            new.birth.handed_message = message.map(|message| NewMessage {
                text: Some(values.one(Value::text(&message.text))),
                media: message.attachments.iter().map(|file| file.reference.clone()).collect(),
            });
        }
        let submission = Submission { values: values.stored, ..command.into() };
        cx.submit(submission, |decided| Child::logged(decided.records.first()?)).await?.ok_or_else(stopped)
    }

    /// Where the conversation stood when `child`, which had taken it over, ended.
    pub async fn turns_left_by(self, child: &Child) -> Result<Turns, Failure> {
        let no = child.thread.clone()?;
        let find = move |run: &Run, _| Some(Turns { of: run.conversation_starter(no).0, before: run[no].ended?.seq });
        Ok(self.cx.inspect(find).await?.ok_or(Refusal::OutOfTurn)?)
    }

    fn command_for(self, key: String, delegation: Delegation) -> Result<Command, Failure> {
        let Delegation { profile, assignment, input_keys, budget, id, position, skip, .. } = delegation;
        let parent = self.cx.no();
        let profiles = &self.cx.thread.profiles;
        let own = &self.cx.thread.profile;
        let unknown = || {
            let message =
                format!("`{profile}` is not a sub-agent of `{}`; {}", own.name, suggest(&profile, &own.sub_agents));
            Failure::new(Category::Agent, "unknown_agent", message)
        };
        if !profiles.may_delegate(&own.name, &profile) {
            return Err(unknown());
        }
        let input_keys: Vec<String> = input_keys.into_iter().collect::<IndexSet<_>>().into_iter().collect();
        let max = self.cx.limits().message_bytes;
        let too_long = assignment.goal.len() + input_keys.iter().map(String::len).sum::<usize>() > max;
        let too_long =
            too_long.then(|| Failure::new(Category::Agent, "goal_too_large", format!("the goal is over {max} bytes")));
        let no_commands = self.cx.thread.host.refuse_if_no_commands(!assignment.checks.is_empty()).err();
        let no_commands = no_commands.map(|refusal| Failure::new(Category::Agent, "checks_cannot_run", refusal));
        if let Some(reason) = skip.or(too_long).or(no_commands) {
            return Ok(Command::Skip { parent, key, position, profile, reason });
        }
        let mut new = profiles
            .new_thread(SpawnedBy::Delegated { parent, key, position }, &profile, assignment, budget)
            .ok_or_else(unknown)?;
        new.spawned.input_keys = input_keys;
        new.spawned.delegation_id = id;
        Ok(Command::Spawn(Box::new(new)))
    }

    /// Waits for the child to end, holding no slot. A result never changes, so this needs no step key.
    pub async fn result_of(self, child: &Child) -> Result<Arc<ThreadResult>, Failure> {
        match &child.thread {
            Err(reason) => Ok(Arc::new(ThreadResult::skipped(reason.clone()))),
            &Ok(no) => {
                // A running child can end only after replay is over, so waiting for it counts as new work.
                if self.cx.is_replaying() && self.cx.inspect(move |run, _| run[no].ended.is_none()).await? {
                    self.cx.before_new_work().await?;
                }
                let (waiter, result) = oneshot::channel();
                self.cx.thread.owner.send(OwnerMessage::AwaitEnd(no, waiter));
                result.await.map_err(|_| stopped())
            }
        }
    }

    // The methods below depend on timing, so call them inside a tool call or a checkpoint.

    /// The child's result, if it has ended.
    pub async fn peek(self, child: &Child) -> Result<Option<Arc<ThreadResult>>, Failure> {
        match child.thread {
            Ok(no) => self.cx.inspect(move |run, _| run[no].result().cloned()).await,
            Err(_) => self.result_of(child).await.map(Some),
        }
    }

    /// In a rerun whose thread has just been steered: the paths of the children that had ended when that steer cut the
    /// source's wait `key` short.
    pub async fn reported_in_source(self, key: &str) -> Result<Option<Vec<String>>, Failure> {
        if !self.cx.reuses_answers() || !self.cx.has_unread_steer() {
            return Ok(None);
        }
        let key = self.cx.full_key(key);
        self.cx.inspect(move |run, no| run.reported_in_source(no, &key).map(<[_]>::to_vec)).await
    }

    /// The children whose results the thread's model has not been given, those that callers added included.
    pub async fn uncollected(self) -> Result<Vec<Child>, Failure> {
        self.cx
            .inspect(|run, no| run[no].children.uncollected.iter().map(|child| Child::of(run, *child)).collect())
            .await
    }

    /// A child of this thread, by its full path or the last part of it.
    pub async fn named(self, name: &str) -> Result<Child, Failure> {
        let name = name.to_owned();
        let find = move |run: &Run, no: ThreadNo| {
            let children = || run[no].children.spawned().map(|child| Child::of(run, child));
            let full = if name.contains('/') { name.clone() } else { format!("{}/{name}", run[no].path) };
            children().find(|child| child.path == full).ok_or_else(|| {
                let hint = suggest(&full, children().map(|child| child.path));
                Failure::new(Category::Agent, "unknown_child", format!("`{name}` is not a child of this agent; {hint}"))
            })
        };
        self.cx.inspect(find).await?
    }

    /// The results so far, of every delegation, in the order that they were made.
    pub async fn outcomes(self) -> Result<Vec<(String, Arc<ThreadResult>)>, Failure> {
        self.cx.inspect(|run, no| run.results_of_children(no)).await
    }

    /// The paths of the children whose changes have passed, and that the thread has not tried to merge.
    pub async fn unaccepted(self) -> Result<Vec<String>, Failure> {
        self.cx.inspect(|run, no| run.unaccepted_children(no)).await
    }

    pub async fn steer(self, key: &str, child: &Child, message: String) -> Result<(), Failure> {
        let Step::ToDo { key, .. } = self.cx.keyed_step(key, StepKind::Steer, Some).await? else { return Ok(()) };
        let command = Command::Steer { thread: child.thread.clone()?, key, message, interrupt: false };
        let refused = |refusal| Failure::new(Category::Agent, "not_steered", refusal);
        self.cx.try_submit(command.into(), |_| ()).await?.map_err(refused)
    }

    pub async fn cancel(self, child: &Child, cause: Failure) -> Result<Arc<ThreadResult>, Failure> {
        if let Ok(thread) = child.thread {
            self.cx.before_new_work().await?;
            self.cx.thread.owner.tell(Command::Stop { thread, cause });
        }
        self.result_of(child).await
    }
}
