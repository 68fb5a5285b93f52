//! Running one Spawn of a case: with its stubs and recorded answers, and with nobody to ask but the case.

use anyhow::Context;
use futures::TryStreamExt;
use serde_json::Value as Json;

use super::cases::Stub;
use super::recorded_run::RecordedRun;
use crate::api::DEFAULT_PRINCIPAL;
use crate::cli::approvals::approve_request;
use crate::cli::client::{self, Client, unless_late};
use crate::cli::compare::{difference, request_of};
use crate::cli::questions::answer_request;
use crate::cli::run_log::{ModelCall, RunLog, ToolCall};
use crate::cli::view::explained;
use crate::failure::NOT_RECORDED;
use crate::model::NO_MODEL;
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{
    self, CancelRequest, Derivation, Kind, Outcome, Recording, RecordingEntry, SpawnRequest, ToolResult, ToolStatus,
    Value, update,
};
use crate::run::{ASK_USER, NOT_LIVE, RunId, lets_in};
use crate::scheduler::Derived;
use crate::server::Server;
use crate::util::text::{clip, cut};

/// A config that is open for cases.
pub struct Runner {
    pub server: Server,
    /// The workspaces that `--workspace` gave.
    pub roots: Vec<String>,
    /// The folders of all workspaces.
    pub folders: Vec<std::path::PathBuf>,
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
    /// The calls that were denied for want of a stub: of tools that have stubs, and of those that have none.
    pub missed_stubs: Vec<String>,
    pub unstubbed: Vec<String>,
    /// Empty unless the runner records.
    pub recorded: RecordedRun,
}

impl Stub {
    fn fits(&self, call: &ToolCall) -> bool {
        self.tool == call.tool && call.is_by_and_has(self.agent.as_deref(), &self.arguments)
    }

    fn entry(&self) -> RecordingEntry {
        let (status, text) = match (&self.result, &self.error) {
            (Some(Json::String(text)), _) => (ToolStatus::Ok, text.clone()),
            (Some(json), _) => (ToolStatus::Ok, json.to_string()),
            (None, Some(error)) => (ToolStatus::Error, error.clone()),
            (None, None) => (ToolStatus::Denied, self.denied.clone().unwrap_or_default()),
        };
        let result = ToolResult { status: status.into(), output: Some(Value::text(text)), ..ToolResult::default() };
        let stub = proto::Stub {
            arguments: Json::from(self.arguments.clone()).to_string(),
            result: Some(result),
            agent: self.agent.clone().unwrap_or_default(),
        };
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
        let spoiled_by = spoiled_by.or_else(|| self.outage_in(&log));
        let (missed_stubs, unstubbed): (Vec<&ToolCall>, Vec<_>) = log
            .tool_calls
            .iter()
            .filter(|call| was_denied_for_want_of_a_result(call))
            .partition(|call| stand_ins.stubs.iter().any(|stub| stub.tool == call.tool));
        let [missed_stubs, unstubbed] =
            [missed_stubs, unstubbed].map(|calls| calls.iter().map(|call| cut(&call.described(), 400)).collect());
        let recorded =
            if self.records { self.record(&mut client, &log, stand_ins.stubs).await? } else { RecordedRun::default() };
        Ok(Finished { output: log.output(&mut client).await?, log, spoiled_by, missed_stubs, unstubbed, recorded })
    }

    /// The run's answers and tool results, for the file of recordings.
    async fn record(&self, client: &mut Client, log: &RunLog, stubs: &[Stub]) -> anyhow::Result<RecordedRun> {
        let run_id = RunId::new(log.run_id());
        let source = self.server.scheduler().read_source(DEFAULT_PRINCIPAL, &run_id, None, false).await?;
        // What the case itself says is not recorded, so that a change to it counts. Nor are the stored values that
        // `read_value` reads, so the calls that made them are made again.
        let reads_values = log.tool_calls.iter().any(|call| call.tool == "read_value");
        let keeps = |call: &ToolCall| {
            let is_large = call.result.as_ref().and_then(|result| result.output.as_ref()?.as_reference()).is_some();
            !(call.tool == ASK_USER || stubs.iter().any(|stub| stub.fits(call)) || (reads_values && is_large))
        };
        RecordedRun::of(client, log, source.derived.recording, keeps).await
    }

    /// A fallback to rules, or an `outcome: failed`, must not hide that the model was down. A script's failure is meant, and
    /// a config that needs no model may have none.
    fn outage_in(&self, log: &RunLog) -> Option<String> {
        let (path, error) = log.outage()?;
        let is_scripted = self.server.scheduler().settings().models.usual.is_scripted();
        let needed_none = error.code == NO_MODEL && log.result().is_some_and(|result| result.outcome() == Outcome::Ok);
        let is_meant = needed_none || (is_scripted && error.code == "http_error");
        (!is_meant).then(|| format!("{path} got no answer from its model: {}", explained(error)))
    }

    /// Returns the run's id, and the question at which it was cancelled if the answers ran out.
    async fn until_end(
        &self,
        request: SpawnRequest,
        stand_ins: &StandIns<'_>,
    ) -> anyhow::Result<(String, Option<String>)> {
        // With live tools, the case's `approve` decides again.
        let still_holds = |entry: &RecordingEntry| match &entry.kind {
            Some(Recorded::Call(call)) if self.live_tools => {
                call.result.as_ref().is_none_or(|result| result.status() != ToolStatus::Denied)
            }
            _ => true,
        };
        let entries = stand_ins
            .recorded
            .into_iter()
            .flat_map(RecordedRun::entries)
            .filter(still_holds)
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
                    let reason = if is_allowed { "" } else { "the case does not approve it" };
                    let answer = approve_request(asked.approval_id, is_allowed, reason.to_owned());
                    client.approve(proto::ApproveRequest { approver: "eval".to_owned(), ..answer }).await.map(drop)
                }
                Some(Kind::QuestionAsked(asked)) => match answers.next() {
                    Some(text) => client.answer(answer_request(asked.question_id, text)).await.map(drop),
                    None => {
                        unanswered.get_or_insert(format!("{} asks: {}", event.path, clip(&asked.question, 400)));
                        let reason = "the case has no answer to a question".to_owned();
                        client.cancel(CancelRequest { thread_id: event.run_id.clone(), reason }).await.map(drop)
                    }
                },
                _ => Ok(()),
            };
            unless_late(sent)?;
            run_id = Some(event.run_id);
        }
        Ok((run_id.context("the run has no events")?, unanswered))
    }
}

fn was_denied_for_want_of_a_result(call: &ToolCall) -> bool {
    let is_such = |result: &ToolResult| {
        result.status() == ToolStatus::Denied
            && result.output.as_ref().and_then(Value::as_str).is_some_and(|text| text.contains(NOT_LIVE))
    };
    call.result.as_ref().is_some_and(|result| !result.reused && is_such(result))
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
    if changes.iter().any(|line| line.starts_with("result of shell")) {
        changes.push(
            "(A command's recorded output is used only if the workspace has the same name and files.)".to_owned(),
        );
    }
    Ok(format!("{named}. It differs from the recorded one in:\n  {}\n{WAY_OUT}", changes.join("\n  ")))
}
