//! The workers that share a name. Each worker's stream holds a [`WorkerConnection`], and each open call a
//! [`WorkerCall`].

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, mpsc};

use super::member::{FromWorker, Member};
use crate::proto::attach_response::Kind as ToWorker;
use crate::proto::{Announcement, Call, CallResult, CancelCall, ModelCall, ModelReply};
use crate::util::blocking::lock;
use crate::util::text::first_chars;

#[derive(Default)]
pub struct Pool {
    pub(super) members: Mutex<Vec<Arc<Member>>>,
    /// Notified when a member joins, leaves or finishes a call.
    pub(super) changed: Notify,
}

impl Pool {
    /// What the pool's members offer. `None` if it has no member that is not draining.
    pub fn offer(&self) -> Option<Arc<Announcement>> {
        lock(&self.members).iter().find(|member| !member.is_draining()).map(|member| member.offer.clone())
    }

    /// As `offer`, but waits until the pool has such a member.
    pub async fn first_offer(&self) -> Arc<Announcement> {
        self.until(|| self.offer()).await
    }

    /// Waits until a member has room, and reserves one call on the least loaded. Callers queue for this themselves.
    pub async fn reserve(self: &Arc<Self>, call_id: &str, attempt: u32) -> WorkerCall {
        let find = || {
            let members = lock(&self.members);
            let member = members.iter().filter(|member| member.has_room()).min_by_key(|member| member.load())?;
            Some(WorkerCall::open(self.clone(), member.clone(), call_id, attempt))
        };
        self.until(find).await
    }

    async fn until<T>(&self, find: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            match find() {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }
}

/// Dropping it takes the worker out of its pool, and cuts off its open calls.
pub struct WorkerConnection {
    pool: Arc<Pool>,
    pub(super) member: Arc<Member>,
    outgoing: mpsc::UnboundedReceiver<ToWorker>,
}

impl WorkerConnection {
    pub(super) fn new(pool: Arc<Pool>, offer: Announcement) -> Self {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let member =
            Member { offer: Arc::new(offer), outbox, calls: Mutex::default(), draining: AtomicBool::default() };
        Self { pool, member: Arc::new(member), outgoing }
    }

    pub fn drain(&self) {
        // Under the lock that `reserve` holds, so that no call is assigned after this.
        let _members = lock(&self.pool.members);
        self.member.draining.store(true, SeqCst);
    }

    /// The next message for the worker. `None` once it has drained.
    pub async fn next(&mut self) -> Option<ToWorker> {
        let Self { pool, member, outgoing } = self;
        tokio::select! {
            biased;
            message = outgoing.recv() => message,
            () = pool.until(|| (member.is_draining() && member.load() == 0).then_some(())) => None,
        }
    }

    pub fn deliver(&self, message: FromWorker) {
        let (FromWorker::Result(CallResult { call_id, attempt, .. })
        | FromWorker::ModelCall(ModelCall { call_id, attempt, .. })) = &message;
        let key = (call_id.clone(), *attempt);
        if lock(&self.member.calls).get(&key).is_none_or(|call| call.send(message).is_err()) {
            let call_id = first_chars(&key.0, 200);
            let attempt = key.1;
            self.member.tell("STALE_ATTEMPT", &format!("attempt {attempt} of the call {call_id} is not open here"));
        }
    }
}

impl Drop for WorkerConnection {
    fn drop(&mut self) {
        lock(&self.pool.members).retain(|member| !Arc::ptr_eq(member, &self.member));
        lock(&self.member.calls).clear();
        self.pool.changed.notify_waiters();
    }
}

/// One attempt of one call. Once it is dropped, the worker's messages about it are refused.
pub struct WorkerCall {
    pool: Arc<Pool>,
    member: Arc<Member>,
    /// The call's id and the attempt, as in `Member::calls`.
    key: (String, u32),
    incoming: mpsc::UnboundedReceiver<FromWorker>,
}

impl WorkerCall {
    pub(super) fn open(pool: Arc<Pool>, member: Arc<Member>, call_id: &str, attempt: u32) -> Self {
        let key = (call_id.to_owned(), attempt);
        let (sender, incoming) = mpsc::unbounded_channel();
        lock(&member.calls).insert(key.clone(), sender);
        Self { pool, member, key, incoming }
    }

    pub fn offer(&self) -> &Arc<Announcement> {
        &self.member.offer
    }

    /// False if the worker has gone, in which case the call was certainly not sent.
    pub fn send(&self, call: Call) -> bool {
        let (call_id, attempt) = self.key.clone();
        self.member.outbox.send(ToWorker::Call(Call { call_id, attempt, ..call })).is_ok()
    }

    pub fn reply(&self, reply: ModelReply) {
        let (call_id, attempt) = self.key.clone();
        let _ = self.member.outbox.send(ToWorker::ModelReply(ModelReply { call_id, attempt, ..reply }));
    }

    /// `None` if the worker has gone.
    pub async fn next(&mut self) -> Option<FromWorker> {
        self.incoming.recv().await
    }

    /// Tells the worker to stop the call, and waits for its result. `None` if it disconnects first.
    pub async fn cancel(mut self) -> Option<CallResult> {
        let (call_id, attempt) = self.key.clone();
        let _ = self.member.outbox.send(ToWorker::Cancel(CancelCall { call_id, attempt }));
        loop {
            if let FromWorker::Result(result) = self.next().await? {
                return Some(result);
            }
        }
    }
}

impl Drop for WorkerCall {
    fn drop(&mut self) {
        lock(&self.member.calls).remove(&self.key);
        self.pool.changed.notify_waiters();
    }
}
