//! Which quotas a run is under at some moment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use crate::fabric::{Quota, hour_of, rfc3339_of, start_of};
use crate::failure::{Category, Failure, detail};
use crate::store::{Account, Measure};
use crate::util::text::first_chars;

const QUOTA_EXCEEDED: &str = "quota_exceeded";
/// Nobody knows when a live run will end.
const RETRY_FOR_LIVE_RUNS: Duration = Duration::from_secs(1);

/// Whose run it is, with its root's labels.
#[derive(Clone, Copy)]
pub struct Payer<'a> {
    pub principal: &'a str,
    pub labels: &'a BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub account: Account,
    pub max: u64,
}

impl Payer<'_> {
    fn value_of(&self, label: &str) -> &str {
        self.labels.get(label).map_or("", String::as_str)
    }

    /// In the order of their accounts. Where several quotas limit one account, the lowest counts.
    pub fn limits(self, quotas: &[Quota], time: SystemTime) -> Vec<Limit> {
        let mut limits = Vec::new();
        for quota in quotas {
            let value = quota.label().map_or(self.principal, |label| self.value_of(label));
            limits.extend(Limit::all_of(quota, value, time).filter(|_| quota.holds_for(value)));
        }
        limits.sort_by(|one, other| (&one.account, one.max).cmp(&(&other.account, other.max)));
        limits.dedup_by(|later, first| later.account == first.account);
        limits
    }

    /// Its values of the labels that usage is kept by.
    pub fn counted_labels(self, keys: &BTreeSet<String>) -> BTreeMap<String, String> {
        keys.iter().map(|key| (key.clone(), self.value_of(key).to_owned())).collect()
    }
}

impl Limit {
    pub fn all_of<'a>(quota: &'a Quota, value: &'a str, time: SystemTime) -> impl Iterator<Item = Self> + 'a {
        let window = quota.window.map(|window| (window, window.around(hour_of(time)).start));
        let limits = [
            window.map(|(window, start)| Measure::Tokens(window, start)).zip(quota.max_tokens),
            window.map(|(window, start)| Measure::Cost(window, start)).zip(quota.max_cost_micro_usd()),
            Some(Measure::LiveRuns).zip(quota.max_live_runs),
        ];
        let account = |measure| Account { measure, per: quota.per.clone(), value: value.to_owned() };
        limits.into_iter().flatten().map(move |(measure, max)| Self { account: account(measure), max })
    }

    pub(super) fn time_left(&self, now: SystemTime) -> Duration {
        let until_end = |hours: std::ops::Range<_>| start_of(hours.end).duration_since(now).unwrap_or_default();
        self.account.measure.hours().map_or(RETRY_FOR_LIVE_RUNS, until_end)
    }

    /// It names only the caller's own account, and not what anyone has used.
    pub(super) fn why_spent(&self) -> String {
        let Account { measure, value, .. } = &self.account;
        let whose = match self.account.label() {
            None => format!("the principal `{value}`"),
            Some(label) if value.is_empty() => format!("runs with no label `{label}`"),
            Some(label) => format!("runs with the label `{label}={}`", first_chars(value, 100)),
        };
        let (amount, window, start) = match *measure {
            Measure::Tokens(window, start) => (format!("{} tokens", self.max), window, start),
            Measure::Cost(window, start) => (format!("${}", self.max as f64 / 1e6), window, start),
            Measure::LiveRuns => return format!("the quota of {} live runs for {whose} is in use", self.max),
        };
        let end = rfc3339_of(window.around(start).end);
        format!("the quota of {amount} per {} for {whose} is spent until {end}", window.word())
    }

    /// Which limit it is, for a program to read.
    pub(super) fn facts(&self) -> BTreeMap<String, String> {
        let Account { measure, per, value } = &self.account;
        let window = match measure {
            Measure::Tokens(window, _) | Measure::Cost(window, _) => Some(("window", window.word())),
            Measure::LiveRuns => None,
        };
        let facts = [("per", per.as_str()), ("value", value), ("limit", measure.key())].into_iter().chain(window);
        facts.map(|(key, text)| (key.to_owned(), text.to_owned())).collect()
    }

    /// Why a model call is refused.
    pub fn failure(&self) -> Failure {
        let message = self.why_spent();
        Failure::new(Category::Budget, QUOTA_EXCEEDED, &message).with([detail(
            format!("quotas.{}", self.account.measure.key()),
            QUOTA_EXCEEDED,
            &message,
        )])
    }
}
