//! One message's run: following it, and passing on what the user types meanwhile.

use std::collections::HashMap;

use tonic::Streaming;

use super::activity::Activity;
use super::editor::{Input, slash_command};
use super::screen::{INDENT, Tone};
use super::state::Chat;
use crate::cli::client::text_of;
use crate::cli::view::explained;
use crate::proto::{CancelRequest, Event, Kind, Outcome, SteerRequest, ThreadResult, Update, update};
use crate::util::text::{counted, one_line};

/// The starts of the notes that only repeat what the user has just done.
const KNOWN_TO_USER: [&str; 3] = [
    "it started from the unmerged change",
    "the unmerged change of earlier messages was discarded",
    "the user has taken the last",
];

struct CurrentRun {
    run_id: String,
    activity: Activity,
    /// The steers that the model has not read, by `seq`.
    steers: HashMap<u64, String>,
    is_interrupted: bool,
    result: Option<ThreadResult>,
}

impl Chat {
    /// Follows a run to its end, and then shows what came of it.
    pub(super) async fn follow(&mut self, mut stream: Streaming<Update>) -> anyhow::Result<()> {
        let began = std::time::Instant::now();
        let activity = Activity::new(self.folder.clone());
        let mut run =
            CurrentRun { run_id: String::new(), activity, steers: HashMap::new(), is_interrupted: false, result: None };
        loop {
            self.screen.flush();
            tokio::select! {
                update = stream.message() => match update?.map(|update| update.kind) {
                    None => break,
                    Some(Some(update::Kind::Event(event))) => self.see(&mut run, &event).await?,
                    Some(Some(update::Kind::Delta(delta))) => run.activity.add_text(&mut self.screen, &delta),
                    Some(Some(update::Kind::CommandOutput(output))) => {
                        run.activity.add_output(&mut self.screen, &output)
                    }
                    Some(Some(update::Kind::Heartbeat(beat))) if !beat.parked_reason.is_empty() => {
                        anyhow::bail!("the run is parked: {}", beat.parked_reason)
                    }
                    Some(_) => {}
                },
                input = self.editor.next(), if !run.run_id.is_empty() && !self.is_over => self.take_input(&mut run, input).await?,
            }
            self.asking.go_on(&mut self.client, &mut self.screen, &mut run.activity).await?;
        }
        let Some(result) = run.result.take() else { anyhow::bail!("the run's stream ended early") };
        self.show_ending(&run, &result, began.elapsed()).await?;
        self.offer(&run.run_id, &result).await
    }

    async fn see(&mut self, run: &mut CurrentRun, event: &Event) -> anyhow::Result<()> {
        if run.run_id.is_empty() {
            run.run_id.clone_from(&event.run_id);
            self.settings.save(&self.data_folder, &run.run_id)?;
        }
        run.activity.see(&mut self.client, &mut self.screen, event).await?;
        self.asking.see(&mut self.screen, event);
        match &event.kind {
            Some(Kind::Steered(steer)) if !event.path.contains('/') || self.steers_sent.contains(&steer.message) => {
                run.steers.insert(event.seq, steer.message.clone());
            }
            Some(Kind::SteerSettled(settled)) => {
                match run.steers.remove(&settled.steer).filter(|_| !settled.delivered()) {
                    Some(unread) if run.is_interrupted => {
                        self.screen.say(Tone::Quiet, INDENT, &format!("It had not read: {unread}"))
                    }
                    unread => self.unsent.extend(unread),
                }
            }
            Some(Kind::Ended(_)) if event.thread_id == event.run_id => run.result = event.result().cloned(),
            _ => {}
        }
        Ok(())
    }

    async fn take_input(&mut self, run: &mut CurrentRun, input: Input) -> anyhow::Result<()> {
        let Input::Line { text, begun } = input else {
            self.is_over = matches!(input, Input::End);
            return self.interrupt(run).await;
        };
        self.screen.follow_typing();
        let text = text.trim();
        match slash_command(text) {
            _ if text.is_empty() => {}
            Some("quit" | "exit") => {
                self.is_over = true;
                self.interrupt(run).await?;
            }
            Some(_) => {
                self.screen.say(Tone::Quiet, INDENT, "That must wait until the agent is done. Escape interrupts it.")
            }
            None if self.asking.takes(begun) => {
                self.asking.answer(&mut self.client, &mut self.screen, &run.activity, text).await?
            }
            None => self.steer(run, text).await,
        }
        Ok(())
    }

    async fn interrupt(&mut self, run: &mut CurrentRun) -> anyhow::Result<()> {
        if !std::mem::replace(&mut run.is_interrupted, true) {
            self.client
                .cancel(CancelRequest { thread_id: run.run_id.clone(), reason: "the user interrupted".into() })
                .await?;
        }
        Ok(())
    }

    async fn steer(&mut self, run: &CurrentRun, text: &str) {
        let request =
            SteerRequest { thread_id: run.run_id.clone(), message: text.to_owned(), ..SteerRequest::default() };
        match self.client.steer(request).await {
            Ok(_) => {
                self.steers_sent.push(text.to_owned());
                self.screen.say(Tone::Quiet, INDENT, "The agent reads that at its next step.");
            }
            // The run has just ended, so this is the next message.
            Err(status) if status.code() == tonic::Code::FailedPrecondition => self.unsent.push(text.to_owned()),
            Err(status) => self.screen.say(Tone::Bad, "✗ ", status.message()),
        }
    }

    async fn show_ending(
        &mut self,
        run: &CurrentRun,
        result: &ThreadResult,
        took: std::time::Duration,
    ) -> anyhow::Result<()> {
        self.steers_sent.clear();
        self.screen.gap();
        // Only a tool loop's answer has been shown as it was written.
        if !run.activity.has_shown_answer && result.output.is_some() {
            let answer = text_of(&mut self.client, result.output.as_ref()).await?;
            self.screen.say(Tone::Plain, INDENT, answer.trim());
            self.screen.gap();
        }
        for note in result.notes.iter().filter(|note| !KNOWN_TO_USER.iter().any(|start| note.starts_with(start))) {
            self.screen.say(Tone::Quiet, "note: ", &one_line(note));
        }
        let usage = result.usage.unwrap_or_default();
        let cost = (usage.cost_micro_usd > 0).then(|| format!(", ${:.2}", usage.cost_usd()));
        let calls = counted(usage.llm_calls as usize, "model call");
        let tokens = counted(usage.tokens() as usize, "token");
        let totals = format!("{:.1} s, {calls}, {tokens}{}", took.as_secs_f64(), cost.unwrap_or_default());
        match (result.outcome(), &result.error) {
            (Outcome::Cancelled, _) => self.screen.say(Tone::Quiet, "", &format!("Interrupted after {totals}")),
            (Outcome::Ok, _) | (_, None) => self.screen.say(Tone::Quiet, "", &format!("Done in {totals}")),
            // The verdict below a change says why.
            (Outcome::Rejected, _) if result.change.is_some() => {
                self.screen.say(Tone::Quiet, "", &format!("Gave up after {totals}"))
            }
            (_, Some(error)) => self.screen.say(Tone::Bad, "✗ ", &explained(error)),
        }
        Ok(())
    }
}
