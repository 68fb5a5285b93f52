//! A view of a run's log by cursor: history from the store, then the live feed. Spawn, Steer, Cancel and Watch each
//! stream one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use prost::Message;

use super::buffers::Held;
use super::feed::{Feed, Next, Subscription, UNCOUNTED_BYTES};
use super::handle::RunHandle;
use super::host::Host;
use super::rejection::Rejection;
use super::watchers::WatcherPermit;
use crate::proto::{Event, Heartbeat, Kind, update};
use crate::run::{Run, ThreadId, ThreadNo, is_within};
use crate::store::PAGE_BYTES;

/// After a delta, further text gathers for this long or until an event. It is about one frame of a screen.
const DELTA_PAUSE: Duration = Duration::from_millis(20);

/// How often the store is polled to see whether a parked run has been stopped or resumed.
const PARKED_PAUSE: Duration = Duration::from_millis(500);

/// Which of a subtree's events a stream shows.
#[derive(Clone, Copy)]
pub enum Selection {
    All,
    Endings,
    /// The `steered` event with this `seq`, and its `steer_settled`.
    Steer(u64),
}

/// How a stream is set up, apart from where it starts.
pub struct View {
    pub selection: Selection,
    pub deltas: bool,
    pub follow: bool,
    /// Called with the stream's thread if the caller goes away before the stream ends.
    pub on_disconnect: Option<Box<dyn FnOnce(ThreadId) + Send + Sync>>,
    /// One of `limits.watchers`.
    pub permit: Option<WatcherPermit>,
}

pub struct EventStream {
    host: Arc<Host>,
    thread: ThreadId,
    path: Arc<str>,
    view: View,
    cursor: u64,
    /// The end of the log when the stream began.
    history_end: u64,
    history: VecDeque<Event>,
    /// Counts the memory of `history` against `limits.buffer_bytes`.
    held: Held,
    live: Option<(Arc<Feed>, Arc<Subscription>)>,
    /// When the next heartbeat is due, if the run is parked.
    parked: Option<SystemTime>,
    has_sent_delta: bool,
    has_ended: bool,
    finished: bool,
}

impl EventStream {
    /// `live` is the handle of the run's owner. If it is set, `run` must be that owner's state with no command decided
    /// in between, so that no event falls between history and feed. If `run` sleeps, nothing here may be waking it.
    pub fn new(host: Arc<Host>, run: &Run, live: Option<&RunHandle>, no: ThreadNo, after: u64, view: View) -> Self {
        let path = run[no].path.clone();
        let feed = match live {
            Some(handle) => (view.follow || view.deltas).then(|| handle.feed.clone()),
            None => (view.follow && run.is_asleep).then(|| host.sleeping_feeds.join(&run.id, run.last_seq)),
        };
        let live = feed.map(|feed| {
            let held = host.buffers.streams.hold();
            let subscription = match view.follow {
                true => feed.subscribe(path.clone(), view.deltas, held),
                false => feed.text_so_far(path.clone(), run.last_seq, held),
            };
            (feed, subscription)
        });
        Self {
            held: host.buffers.streams.hold(),
            host,
            thread: run.id.thread(no),
            path,
            view,
            cursor: run[no].ended.map_or(after, |end| after.min(end.seq - 1)).max(run[no].spawned.seq - 1),
            history_end: run.last_seq,
            history: VecDeque::new(),
            live,
            parked: run.parked_reason.as_ref().map(|_| SystemTime::UNIX_EPOCH),
            has_sent_delta: false,
            has_ended: false,
            finished: false,
        }
    }

    /// `None` once the stream has sent everything that its view asks for.
    pub async fn next(&mut self) -> Result<Option<update::Kind>, Rejection> {
        // The transport may stop polling during this wait too, which shows as a heartbeat that it never takes.
        let heartbeat = self.host.clock.now() + self.host.limits.heartbeat_s.duration();
        let has_permit = self.view.permit.as_ref().is_none_or(|permit| permit.expect_by(heartbeat));
        let next = if has_permit || self.finished { self.find_next().await } else { Err(Rejection::Stalled) };
        if let Some(permit) = &self.view.permit {
            permit.expect_by(self.host.clock.now());
        }
        // An error means that the server ended the stream, which must not count as the caller disconnecting.
        self.finished |= next.is_err();
        next
    }

    async fn find_next(&mut self) -> Result<Option<update::Kind>, Rejection> {
        let mut silence = None;
        while !self.finished {
            let next = match (self.history.pop_front(), &self.live) {
                (Some(event), _) => {
                    if self.history.is_empty() {
                        self.history = VecDeque::new();
                        self.held.set(0);
                    }
                    Next::Update(update::Kind::Event(event))
                }
                (None, Some((_, subscription))) => subscription.next(self.cursor),
                (None, None) if self.cursor < self.history_end => Next::Behind(self.history_end),
                (None, None) if self.view.follow && self.parked.is_some() => self.wait_while_parked().boxed().await?,
                (None, None) if self.view.follow => return Err(Rejection::OwnedElsewhere),
                (None, None) => break,
            };
            match (next, &self.live) {
                (Next::Update(update::Kind::Event(event)), _) => {
                    if self.advance(&event) {
                        return Ok(Some(update::Kind::Event(event)));
                    }
                }
                (Next::Update(other), _) => {
                    self.has_sent_delta = matches!(other, update::Kind::Delta(_) | update::Kind::CommandOutput(_));
                    return Ok(Some(other));
                }
                (Next::Behind(through), _) => self.read_history(through).boxed().await?,
                (Next::Nothing, Some((_, subscription))) if self.has_sent_delta => {
                    self.host.clock.within(DELTA_PAUSE, subscription.news.notified()).await;
                    self.has_sent_delta = false;
                }
                (Next::Nothing, Some((_, subscription))) => {
                    let silence =
                        silence.get_or_insert_with(|| self.host.clock.sleep(self.host.limits.heartbeat_s.duration()));
                    tokio::select! {
                        biased;
                        () = subscription.news.notified() => {}
                        () = subscription.text.notified() => {}
                        () = silence => return Ok(Some(self.heartbeat(String::new()))),
                    }
                }
                _ if !self.view.follow => break,
                _ if self.host.is_draining() => return Err(Rejection::ShuttingDown),
                _ => return Err(Rejection::OwnedElsewhere),
            }
        }
        Ok(None)
    }

    fn heartbeat(&self, parked_reason: String) -> update::Kind {
        update::Kind::Heartbeat(Heartbeat { seq: self.cursor, parked_reason })
    }

    /// Polls the store, since a parked run has no owner to publish its events.
    async fn wait_while_parked(&mut self) -> Result<Next, Rejection> {
        let clock = self.host.clock.clone();
        while !self.host.is_draining() {
            let stored = self.host.store.find(&self.thread.run).await?.ok_or(Rejection::RunNotFound)?;
            if let Some(last) = self.host.store.read(&self.thread.run, self.cursor, 1).await?.last() {
                return Ok(Next::Behind(last.seq()));
            }
            let reason = stored.parked_reason.ok_or(Rejection::OwnedElsewhere)?;
            if self.parked.is_some_and(|due| due <= clock.now()) {
                self.parked = Some(clock.now() + self.host.limits.heartbeat_s.duration());
                return Ok(Next::Update(self.heartbeat(reason)));
            }
            clock.sleep(PARKED_PAUSE).await;
        }
        Err(Rejection::ShuttingDown)
    }

    async fn read_history(&mut self, through: u64) -> Result<(), Rejection> {
        // Without room for a whole page, read a small one. Even that has at least one event, so the stream advances.
        let has_room = self.held.try_set_spare(PAGE_BYTES);
        let page = self
            .host
            .store
            .read(&self.thread.run, self.cursor, if has_room { PAGE_BYTES } else { UNCOUNTED_BYTES })
            .await?;
        self.history =
            page.into_iter().filter_map(|record| record.event).filter(|event| event.seq <= through).collect();
        self.held.set(self.history.iter().map(|event| size_of::<Event>() + event.encoded_len()).sum());
        if self.history.is_empty() { Err(Rejection::RunNotFound) } else { Ok(()) }
    }

    /// Moves past `event`, and says whether to show it.
    fn advance(&mut self, event: &Event) -> bool {
        if event.seq <= self.cursor {
            return false;
        }
        self.cursor = event.seq;
        let ends = event.result().is_some();
        // An Accept is logged after the root's ending, and a view that begins later shows that too.
        let more_follows = self.thread.no == ThreadNo::ROOT
            && event.seq < self.history_end
            && matches!(self.view.selection, Selection::All);
        self.has_ended |= ends && *event.path == *self.path;
        self.finished = self.has_ended && !more_follows;
        match self.view.selection {
            _ if !is_within(&event.path, &self.path) => false,
            Selection::All => true,
            Selection::Endings => ends,
            Selection::Steer(seq) => {
                let settles = matches!(&event.kind, Some(Kind::SteerSettled(settled)) if settled.steer == seq);
                self.finished |= settles;
                settles || event.seq == seq
            }
        }
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        if let Some(on_disconnect) =
            self.view.on_disconnect.take().filter(|_| !self.finished && !self.host.is_draining())
        {
            on_disconnect(self.thread.clone());
        }
    }
}
