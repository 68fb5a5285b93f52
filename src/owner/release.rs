//! What the owner takes into a commit, and what it does once that is on disk.

use std::sync::Arc;

use super::Owner;
use super::commit::{Batch, Commit};
use crate::proto::{Event, Kind, Record};
use crate::run::{Charge, ThreadNo};
use crate::runtime::Payer;
use crate::store::{Append, Charges};

impl Owner {
    pub(super) fn take_batch(&mut self) -> Commit {
        let Batch { records, mut extras, launches, effects, claims, reserved, .. } = std::mem::take(&mut self.batch);
        let changes_summary = |record: &Record| match record.kind() {
            Some(Kind::ApprovalRequested(_) | Kind::ApprovalSettled(_) | Kind::Resumed(_)) => true,
            Some(Kind::QuestionAsked(_) | Kind::QuestionSettled(_)) => true,
            Some(Kind::Spawned(_) | Kind::Started(_) | Kind::Ended(_)) => ThreadNo::of(record) == ThreadNo::ROOT,
            _ => false,
        };
        let changes_usage = |record: &Record| match record.kind() {
            Some(Kind::LlmCall(_) | Kind::LlmResult(_)) => true,
            Some(Kind::Spawned(_)) => ThreadNo::of(record) != ThreadNo::ROOT,
            _ => false,
        };
        let summary = records.iter().any(changes_summary).then(|| self.run.summary());
        let usage = records.iter().any(changes_usage).then(|| self.run[ThreadNo::ROOT].ledger.used);
        extras.outline = summary.as_ref().and_then(|_| self.run.outline());
        let is_new = records.first().is_some_and(|first| first.seq() == 1);
        let spawn_time = summary.as_ref().filter(|_| is_new).and_then(|run| run.spawn_time?.try_into().ok());
        self.run.new_charges.extend(spawn_time.map(Charge::of_new_run));
        extras.charges = self.take_charges();
        let principal = self.run.principal.clone();
        let append = Append { run: self.run.id.clone(), principal, records, summary, usage, extras };
        Commit { append: Arc::new(append), launches, effects, _claims: claims, reserved }
    }

    fn payer(&self) -> Payer<'_> {
        Payer { principal: &self.run.principal, labels: &self.run[ThreadNo::ROOT].labels }
    }

    fn take_charges(&mut self) -> Option<Box<Charges>> {
        let items = Some(std::mem::take(&mut self.run.new_charges)).filter(|items| !items.is_empty())?;
        let labels = self.payer().counted_labels(&self.host.settings().usage_labels);
        Some(Box::new(Charges { profile: self.run[ThreadNo::ROOT].profile.clone(), labels, items }))
    }

    fn report(&self, event: &Event) {
        let (Some(result), no) = (event.result(), ThreadNo::in_id(&event.thread_id)) else { return };
        let thread = &self.run[no];
        let error = result.error.as_ref().map(|error| &*error.code);
        let took = event.at().duration_since(thread.spawned.time).unwrap_or_default();
        let took = took.saturating_sub(self.run.pause_since(thread.spawned.seq));
        self.host.metrics.thread_ended(&thread.profile, took, thread.turns, error);
        if no == ThreadNo::ROOT {
            let run_id = &event.run_id;
            let trace_id = &event.trace_id;
            let span_id = &event.span_id;
            let principal = &self.run.principal;
            tracing::info!(
                run_id,
                trace_id,
                span_id,
                outcome = result.outcome().word(),
                error,
                principal,
                "a run ended"
            );
        }
    }

    pub(super) fn release(&mut self, commit: Commit) {
        for charge in commit.append.extras.charges.iter().flat_map(|charges| &charges.items) {
            self.host.quotas.note_spent(&self.payer().limits(&self.host.settings().quotas, charge.time), charge);
        }
        drop(commit.reserved);
        // What a fork has copied happened in its source, and was reported there.
        let copied = self.run.source.as_ref().map_or(0, |source| source.seq);
        let records = &commit.append.records;
        let records = &records[records.partition_point(|record| record.seq() <= copied)..];
        for record in records {
            let Some(event) = &record.event else { continue };
            self.spans.committed(record);
            self.signal(event);
            self.report(event);
        }
        if records.iter().any(|record| matches!(record.kind(), Some(Kind::LlmResult(_)))) {
            self.handle.call_settled.notify_waiters();
        }
        let ends_a_wait =
            |kind: &Kind| matches!(kind, Kind::PolicySet(_) | Kind::ApprovalSettled(_) | Kind::QuestionSettled(_));
        if records.iter().filter_map(Record::kind).any(ends_a_wait) {
            self.handle.authority_changed.notify_waiters();
        }
        self.handle.feed.publish(records);
        if let Some(summary) = &commit.append.summary {
            self.host.run_changes.publish(summary);
        }
        for thread in commit.launches {
            self.launch(thread, false);
        }
        commit.effects.into_iter().for_each(|effect| effect());
    }
}
