//! Running one Spawn of a case: with its stubs and recorded answers, and with nobody to ask but the case.

use anyhow::Context;
use futures::TryStreamExt;
use serde_json::Value as Json;

use super::cases::Stub;
use super::recorded_run::RecordedRun;
use crate::api::DEFAULT_PRINCIPAL;
use crate::cli::approvals;
use crate::cli::client::{self, Client};
use crate::cli::compare::{difference, request_of};
use crate::cli::run_log::{ModelCall, RunLog, ToolCall};
use crate::failure::NOT_RECORDED;
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{
    self, AnswerRequest, CancelRequest, Derivation, Kind, Recording, RecordingEntry, SpawnRequest, ToolResult,
    ToolStatus, Value, update,
};
use crate::run::{ASK_USER, RunId, includes, lets_in};
use crate::scheduler::Derived;
use crate::server::Server;
use crate::util::text::clip;

/// A config that is open for cases.
pub struct Runner {
    pub server: Server,
    /// The workspaces that `--workspace` gave.
    pub roots: Vec<String>,
    pub asks_model: bool,
    pub live_tools: bool,
    pub records: bool,
}

/// What a run has in place of a model, of its tools and of people.
#[derive(Default)]
pub struct StandIns<'a> {
    pub recorded: Option<&'a RecordedRun>,
    pub stubs: &'a [Stub],
    pub approve: &'a [String],
    pub answers: &'a [String],
}

pub struct Finished {
    pub log: RunLog,
    pub output: String,
    /// Why the run says nothing of what the agents would have done.
    pub spoiled_by: Option<String>,
    /// Empty unless the runner records.
    pub recorded: RecordedRun,
}

impl Stub {
    fn fits(&self, call: &ToolCall) -> bool {
        self.tool == call.tool
            && self.arguments.iter().all(|(name, part)| includes(call.arguments.get(name).unwrap_or(&Json::Null), part))
    }

    fn entry(&self) -> RecordingEntry {
        let (status, text) = match (&self.result, &self.error) {
            (Some(Json::String(text)), _) => (ToolStatus::Ok, text.clone()),
            (Some(json), _) => (ToolStatus::Ok, json.to_string()),
            (None, Some(error)) => (ToolStatus::Error, error.clone()),
            (None, None) => (ToolStatus::Denied, self.denied.clone().unwrap_or_default()),
        };
        let result = ToolResult { status: status.into(), output: Some(Value::text(text)), ..ToolResult::default() };
        let stub = proto::Stub { arguments: Json::from(self.arguments.clone()).to_string(), result: Some(result) };
        RecordingEntry { identity: self.tool.clone(), kind: Some(Recorded::Stub(stub)), ..RecordingEntry::default() }
    }
}

impl Runner {
    pub fn client(&self) -> Client {
        client::embedded(&self.server)
    }

    pub async fn run(&self, request: SpawnRequest, stand_ins: StandIns<'_>) -> anyhow::Result<Finished> {
        let mut client = self.client();
        let (run_id, unanswered) = self.until_end(request, &stand_ins).await?;
        let log = RunLog::read(&mut client, &run_id).await?;
        let not_recorded =
            log.model_calls.iter().find(|call| call.error().is_some_and(|error| error.code == NOT_RECORDED));
        let spoiled_by = match not_recorded {
            Some(call) => Some(explain_missing_answer(&mut client, &log, call, stand_ins.recorded).await?),
            None => unanswered.map(|question| format!("the case has no more `answers`, and {question}")),
        };
        let mut recorded = RecordedRun::default();
        if self.records {
            let source =
                self.server.scheduler().read_source(DEFAULT_PRINCIPAL, &RunId::new(&run_id), None, true).await?;
            // What the case itself says is not recorded, so that a change to it counts. Nor are the stored values that
            // `read_value` reads, so the calls that made them are made again.
            let reads_values = log.tool_calls.iter().any(|call| call.tool == "read_value");
            let keeps = |call: &ToolCall| {
                let is_large = call.result.as_ref().and_then(|result| result.output.as_ref()?.as_reference()).is_some();
                !(call.tool == ASK_USER
                    || stand_ins.stubs.iter().any(|stub| stub.fits(call))
                    || (reads_values && is_large))
            };
            recorded = RecordedRun::of(&mut client, &log, source.derived.recording, keeps).await?;
        }
        Ok(Finished { output: log.output(&mut client).await?, log, spoiled_by, recorded })
    }

    /// Returns the run's id, and the question at which it was cancelled if the answers ran out.
    async fn until_end(
        &self,
        request: SpawnRequest,
        stand_ins: &StandIns<'_>,
    ) -> anyhow::Result<(String, Option<String>)> {
        let entries = stand_ins
            .recorded
            .into_iter()
            .flat_map(RecordedRun::entries)
            .chain(stand_ins.stubs.iter().map(Stub::entry));
        let derived = Derived {
            live_tools: self.live_tools,
            derivation: Derivation { forbids_model_calls: !self.asks_model, ..Derivation::default() },
            recording: Recording { entries: entries.collect(), ..Recording::default() },
            ..Derived::default()
        };
        let request = SpawnRequest { cancel_on_disconnect: true, ..request };
        let mut updates = self.server.handlers.api.spawn_case(request, derived).await.map_err(tonic::Status::from)?;
        let mut client = self.client();
        let mut answers = stand_ins.answers.iter().cloned();
        let mut run_id = None;
        let mut unanswered = None;
        while let Some(update) = updates.try_next().await.map_err(tonic::Status::from)? {
            let Some(update::Kind::Event(event)) = update.kind else { continue };
            let sent = match event.kind {
                Some(Kind::ApprovalRequested(asked)) => {
                    let is_allowed = lets_in(stand_ins.approve, &asked.tool);
                    let reason = if is_allowed { "" } else { "it was not approved" };
                    let answer = approvals::answer(asked.approval_id, is_allowed, reason.to_owned());
                    client.approve(proto::ApproveRequest { approver: "eval".to_owned(), ..answer }).await.map(drop)
                }
                Some(Kind::QuestionAsked(asked)) => match answers.next() {
                    Some(text) => client.answer(AnswerRequest { question_id: asked.question_id, text }).await.map(drop),
                    None => {
                        unanswered.get_or_insert(format!("{} asks: {}", event.path, clip(&asked.question, 400)));
                        let reason = "the case has no answer to a question".to_owned();
                        client.cancel(CancelRequest { thread_id: event.run_id.clone(), reason }).await.map(drop)
                    }
                },
                _ => Ok(()),
            };
            // The thread may have ended meanwhile, which its events then say.
            sent.or_else(
                |refusal| if refusal.code() == tonic::Code::FailedPrecondition { Ok(()) } else { Err(refusal) },
            )?;
            run_id = Some(event.run_id);
        }
        Ok((run_id.context("the run has no events")?, unanswered))
    }
}

/// Names the request, and says how it differs from the one that was recorded in its place.
async fn explain_missing_answer(
    client: &mut Client,
    log: &RunLog,
    call: &ModelCall,
    recorded: Option<&RecordedRun>,
) -> anyhow::Result<String> {
    const WAY_OUT: &str = "If that is meant, ask the model with --record.";
    let Some(recorded) = recorded else {
        return Ok("no answers are recorded for it; ask the model with --record".to_owned());
    };
    let number = log.model_calls.iter().filter(|other| other.path == call.path && other.seq <= call.seq).count();
    let named = format!("request {number} of {} has no recorded answer", call.path);
    let Some(old) = recorded.requests_at(&call.path).nth(number - 1) else {
        return Ok(format!("{named}, since the recording has no such request.\n{WAY_OUT}"));
    };
    let mut changes = difference(&old, &request_of(client, log.run_id(), call.seq).await?);
    if changes.is_empty() {
        changes.push("only the ids of its tool calls, or the content of an attached file".to_owned());
    }
    Ok(format!("{named}. It differs from the recorded one in:\n  {}\n{WAY_OUT}", changes.join("\n  ")))
}
