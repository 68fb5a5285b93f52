//! How threads come to exist: one path for roots, delegations and callers' children.

use super::decider::Decider;
use crate::failure::{Category, Failure};
use crate::proto::{Assignment, Birth, Detail, Kind, Need, Record, Skipped, Spawned};
use crate::run::command::{NewThread, Refusal, SpawnedBy};
use crate::run::engine::ENGINE;
use crate::run::ids::ThreadNo;
use crate::run::state::Phase;
use crate::util::text::suggest;

impl Decider<'_> {
    pub(super) fn spawn(&mut self, NewThread { origin, mut spawned, birth }: NewThread) -> Result<(), Refusal> {
        let (parent, key, position) = match origin {
            SpawnedBy::Root if self.run.threads.is_empty() => (None, String::new(), 0),
            SpawnedBy::Root => return Err(Refusal::OutOfTurn),
            SpawnedBy::Delegated { parent, key, position } => {
                self.working(parent)?;
                if let Err(unfit) = self.settle_assignment(parent, &mut spawned, &birth) {
                    let code = if matches!(unfit, Refusal::ChecksCannotRun(_)) {
                        "checks_cannot_run"
                    } else {
                        "unknown_workspace"
                    };
                    self.skip(parent, key, position, spawned.profile, Failure::new(Category::Agent, code, unfit));
                    return Ok(());
                }
                if let Err(overdraft) = self.run.afford_child(parent) {
                    let record = self.skip(parent, key, position, spawned.profile, overdraft.failure);
                    record.exhausted = overdraft.exhausts.map(|no| no.0);
                    return Ok(());
                }
                (Some(parent), key, position)
            }
            SpawnedBy::Review { parent, key } => {
                self.working(parent)?;
                self.settle_assignment(parent, &mut spawned, &birth)?;
                (Some(parent), key, 0)
            }
            SpawnedBy::Adopted { parent } => {
                let adopter = self.thread(parent)?;
                if matches!(adopter.phase, Phase::Queued) || !self.working(parent)?.adopts_children {
                    return Err(Refusal::NotDelegating);
                }
                if adopter.work().verifying
                    || (adopter.work().base.is_empty() && !adopter.assignment.roots().is_empty())
                {
                    return Err(Refusal::NotDelegating);
                }
                self.settle_assignment(parent, &mut spawned, &birth)?;
                self.run.afford_child(parent).map_err(|overdraft| Refusal::OverBudget(overdraft.failure))?;
                (Some(parent), String::new(), 0)
            }
        };

        let path = parent.map_or_else(|| spawned.profile.clone(), |parent| self.child_path(parent, &spawned.profile));
        if let Some(parent) = parent {
            spawned.parent_thread_id = self.run.id.thread(parent).to_string();
            if !spawned.labels.is_empty() {
                // The ancestors' labels win, so a child cannot be moved to another customer or ticket.
                spawned.labels.extend(self.run[parent].labels.as_ref().clone());
            }
            let inputs = std::mem::take(&mut spawned.inputs).into_iter();
            spawned.inputs = inputs.map(|(name, value)| (format!("{path}.inputs.{name}"), value)).collect();
            spawned.input_keys.extend(spawned.inputs.keys().cloned());
        }
        let birth = Birth { engine: ENGINE, ..birth };
        let record = self.log_at(ThreadNo(self.run.threads.len() as u32), path, Kind::Spawned(Box::new(spawned)));
        record.key = key;
        record.position = position;
        record.detail = Some(Detail::Birth(Box::new(birth)));
        Ok(())
    }

    /// Works out a child's roots, and refuses checks that could never run before anything is spent on it.
    fn settle_assignment(&self, parent: ThreadNo, spawned: &mut Spawned, birth: &Birth) -> Result<(), Refusal> {
        let assignment = spawned.assignment.get_or_insert_default();
        assignment.choose_roots(self.run[parent].assignment.roots(), true)?;
        if birth.checks_by_parent && !assignment.checks.is_empty() {
            self.run.permit(&Need::of_tool("shell", parent)).map_err(Refusal::ChecksCannotRun)?;
        }
        Ok(())
    }

    pub(super) fn skip(
        &mut self,
        parent: ThreadNo,
        key: String,
        position: u32,
        profile: String,
        reason: Failure,
    ) -> &mut Record {
        let skipped = Skipped { path: self.child_path(parent, &profile), profile, error: Some(reason.into_proto()) };
        let record = self.log(parent, Kind::Skipped(skipped));
        record.key = key;
        record.position = position;
        record
    }

    fn child_path(&self, parent: ThreadNo, profile: &str) -> String {
        let parent = &self.run[parent];
        match parent.children.count_by_profile.get(profile) {
            None => format!("{}/{profile}", parent.path),
            Some(earlier) => format!("{}/{profile}#{}", parent.path, earlier + 1),
        }
    }
}

impl Assignment {
    /// Resolves `workspace_roots` against `available`, and refuses a check that has no root to run in. If the field is
    /// unset, it becomes all of `available` when `inherits` is set or there is only one, and otherwise none.
    pub fn choose_roots(&mut self, available: &[String], inherits: bool) -> Result<(), Refusal> {
        let usual = if inherits || available.len() == 1 { available } else { &[] };
        let mut roots = self.workspace_roots.take().map_or_else(|| usual.to_vec(), |named| named.names);
        roots.sort();
        roots.dedup();
        if let Some(unknown) = roots.iter().find(|root| !available.contains(root)) {
            return Err(Refusal::UnknownWorkspace(format!(
                "there is no workspace root `{unknown}`; {}",
                suggest(unknown, available)
            )));
        }
        if let Some(check) = self
            .checks
            .iter()
            .find(|check| if check.root.is_empty() { roots.len() != 1 } else { !roots.contains(&check.root) })
        {
            let needs = if roots.is_empty() {
                "a workspace".to_owned()
            } else {
                format!("one of the roots {}", roots.join(", "))
            };
            return Err(Refusal::ChecksCannotRun(format!("`{}` needs {needs} to run in", check.command)));
        }
        self.workspace_roots = (!roots.is_empty()).then(|| roots.into_iter().collect());
        Ok(())
    }
}
