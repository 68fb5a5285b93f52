//! Hands a live run's committed events and its deltas to watchers, and never waits for one.
//!
//! If a watcher falls behind, or the server has no room for its queue, the queue is dropped and the watcher catches up
//! from the store. So it misses no event.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use prost::Message;
use tokio::sync::Notify;

use super::buffers::Held;
use crate::proto::update::Kind;
use crate::proto::{CommandOutput, Delta, Event, Record, event};
use crate::run::{ThreadId, is_within};
use crate::util::blocking::lock;
use crate::util::weak_list::WeakList;

const QUEUE_BYTES: usize = 1 << 20;
/// Each stream may queue this many bytes without counting against `limits.buffer_bytes`.
pub const UNCOUNTED_BYTES: usize = 16 << 10;
/// The memory that a queued update takes apart from its content.
const UPDATE_BYTES: usize = size_of::<Kind>();
/// How many queued updates are searched for a delta of the same call that new text can be appended to.
const MERGE_REACH: usize = 64;

#[derive(Default)]
pub struct Feed(Mutex<Published>);

#[derive(Default)]
struct Published {
    last_seq: u64,
    closed: bool,
    subscribers: WeakList<Subscription>,
    /// The text so far of each model call in flight, by the call's `seq`, for watchers that come in mid-answer.
    answers: BTreeMap<u64, Box<Delta>>,
}

pub struct Subscription {
    path: Arc<str>,
    deltas: bool,
    queue: Mutex<Queue>,
    /// Notified of a new event, and when the feed closes. `text` is notified of a new delta.
    pub news: Notify,
    pub text: Notify,
}

struct Queue {
    held: Held,
    updates: VecDeque<Kind>,
    bytes: usize,
    /// Events up to this number are not in the queue.
    stored_through: u64,
    closed: bool,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it is matched at once, and a box would cost an allocation for each update"
)]
pub enum Next {
    Update(Kind),
    /// The reader must first read the events up to this `seq` from the store.
    Behind(u64),
    Nothing,
    Closed,
}

/// A piece of an answer, borrowed so that nothing is built when nobody listens.
pub struct Piece<'a> {
    pub thread: &'a ThreadId,
    pub path: &'a str,
    pub call: u64,
    pub attempt: u32,
    pub offset: usize,
    pub text: &'a str,
}

impl Feed {
    pub fn after(last_seq: u64) -> Self {
        Self(Mutex::new(Published { last_seq, ..Published::default() }))
    }

    pub fn last_seq(&self) -> u64 {
        lock(&self.0).last_seq
    }

    pub fn has_subscribers(&self) -> bool {
        lock(&self.0).subscribers.alive().next().is_some()
    }

    pub fn subscribe(&self, path: Arc<str>, deltas: bool, held: Held) -> Arc<Subscription> {
        let mut published = lock(&self.0);
        let subscription = published.subscription(path, deltas, held);
        published.subscribers.add(&subscription);
        subscription
    }

    /// For a stream that does not follow: the log up to `last_seq`, and then the text so far of the calls in flight.
    pub fn text_so_far(&self, path: Arc<str>, last_seq: u64, held: Held) -> Arc<Subscription> {
        let subscription = lock(&self.0).subscription(path, true, held);
        let mut queue = lock(&subscription.queue);
        queue.stored_through = last_seq;
        queue.closed = true;
        drop(queue);
        subscription
    }

    pub fn publish(&self, records: &[Record]) {
        let Some(last) = records.last() else { return };
        let mut published = lock(&self.0);
        published.last_seq = last.seq();
        for record in records {
            if let Some(event::Kind::LlmResult(result)) = record.kind() {
                published.answers.remove(&result.call);
            }
        }
        published.subscribers.each(|subscription| {
            let events = records.iter().filter_map(|record| record.event.as_ref());
            let mut events = events.filter(|event| is_within(&event.path, &subscription.path)).peekable();
            if events.peek().is_some() {
                let mut queue = lock(&subscription.queue);
                events.for_each(|event| queue.add_event(event));
                subscription.news.notify_one();
            }
        });
    }

    pub fn publish_piece(&self, piece: &Piece) {
        let mut published = lock(&self.0);
        published.keep(piece);
        published.subscribers.each(|subscription| {
            let is_wanted = subscription.deltas && is_within(piece.path, &subscription.path);
            if is_wanted && lock(&subscription.queue).add_piece(piece) {
                subscription.text.notify_one();
            }
        });
    }

    /// `output` is called only if somebody listens.
    pub fn publish_output(&self, path: &str, output: impl Fn() -> CommandOutput) {
        lock(&self.0).subscribers.each(|subscription| {
            if subscription.deltas && is_within(path, &subscription.path) {
                let output = output();
                lock(&subscription.queue).add_live(output.data.len(), || Kind::CommandOutput(output));
                subscription.text.notify_one();
            }
        });
    }

    pub fn close(&self) {
        let mut published = lock(&self.0);
        published.closed = true;
        published.answers.clear();
        published.subscribers.each(|subscription| {
            lock(&subscription.queue).closed = true;
            subscription.news.notify_one();
        });
    }
}

impl Piece<'_> {
    fn to_delta(&self) -> Delta {
        Delta {
            thread_id: self.thread.to_string(),
            path: self.path.to_owned(),
            text: self.text.to_owned(),
            call: self.call,
            attempt: self.attempt,
            offset: self.offset as u64,
        }
    }
}

impl Published {
    /// It gets nothing more unless it is added to `subscribers`.
    fn subscription(&self, path: Arc<str>, deltas: bool, held: Held) -> Arc<Subscription> {
        let mut queue =
            Queue { stored_through: self.last_seq, closed: self.closed, held, updates: VecDeque::new(), bytes: 0 };
        for answer in self.answers.values().filter(|answer| deltas && is_within(&answer.path, &path)) {
            queue.add_live(answer.text.len(), || Kind::Delta(Delta::clone(answer)));
        }
        Arc::new(Subscription { path, deltas, queue: Mutex::new(queue), news: Notify::new(), text: Notify::new() })
    }

    fn keep(&mut self, piece: &Piece) {
        // A new attempt starts at 0 again.
        if piece.offset == 0 {
            self.answers.insert(piece.call, Box::new(piece.to_delta()));
        } else if piece.offset > QUEUE_BYTES / 2 {
            // No queue would take it.
            self.answers.remove(&piece.call);
        } else if let Some(answer) = self.answers.get_mut(&piece.call) {
            answer.text.push_str(piece.text);
        }
    }
}

impl Queue {
    fn has_room_for(&mut self, more: usize, max: usize) -> bool {
        self.bytes + more <= max && self.held.try_set_spare((self.bytes + more).saturating_sub(UNCOUNTED_BYTES))
    }

    fn add_event(&mut self, event: &Event) {
        let size = UPDATE_BYTES + event.encoded_len();
        if !self.has_room_for(size, QUEUE_BYTES) {
            self.updates = VecDeque::new();
            self.bytes = 0;
            self.stored_through = event.seq;
            self.held.set(0);
        } else {
            self.bytes += size;
            self.updates.push_back(Kind::Event(event.clone()));
        }
    }

    /// Adds an update that is not stored, with `bytes` of content. It is dropped once half the room is taken.
    fn add_live(&mut self, bytes: usize, update: impl FnOnce() -> Kind) {
        let size = UPDATE_BYTES + bytes;
        if self.has_room_for(size, QUEUE_BYTES / 2) {
            self.bytes += size;
            self.updates.push_back(update());
        }
    }

    /// Returns true if the piece was queued as a new delta, and false if it was appended to one or dropped.
    fn add_piece(&mut self, piece: &Piece) -> bool {
        // Half the room is kept for events, which cost a read of the store if they are dropped.
        if !self.has_room_for(piece.text.len(), QUEUE_BYTES / 2) {
            return false;
        }
        self.bytes += piece.text.len();
        let call = piece.call;
        let attempt = piece.attempt;
        let offset = piece.offset as u64;
        let since_event = self.updates.iter_mut().rev().take(MERGE_REACH);
        let mut deltas =
            since_event.map_while(|update| if let Kind::Delta(delta) = update { Some(delta) } else { None });
        match deltas.find(|delta| delta.call == call) {
            Some(last) if (last.attempt, last.offset + last.text.len() as u64) == (attempt, offset) => {
                last.text.push_str(piece.text);
                false
            }
            _ => {
                self.bytes += UPDATE_BYTES;
                self.updates.push_back(Kind::Delta(piece.to_delta()));
                true
            }
        }
    }
}

impl Subscription {
    /// What follows the event numbered `cursor`.
    pub fn next(&self, cursor: u64) -> Next {
        let mut queue = lock(&self.queue);
        if cursor < queue.stored_through {
            return Next::Behind(queue.stored_through);
        }
        let Some(update) = queue.updates.pop_front() else {
            queue.updates = VecDeque::new();
            return if queue.closed { Next::Closed } else { Next::Nothing };
        };
        queue.bytes -= UPDATE_BYTES
            + match &update {
                Kind::Event(event) => event.encoded_len(),
                Kind::Delta(delta) => delta.text.len(),
                Kind::CommandOutput(output) => output.data.len(),
                Kind::Heartbeat(_) => 0,
            };
        let counted = queue.bytes.saturating_sub(UNCOUNTED_BYTES);
        queue.held.set(counted);
        Next::Update(update)
    }
}
