//! Quotas: budgets that all the runs of a principal or a label's value share, on every replica.
//!
//! Work reserves its part before it begins, and gives that up once what it used is on disk. It may begin while anything
//! is left beyond what other work has reserved. So only work in flight can take a quota past its limit.

mod limits;
mod share;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures::FutureExt;

pub use self::limits::{Limit, Payer};
use self::share::{Answer, Part, Share};
use super::clock::{Clock, Ids};
use super::fair_queue::Requester;
use super::rejection::Rejection;
use crate::proto::UsageSum;
use crate::run::Charge;
use crate::store::{Account, Measure, Store, StoreError};
use crate::telemetry::Metrics;
use crate::util::blocking::lock;

/// How often a process looks whether another waits for what it holds.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Every so many looks, it gives up the accounts that nothing has used since the last time.
const LOOKS_UNTIL_IDLE: u32 = 240;
/// The least time between two reads of an account by work that waits for other processes.
const WAIT_MS: u64 = 50;

pub struct Quotas {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn Ids>,
    metrics: Arc<Metrics>,
    shares: Mutex<BTreeMap<Account, Arc<Share>>>,
}

/// One piece of work's parts of its quotas. Keep it until what the work used has been committed.
#[derive(Default)]
pub struct Reserved(Vec<Part>);

pub enum Reservation {
    Granted(Reserved),
    /// Other work has reserved all that is left, or the limits changed during the wait for that.
    Held,
    /// Nothing is left of this one.
    Spent(Limit),
}

/// Work that may wait for its part.
#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    pub requester: &'a Requester,
    /// Whether the limits that it waits for are still its limits. A new window or a reload gives it others.
    pub has_same_limits: &'a (dyn Fn() -> bool + Sync),
}

impl Reserved {
    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// The least that was left of the accounts whose measure `fits`.
    pub fn least_left(&self, fits: impl Fn(Measure) -> bool) -> Option<u64> {
        self.0.iter().filter(|part| fits(part.measure())).map(|part| part.left).min()
    }
}

impl Quotas {
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>, ids: Arc<dyn Ids>, metrics: Arc<Metrics>) -> Self {
        Self { store, clock, ids, metrics, shares: Mutex::default() }
    }

    /// Reserves `need` of each limit. With no `waiter`, it gives `Held` where it would have to wait for other work.
    ///
    /// Work that waits for one account holds no part of another, which others may need who have room in all of theirs.
    pub async fn reserve(
        self: &Arc<Self>,
        limits: &[Limit],
        need: &UsageSum,
        waiter: Option<Waiter<'_>>,
    ) -> Result<Reservation, StoreError> {
        let mut awaited = None;
        loop {
            let has_waited = awaited.is_some();
            let held = match self.reserve_all(limits, need, waiter.zip(awaited)).await? {
                _ if waiter.is_some_and(|waiter| !(waiter.has_same_limits)()) => return Ok(Reservation::Held),
                Ok(parts) => return Ok(Reservation::Granted(Reserved(parts))),
                Err((index, Answer::Spent)) => return Ok(Reservation::Spent(limits[index].clone())),
                Err(_) if waiter.is_none() => return Ok(Reservation::Held),
                Err((index, _)) => index,
            };
            awaited = Some(held);
            if has_waited {
                self.clock.sleep(self.pause()).await;
            }
        }
    }

    /// Waits only for the limit whose index is in `awaited`. The error is the first limit that gave no part.
    async fn reserve_all(
        self: &Arc<Self>,
        limits: &[Limit],
        need: &UsageSum,
        awaited: Option<(Waiter<'_>, usize)>,
    ) -> Result<Result<Vec<Part>, (usize, Answer)>, StoreError> {
        let first = awaited.map_or(0, |(_, index)| index);
        let mut parts = Vec::new();
        for index in (first..limits.len()).chain(0..first) {
            let Limit { account, max } = &limits[index];
            let share = self.share_of(account);
            let need = account.measure.of(need);
            let answer = match awaited {
                Some((waiter, _)) if index == first => self.wait_for(&share, *max, need, waiter).boxed().await?,
                // Only work that has stood in one line may pass another. Otherwise two lines could pass work back and forth.
                None if !share.line.is_empty() => Answer::Held,
                _ => self.ask(&share, *max, need, false).await?,
            };
            match answer {
                Answer::Granted(part) => parts.push(part),
                none => return Ok(Err((index, none))),
            }
        }
        Ok(Ok(parts))
    }

    /// Refuses a Spawn if a quota is spent. One that adds a live run also reserves that, until it is stored.
    pub async fn admit(
        self: &Arc<Self>,
        principal: &str,
        limits: Vec<Limit>,
        adds_live_run: bool,
    ) -> Result<Reserved, Rejection> {
        let refuse = |limit: &Limit| {
            self.report_refusal(limit, "spawn");
            let retry_after = limit.time_left(self.clock.now());
            Err(Rejection::QuotaExceeded { message: limit.why_spent(), retry_after, quota: limit.facts() })
        };
        let (mut of_spending, of_runs): (Vec<_>, Vec<_>) =
            limits.into_iter().partition(|limit| limit.account.measure != Measure::LiveRuns);
        // If several are spent, the caller must hear of the one that stays so longest.
        of_spending.sort_by_key(|limit| limit.account.measure.hours().map(|hours| -hours.end));
        for limit in &of_spending {
            if let Answer::Spent = self.ask(&self.share_of(&limit.account), limit.max, 0, false).await? {
                return refuse(limit);
            }
        }
        let one_run = UsageSum { runs: 1, ..UsageSum::default() };
        // It waits only for other Spawns' first commits, so it keeps the limits that it came with.
        let waiter = Waiter { requester: &Requester::with_no_run(principal), has_same_limits: &|| true };
        match self.reserve(if adds_live_run { &of_runs } else { &[] }, &one_run, Some(waiter)).await? {
            Reservation::Granted(reserved) => Ok(reserved),
            Reservation::Spent(limit) => refuse(&limit),
            Reservation::Held => unreachable!("it waits while the rest is held"),
        }
    }

    /// Counts a refusal of `what`. It is logged at most once a minute for each account, since a caller may keep trying.
    pub fn report_refusal(self: &Arc<Self>, limit: &Limit, what: &'static str) {
        let Account { per, measure, .. } = &limit.account;
        self.metrics.quota_refused(per, measure.key(), what);
        if self.share_of(&limit.account).note_refusal() {
            tracing::info!(refused = what, reason = ?limit.why_spent(), "a quota refuses work");
        }
    }

    async fn ask(&self, share: &Arc<Share>, max: u64, need: u64, waits: bool) -> Result<Answer, StoreError> {
        if let Some(part) = share.take(max, need) {
            return Ok(Answer::Granted(part));
        }
        // In a task, since a write that was given up half way might land after a later one.
        let renewing = share.clone().renew(self.store.clone(), self.metrics.clone(), max, need, waits);
        tokio::spawn(renewing).await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    async fn wait_for(
        &self,
        share: &Arc<Share>,
        max: u64,
        need: u64,
        waiter: Waiter<'_>,
    ) -> Result<Answer, StoreError> {
        let _counted = self.metrics.queued("quotas", waiter.requester.priority);
        let _first = share.line.front(waiter.requester).await;
        while (waiter.has_same_limits)() {
            let freed = share.freed.notified();
            match self.ask(share, max, need, true).await? {
                Answer::Held => {}
                answer => return Ok(answer),
            }
            self.clock.within(self.pause(), freed).await;
        }
        Ok(Answer::Held)
    }

    /// The pause varies, so that two processes which back off for each other do not meet again.
    fn pause(&self) -> Duration {
        Duration::from_millis(WAIT_MS + self.ids.seed() % WAIT_MS)
    }

    /// Call once `charge` is on disk, and before the reservation that it was made under is dropped.
    pub fn note_spent(&self, limits: &[Limit], charge: &Charge) {
        let shares = lock(&self.shares);
        for share in limits.iter().filter_map(|limit| shares.get(&limit.account)) {
            share.note_spent(share.account.measure.of(&charge.used));
        }
    }

    /// Has all work ask the store again, since the limits have changed or the holds are gone with a lease.
    pub fn distrust_holds(&self) {
        lock(&self.shares).values().for_each(|share| share.distrust());
    }

    fn share_of(self: &Arc<Self>, account: &Account) -> Arc<Share> {
        let mut shares = lock(&self.shares);
        if let Some(share) = shares.get(account) {
            return share.clone();
        } else if shares.is_empty() {
            tokio::spawn(Self::give_back_holds(Arc::downgrade(self)));
        }
        shares.entry(account.clone()).or_insert(Arc::new(Share::new(account.clone()))).clone()
    }

    /// Runs while this process has any share. It must not keep the store open, so it has no strong reference.
    async fn give_back_holds(this: Weak<Self>) {
        for look in (1..=LOOKS_UNTIL_IDLE).cycle() {
            let Some(pause) = this.upgrade().map(|this| this.clock.sleep(LOOK_EVERY)) else { return };
            pause.await;
            let Some(this) = this.upgrade() else { return };
            let awaited = this.store.usage().awaited_accounts().await.unwrap_or_default();
            if !awaited.is_empty() {
                this.shrink(|share| awaited.contains(&share.name)).await;
            }
            if look == LOOKS_UNTIL_IDLE {
                this.shrink(Share::has_been_idle).await;
                let mut shares = lock(&this.shares);
                shares.values().for_each(|share| share.forget_refusal());
                shares.retain(|_, share| Arc::strong_count(share) > 1 || share.may_hold_any());
                if shares.is_empty() {
                    return;
                }
            }
        }
    }

    async fn shrink(&self, is_due: impl Fn(&Share) -> bool) {
        let due: Vec<_> = lock(&self.shares).values().filter(|share| is_due(share)).cloned().collect();
        for outcome in futures::future::join_all(due.iter().map(|share| share.shrink(&*self.store))).await {
            if let Err(error) = outcome {
                tracing::debug!("cannot give back a part of a quota yet: {error}");
            }
        }
    }
}
