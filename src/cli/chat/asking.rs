//! Approvals and questions, put to the user one at a time.

use std::collections::VecDeque;
use std::time::Instant;

use super::activity::{Activity, Call, thread_prefix};
use super::always::Always;
use super::diff;
use super::screen::{INDENT, Screen, Tone};
use crate::cli::approvals::{approve_request, visible};
use crate::cli::client::{Client, unless_late};
use crate::cli::questions::{answer_meant, answer_request};
use crate::proto::{ApprovalRequested, Event, Kind, QuestionAsked};
use crate::util::text::{count_padding, escape_hidden, first_bytes};

/// The longest reason that Approve takes.
const REASON_BYTES: usize = 1024;

enum Waiting {
    Approval(ApprovalRequested),
    /// With the name of the thread that asks.
    Question(String, QuestionAsked),
}

#[derive(Default)]
pub struct Asking {
    waiting: VecDeque<Waiting>,
    /// When the first of them was shown, once it has been.
    shown: Option<Instant>,
    always: Vec<Always>,
}

/// What the user has typed at an approval.
enum Ruling<'a> {
    Allow(&'a str),
    Deny(&'a str),
    Always(Option<&'a str>),
}

fn ruling(typed: &str) -> Ruling<'_> {
    let (word, rest) = typed.split_once([' ', ',', ':']).map_or((typed, ""), |(word, rest)| (word, rest.trim()));
    match (&*word.to_lowercase(), rest) {
        ("y" | "yes", reason) => Ruling::Allow(reason),
        ("a" | "always", "") => Ruling::Always(None),
        ("always", pattern) => Ruling::Always(Some(pattern)),
        ("n", reason) | ("no", reason @ "") => Ruling::Deny(reason),
        _ => Ruling::Deny(typed),
    }
}

impl Asking {
    pub fn see(&mut self, screen: &mut Screen, event: &Event) {
        let settled = match &event.kind {
            Some(Kind::ApprovalRequested(asked)) => return self.waiting.push_back(Waiting::Approval(asked.clone())),
            Some(Kind::QuestionAsked(asked)) => {
                let by = thread_prefix(&event.path);
                return self.waiting.push_back(Waiting::Question(by, QuestionAsked::clone(asked)));
            }
            Some(Kind::ApprovalSettled(settled)) => &settled.approval_id,
            Some(Kind::QuestionSettled(settled)) => &settled.question_id,
            _ => return,
        };
        let is_it = |waiting: &Waiting| match waiting {
            Waiting::Approval(asked) => asked.approval_id == *settled,
            Waiting::Question(_, asked) => asked.question_id == *settled,
        };
        if self.waiting.front().is_some_and(is_it) && self.shown.take().is_some() {
            screen.row(Tone::Quiet, &format!("{INDENT}That no longer needs an answer."));
        }
        self.waiting.retain(|waiting| !is_it(waiting));
    }

    /// Approves what the user always allows, and shows the first of the rest.
    pub async fn go_on(
        &mut self,
        client: &mut Client,
        screen: &mut Screen,
        activity: &mut Activity,
    ) -> anyhow::Result<()> {
        while self.shown.is_none()
            && let Some(next) = self.waiting.front()
        {
            match next {
                Waiting::Question(by, asked) => show_question(screen, by, asked),
                Waiting::Approval(asked) => {
                    let Some(call) = activity.calls.get_mut(&asked.call) else {
                        anyhow::bail!("an approval has no call")
                    };
                    if self.always.iter().any(|rule| rule.covers(&call.tool, &call.arguments)) {
                        let request = approve_request(asked.approval_id.clone(), true, String::new());
                        unless_late(client.approve(request).await)?;
                        self.waiting.pop_front();
                        continue;
                    }
                    show_approval(screen, call, activity.folder.as_deref());
                }
            }
            self.shown = Some(Instant::now());
        }
        Ok(())
    }

    /// Whether a line that was begun at that time answers what is on the screen.
    pub fn takes(&self, begun: Instant) -> bool {
        self.shown.is_some_and(|shown| shown <= begun)
    }

    pub async fn answer(
        &mut self,
        client: &mut Client,
        screen: &mut Screen,
        activity: &Activity,
        typed: &str,
    ) -> anyhow::Result<()> {
        match self.waiting.front() {
            None => {}
            Some(Waiting::Question(_, asked)) => {
                let text = answer_meant(asked, typed.to_owned());
                unless_late(client.answer(answer_request(asked.question_id.clone(), text)).await)?;
            }
            Some(Waiting::Approval(asked)) => {
                let Some(Call { tool, arguments, .. }) = activity.calls.get(&asked.call) else { return Ok(()) };
                let (is_allowed, reason) = match ruling(typed) {
                    Ruling::Allow(reason) => (true, reason),
                    Ruling::Deny("") => (false, "the user said no"),
                    Ruling::Deny(reason) => (false, reason),
                    Ruling::Always(pattern) => {
                        let rule = pattern
                            .map_or_else(|| Always::suggested(tool, arguments), |pattern| Always::typed(tool, pattern));
                        if !rule.covers(tool, arguments) {
                            screen.say(Tone::Asking, "? ", &format!("{rule} does not cover this call. Answer again."));
                            return Ok(());
                        }
                        screen.say(Tone::Quiet, INDENT, &format!("Allowed until this chat ends: {rule}"));
                        self.always.push(rule);
                        (true, "")
                    }
                };
                let reason = first_bytes(reason, REASON_BYTES).to_owned();
                unless_late(client.approve(approve_request(asked.approval_id.clone(), is_allowed, reason)).await)?;
            }
        }
        self.waiting.pop_front();
        self.shown = None;
        Ok(())
    }
}

fn show_question(screen: &mut Screen, by: &str, asked: &QuestionAsked) {
    screen.gap();
    screen.say(Tone::Asking, "? ", &format!("{by}{}", asked.question));
    for (number, option) in (1..).zip(&asked.options) {
        screen.say(Tone::Plain, &format!("{INDENT}{number}. "), option);
    }
    let how = if asked.options.is_empty() { "Type your answer." } else { "Type a number, or your own answer." };
    screen.say(Tone::Quiet, INDENT, how);
}

/// Nothing of the call is cut, and no character of it is hidden.
fn show_approval(screen: &mut Screen, call: &mut Call, folder: Option<&std::path::Path>) {
    let Call { tool, arguments, by, .. } = &*call;
    screen.gap();
    // The arguments that the question does not show, which are printed below it.
    let mut rest = arguments.clone();
    let mut take = |name: &str| rest.as_object_mut().and_then(|fields| fields.shift_remove(name));
    if let Some(lines) = diff::of_call(tool, arguments, folder) {
        let [.., path] = ["old", "new", "content", "path"].map(take);
        let path = path.unwrap_or_default();
        let what = if tool == "edit_file" { "Make this edit to" } else { "Write" };
        screen.say(Tone::Asking, "? ", &format!("{by}{what} {}?", visible(&path.to_string())));
        if tool == "write_file" && lines.iter().any(|line| !line.starts_with('+')) {
            screen.say(Tone::Quiet, INDENT, "Compared with the file in your folder:");
        }
        diff::show(screen, INDENT, &lines, usize::MAX, "");
    } else if let Some(command) = arguments["command"].as_str().filter(|_| crate::proto::runs_command(tool)) {
        take("command");
        screen.say(Tone::Asking, "? ", &format!("{by}Run this command?"));
        for line in command.split('\n') {
            screen.code(
                Tone::Plain,
                &format!("{INDENT}$ "),
                &count_padding(&escape_hidden(&line.replace('\t', "    "))),
            );
        }
    } else {
        screen.say(Tone::Asking, "? ", &format!("{by}Call {tool}?"));
    }
    if rest.as_object().is_none_or(|fields| !fields.is_empty()) {
        screen.code(Tone::Plain, INDENT, &visible(&rest.to_string()));
    }
    let always = Always::suggested(tool, arguments);
    screen.say(Tone::Quiet, INDENT, &format!("y: yes · a: always allow {always} · n: no · or type why not"));
    call.was_shown_whole = true;
}
