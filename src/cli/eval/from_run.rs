//! `--from-run`: writing a case that does what a real run was asked, with that run's tool results as stubs.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value as Json;

use super::cases::{CallPattern, Case, Input, Message, MessageTerms, Setting, Stub};
use super::suite::Suite;
use crate::cli::client::{Client, fetch, text_of};
use crate::cli::exit::bad_usage;
use crate::cli::run_log::{RunLog, ToolCall};
use crate::cli::terminal::{say, tell};
use crate::fabric::{BUILT_IN_TOOLS, LOOP_TOOLS, Source, plain_name};
use crate::proto::{Decision, Risk, Spawned, ToolStatus, Value, value};
use crate::run::ASK_USER;
use crate::util::text::{clip, one_line};

const NAME_CHARS: usize = 60;

pub async fn add_case(client: &mut Client, run_id: &str, path: &Path, name: Option<String>) -> anyhow::Result<()> {
    let text = std::fs::read_to_string(path).ok();
    let has_none =
        text.is_some_and(|text| ["", "cases:", "cases: []"].contains(&text.trim_start_matches('\u{feff}').trim()));
    let suite = (path.exists() && !has_none).then(|| Suite::read(path)).transpose()?;
    let (logs, is_conversation) = conversation_through(client, run_id).await?;
    let last = &logs[logs.len() - 1];
    let is_taken = |name: &String| suite.iter().flat_map(|suite| &suite.file.cases).any(|case| case.name == *name);
    let name = match name {
        Some(name) if is_taken(&name) => return Err(bad_usage(format!("there is a case `{name}` already"))),
        Some(name) => name,
        None => {
            let start = clip(&one_line(&last.tree.nodes[0].goal), NAME_CHARS);
            let mut names = (1..).map(|number| if number == 1 { start.clone() } else { format!("{start} ({number})") });
            names.find(|name| !is_taken(name)).unwrap_or_default()
        }
    };

    let mut files = Vec::new();
    let mut messages = Vec::new();
    for log in &logs {
        left_out(log).iter().for_each(|what| tell(format_args!("note: the case leaves out {what}")));
        messages.push(message_of(client, log, path, &mut files).await?);
    }
    let approved = logs.iter().flat_map(|log| &log.tool_calls).filter(|call| call.decision == Some(Decision::Allow));
    let approve: indexmap::IndexSet<_> =
        approved.filter(|call| !needs_stub(call)).map(|call| call.tool.clone()).collect();
    let Spawned { profile, variables, labels, .. } = last.root.clone();
    let approve = Some(Vec::from_iter(approve)).filter(|tools| !tools.is_empty());
    let mut case = Case {
        name,
        setting: Setting { profile: Some(profile), variables, labels, approve, stubs: Vec::new() },
        ..Case::default()
    };
    match messages.pop_if(|_| !is_conversation) {
        Some(Message { terms, stubs }) => {
            case.message = terms;
            case.setting.stubs = stubs;
        }
        None => case.conversation = messages,
    }

    for (file, bytes) in files {
        let folder = file.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(&file, bytes))
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    let answer = clip(&one_line(&last.output(client).await?), 300);
    let yaml = format!(
        "# The run's answer was: {}\n{}",
        crate::cli::terminal::harmless(&answer),
        super::yaml::list_item(&case)?
    );
    append(path, suite.as_ref(), &yaml)?;
    say(format_args!(
        "Added the case `{}` to {}. Its `expect` is what the run did: change it to what is right.",
        case.name,
        path.display()
    ))?;
    Ok(())
}

/// The runs of the conversation up to this one, and whether there is a conversation. A fork or a rerun has its source's.
async fn conversation_through(client: &mut Client, run_id: &str) -> anyhow::Result<(Vec<RunLog>, bool)> {
    let mut logs = vec![RunLog::read(client, run_id).await?];
    let mut original = logs[0].root.clone();
    while !original.source_run_id.is_empty() {
        let Ok(source) = RunLog::read(client, &original.source_run_id).await else {
            tell("note: the run's source cannot be read, so the case leaves out any earlier messages");
            break;
        };
        original = source.root;
    }
    let mut before = original.after_run_id;
    while !before.is_empty() {
        logs.insert(0, RunLog::read(client, &before).await?);
        before.clone_from(&logs[0].root.after_run_id);
    }
    Ok((logs, !original.conversation_id.is_empty()))
}

/// A stub that fits `call`, and no other of `calls`, as far as that does not depend on a model's choice of words.
fn stub_for(call: &ToolCall, calls: &[&ToolCall]) -> Stub {
    let others = || calls.iter().filter(|other| other.tool == call.tool && other.seq != call.seq);
    let is_stable = |value: &Json| {
        value.is_number()
            || value.is_boolean()
            || value.as_str().is_some_and(|text| !text.contains(char::is_whitespace))
    };
    let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
    arguments.retain(|name, value| is_stable(value) && others().any(|other| other.arguments.get(name) != Some(value)));
    let agent = others().any(|other| other.path != call.path).then(|| call.path.clone());
    Stub { tool: call.tool.clone(), agent, arguments, ..Stub::default() }
}

/// What the run had, and no case can.
fn left_out(log: &RunLog) -> Vec<&'static str> {
    let root = &log.root;
    let assignment = root.assignment.clone().unwrap_or_default();
    let has_table_settings =
        |input: &Value| matches!(&input.kind, Some(value::Kind::Table(table)) if table.settings.is_some());
    let parts = [
        (!assignment.roots().is_empty(), "the workspace's files; give `tenter eval` a folder with --workspace"),
        (!root.session_id.is_empty(), "the session's memory"),
        (root.policy.is_some(), "the policy of the Spawn"),
        (!root.model.is_empty(), "the model that the Spawn named"),
        (assignment.review || assignment.risk() != Risk::Unspecified, "the risk and review of the Spawn"),
        (root.inputs.values().any(has_table_settings), "the settings of a table"),
        (log.steers > 0, "any steer that a caller sent"),
        (
            log.tool_calls.iter().filter_map(|call| call.result.as_ref()).any(|result| !result.media.is_empty()),
            "the files that tools returned",
        ),
    ];
    parts.into_iter().filter(|(is_left_out, _)| *is_left_out).map(|(_, what)| what).collect()
}

/// Whether the call went to an MCP server or a worker, so that the case needs a stub for it.
fn needs_stub(call: &ToolCall) -> bool {
    let is_own = BUILT_IN_TOOLS.iter().chain(&LOOP_TOOLS).chain([&ASK_USER]).any(|own| *own == call.tool);
    !is_own
        && (call.was_dispatched || call.decision.is_some() || call.result.as_ref().is_some_and(|result| result.reused))
}

/// The files of its inputs are added to `files`, to be written once the case is whole.
async fn message_of(
    client: &mut Client,
    log: &RunLog,
    cases: &Path,
    files: &mut Vec<(PathBuf, Vec<u8>)>,
) -> anyhow::Result<Message> {
    let assignment = log.root.assignment.clone().unwrap_or_default();
    let mut terms = MessageTerms {
        goal: Some(assignment.goal),
        checks: assignment.checks.into_iter().map(|check| check.command).collect(),
        criteria: assignment.criteria,
        output_schema: serde_json::from_str(&log.root.output_schema).ok(),
        answers: log.root.interactive.then(|| log.answers.clone()),
        ..MessageTerms::default()
    };
    for (name, value) in &log.root.inputs {
        let value = match value.as_reference() {
            Some(stored) => fetch(client, &stored.run_id, &stored.key).await?,
            None => value.clone(),
        };
        let (input, bytes) = input_of(
            name,
            value,
            &Path::new(cases.file_name().unwrap_or_default()).with_extension("inputs").join(log.run_id()),
        )?;
        files.extend(input.file.as_ref().map(|file| (cases.with_file_name("").join(file), bytes)));
        terms.inputs.insert(name.clone(), input);
    }
    let mut stubs = Vec::new();
    let calls: Vec<&ToolCall> = log.tool_calls.iter().filter(|call| needs_stub(call)).collect();
    for call in &calls {
        let Some(result) = &call.result else { continue };
        let text = Some(text_of(client, result.output.as_ref()).await?);
        let stub = stub_for(call, &calls);
        stubs.push(match result.status() {
            ToolStatus::Ok => Stub { result: text.map(Json::from), ..stub },
            ToolStatus::Denied => Stub { denied: text, ..stub },
            _ => Stub { error: text, ..stub },
        });
        terms.expect.tool_calls.any_order.push(CallPattern { tool: call.tool.clone(), ..CallPattern::default() });
    }
    let outcome = log.result().map(|result| result.outcome().word());
    terms.expect.outcome = outcome.and_then(|word| serde_json::from_value(word.into()).ok());
    Ok(Message { terms, stubs })
}

/// A table, an image or a PDF becomes a file in `folder`, with the bytes that are returned.
fn input_of(name: &str, value: Value, folder: &Path) -> anyhow::Result<(Input, Vec<u8>)> {
    let in_file = |file_name: String, bytes: &[u8]| {
        (Input { file: Some(folder.join(file_name)), ..Input::default() }, bytes.to_vec())
    };
    Ok(match value.kind {
        Some(value::Kind::Table(table)) => {
            let suffix = table.format().as_str_name().trim_start_matches("TABLE_FORMAT_").to_lowercase();
            in_file(format!("{}.{suffix}", plain_name(name)), &table.data)
        }
        Some(value::Kind::Media(media)) => {
            // The model is told the file's name, so it is kept where that is safe.
            let is_plain = |letter: char| letter.is_alphanumeric() || "._- ".contains(letter);
            let is_safe = media.name.chars().all(is_plain) && media.name.starts_with(char::is_alphanumeric);
            in_file(format!("{}/{}", plain_name(name), if is_safe { &media.name } else { "file" }), &media.data)
        }
        Some(value::Kind::Json(json)) => (Input { json: Some(json.parse()?), ..Input::default() }, Vec::new()),
        _ => (Input { text: Some(value.as_str().unwrap_or_default().to_owned()), ..Input::default() }, Vec::new()),
    })
}

/// Adds `yaml` after the last case, and leaves every other byte of the file as it is.
fn append(path: &Path, suite: Option<&Suite>, yaml: &str) -> anyhow::Result<()> {
    let old = if suite.is_some() { std::fs::read_to_string(path).unwrap_or_default() } else { "cases:\n".to_owned() };
    let lines: Vec<&str> = old.split_inclusive('\n').collect();
    let line_of = |loc: &str| suite.map_or(1, |suite| suite.source().line_of(loc)) - 1;
    let first_item = lines.iter().skip(line_of("cases")).find(|line| line.trim_start().starts_with('-'));
    let indent = first_item.map_or("  ", |line| &line[..line.len() - line.trim_start().len()]);
    let later_keys = ["defaults", "judge_model"].map(line_of).into_iter().filter(|line| *line > line_of("cases"));
    let (before, after) = lines.split_at(later_keys.min().unwrap_or(lines.len()).min(lines.len()));
    let line_end = if old.contains("\r\n") { "\r\n" } else { "\n" };

    let mut new = before.concat();
    new.extend((!new.ends_with('\n')).then_some(line_end));
    new.extend(suite.map(|_| line_end));
    new.extend(
        yaml.split_terminator('\n')
            .map(|line| format!("{}{line}{line_end}", if line.is_empty() { "" } else { indent })),
    );
    new += &after.concat();
    let count = suite.map_or(0, |suite| suite.file.cases.len());
    match Suite::parse(Source::new(path, &new)) {
        Ok(read) if read.file.cases.len() == count + 1 && new.len() as u64 <= Source::MAX_BYTES => {
            std::fs::write(path, new).with_context(|| format!("cannot write {}", path.display()))
        }
        _ => {
            say(yaml)?;
            anyhow::bail!(
                "that case cannot be added to {}; it must be UTF-8, list its cases one below the other, and stay under 4 MiB",
                path.display()
            )
        }
    }
}
