//! Makes a source's records and values those of a new run. Only ids change, and never a text, since a request's hash
//! covers the texts.

use super::ids::{RunId, ThreadNo};
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::transcript_edit::Kind as Edit;
use crate::proto::{
    Detail, Ended, Kind, Record, RecordedAnswer, RecordedCall, Recording, Reference, StepEnded, ThreadResult,
    ToolResult, Value, Verification, value,
};

/// The last event that a fork at `at_seq` copies. It comes before the root merges its change, is stopped or ends, since a fork must
/// not write the user's folder, and must be able to go on.
pub fn fork_point(log: &[Record], at_seq: u64) -> Option<u64> {
    let is_last_step = |record: &Record| match record.kind() {
        Some(Kind::ChangeSettled(settled)) => ThreadNo::in_id(&settled.thread_id) == ThreadNo::ROOT,
        Some(Kind::Accepting(_) | Kind::Stopping(_) | Kind::Ended(_)) => ThreadNo::of(record) == ThreadNo::ROOT,
        _ => false,
    };
    let decisions = log.iter().take_while(|record| !is_last_step(record)).filter(|record| record.ends_decision);
    let ends: Vec<u64> = decisions.map(Record::seq).collect();
    ends.iter().rfind(|seq| **seq <= at_seq).or(ends.first()).copied()
}

impl RunId {
    pub fn adopt_record(&self, record: &mut Record) {
        if let Some(event) = &mut record.event {
            event.run_id = self.to_string();
            self.adopt_thread(&mut event.thread_id);
            if let Some(kind) = &mut event.kind {
                self.adopt_event(kind);
            }
        }
        match &mut record.detail {
            Some(Detail::Birth(birth)) => {
                if let Some(message) = &mut birth.handed_message {
                    self.adopt_values(&mut message.text);
                    self.adopt_references(&mut message.media);
                }
            }
            Some(Detail::Verdict(result)) => self.adopt_result(result),
            Some(Detail::Artifacts(artifacts)) => self.adopt_values(artifacts.values.values_mut()),
            Some(Detail::Observed(value)) => self.adopt_values([value]),
            _ => {}
        }
        for edit in record.prompt.iter_mut().flat_map(|prompt| &mut prompt.edits) {
            if let Some(Edit::Attach(file)) = &mut edit.kind {
                self.adopt_references([&mut **file]);
            }
        }
    }

    pub fn adopt_recording(&self, recording: &mut Recording) {
        for entry in &mut recording.entries {
            match &mut entry.kind {
                Some(Recorded::Answer(RecordedAnswer { result: Some(result), .. })) => {
                    self.adopt_values(&mut result.text)
                }
                Some(Recorded::Call(RecordedCall { result: Some(result), .. })) => self.adopt_tool_result(result),
                Some(Recorded::Step(step)) => self.adopt_step(step),
                Some(Recorded::Observed(value)) => self.adopt_values([value]),
                _ => {}
            }
        }
        let messages = recording.earlier_turns.iter_mut().flat_map(|turns| &mut turns.messages);
        self.adopt_references(messages.flat_map(|message| &mut message.media));
    }

    pub fn adopt_values<'a>(&self, values: impl IntoIterator<Item = &'a mut Value>) {
        for value in values {
            if let Some(value::Kind::Reference(reference)) = &mut value.kind {
                self.adopt_references([&mut **reference]);
            }
        }
    }

    fn adopt_references<'a>(&self, references: impl IntoIterator<Item = &'a mut Reference>) {
        for reference in references {
            reference.run_id = self.to_string();
        }
    }

    fn adopt_event(&self, kind: &mut Kind) {
        match kind {
            Kind::Spawned(spawned) => {
                self.adopt_thread(&mut spawned.parent_thread_id);
                self.adopt_values(spawned.inputs.values_mut());
            }
            Kind::LlmResult(result) => self.adopt_values(&mut result.text),
            Kind::ToolCall(call) => self.adopt_values(&mut call.arguments),
            Kind::ToolResult(result) => self.adopt_tool_result(result),
            Kind::StepEnded(step) => self.adopt_step(step),
            Kind::Ended(Ended { result: Some(result) }) => self.adopt_result(result),
            Kind::Verified(verification) => self.adopt_verification(verification),
            Kind::ChangeSettled(settled) => self.adopt_thread(&mut settled.thread_id),
            Kind::ApprovalRequested(request) => self.adopt_pending(&mut request.approval_id),
            Kind::ApprovalSettled(settled) => self.adopt_pending(&mut settled.approval_id),
            Kind::QuestionAsked(asked) => self.adopt_pending(&mut asked.question_id),
            Kind::QuestionSettled(answer) => self.adopt_pending(&mut answer.question_id),
            _ => {}
        }
    }

    fn adopt_tool_result(&self, result: &mut ToolResult) {
        self.adopt_values(&mut result.output);
        self.adopt_references(&mut result.media);
    }

    fn adopt_step(&self, step: &mut StepEnded) {
        self.adopt_values(step.outputs.values_mut().chain(&mut step.result).chain(&mut step.params));
    }

    fn adopt_result(&self, result: &mut ThreadResult) {
        self.adopt_values(&mut result.output);
        for child in &mut result.children {
            self.adopt_thread(&mut child.thread_id);
        }
        if let Some(verification) = &mut result.verification {
            self.adopt_verification(verification);
        }
    }

    fn adopt_verification(&self, verification: &mut Verification) {
        if let Some(review) = &mut verification.review {
            self.adopt_thread(&mut review.thread_id);
        }
    }

    fn adopt_thread(&self, thread_id: &mut String) {
        if !thread_id.is_empty() {
            *thread_id = self.thread(ThreadNo::in_id(thread_id)).to_string();
        }
    }

    /// The id of an approval or a question.
    fn adopt_pending(&self, id: &mut String) {
        *id = format!("{self}-{}", id.rsplit('-').next().unwrap_or_default());
    }
}
