//! Finding things in a run's recording, and how taking them, or being forked, changes the run.
//!
//! The log says which entries have been taken, so a restart takes none twice.

use std::time::{Duration, SystemTime};

use super::command::Command;
use super::ids::ThreadNo;
use super::recording::{Found, begins_step, fingerprint_of_call, has_fields, names_thread};
use super::state::{Moment, OpenKind, Run};
use super::work_state::{OpenTool, Permit, StandIn};
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{Decision, Forked, Kind, Need, Record, RecordedCall, RecordingEntry, Reuse, ToolResult, Value};
use crate::util::text::counted;

impl Run {
    fn is_unused(&self, index: u32) -> bool {
        self.source.as_ref().is_some_and(|source| !source.used.contains(&index))
    }

    /// What the entry `index` of the recording holds.
    pub fn recorded(&self, index: Option<u32>) -> Option<&Recorded> {
        self.recording.as_ref()?.whole.entries.get(index? as usize)?.kind.as_ref()
    }

    /// The oldest entry with this identity that fits and has not been taken: the thread's own if there is one. Another
    /// thread's counts too, since a changed config can give the same work to another path.
    pub(super) fn unused_entry(
        &self,
        no: ThreadNo,
        identity: &str,
        fits: impl Fn(&RecordingEntry) -> bool,
    ) -> Option<Found<'_>> {
        let recording = self.recording.as_ref()?;
        let is_free = |(index, entry): &Found| self.is_unused(*index) && fits(entry);
        let own = recording.at(identity, &self[no].path).find(is_free);
        own.or_else(|| recording.anywhere(identity).filter(is_free).min_by_key(|(index, _)| *index))
    }

    /// The result of work that was in flight at the fork is kept for that work alone.
    pub(super) fn is_for_work(&self, entry: &RecordingEntry, began: u64) -> bool {
        entry.began == began || self.source.as_ref().is_some_and(|source| entry.began > source.seq)
    }

    /// The recorded result for the open step that began at `step`.
    pub fn recorded_step(&self, no: ThreadNo, step: u64, fingerprint: &str) -> Option<Found<'_>> {
        self.unused_entry(no, fingerprint, |entry| {
            matches!(entry.kind, Some(Recorded::Step(_))) && self.is_for_work(entry, step)
        })
    }

    /// The first stub that fits the call and that its thread has not used, or else the last that fits.
    pub(super) fn stub_for(&self, no: ThreadNo, tool: &str, arguments: &Value) -> Option<u32> {
        let given = arguments.as_str().and_then(|json| json.parse().ok()).unwrap_or_default();
        let fits = |(_, entry): &Found| match &entry.kind {
            Some(Recorded::Stub(stub)) => {
                (stub.agent.is_empty() || names_thread(&stub.agent, &self[no].path))
                    && serde_json::from_str(&stub.arguments).is_ok_and(|wanted| has_fields(&given, &wanted))
            }
            _ => false,
        };
        let stubs: Vec<u32> = self.recording.as_ref()?.at(tool, "").filter(fits).map(|(index, _)| index).collect();
        let used_by = &self.source.as_ref()?.used_by;
        stubs.iter().find(|index| !used_by.contains(&(no, **index))).or(stubs.last()).copied()
    }

    pub(super) fn has_stubs_for(&self, tool: &str) -> bool {
        self.recording.as_ref().is_some_and(|recording| recording.at(tool, "").next().is_some())
    }

    /// The results in `recording`, which is this run's, of outside work that it never came to. A fork or a rerun of it may.
    pub fn unused_effects(&self, recording: Vec<RecordingEntry>) -> Vec<RecordingEntry> {
        // A test case has its results from a file, into which they would be written back for ever.
        if self.source.as_ref().is_none_or(|source| source.run_id.is_empty()) {
            return Vec::new();
        }
        let is_effect = |entry: &RecordingEntry| {
            matches!(entry.kind, Some(Recorded::Step(_) | Recorded::Call(RecordedCall { runs_again: false, .. })))
        };
        let unused = (0..).zip(recording).filter(|(index, entry)| self.is_unused(*index) && is_effect(entry));
        // They are tied to no event of this run's.
        unused.map(|(_, entry)| RecordingEntry { began: u64::MAX, ..entry }).collect()
    }

    /// The recorded result of a command that has just run again, if it began and ended as it had in the source.
    pub fn same_command(&self, no: ThreadNo, call: u64, exit_code: i32, tree: &str) -> Option<(u32, &ToolResult)> {
        let tool = self.open_tool(no, call).filter(|tool| tool.models_arguments.is_none())?;
        let identity = fingerprint_of_call(&self[no].open_at(call)?.name, &tool.arguments);
        let files = &self[no].work().last_tree;
        self.recording.as_ref()?.at(&identity, &self[no].path).find_map(|(index, entry)| match &entry.kind {
            Some(Recorded::Call(RecordedCall { result: Some(result), files: before, runs_again: true, .. })) => {
                let is_same = before == files && result.exit_code == Some(exit_code) && result.tree == tree;
                (is_same && self.is_unused(index)).then_some((index, result))
            }
            _ => None,
        })
    }

    /// What the source's thread at this path, or else one of the same profile, logged at the checkpoint `key`.
    pub fn observed_in_source(&self, no: ThreadNo, key: &str, same_agent: impl Fn(&str) -> bool) -> Option<&Value> {
        let recording = self.recording.as_ref()?;
        let mut alike = recording.anywhere(key).filter(|(_, entry)| same_agent(&entry.path));
        match &recording.at(key, &self[no].path).next().or_else(|| alike.next())?.1.kind {
            Some(Recorded::Observed(value)) => Some(value),
            _ => None,
        }
    }

    /// The paths of the children whose results the source's wait `key` returned, if a steer could have cut it short.
    pub fn reported_in_source(&self, no: ThreadNo, key: &str) -> Option<&[String]> {
        self.recording.as_ref()?.at(key, &self[no].path).find_map(|(_, entry)| match &entry.kind {
            Some(Recorded::Reported(paths)) => Some(&paths.names[..]),
            _ => None,
        })
    }

    /// The source's steers that must come before `command`: those that its model call held, or all that are left for a
    /// thread which would otherwise end.
    pub fn steers_due_before(&self, command: &Command) -> Vec<Command> {
        match command {
            Command::ReuseModelCall { call, .. } => self.steers_left(
                call.thread,
                |entry| matches!(&entry.kind, Some(Recorded::Steer(steer)) if steer.held_by == call.key),
            ),
            Command::Finish { thread, unless_news: Some(_), .. } if !self[*thread].has_news() => {
                self.steers_left(*thread, |_| true)
            }
            _ => Vec::new(),
        }
    }

    /// The source's steers that came while the step which `record` begins was at work.
    pub fn steers_due_after(&self, record: &Record) -> Vec<Command> {
        if !record.kind().is_some_and(begins_step) {
            return Vec::new();
        }
        self.steers_left(ThreadNo::of(record), |entry| entry.identity == record.key)
    }

    fn steers_left(&self, thread: ThreadNo, is_due: impl Fn(&RecordingEntry) -> bool) -> Vec<Command> {
        let steers = self.recording.iter().flat_map(|recording| recording.steers_at(&self[thread].path));
        let due = steers.filter(|(index, entry)| self.is_unused(*index) && is_due(entry));
        due.map(|(entry, _)| Command::RepeatSteer { thread, entry }).collect()
    }

    /// What a reader of the root's result must know, since the agents' own words may claim effects that this run never had.
    pub(super) fn notes_on_source(&self) -> Vec<String> {
        let (Some(source), Some(recording)) = (&self.source, &self.recording) else { return Vec::new() };
        let lost_steers = recording.steers().filter(|(index, _)| self.is_unused(*index)).count();
        let notes = [
            (source.reused_effects, "call", "that could have had an outside effect got a recorded result instead"),
            (
                source.denied_effects,
                "call",
                "that could have had an outside effect got a denial, for want of `live_tools`",
            ),
            (
                source.offline_checks,
                "check",
                "with no recorded result ran without the network, for want of `live_tools`",
            ),
            (lost_steers, "steer", "of the source's had no thread to go to"),
        ];
        let notes = notes.into_iter().filter(|(count, ..)| *count > 0);
        notes.map(|(count, noun, what)| format!("{} {what}", counted(count, noun))).collect()
    }

    /// The time since the event `seq` that passed between a source and its fork, and so was not the run's.
    pub fn pause_since(&self, seq: u64) -> Duration {
        let pauses = self.source.iter().flat_map(|source| &source.pauses);
        pauses.filter(|(forked, _)| *forked > seq).map(|(_, pause)| *pause).sum()
    }

    /// Marks what `record` takes as used. A copied record took it from another run's recording.
    pub(super) fn note_reuse(&mut self, record: &Record) {
        if let (Some(source), Some(reuse)) = (&mut self.source, &record.reuse)
            && record.seq() > source.seq
        {
            source.used.extend(reuse.entry);
            source.used_by.extend(reuse.entry.map(|entry| (ThreadNo::of(record), entry)));
            source.offline_checks += usize::from(matches!(record.kind(), Some(Kind::ToolDispatched(_))));
            source.reused_effects += usize::from(matches!(record.kind(), Some(Kind::StepEnded(_))));
        }
    }

    /// The call is not made. It counts as dispatched if the source made it, so that the thread's evidence is as it was there.
    pub(super) fn stand_in(&mut self, no: ThreadNo, reuse: &Reuse, need: &Need) -> Option<()> {
        let source = self.source.as_mut()?;
        match reuse.entry {
            Some(_) if reuse.was_refused => {}
            Some(_) => source.reused_effects += usize::from(need.outside_effect || need.may_change_files),
            None => source.denied_effects += 1,
        }
        let tool = self.open_tool_mut(no, reuse.call)?;
        tool.stand_in = Some(reuse.entry.map_or(StandIn::Denial, StandIn::Entry));
        if !reuse.edited_arguments.is_empty() {
            let models = std::mem::replace(&mut tool.arguments, Value::json(&reuse.edited_arguments));
            tool.models_arguments.get_or_insert(models);
        }
        if reuse.entry.is_some() && !reuse.was_refused {
            let permit = Permit { must_ask: false, may_write: true, has_network: false, hosts: Default::default() };
            tool.dispatched = Some((need.clone(), permit));
            if need.may_change_files {
                self[no].work_mut().touch();
            }
        }
        Some(())
    }

    /// No call that was in flight has had an effect here, since the files are those from before it. So each asks for its
    /// permission anew, and one that reaches outside then finds the source's result.
    pub(super) fn apply_fork(&mut self, forked: &Forked, at: Moment) -> Option<()> {
        let timed: Vec<ThreadNo> = std::mem::take(&mut self.deadlines).into_iter().map(|(_, no)| no).collect();
        let source_time = SystemTime::try_from(forked.source_time?).ok()?;
        let source = self.source.as_mut()?;
        source.pauses.push((at.seq, at.time.duration_since(source_time).unwrap_or_default()));
        source.fork_time = Some(at.time);
        self.deadlines = timed.into_iter().filter_map(|no| self.deadline_of(no)).collect();
        self.suspended = false;

        let Self { threads, approvals, questions, .. } = self;
        for thread in threads {
            thread.crashes = 0;
            if let Some(work) = &mut thread.work {
                work.merged.clone_from(&work.last_tree);
                work.has_copy = false;
            }
            for open in &mut thread.open {
                let OpenKind::Tool(tool) = &mut open.kind else { continue };
                let OpenTool { arguments, models_arguments, approval_id, question_id, dispatched, .. } =
                    std::mem::take(&mut **tool);
                let was_denied = |id: &String| {
                    approvals[id].settled.as_ref().is_some_and(|settled| settled.decision() == Decision::Deny)
                };
                tool.arguments = models_arguments.unwrap_or(arguments);
                tool.approval_id = approval_id.filter(was_denied);
                tool.question_id = question_id.filter(|id| questions[id].answered.is_some());
                // A call whose question has its answer goes on, and is not dispatched again.
                tool.dispatched = dispatched.filter(|_| tool.question_id.is_some());
            }
        }
        Some(())
    }
}
