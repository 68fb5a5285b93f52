//! Playing one case from its first message to its last, and judging it.

use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use super::cases::{Case, Ending, Expect, MessageTerms, Setting, stubs_over};
use super::expectations::{failures, outcome_failure};
use super::offered_tools::find_mistakes;
use super::recordings::RecordedCase;
use super::runner::{Finished, Runner, StandIns};
use super::suite::Suite;
use crate::cli::client::text_of;
use crate::cli::run_log::RunLog;
use crate::fabric::JUDGE;
use crate::proto::{Assignment, Check, Names, SpawnRequest, Usage, Value};
use crate::util::text::{cut, one_line};

/// How much of a tool's result the judge is shown.
const RESULT_CHARS: usize = 4000;

/// How a case went.
#[derive(Default)]
pub struct Played {
    pub failures: Vec<String>,
    /// What does not fail the case, and may still make it prove less than it seems to.
    pub notes: Vec<String>,
    /// One for each message that was sent.
    pub runs: Vec<Finished>,
    /// What a model was paid for, the judge included.
    pub paid: Usage,
    pub reused_calls: u32,
    pub recorded: RecordedCase,
    /// A request has no answer, so that `recorded` cannot stand for the case.
    pub is_incomplete: bool,
    pub duration: Duration,
}

struct Player<'a> {
    runner: &'a Runner,
    suite: &'a Suite,
    case: &'a Case,
    earlier: Option<&'a RecordedCase>,
    played: Played,
}

pub async fn play(runner: &Runner, suite: &Suite, case: &Case, earlier: Option<&RecordedCase>) -> Played {
    let began = Instant::now();
    let mut player = Player { runner, suite, case, earlier, played: Played::default() };
    if let Err(error) = player.play().await {
        let why = error
            .downcast_ref::<tonic::Status>()
            .map_or_else(|| format!("{error:#}"), |status| status.message().to_owned());
        player.played.failures.push(why);
        player.played.is_incomplete = true;
    }
    Played { duration: began.elapsed(), ..player.played }
}

impl Player<'_> {
    /// An error says why the case could not be played to its end.
    async fn play(&mut self) -> anyhow::Result<()> {
        let case = self.case;
        let setting = case.setting.over(&self.suite.file.defaults);
        let is_conversation = !case.conversation.is_empty();
        let conversation_id =
            if is_conversation { format!("eval-{}", uuid::Uuid::new_v4().simple()) } else { String::new() };
        let messages = case.messages();
        for (number, (message, own_stubs)) in (1..).zip(&messages) {
            let name = format!("message {number}");
            let prefix = if is_conversation { format!("{name}: ") } else { String::new() };
            let request = SpawnRequest { conversation_id: conversation_id.clone(), ..self.request(message, &setting)? };
            let stand_ins = StandIns {
                recorded: None,
                stubs: &stubs_over(own_stubs, &setting.stubs),
                approve: setting.approve.as_deref().unwrap_or_default(),
                answers: message.answers.as_deref().unwrap_or_default(),
            };
            let finished = self.run(&name, request, stand_ins).await?;
            let of_case = case.message.expect.outcome.filter(|_| number == messages.len());
            let wrong_outcome =
                outcome_failure(message.expect.outcome.or(of_case).unwrap_or(Ending::Ok), &finished.log);
            let missed = finished
                .missed_stubs
                .iter()
                .map(|call| format!("{prefix}no stub fits this call, so it was denied:\n  {call}"));
            self.played.failures.extend(missed);
            let denied = finished
                .unstubbed
                .iter()
                .map(|call| format!("{prefix}denied for want of a stub or --live-tools: {call}"));
            self.played.notes.extend(denied);
            let spoiled_by = finished.spoiled_by.clone();
            self.played.runs.push(finished);
            if let Some(why) = spoiled_by {
                anyhow::bail!("{prefix}{why}");
            }
            if let Some(why) = wrong_outcome {
                // The rest would only fail for the same reason.
                self.played.failures.push(format!("{prefix}{why}"));
                return Ok(());
            }
            let found = self.check(&message.expect, number - 1, &format!("rubric of {name}")).await?;
            self.played.failures.extend(found.into_iter().map(|failure| format!("{prefix}{failure}")));
        }
        if is_conversation {
            let found = self.check(&case.message.expect, 0, "rubric").await?;
            self.played.failures.extend(found);
        }
        let mistakes = find_mistakes(&mut self.runner.client(), case, &setting.stubs, &self.played.runs).await?;
        self.played.failures.extend(mistakes.failures);
        self.played.notes.extend(mistakes.notes);
        Ok(())
    }

    fn request(&self, message: &MessageTerms, setting: &Setting) -> anyhow::Result<SpawnRequest> {
        let roots = &self.runner.roots;
        Ok(SpawnRequest {
            profile: setting.profile.clone().unwrap_or_default(),
            assignment: Some(Assignment {
                goal: message.goal.clone().unwrap_or_default(),
                criteria: message.criteria.clone(),
                checks: message
                    .checks
                    .iter()
                    .map(|command| Check { command: command.clone(), ..Check::default() })
                    .collect(),
                workspace_roots: (!roots.is_empty()).then(|| roots.iter().collect()),
                ..Assignment::default()
            }),
            inputs: self.suite.inputs(message, self.runner.server.scheduler().limits().value_bytes.0)?,
            variables: setting.variables.clone(),
            labels: setting.labels.clone(),
            interactive: message.answers.is_some(),
            output_schema: message
                .output_schema
                .clone()
                .map(|schema| Json::from(schema).to_string())
                .unwrap_or_default(),
            ..SpawnRequest::default()
        })
    }

    /// Runs `request` with the answers that are recorded under `name`, and records its own there.
    async fn run(&mut self, name: &str, request: SpawnRequest, stand_ins: StandIns<'_>) -> anyhow::Result<Finished> {
        let recorded = self.earlier.and_then(|runs| runs.get(name));
        let mut finished = self.runner.run(request, StandIns { recorded, ..stand_ins }).await?;
        let log = &finished.log;
        let played = &mut self.played;
        played.paid = played.paid.plus(log.paid());
        played.reused_calls += log.reused_calls();
        played.is_incomplete |= log.outage().is_some();
        played.recorded.insert(name.to_owned(), std::mem::take(&mut finished.recorded));
        Ok(finished)
    }

    /// How the runs from the one numbered `first` on fall short of `expect`.
    async fn check(&mut self, expect: &Expect, first: usize, recording_name: &str) -> anyhow::Result<Vec<String>> {
        let runs = &self.played.runs[first..];
        let logs: Vec<&RunLog> = runs.iter().map(|run| &run.log).collect();
        let mut found = failures(expect, &logs, runs.last().map_or("", |last| &last.output));
        if let Some(rubric) = &expect.rubric {
            found.extend(self.judge(rubric, recording_name).await?);
        }
        Ok(found)
    }

    /// Has a model judge the conversation so far. Returns its reasons if the rubric is not met.
    async fn judge(&mut self, rubric: &str, name: &str) -> anyhow::Result<Option<String>> {
        let request = SpawnRequest {
            profile: JUDGE.to_owned(),
            assignment: Some(Assignment {
                goal: format!("The rubric:\n{}", rubric.trim()),
                workspace_roots: Some(Names::default()),
                ..Assignment::default()
            }),
            inputs: [("conversation".to_owned(), Value::json(self.transcript().await?))].into(),
            ..SpawnRequest::default()
        };
        let Finished { log, output, spoiled_by, .. } = self.run(name, request, StandIns::default()).await?;
        if let Some(why) = spoiled_by.or_else(|| outcome_failure(Ending::Ok, &log)) {
            anyhow::bail!("the rubric was not judged: {why}");
        }
        let verdict: Json = output.parse()?;
        let reasons = one_line(verdict["reasons"].as_str().unwrap_or_default());
        Ok((verdict["verdict"] != "pass").then(|| format!("the judge finds the rubric not met: {reasons}")))
    }

    /// As JSON, so that no text in it can pose as another speaker's.
    async fn transcript(&self) -> anyhow::Result<Json> {
        let mut client = self.runner.client();
        let mut messages = Vec::new();
        for ((message, _), run) in self.case.messages().iter().zip(&self.played.runs) {
            let mut shown = Vec::new();
            for call in run.log.tool_calls_by_thread() {
                let result =
                    text_of(&mut client, call.result.as_ref().and_then(|result| result.output.as_ref())).await?;
                let result = cut(&result, RESULT_CHARS);
                shown.push(
                    json!({"agent": call.path, "tool": call.tool, "arguments": call.arguments, "result": result}),
                );
            }
            messages.push(json!({"user": message.goal, "tool_calls": shown, "answer": run.output}));
        }
        Ok(messages.into())
    }
}
