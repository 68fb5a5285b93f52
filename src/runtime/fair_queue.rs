//! A queue in which principals take turns, and within a principal its runs. So one who has ten thousand calls waiting
//! takes turns with one who has one. Batch work has a line of its own, which gets every fifth turn.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use crate::proto::Priority;
use crate::run::RunId;
use crate::util::blocking::lock;

/// How many turns the default priority takes before batch work gets one.
const TURNS_BEFORE_BATCH: u32 = 4;

/// Whose work it is that waits.
pub struct Requester {
    pub principal: Arc<str>,
    pub run: RunId,
    pub priority: Priority,
}

impl Requester {
    /// For work that has no run, or none yet. One principal's keeps its order.
    pub fn with_no_run(principal: &str) -> Self {
        Self { principal: principal.into(), run: RunId::new(""), priority: Priority::Unspecified }
    }
}

/// Only the one at the front waits for what the queue is for. The next comes forward when it has that, or leaves.
#[derive(Default)]
pub struct FairQueue(Mutex<State>);

/// The waiters of one run by their tickets, which rise.
type Waiters = BTreeMap<u64, oneshot::Sender<()>>;
type Line = Rotation<Arc<str>, Rotation<RunId, Waiters>>;

#[derive(Default)]
struct State {
    /// The ticket of the one at the front. With none, nobody waits.
    front: Option<u64>,
    last_ticket: u64,
    default: Line,
    batch: Line,
    turns_since_batch: u32,
}

/// A place in the queue, until it is dropped.
pub struct Place<'a> {
    queue: &'a FairQueue,
    requester: &'a Requester,
    ticket: u64,
}

impl FairQueue {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).front.is_none()
    }

    /// Waits until `requester` is at the front.
    pub async fn front<'a>(&'a self, requester: &'a Requester) -> Place<'a> {
        let (call, called) = oneshot::channel();
        let ticket = lock(&self.0).enter(requester, call);
        let place = Place { queue: self, requester, ticket };
        let _ = called.await;
        place
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.queue.0);
        if state.front == Some(self.ticket) {
            state.call_next();
        } else {
            state.with_waiters(self.requester, |waiters| drop(waiters.remove(&self.ticket)));
        }
    }
}

impl State {
    fn enter(&mut self, requester: &Requester, call: oneshot::Sender<()>) -> u64 {
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.with_waiters(requester, |waiters| drop(waiters.insert(ticket, call)));
        if self.front.is_none() {
            self.call_next();
        }
        ticket
    }

    fn with_waiters(&mut self, requester: &Requester, change: impl FnOnce(&mut Waiters)) {
        let line = if requester.priority == Priority::Batch { &mut self.batch } else { &mut self.default };
        line.change(&requester.principal, |runs| runs.change(&requester.run, change));
    }

    fn call_next(&mut self) {
        let is_batchs_turn = self.default.is_empty() || self.turns_since_batch >= TURNS_BEFORE_BATCH;
        let line = if is_batchs_turn && !self.batch.is_empty() {
            self.turns_since_batch = 0;
            &mut self.batch
        } else {
            self.turns_since_batch += u32::from(!self.batch.is_empty());
            &mut self.default
        };
        let next = line.serve(|runs| runs.serve(Waiters::pop_first));
        self.front = next.map(|(ticket, call)| {
            let _ = call.send(());
            ticket
        });
    }
}

trait Waiting: Default {
    fn is_empty(&self) -> bool;
}

impl Waiting for Waiters {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }
}

/// Members that are served in turn. One that has nothing waiting is no member.
struct Rotation<K, V> {
    /// Each member's position in `order`, and what it has waiting.
    members: BTreeMap<K, (u64, V)>,
    order: BTreeMap<u64, K>,
}

impl<K, V> Default for Rotation<K, V> {
    fn default() -> Self {
        Self { members: BTreeMap::new(), order: BTreeMap::new() }
    }
}

impl<K, V> Waiting for Rotation<K, V> {
    fn is_empty(&self) -> bool {
        self.members.is_empty()
    }
}

impl<K: Ord + Clone, V: Waiting> Rotation<K, V> {
    /// A new member comes last.
    fn change(&mut self, key: &K, change: impl FnOnce(&mut V)) {
        let (position, mut waiting) = self.members.remove(key).unwrap_or_else(|| (self.end(), V::default()));
        self.order.remove(&position);
        change(&mut waiting);
        self.put(position, key.clone(), waiting);
    }

    /// Takes from the first member, which then comes last.
    fn serve<T>(&mut self, take: impl FnOnce(&mut V) -> Option<T>) -> Option<T> {
        let (_, key) = self.order.pop_first()?;
        let (_, mut waiting) = self.members.remove(&key)?;
        let taken = take(&mut waiting);
        self.put(self.end(), key, waiting);
        taken
    }

    fn end(&self) -> u64 {
        self.order.last_key_value().map_or(0, |(last, _)| last + 1)
    }

    fn put(&mut self, position: u64, key: K, waiting: V) {
        if !waiting.is_empty() {
            self.order.insert(position, key.clone());
            self.members.insert(key, (position, waiting));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Each word is a principal's letter and a run's digit, with `b` after them for batch. The first is at the front,
    /// and those with `!` leave while they wait. Returns the order in which the rest come forward.
    fn order_of(words: &str) -> String {
        let requester = |word: &str| Requester {
            principal: word[..1].into(),
            run: RunId::new(&word[..2]),
            priority: if word.contains('b') { Priority::Batch } else { Priority::Unspecified },
        };
        let requesters: Vec<_> = words.split(' ').map(|word| (word, requester(word))).collect();
        let queue = FairQueue::default();
        let mut waiting: Vec<_> = requesters.iter().map(|(word, who)| (*word, queue.front(who).boxed())).collect();
        let front = waiting.remove(0).1.now_or_never().unwrap();
        assert!(waiting.iter_mut().all(|(_, place)| place.now_or_never().is_none()));
        waiting.retain(|(word, _)| !word.contains('!'));
        drop(front);
        let mut order = Vec::new();
        while let Some(next) = waiting.iter_mut().position(|(_, place)| place.now_or_never().is_some()) {
            order.push(waiting.remove(next).0);
        }
        assert!(queue.is_empty());
        order.join(" ")
    }

    #[test]
    fn principals_take_turns_and_then_their_runs() {
        assert_eq!(order_of("A0 A1 A1 A1 A2 A3 B1 B1 C1"), "A1 B1 C1 A2 B1 A3 A1 A1");
    }

    #[test]
    fn batch_yields_and_gets_every_fifth_turn() {
        assert_eq!(order_of("A0 A1b A1b B1b A2 A2 A2 A2 A2 A2"), "A2 A2 A2 A2 A1b A2 A2 B1b A1b");
    }

    #[test]
    fn one_who_leaves_takes_no_turn() {
        assert_eq!(order_of("A0 B1! A1 A1! C1b! C2"), "A1 C2");
    }
}
