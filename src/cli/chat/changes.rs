//! A run's change: showing it with its verdict, merging it, and taking it back.

use std::time::Instant;

use super::diff;
use super::screen::{INDENT, Tone};
use super::state::{Chat, Unmerged};
use crate::cli::changes::{described, described_after_revert, files_of, whole_change, write_patch};
use crate::cli::client::root_result;
use crate::cli::terminal::quoted;
use crate::proto::{
    AcceptRequest, Change, ChangeState, ListRunsRequest, RevertRequest, ThreadResult, Verdict, Verification,
};
use crate::util::text::counted;

const PATCH_LINES_SHOWN: usize = 200;

impl Chat {
    /// Shows the run's change, if it has left one, and asks whether to merge it if that can be done.
    pub(super) async fn offer(&mut self, run_id: &str, result: &ThreadResult) -> anyhow::Result<()> {
        let earlier = self.unmerged.take();
        let Some(change) = result.change.clone().filter(|change| !change.was_merged()) else { return Ok(()) };
        let lines = self.patch_of(run_id).await?;
        if lines.is_empty() {
            return Ok(());
        }
        self.screen.gap();
        if earlier.is_some_and(|earlier| !change.tree.is_empty() && earlier.change.tree == change.tree) {
            self.screen.say(Tone::Quiet, INDENT, "The change is as before; /diff shows it.");
        } else {
            diff::show(&mut self.screen, INDENT, &lines, PATCH_LINES_SHOWN, "; /diff shows all");
            self.screen.gap();
        }
        if change.file_count > 1 {
            files_of(&change).for_each(|line| self.screen.row(Tone::Quiet, &line));
        }
        let can_merge = change.state() != ChangeState::Withheld;
        self.show_verdict(&result.verification.clone().unwrap_or_default(), can_merge);
        if can_merge {
            let files = counted(change.file_count as usize, "file");
            self.screen.say(Tone::Asking, "? ", &format!("Merge the change to {files} into your folder?"));
            self.screen.say(Tone::Quiet, INDENT, "y: merge · n: not yet · d: discard · or type what to change");
        } else {
            self.screen.say(
                Tone::Quiet,
                INDENT,
                "Your next message goes on from these edits and their checks, unless you /discard them. /save writes them as a patch.",
            );
        }
        self.unmerged = Some(Unmerged { run_id: run_id.to_owned(), change, asked: can_merge.then(Instant::now) });
        Ok(())
    }

    fn show_verdict(&mut self, verification: &Verification, can_merge: bool) {
        let passed = verification.checks.iter().filter_map(|result| result.check.as_ref());
        let mut grounds: Vec<String> = passed.map(|check| format!("`{}` passed", check.command)).collect();
        grounds.extend(verification.review.as_ref().map(|_| "a reviewer approved".to_owned()));
        let cause = verification.cause().unwrap_or_default();
        let cause = if verification.review.is_some() { &cause } else { cause.split(":\n").next().unwrap_or_default() };
        match verification.verdict() {
            Verdict::Failed => self.screen.say(Tone::Bad, "✗ ", &format!("Failed: {cause}")),
            Verdict::Unavailable => self.screen.say(Tone::Bad, "✗ ", &format!("Could not be verified: {cause}")),
            _ if !can_merge => self.screen.say(Tone::Plain, "! ", "Unfinished, so it cannot be merged yet."),
            Verdict::Verified => self.screen.say(Tone::Good, "✓ ", &format!("Verified: {}", grounds.join(", "))),
            _ => self.screen.say(
                Tone::Plain,
                "! ",
                "Unverified: no check ran. Start the chat with --check CMD to have one.",
            ),
        }
    }

    async fn patch_of(&mut self, run_id: &str) -> anyhow::Result<Vec<String>> {
        let mut patch = Vec::new();
        write_patch(&mut self.client, whole_change(run_id.to_owned()), &mut patch, false).await?;
        Ok(diff::of_patch(&String::from_utf8_lossy(&patch)))
    }

    /// The run with the unmerged change, or else with the last merged one.
    async fn latest_change(&mut self) -> anyhow::Result<String> {
        match &self.unmerged {
            Some(unmerged) => Ok(unmerged.run_id.clone()),
            None => self.last_merged().await?.ok_or_else(|| anyhow::anyhow!("there is no change")),
        }
    }

    pub(super) async fn show_whole_change(&mut self) -> anyhow::Result<()> {
        let run_id = self.latest_change().await?;
        let lines = self.patch_of(&run_id).await?;
        diff::show(&mut self.screen, INDENT, &lines, usize::MAX, "");
        Ok(())
    }

    /// Tenter never merges a change that has not passed, but the user may apply it.
    pub(super) async fn save_patch(&mut self) -> anyhow::Result<()> {
        let run_id = self.latest_change().await?;
        let (mut file, path) = tempfile::Builder::new().prefix("tenter-").suffix(".patch").tempfile()?.keep()?;
        write_patch(&mut self.client, whole_change(run_id), &mut file, false).await?;
        self.screen.say(Tone::Quiet, INDENT, "Saved. To apply it yourself:");
        self.screen.code(Tone::Plain, INDENT, &format!("git apply {}", quoted(&path.display().to_string())));
        Ok(())
    }

    pub(super) async fn merge(&mut self) -> anyhow::Result<()> {
        let Some(Unmerged { run_id, change, asked }) = &mut self.unmerged else {
            anyhow::bail!("there is no change to merge")
        };
        *asked = None;
        let request = AcceptRequest { run_id: run_id.clone(), tree: change.tree.clone() };
        let change = self.client.accept(request).await?.into_inner().change.unwrap_or_default();
        if change.state() != ChangeState::Merged {
            self.screen.say(Tone::Bad, "✗ ", &format!("Nothing was merged, since {}", described(&change)));
            self.screen.say(Tone::Quiet, INDENT, "Your next message goes on from both, and your own edits win.");
            return Ok(());
        }
        self.unmerged = None;
        self.show_written(&change, "Merged. /undo takes it back.");
        Ok(())
    }

    fn show_written(&mut self, change: &Change, heading: &str) {
        self.screen.say(Tone::Good, "✓ ", heading);
        files_of(change).for_each(|line| self.screen.row(Tone::Quiet, &line));
        if !change.conflicts.is_empty() {
            let kept =
                format!("You saved these meanwhile, so they are as you left them: {}", change.conflicts.join(", "));
            self.screen.say(Tone::Bad, "! ", &kept);
        }
    }

    pub(super) fn discard(&mut self) -> anyhow::Result<()> {
        self.discarded = Some(self.unmerged.take().ok_or_else(|| anyhow::anyhow!("there is no change to discard"))?);
        self.screen.say(Tone::Quiet, INDENT, "Discarded. Until your next message, /undo brings it back.");
        Ok(())
    }

    pub(super) async fn undo(&mut self) -> anyhow::Result<()> {
        if let Some(discarded) = self.discarded.take() {
            self.unmerged = Some(Unmerged { asked: None, ..discarded });
            self.screen.say(Tone::Quiet, INDENT, "The discarded change is back. /diff shows it.");
            return Ok(());
        }
        let run_id =
            self.last_merged().await?.ok_or_else(|| anyhow::anyhow!("this chat has no merged change to take back"))?;
        let change = self.client.revert(RevertRequest { run_id }).await?.into_inner().change.unwrap_or_default();
        anyhow::ensure!(change.state() == ChangeState::Reverted, described_after_revert(&change));
        self.show_written(&change, "Took back the change that had:");
        self.undone.extend(change.files.into_iter().map(|file| file.path));
        Ok(())
    }

    /// The newest run of the chat whose change is in the folder.
    async fn last_merged(&mut self) -> anyhow::Result<Option<String>> {
        let mut request =
            ListRunsRequest { conversation_id: self.next.conversation_id.clone(), ..ListRunsRequest::default() };
        loop {
            let page = self.client.list_runs(request.clone()).await?.into_inner();
            for run in page.runs {
                let change = root_result(&mut self.client, &run.run_id).await?.and_then(|result| result.change);
                if change.is_some_and(|change| change.state() == ChangeState::Merged) {
                    return Ok(Some(run.run_id));
                }
            }
            if page.next_page_token.is_empty() {
                return Ok(None);
            }
            request.page_token = page.next_page_token;
        }
    }
}
