//! Shows a run as it happens: what its model says, and what each thread does.

use std::collections::HashMap;
use std::path::PathBuf;

use serde_json::Value as Json;

use super::command_output::LiveOutput;
use super::diff;
use super::screen::{INDENT, Screen, Tone};
use crate::cli::client::{Client, arguments_of, text_of};
use crate::proto::{CommandOutput, Delta, Event, Kind, ToolResult, ToolStatus};
use crate::util::text::{cut, one_line};

const EDIT_LINES_SHOWN: usize = 30;
/// What these do is shown by the events that follow from them.
const UNSHOWN_TOOLS: [&str; 7] = ["delegate", "wait", "accept", "ask_user", "handoff", "hand_back", "read_value"];

pub struct Call {
    pub tool: String,
    pub arguments: Json,
    /// The thread's name and a colon, or nothing for the root.
    pub by: String,
    /// Whether its title is on the screen.
    is_named: bool,
    /// Its approval has shown all that it does.
    pub was_shown_whole: bool,
    output: LiveOutput,
}

/// The answer that is being written for the user.
#[derive(Default)]
struct StreamedAnswer {
    call: u64,
    attempt: u32,
    received: String,
    /// How much of `received` is on the screen.
    shown: usize,
}

pub struct Activity {
    /// The user's folder, if the thread's paths are relative to just one.
    pub folder: Option<PathBuf>,
    /// The tool calls that have no result yet, by `seq`.
    pub calls: HashMap<u64, Call>,
    answer: StreamedAnswer,
    /// Whether the last model call that wrote for the user had any text.
    pub has_shown_answer: bool,
}

/// The name of the thread at `path`, to go before what it does.
pub fn thread_prefix(path: &str) -> String {
    path.split_once('/').map(|(_, below)| format!("{}: ", below.trim_start_matches('@'))).unwrap_or_default()
}

impl Call {
    fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }

    fn title(&self) -> String {
        let path = self.text("path");
        let place = if path.is_empty() { String::new() } else { format!(" in {path}") };
        let title = match self.tool.as_str() {
            "shell" if self.arguments["job"].as_u64() > Some(0) => {
                let verb = if self.arguments["stop"] == true { "Stop" } else { "Look at" };
                format!("{verb} job {}", self.arguments["job"])
            }
            "shell" if self.arguments["background"] == true => {
                format!("$ {} (in the background)", self.text("command"))
            }
            "shell" => format!("$ {}", self.text("command")),
            "check" if self.arguments["on_base"] == true => {
                format!("Check without the change: {}", self.text("command"))
            }
            "check" => format!("Check: {}", self.text("command")),
            "read_file" => format!("Read {path}"),
            "write_file" => format!("Write {path}"),
            "edit_file" => format!("Edit {path}"),
            "grep" => format!("Search for {}{place}", self.text("pattern")),
            "list_files" if self.text("pattern").is_empty() => format!("List files{place}"),
            "list_files" => format!("List {}{place}", self.text("pattern")),
            "load_skill" => format!("Load the skill {} {}", self.text("name"), self.text("file")),
            other => format!("{other} {}", self.arguments),
        };
        format!("• {}{}", self.by, title.replace('\n', " ⏎ "))
    }

    fn name_once(&mut self, screen: &mut Screen) {
        if !std::mem::replace(&mut self.is_named, true) {
            screen.row(Tone::Heading, &self.title());
        }
    }
}

impl Activity {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, calls: HashMap::new(), answer: StreamedAnswer::default(), has_shown_answer: false }
    }

    pub fn add_text(&mut self, screen: &mut Screen, delta: &Delta) {
        let answer = &mut self.answer;
        if delta.call != answer.call {
            return;
        }
        if delta.attempt > answer.attempt {
            *answer = StreamedAnswer { call: delta.call, attempt: delta.attempt, ..StreamedAnswer::default() };
        }
        // After a gap, the rest comes with the call's result.
        if delta.offset == answer.received.len() as u64 {
            answer.received += &delta.text;
            answer.show(screen, false);
        }
    }

    pub fn add_output(&mut self, screen: &mut Screen, output: &CommandOutput) {
        if let Some(call) = self.calls.get_mut(&output.call) {
            call.output.add(screen, output);
        }
    }

    pub async fn see(&mut self, client: &mut Client, screen: &mut Screen, event: &Event) -> anyhow::Result<()> {
        let by = thread_prefix(&event.path);
        let mut remark = |tone, text: String| screen.row(tone, &format!("• {by}{}", one_line(&text)));
        match &event.kind {
            Some(Kind::Spawned(child)) if child.handoff => remark(Tone::Heading, "takes over".to_owned()),
            Some(Kind::Spawned(child)) if !by.is_empty() => {
                remark(Tone::Heading, child.assignment.as_ref().map(|given| given.goal.clone()).unwrap_or_default());
            }
            Some(Kind::Ended(_)) if !by.is_empty() => {
                let result = event.result().cloned().unwrap_or_default();
                let summary = Some(&result.summary).filter(|_| result.output.is_none() || !event.path.contains('@'));
                remark(Tone::Quiet, format!("ended {}. {}", result.outcome().word(), summary.map_or("", |text| text)));
            }
            Some(Kind::ChangeSettled(settled)) => {
                remark(Tone::Quiet, format!("A child's change is {}", settled.state().word()))
            }
            Some(Kind::Compacted(_)) => remark(Tone::Quiet, "Older turns were shortened to fit the model".to_owned()),
            Some(Kind::Fallback(to)) => {
                remark(Tone::Quiet, format!("Falling back to {}{}: {}", to.model, to.backend, to.reason))
            }
            Some(Kind::LlmCall(call)) if call.user_facing => {
                self.answer = StreamedAnswer { call: event.seq, ..StreamedAnswer::default() }
            }
            Some(Kind::LlmResult(result)) if result.call == self.answer.call => {
                let whole = text_of(client, result.text.as_ref()).await?;
                let mut answer = std::mem::take(&mut self.answer);
                if !whole.starts_with(&answer.received[..answer.shown]) {
                    answer.shown = 0;
                }
                self.has_shown_answer = !whole.trim().is_empty();
                answer.received = whole;
                answer.show(screen, true);
            }
            Some(Kind::ToolCall(call)) => {
                let arguments = arguments_of(client, call).await?;
                let output = LiveOutput::new(format!("{INDENT}{by}"));
                let call =
                    Call { tool: call.name.clone(), arguments, by, is_named: false, was_shown_whole: false, output };
                self.calls.insert(event.seq, call);
            }
            Some(Kind::ToolDispatched(dispatched)) => {
                let call = self.calls.get_mut(&dispatched.call).filter(|call| !UNSHOWN_TOOLS.contains(&&*call.tool));
                if let Some(call) = call {
                    call.name_once(screen);
                }
            }
            Some(Kind::ToolResult(result)) => {
                if let Some(call) = self.calls.remove(&result.call) {
                    self.show_result(screen, call, result, &text_of(client, result.output.as_ref()).await?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn show_result(&self, screen: &mut Screen, mut call: Call, result: &ToolResult, text: &str) {
        let status = result.status();
        if UNSHOWN_TOOLS.contains(&&*call.tool) && status != ToolStatus::Error {
            return;
        }
        call.name_once(screen);
        let is_command = crate::proto::runs_command(&call.tool);
        match (status, result.exit_code) {
            (ToolStatus::Unknown, _) => {
                call.output.finish(screen, "");
                screen.row(Tone::Quiet, &format!("{INDENT}stopped"));
            }
            (_, Some(code)) => {
                call.output.finish(screen, text.rsplit_once("[exit code ").map_or(text, |(printed, _)| printed));
                if code != 0 {
                    screen.row(Tone::Bad, &format!("{INDENT}{}exit code {code}", call.by));
                }
            }
            (ToolStatus::Ok, None) if is_command => call.output.finish(screen, text),
            (ToolStatus::Ok, None) if !result.tree.is_empty() && text.contains("` is ignored") => {
                screen.say(Tone::Bad, INDENT, "Git ignores that path, so it will not be merged.");
            }
            (ToolStatus::Ok, None) => {
                let edit = diff::of_call(&call.tool, &call.arguments, self.folder.as_deref())
                    .filter(|_| !call.was_shown_whole);
                diff::show(screen, INDENT, &edit.unwrap_or_default(), EDIT_LINES_SHOWN, "");
            }
            _ => {
                call.output.finish(screen, "");
                screen.say(Tone::Bad, INDENT, &cut(&why_in(text, is_command), 400));
            }
        }
    }
}

/// The reason in the result of a call that failed. Arguments that do not fit are explained in JSON.
fn why_in(result: &str, is_command: bool) -> String {
    let Ok(failure @ Json::Object(_)) = result.parse() else {
        let line = if is_command { result.lines().next_back() } else { result.lines().next() };
        return line.unwrap_or_default().to_owned();
    };
    let details =
        failure["details"].as_array().into_iter().flatten().flat_map(|detail| [&detail["loc"], &detail["msg"]]);
    [&failure["message"]].into_iter().chain(details).filter_map(Json::as_str).collect::<Vec<_>>().join(": ")
}

impl StreamedAnswer {
    /// Shows each row that no later text can change, or all of them.
    fn show(&mut self, screen: &mut Screen, is_whole: bool) {
        let is_first = self.shown == 0;
        let rest = &self.received[self.shown..];
        let mut end = if is_whole { rest.len() } else { rest.rfind('\n').map_or(0, |last| last + 1) };
        // Of an unfinished line that wraps, all rows but the last are settled.
        if !is_whole && let [_, .., last] = &screen.rows(INDENT, &rest[end..])[..] {
            end = rest.trim_end().strip_suffix(last.trim()).map_or(end, str::len);
        }
        let ready = &rest[..end];
        if !ready.trim().is_empty() {
            if is_first {
                screen.gap();
            }
            let ready = if is_first { ready.trim_start_matches('\n') } else { ready };
            screen.say(
                Tone::Plain,
                INDENT,
                if is_whole { ready.trim_end() } else { ready.strip_suffix('\n').unwrap_or(ready) },
            );
            self.shown += end;
        }
        if is_whole && self.shown > 0 {
            screen.gap();
        }
    }
}
