//! This process's share of one account.
//!
//! It holds some of the account in the store, and reserves from that in memory, so most calls ask the store nothing. To
//! hold more it writes its hold first, and reads the others' after. So of two processes that do this at once, at least
//! one sees the other, and they never both count on the same remainder.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::runtime::fair_queue::FairQueue;
use crate::store::{Account, Balance, Hold, Measure, Store, StoreError};
use crate::telemetry::Metrics;
use crate::util::blocking::lock;

/// Beyond what it needs, a process holds the unheld rest of the account divided by this.
const SPARE_FRACTION: u64 = 8;

pub struct Share {
    pub account: Account,
    pub name: Vec<u8>,
    state: Mutex<State>,
    /// Held while the hold is being changed.
    changing: tokio::sync::Mutex<()>,
    /// Work that must wait does so here.
    pub line: FairQueue,
    pub freed: Notify,
}

struct State {
    /// What work may be reserved against. `None` while the hold is being changed, or is in doubt.
    terms: Option<Terms>,
    /// What the store has. `None` after a write that may or may not have landed.
    stored: Option<Hold>,
    /// For work in flight.
    reserved: u64,
    /// What this process has committed since it last read the balance.
    spent: u64,
    was_used: bool,
    has_refused: bool,
    /// Counts the calls of `distrust`, so that a renewal which one overlaps is not trusted either.
    doubts: u64,
}

#[derive(Clone, Copy)]
struct Terms {
    /// The limit that they were worked out from.
    max: u64,
    held: u64,
    /// What was left of the account, and what of that no other process held.
    left: u64,
    room: u64,
}

pub enum Answer {
    Granted(Part),
    Held,
    Spent,
}

/// A reservation on one account.
pub struct Part {
    share: Arc<Share>,
    amount: u64,
    /// What was left of the account when it was granted.
    pub left: u64,
}

impl Part {
    pub fn measure(&self) -> Measure {
        self.share.account.measure
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        lock(&self.share.state).reserved -= self.amount;
        self.share.freed.notify_waiters();
    }
}

impl State {
    fn taken(&self) -> u64 {
        self.reserved.saturating_add(self.spent)
    }
}

impl Terms {
    fn of(max: u64, held: u64, balance: Balance) -> Self {
        let left = max.saturating_sub(balance.used);
        Self { max, held, left, room: left.saturating_sub(balance.held_by_others) }
    }
}

impl Share {
    pub fn new(account: Account) -> Self {
        let state = State {
            terms: None,
            stored: Some(Hold::default()),
            reserved: 0,
            spent: 0,
            was_used: true,
            has_refused: false,
            doubts: 0,
        };
        Self {
            name: account.name(),
            account,
            state: Mutex::new(state),
            changing: Default::default(),
            line: Default::default(),
            freed: Notify::new(),
        }
    }

    /// Reserves from what this process holds, if that is enough.
    pub fn take(self: &Arc<Self>, max: u64, need: u64) -> Option<Part> {
        let mut state = lock(&self.state);
        state.was_used = true;
        let taken = state.taken();
        let has_room = |terms: &Terms| taken < terms.room && taken.saturating_add(need) <= terms.held;
        let terms = state.terms.filter(|terms| terms.max == max && has_room(terms))?;
        state.reserved += need;
        Some(Part { share: self.clone(), amount: need, left: terms.left - state.spent })
    }

    pub fn note_spent(&self, amount: u64) {
        let mut state = lock(&self.state);
        state.spent = state.spent.saturating_add(amount);
    }

    /// Tries to hold enough for `need`. If there is no room and the caller `waits`, the others are asked to make some.
    pub async fn renew(
        self: Arc<Self>,
        store: Arc<dyn Store>,
        metrics: Arc<Metrics>,
        max: u64,
        need: u64,
        waits: bool,
    ) -> Result<Answer, StoreError> {
        let _alone = self.changing.lock().await;
        if let Some(part) = self.take(max, need) {
            return Ok(Answer::Granted(part));
        }
        let doubts = self.stop_reserving();
        let balance = self.read(&*store).await?;
        metrics.quota_read(&self.account.per, self.account.measure.key(), balance.used, max);
        let Terms { left, room, .. } = Terms::of(max, 0, balance);
        let taken = lock(&self.state).taken();
        if taken >= room {
            // Once it is spent, the others must not go on from what they hold.
            let waits = if left == 0 { balance.held_by_others > 0 } else { waits || self.has_waiters() };
            self.keep_only_reserved(&*store, waits).await?;
            return Ok(if left == 0 { Answer::Spent } else { Answer::Held });
        }
        let needed = taken.saturating_add(need);
        let spare = if balance.others_wait { 0 } else { room.saturating_sub(needed) / SPARE_FRACTION };
        self.write(&*store, Hold { amount: needed + spare, waits: false }).await?;
        let terms = Terms::of(max, needed + spare, self.read(&*store).await?);
        {
            let mut state = lock(&self.state);
            state.terms = (state.doubts == doubts).then_some(terms);
        }
        Ok(self.take(max, need).map_or(Answer::Held, Answer::Granted))
    }

    /// Gives back all that no work has reserved.
    pub async fn shrink(&self, store: &dyn Store) -> Result<(), StoreError> {
        let _alone = self.changing.lock().await;
        self.stop_reserving();
        self.keep_only_reserved(store, self.has_waiters()).await
    }

    async fn keep_only_reserved(&self, store: &dyn Store, waits: bool) -> Result<(), StoreError> {
        let amount = lock(&self.state).reserved;
        self.write(store, Hold { amount, waits }).await
    }

    fn has_waiters(&self) -> bool {
        !self.line.is_empty()
    }

    /// Returns the count of doubts so far.
    fn stop_reserving(&self) -> u64 {
        let mut state = lock(&self.state);
        state.terms = None;
        state.doubts
    }

    /// What is committed during the read may be counted twice until the next, but never not at all.
    async fn read(&self, store: &dyn Store) -> Result<Balance, StoreError> {
        let counted = lock(&self.state).spent;
        let balance = store.usage().balance(&self.account).await?;
        lock(&self.state).spent -= counted;
        Ok(balance)
    }

    async fn write(&self, store: &dyn Store, hold: Hold) -> Result<(), StoreError> {
        let (stored, doubts) = {
            let mut state = lock(&self.state);
            (state.stored.take(), state.doubts)
        };
        if stored != Some(hold) {
            store.usage().set_hold(&self.account, hold).await?;
        }
        let mut state = lock(&self.state);
        state.stored = (state.doubts == doubts).then_some(hold);
        Ok(())
    }

    pub fn distrust(&self) {
        let mut state = lock(&self.state);
        state.terms = None;
        state.stored = None;
        state.doubts += 1;
    }

    /// Whether nothing has asked for any since the last call of this.
    pub fn has_been_idle(&self) -> bool {
        !std::mem::take(&mut lock(&self.state).was_used)
    }

    /// Returns whether it is the first since `forget_refusal`.
    pub fn note_refusal(&self) -> bool {
        !std::mem::replace(&mut lock(&self.state).has_refused, true)
    }

    pub fn forget_refusal(&self) {
        lock(&self.state).has_refused = false;
    }

    pub fn may_hold_any(&self) -> bool {
        lock(&self.state).stored != Some(Hold::default())
    }
}
