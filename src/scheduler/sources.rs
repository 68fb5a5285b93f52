//! Reading a source for a fork or a rerun. All that the new run needs is copied, so that the source can be deleted.

use std::sync::Arc;

use prost::Message;

use super::Scheduler;
use crate::proto::{Birth, Derivation, Detail, Kind, Media, Record, Recording, Spawned, Value, value};
use crate::run::{IndexedRecording, RECORDING_KEY, Recorder, Run, RunId, fork_point};
use crate::runtime::{ROOT, Rejection, Submission, history_through};
use crate::store::{PAGE_BYTES, Store, StoreError, StoredValue};
use crate::transcript::{EarlierMessages, turns_left_by};
use crate::util::blocking;

/// A source's log is read into memory whole, and a fork writes its copy in one commit.
const MAX_LOG_BYTES: usize = 256 << 20;

/// What a new run takes from its source, or from a test case.
#[derive(Clone, Default)]
pub struct Derived {
    pub source: Option<RunId>,
    pub live_tools: bool,
    pub derivation: Derivation,
    pub recording: Recording,
    /// The source, and the runs of its conversation that it goes on from.
    pub values_from: Vec<RunId>,
}

/// A source that can be used.
pub struct UsableSource {
    pub derived: Derived,
    /// For a fork, up to the point at which it starts. For a rerun, only the root's `spawned`.
    pub log: Vec<Record>,
}

/// The root's `spawned`, which is the first record.
pub(super) fn root_in(log: &mut [Record]) -> Result<(&mut Spawned, &mut Birth), Rejection> {
    let Record { event, detail, .. } = log.first_mut().ok_or(Rejection::RunNotFound)?;
    match (event.as_mut().and_then(|event| event.kind.as_mut()), detail) {
        (Some(Kind::Spawned(spawned)), Some(Detail::Birth(birth))) => Ok((spawned, birth)),
        _ => Err(StoreError::Damaged("the run does not begin with `spawned`".into()).into()),
    }
}

impl Derived {
    pub(super) fn add_to(&self, spawned: &mut Spawned, birth: &mut Birth) {
        spawned.source_run_id = self.source.as_ref().map(RunId::to_string).unwrap_or_default();
        spawned.live_tools = self.live_tools;
        birth.derivation = Some(self.derivation.clone());
    }

    /// Gives `run` the recording, and returns what its first commit must store.
    pub(super) fn hand_to(self, run: &mut Run) -> Submission {
        let Self { mut recording, values_from, .. } = self;
        run.id.adopt_recording(&mut recording);
        let bytes = Value::media(Media { data: recording.encode_to_vec().into(), ..Media::default() });
        let stored = StoredValue { key: RECORDING_KEY.to_owned(), encoded: bytes.encode_to_vec() };
        run.recording = Some(Arc::new(IndexedRecording::new(recording)));
        Submission { values: vec![stored], values_from, ..Submission::default() }
    }
}

/// The recording of a fork, a rerun or a test case.
pub(super) async fn stored_recording(store: &dyn Store, run: &RunId) -> Result<Recording, StoreError> {
    match store.value(run, RECORDING_KEY).await?.and_then(|stored| stored.kind) {
        Some(value::Kind::Media(bytes)) => Ok(Recording::decode(bytes.data)?),
        _ => Err(StoreError::Damaged("the run's recording is missing".into())),
    }
}

impl Scheduler {
    /// `at_seq` is set for a fork.
    pub async fn read_source(
        &self,
        principal: &str,
        id: &RunId,
        at_seq: Option<u64>,
        live_tools: bool,
    ) -> Result<UsableSource, Rejection> {
        let stored = self.stored_run(principal, id).await?;
        if let Some(reason) = stored.ok_or(Rejection::RunNotFound)?.parked_reason {
            return Err(Rejection::SourceNotUsable(format!("it is parked: {reason}")));
        }
        let _slot = self.read_slot().await;
        let (mut log, bytes) = self.read_log(id).await?;
        if root_in(&mut log)?.1.engine == 0 {
            let why = "release 0.1.0 began it, in store format 1, which has no requests and no files for each step";
            return Err(Rejection::SourceNotUsable(why.to_owned()));
        }
        let fork_seq = match at_seq {
            Some(at_seq) if at_seq > log.len() as u64 => return Err(Rejection::SeqPastEnd(log.len() as u64)),
            Some(at_seq) => fork_point(&log, at_seq).or(Some(1)),
            None => None,
        };

        let mut run = Run::new(id.clone(), self.host.bounds());
        let record_all = move || {
            let mut recorder = Recorder::new(fork_seq, live_tools);
            for record in &log {
                recorder.see(&run, record);
                run.apply(record)?;
            }
            log.truncate(fork_seq.unwrap_or(1) as usize);
            Ok::<_, Rejection>((recorder.finish(&run), run, log))
        };
        let ((recording, policies), run, log) = blocking::if_large(bytes, record_all).await?;
        if let Some(why) = &run.too_new {
            return Err(Rejection::SourceNotUsable(why.clone()));
        }
        if !run[ROOT].work().base.is_empty() && run.repository != self.repository_identity().await? {
            return Err(Rejection::FilesElsewhere);
        }
        let derivation = Derivation {
            policies,
            is_of_conversation: run.is_of_conversation(),
            has_earlier_turns: run.is_continued(),
            forbids_model_calls: false,
        };
        let mut derived =
            Derived { source: Some(id.clone()), live_tools, derivation, recording, values_from: vec![id.clone()] };
        self.add_what_came_before(&run, &mut derived).await?;
        Ok(UsableSource { derived, log })
    }

    async fn read_log(&self, id: &RunId) -> Result<(Vec<Record>, usize), Rejection> {
        let mut log = Vec::new();
        let mut bytes = 0;
        while let page = self.store().read(id, log.len() as u64, PAGE_BYTES).await?
            && !page.is_empty()
        {
            bytes += page.iter().map(Message::encoded_len).sum::<usize>();
            if bytes > MAX_LOG_BYTES {
                return Err(Rejection::SourceNotUsable(format!("its log has over {} MiB", MAX_LOG_BYTES >> 20)));
            }
            log.extend(page);
        }
        Ok((log, bytes))
    }

    /// Adds the turns, files and results that the source has from earlier runs, or from a source of its own.
    async fn add_what_came_before(&self, source: &Run, derived: &mut Derived) -> Result<(), Rejection> {
        let store = self.store();
        let recording = &mut derived.recording;
        if source.source.is_some() {
            let Recording { entries, files, earlier_turns, history } = stored_recording(store, &source.id).await?;
            recording.entries.extend(source.unused_effects(entries));
            recording.files = recording.files.take().or(files);
            recording.earlier_turns = earlier_turns;
            recording.history = history;
        }
        if let Some(after) = source.after() {
            let limits = source[ROOT].shown_limits.unwrap_or_else(|| self.host.shown_limits());
            recording.history = Some(history_through(store, after, limits.input_shown_bytes as usize).await?.value);
            derived.values_from.extend(store.conversations().branch(after, u32::MAX).await?);
        }
        match source.after() {
            _ if source.transcript_since.is_some() => {
                recording.earlier_turns = Some(EarlierMessages::read(store, &source.id).await?.after(0));
            }
            Some(after) => recording.earlier_turns = Some(turns_left_by(store, after, true).await?.0.after(0)),
            None => {}
        }
        Ok(())
    }

    pub(super) async fn repository_identity(&self) -> Result<String, StoreError> {
        let identity = self.host.repository_identity().await;
        identity.map(str::to_owned).map_err(|error| StoreError::Unavailable(error.to_string()))
    }

    /// Keeps the source's trees for the run `new`, and returns that id if there are any. Do this before that run's first
    /// commit, which fails if the source has been deleted.
    pub(super) async fn keep_files(&self, derived: &Derived, new: &RunId) -> Result<Option<RunId>, StoreError> {
        let Some(source) = derived.source.as_ref().filter(|_| derived.recording.files.is_some()) else {
            return Ok(None);
        };
        let kept = self.host.workspaces.keep_trees_of(source.to_string(), new.to_string()).await;
        kept.map_err(|error| StoreError::Unavailable(format!("cannot keep the source's files: {error}")))?;
        Ok(Some(new.clone()))
    }
}
