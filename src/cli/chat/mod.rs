//! `tenter chat`: a conversation in the terminal, on the current folder. It embeds the service, and is one of its clients.

mod activity;
mod always;
mod asking;
mod changes;
mod command_output;
mod diff;
mod editor;
mod screen;
mod start;
mod turn;

use std::path::PathBuf;
use std::time::Instant;

use self::asking::Asking;
use self::changes::Unmerged;
use self::editor::{Editor, Input};
use self::screen::{INDENT, Screen, Tone};
pub use self::start::chat;
use super::client::Client;
use crate::proto::SpawnRequest;
use crate::server::SavedSettings;
use crate::util::text::clip;

const HELP: [(&str, &str); 8] = [
    ("typing", "steers the agent while it works"),
    ("Escape", "interrupts it; its edits so far are kept for your next message"),
    ("Alt-Enter", "starts a new line"),
    ("/diff", "shows the whole change"),
    ("/merge", "merges it into your folder"),
    ("/discard", "drops it"),
    ("/undo", "takes the last merged change back"),
    ("/quit", "or Ctrl-D ends the chat; --resume goes on with it"),
];

struct Chat {
    client: Client,
    editor: Editor,
    screen: Screen,
    asking: Asking,
    /// The next message's request, but for its goal.
    next: SpawnRequest,
    /// The user's folder, unless there are several.
    folder: Option<PathBuf>,
    /// The data folder, and what each run leaves there for `tenter accept` and `tenter revert`.
    saved: (PathBuf, SavedSettings),
    unmerged: Option<Unmerged>,
    /// Whether the next message drops the unmerged change.
    discards: bool,
    /// The files of the changes that were taken back since the last message.
    undone: Vec<String>,
    /// What was typed too late to steer a run. It is the next message.
    unsent: Vec<String>,
    /// The current run's steers that came from the user, and not from a supervisor.
    steers_sent: Vec<String>,
    has_runs: bool,
    is_over: bool,
}

/// The name in a line such as `/undo`. A line that starts with a path is no command.
fn slash_command(line: &str) -> Option<&str> {
    line.strip_prefix('/').filter(|name| name.chars().all(|letter| letter.is_ascii_alphabetic()))
}

impl Chat {
    async fn talk(&mut self) -> anyhow::Result<()> {
        while !self.is_over {
            self.screen.gap();
            self.screen.flush();
            let unsent = std::mem::take(&mut self.unsent).join("\n");
            let done = match if unsent.is_empty() { Some(self.editor.next().await) } else { None } {
                None => self.send(unsent).await,
                Some(Input::End) => break,
                Some(Input::Interrupt) => {
                    self.screen.say(Tone::Quiet, INDENT, "Nothing is running. Ctrl-D ends the chat.");
                    Ok(())
                }
                Some(Input::Line { text, begun }) => self.obey(text.trim(), begun).await,
            };
            if let Err(error) = done {
                let message = error
                    .downcast_ref::<tonic::Status>()
                    .map_or_else(|| error.to_string(), |status| status.message().to_owned());
                self.screen.say(Tone::Bad, "✗ ", &message);
            }
        }
        Ok(())
    }

    async fn obey(&mut self, line: &str, begun: Instant) -> anyhow::Result<()> {
        self.screen.follow_typing();
        let asked = self.unmerged.as_ref().and_then(|unmerged| unmerged.asked);
        let word = line.to_lowercase();
        let as_answer = match &*word {
            _ if asked.is_none() => None,
            "y" | "yes" if asked.is_some_and(|asked| begun < asked) => {
                anyhow::bail!("that was typed before the question; answer again")
            }
            "y" | "yes" => Some("merge"),
            "d" | "discard" => Some("discard"),
            "n" | "no" => Some("later"),
            _ => None,
        };
        match as_answer.or(slash_command(&word)) {
            None if line.is_empty() => {}
            None => self.send(line.to_owned()).await?,
            Some("merge") => self.merge().await?,
            Some("discard") => self.discard()?,
            Some("undo") => self.undo().await?,
            Some("diff") => self.show_whole_change().await?,
            Some("quit" | "exit") => self.is_over = true,
            Some("help") => {
                HELP.iter().for_each(|(key, does)| self.screen.say(Tone::Plain, &format!("{INDENT}{key:11}"), does))
            }
            Some("later") if as_answer.is_some() => {
                self.unmerged.iter_mut().for_each(|unmerged| unmerged.asked = None);
                self.screen.say(Tone::Quiet, INDENT, "Kept. Your next message goes on from it, and /merge merges it.");
            }
            Some(other) => anyhow::bail!("there is no command /{other}; /help lists them"),
        }
        Ok(())
    }

    async fn send(&mut self, mut goal: String) -> anyhow::Result<()> {
        // The server tells the model only of the last run's change, and the user may have gone further back.
        if !self.undone.is_empty() {
            goal += &format!("\n\n(I have taken back your merged edits to {}.)", clip(&self.undone.join(", "), 1000));
        }
        let mut request = SpawnRequest { discard_change: self.discards, ..self.next.clone() };
        request.assignment.get_or_insert_default().goal = goal;
        let stream = self.client.spawn(request).await?.into_inner();
        self.undone.clear();
        self.discards = false;
        self.has_runs = true;
        self.follow(stream).await
    }

    fn save_settings(&self, run_id: &str) -> std::io::Result<()> {
        self.saved.1.save(&self.saved.0, run_id)
    }
}
