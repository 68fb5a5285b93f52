//! The chat between runs: commands, the answer on whether to merge, and the next message.

use std::time::Instant;

use super::editor::{Input, slash_command};
use super::screen::{INDENT, Tone};
use super::state::Chat;
use crate::proto::SpawnRequest;
use crate::util::text::clip;

const HELP: [(&str, &str); 9] = [
    ("typing", "steers the agent while it works"),
    ("Escape", "interrupts it; its edits so far are kept for your next message"),
    ("Alt-Enter", "starts a new line"),
    ("/diff", "shows the whole change"),
    ("/merge", "merges it into your folder"),
    ("/save", "writes it as a patch, whether it has passed or not"),
    ("/discard", "drops it"),
    ("/undo", "takes back the last merge or discard"),
    ("/quit", "or Ctrl-D ends the chat; --resume goes on with it"),
];

impl Chat {
    pub(super) async fn talk(&mut self) -> anyhow::Result<()> {
        while !self.is_over {
            self.screen.gap();
            self.screen.flush();
            let unsent = std::mem::take(&mut self.unsent).join("\n");
            let done = if unsent.is_empty() {
                match self.editor.next().await {
                    Input::End => break,
                    Input::Interrupt => {
                        self.screen.say(Tone::Quiet, INDENT, "Nothing is running. Ctrl-D ends the chat.");
                        Ok(())
                    }
                    Input::Line { text, begun } => self.take_line(text.trim(), begun).await,
                }
            } else {
                self.send(unsent).await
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

    async fn take_line(&mut self, line: &str, begun: Instant) -> anyhow::Result<()> {
        self.screen.follow_typing();
        let asked = self.unmerged.as_ref().and_then(|unmerged| unmerged.asked);
        let word = line.to_lowercase();
        let as_answer = match &*word {
            "exit" | "quit" => Some("quit"),
            _ if asked.is_none() => None,
            "y" | "yes" | "yes please" | "merge" => {
                anyhow::ensure!(asked <= Some(begun), "that was typed before the question; answer again");
                Some("merge")
            }
            "d" | "discard" => Some("discard"),
            "n" | "no" => Some("later"),
            _ => None,
        };
        match as_answer.or(slash_command(&word)) {
            None if line.is_empty() => {}
            None => self.send(line.to_owned()).await?,
            Some("merge") => self.merge().await?,
            Some("discard") => self.discard()?,
            Some("save") => self.save_patch().await?,
            Some("undo") => self.undo().await?,
            Some("diff") => self.show_whole_change().await?,
            Some("quit" | "exit") => self.is_over = true,
            Some("help") => {
                HELP.iter().for_each(|(key, does)| self.screen.say(Tone::Plain, &format!("{INDENT}{key:11}"), does))
            }
            Some("later") if as_answer.is_some() => {
                if let Some(unmerged) = &mut self.unmerged {
                    unmerged.asked = None;
                }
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
        let mut request = SpawnRequest { discard_change: self.discarded.is_some(), ..self.next.clone() };
        request.assignment.get_or_insert_default().goal = goal;
        let stream = self.client.spawn(request).await?.into_inner();
        self.undone.clear();
        self.discarded = None;
        self.has_runs = true;
        self.follow(stream).await
    }
}
