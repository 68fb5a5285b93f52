//! Follows a thread to its end, across lost connections, and reports on it.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use tonic::{Code, Status, Streaming};

use super::args::Output;
use super::client::Client;
use super::exit::{Exit, bad_usage};
use super::stop_signal::stop_signal;
use super::terminal::{quoted, say, say_json, tell};
use super::view::{Live, Report, Tree, parked_remark, plain_line};
use super::{approvals, changes, questions};
use crate::proto::update::Kind;
use crate::proto::{CancelRequest, ChangeState, Kind as EventKind, Outcome, Update, WatchRequest};
use crate::server::SavedSettings;
use crate::telemetry::TraceFile;

const FRAME: Duration = Duration::from_millis(100);
const QUEUED_PATIENCE: Duration = Duration::from_secs(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const RECONNECT_PATIENCE: Duration = Duration::from_secs(60);

enum Progress {
    Json,
    Lines,
    Live(Live),
}

pub struct Follower {
    progress: Progress,
    trace: Option<TraceFile<File>>,
    out: Option<File>,
    pub tree: Tree,
    /// The `seq` of the last event seen.
    cursor: u64,
    /// Whether the last heartbeat said that the run is parked.
    is_parked: bool,
    /// Events up to this `seq` build the tree and are not printed.
    pub quiet_through: u64,
    /// Whether the events that a fork has from its source are not printed as lines.
    pub skips_copied_events: bool,
    /// Whether Ctrl-C stops the thread, and not just the watching.
    pub cancels: bool,
    pub embedded: Option<Embedded>,
    /// What to tell the user, once, if the thread does not start soon.
    pub hint_if_queued: Option<&'static str>,
}

/// Set by `tenter run`, which has no server for `approve` to reach. The follower then asks for approvals and answers itself,
/// and prints an unmerged patch.
pub struct Embedded {
    data: PathBuf,
    /// They are saved as soon as the run has an id.
    settings: SavedSettings,
    patch: PatchOutput,
}

enum PatchOutput {
    AfterAnswer,
    /// The answer then goes to standard error.
    Alone,
    File(File),
}

fn create(path: &PathBuf) -> anyhow::Result<File> {
    File::create(path).map_err(|error| bad_usage(format!("cannot write {}: {error}", path.display())))
}

impl Embedded {
    pub fn new(data: &Path, settings: SavedSettings, patch: Option<PathBuf>) -> anyhow::Result<Self> {
        Ok(Self {
            data: data.to_owned(),
            settings,
            patch: match patch {
                None => PatchOutput::AfterAnswer,
                Some(path) if path == Path::new("-") => PatchOutput::Alone,
                Some(path) => PatchOutput::File(create(&path)?),
            },
        })
    }

    /// What a later command needs to find the data folder.
    pub fn data_flag(&self) -> String {
        let is_usual = self.data == Path::new(".tenter");
        if is_usual { String::new() } else { format!(" --data {}", quoted(&self.data.display().to_string())) }
    }
}

impl Follower {
    /// Creates the output files at once, so that a bad path fails before a run is started.
    pub fn new(output: &Output) -> anyhow::Result<Self> {
        let draws = std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        Ok(Self {
            progress: match output {
                Output { json: true, .. } => Progress::Json,
                Output { plain: false, .. } if draws => Progress::Live(Live::default()),
                _ => Progress::Lines,
            },
            trace: output.trace_out.as_ref().map(create).transpose()?.map(TraceFile::new),
            out: output.out.as_ref().map(create).transpose()?,
            tree: Tree::default(),
            cursor: 0,
            is_parked: false,
            quiet_through: 0,
            skips_copied_events: false,
            cancels: false,
            embedded: None,
            hint_if_queued: None,
        })
    }

    pub fn wants_deltas(&self) -> bool {
        !matches!(self.progress, Progress::Lines)
    }

    pub async fn follow(&mut self, client: &mut Client, stream: Streaming<Update>) -> anyhow::Result<Exit> {
        let followed = self.until_end(client, stream).await;
        self.leave_drawing();
        let interrupted = followed.inspect_err(|error| self.tell_if_only_token_failed(error))?;
        let Some(result) = self.tree.top_result() else {
            return Ok(if interrupted { Exit::Interrupted } else { Exit::Ok });
        };

        let outcome = result.outcome();
        let change = result.change.as_ref().map(|change| change.state());
        let report = Report::gather(client, &self.tree).await?;
        if let Some(out) = &mut self.out {
            out.write_all(report.full().as_bytes()).context("cannot write the report")?;
        }
        if !matches!(self.progress, Progress::Json) {
            let answer = report.answer();
            let patch = self.embedded.as_mut().map(|embedded| &mut embedded.patch);
            match patch {
                _ if answer.is_empty() => {}
                Some(PatchOutput::Alone) => tell(answer),
                _ => say(answer)?,
            }
            let top = self.tree.top_id().unwrap_or_default();
            match (patch, change) {
                (None, _) | (_, None) | (Some(PatchOutput::AfterAnswer), Some(ChangeState::Merged)) => {}
                (Some(PatchOutput::File(file)), _) => {
                    changes::write_patch(client, changes::whole_change(top), file, false).await?
                }
                _ => changes::print_patch(client, changes::whole_change(top)).await?,
            }
            tell(report.remarks(&self.embedded.as_ref().map(Embedded::data_flag).unwrap_or_default()));
        }
        Ok(match outcome {
            _ if interrupted => Exit::Interrupted,
            Outcome::Ok if change != Some(ChangeState::Conflict) => Exit::Ok,
            _ => Exit::NotOk,
        })
    }

    fn tell_if_only_token_failed(&self, error: &anyhow::Error) {
        let has_lost_token =
            error.downcast_ref::<Status>().is_some_and(|status| status.code() == Code::Unauthenticated);
        if let Some(id) = self.tree.top_id().filter(|_| has_lost_token) {
            tell(format_args!("The run is not cancelled. Follow it with a new token: tenter watch {id}"));
        }
    }

    /// Follows the stream until it ends or the user stops waiting. Returns whether the user interrupted.
    async fn until_end(&mut self, client: &mut Client, mut stream: Streaming<Update>) -> anyhow::Result<bool> {
        let mut frames = tokio::time::interval(FRAME);
        let hint_time = tokio::time::Instant::now() + QUEUED_PATIENCE;
        let mut interrupted = false;
        let mut interrupt = Box::pin(stop_signal()?);
        // A signal may also come while the user is being asked something.
        let mut is_signalled = false;
        loop {
            if std::mem::take(&mut is_signalled) {
                let Some(thread_id) = self.tree.top_id().filter(|_| self.cancels && !interrupted) else {
                    return Ok(true);
                };
                interrupted = true;
                interrupt = Box::pin(stop_signal()?);
                client.cancel(CancelRequest { thread_id, reason: "interrupted".into() }).await?;
            }
            tokio::select! {
                biased;
                () = &mut interrupt => is_signalled = true,
                _ = frames.tick(), if matches!(self.progress, Progress::Live(_)) => {
                    if let Progress::Live(live) = &mut self.progress {
                        live.draw(&self.tree);
                    }
                }
                () = tokio::time::sleep_until(hint_time), if self.hint_if_queued.is_some() => self.tell_if_queued(),
                update = stream.message() => match update {
                    Ok(Some(update)) => {
                        self.take(&update)?;
                        if self.embedded.is_some() && !interrupted {
                            tokio::select! {
                                asked = self.ask_if_needed(client, &update) => asked?,
                                () = &mut interrupt => is_signalled = true,
                            }
                        }
                    }
                    Ok(None) => return Ok(interrupted),
                    Err(lost) => tokio::select! {
                        resumed = self.resume(client, lost) => stream = resumed?,
                        () = &mut interrupt => return Ok(true),
                    },
                },
            }
        }
    }

    async fn ask_if_needed(&mut self, client: &mut Client, update: &Update) -> anyhow::Result<()> {
        let Some(Kind::Event(event)) = &update.kind else { return Ok(()) };
        match &event.kind {
            _ if self.tree.is_copied(event) => Ok(()),
            Some(EventKind::ApprovalRequested(request)) => {
                self.leave_drawing();
                approvals::ask_user(client, event, request).await
            }
            Some(EventKind::QuestionAsked(asked)) => {
                self.leave_drawing();
                questions::ask_user(client, event, asked).await
            }
            _ => Ok(()),
        }
    }

    /// Leaves the tree on the screen as it is now, so that lines can be printed below it.
    fn leave_drawing(&mut self) {
        if let Progress::Live(live) = &mut self.progress {
            live.leave(&self.tree);
        }
    }

    async fn resume(&self, client: &mut Client, mut lost: Status) -> Result<Streaming<Update>, Status> {
        let began = Instant::now();
        // A connection that breaks in mid-stream shows as `Unknown`, `Internal` or `Cancelled`.
        let may_return = |status: &Status| {
            matches!(status.code(), Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled)
        };
        while let Some(thread_id) =
            self.tree.top_id().filter(|_| may_return(&lost) && began.elapsed() < RECONNECT_PATIENCE)
        {
            tokio::time::sleep(RECONNECT_PAUSE).await;
            let deltas = self.wants_deltas();
            match client.watch(WatchRequest { thread_id, after_seq: self.cursor, deltas, no_follow: false }).await {
                Ok(stream) => return Ok(stream.into_inner()),
                Err(status) => lost = status,
            }
        }
        Err(lost)
    }

    fn tell_if_parked(&mut self, reason: &str) {
        let was_parked = std::mem::replace(&mut self.is_parked, !reason.is_empty());
        if was_parked || !self.is_parked || matches!(self.progress, Progress::Json) {
            return;
        }
        self.leave_drawing();
        tell(parked_remark(reason));
    }

    fn tell_if_queued(&mut self) {
        let is_queued = self.tree.top().is_some_and(|top| top.started.is_none() && top.result.is_none());
        if let Some(hint) = self.hint_if_queued.take().filter(|_| is_queued && !matches!(self.progress, Progress::Json))
        {
            self.leave_drawing();
            tell(hint);
        }
    }

    fn take(&mut self, update: &Update) -> anyhow::Result<()> {
        match &update.kind {
            Some(Kind::Event(event)) if event.seq <= self.cursor => return Ok(()),
            Some(Kind::Event(event)) => {
                if let Some(Embedded { data, settings, .. }) = self.embedded.as_ref().filter(|_| self.cursor == 0) {
                    settings.save(data, &event.run_id).context("cannot keep the settings that later commands need")?;
                }
                self.cursor = event.seq;
                self.tree.apply(event);
                if let Some(trace) = &mut self.trace {
                    trace.write(event).context("cannot write the trace")?;
                }
                if event.seq <= self.quiet_through {
                    return Ok(());
                }
                if matches!(self.progress, Progress::Lines)
                    && !(self.skips_copied_events && self.tree.is_copied(event))
                    && let Some(line) = plain_line(&self.tree, event)
                {
                    tell(line);
                }
            }
            Some(Kind::Delta(delta)) => self.tree.add_text(delta),
            Some(Kind::Heartbeat(heartbeat)) => self.tell_if_parked(&heartbeat.parked_reason),
            Some(Kind::CommandOutput(output)) => self.tree.add_output(output),
            None => {}
        }
        if matches!(self.progress, Progress::Json) { say_json("Update", update) } else { Ok(()) }
    }
}
