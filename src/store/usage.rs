//! What runs have used, and what processes hold of each quota. Usage is written by the append that logs it, so it is
//! counted exactly once, and it stays when its runs are deleted.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;

use super::error::StoreError;
use crate::fabric::{Hour, PER_LABEL, PER_PRINCIPAL, Window, hour_of};
use crate::proto::UsageSum;
use crate::run::Charge;

/// The most that one charge adds to a column. No real call comes near it, and sums of such stay within 64 bits.
const LARGEST_CHARGE: u64 = 1 << 40;

/// What one append adds to the usage of its run's principal.
#[derive(Debug)]
pub struct Charges {
    /// The root's.
    pub profile: String,
    /// The root's value for each label that usage is kept by, or else the empty one.
    pub labels: BTreeMap<String, String>,
    pub items: Vec<Charge>,
}

/// One sum that a quota limits, for one principal or one value of a label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    pub measure: Measure,
    /// As in the config.
    pub per: String,
    pub value: String,
}

/// Tokens and cost are summed over the window that starts at this hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Tokens(Window, Hour),
    Cost(Window, Hour),
    LiveRuns,
}

impl Measure {
    /// The config's key for its limit.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tokens(..) => "max_tokens",
            Self::Cost(..) => "max_cost_usd",
            Self::LiveRuns => "max_live_runs",
        }
    }

    pub fn hours(self) -> Option<Range<Hour>> {
        match self {
            Self::Tokens(window, start) | Self::Cost(window, start) => Some(window.around(start)),
            Self::LiveRuns => None,
        }
    }

    pub fn of(self, used: &UsageSum) -> u64 {
        match self {
            Self::Tokens(..) => used.tokens(),
            Self::Cost(..) => used.cost_micro_usd,
            Self::LiveRuns => used.runs,
        }
    }
}

impl Account {
    /// The key under which the account's holds are stored.
    pub fn name(&self) -> Vec<u8> {
        let Range { start, end } = self.measure.hours().unwrap_or_default();
        format!("{} {start} {end} {} {}{}", self.measure.key(), self.per.len(), self.per, self.value).into_bytes()
    }

    pub fn label(&self) -> Option<&str> {
        self.per.strip_prefix(PER_LABEL)
    }
}

/// An account as it was at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    pub used: u64,
    /// These two are about the other processes that are alive.
    pub held_by_others: u64,
    pub others_wait: bool,
}

/// What a process has set aside of an account, for its own calls or Spawns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub amount: u64,
    /// It asks the other processes to give back what they can spare.
    pub waits: bool,
}

#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    /// `None` sums every principal's.
    pub principal: Option<String>,
    pub hours: Range<Hour>,
    /// Rows are kept apart by spans of this many hours, and by each of the columns that is asked for.
    pub hours_in_row: Option<Hour>,
    pub by_principal: bool,
    pub by_profile: bool,
    pub by_model: bool,
    pub by_labels: bool,
    pub limit: usize,
}

/// A column that was not asked for is empty.
#[derive(Debug, Default)]
pub struct UsageRow {
    pub hour: Hour,
    pub principal: String,
    pub profile: String,
    pub model: String,
    pub labels: BTreeMap<String, String>,
    pub used: UsageSum,
}

#[async_trait]
pub trait UsageStore: Send + Sync {
    async fn sum_usage(&self, query: UsageQuery) -> Result<Vec<UsageRow>, StoreError>;

    async fn balance(&self, account: &Account) -> Result<Balance, StoreError>;

    /// Replaces this process's hold on the account. A hold ends with its process.
    async fn set_hold(&self, account: &Account, hold: Hold) -> Result<(), StoreError>;

    /// The names of the accounts that another process waits for.
    async fn awaited_accounts(&self) -> Result<Vec<Vec<u8>>, StoreError>;
}

impl Charges {
    /// The labels as they are stored.
    pub(super) fn labels_as_json(&self) -> String {
        serde_json::json!(self.labels).to_string()
    }

    /// Each charge's hour and model, and its runs, calls, input tokens, output tokens and cost.
    pub(super) fn rows(&self) -> impl Iterator<Item = (Hour, &str, [i64; 5])> {
        self.items.iter().map(|Charge { time, model, used }| {
            let counts = [used.runs, used.llm_calls, used.input_tokens, used.output_tokens, used.cost_micro_usd];
            (hour_of(*time), model.as_str(), counts.map(|count| count.min(LARGEST_CHARGE) as i64))
        })
    }

    /// The `per` and the value of each account that the run may spend from. The principal's is always among them, so
    /// that a quota which is added in mid-window finds what has been used.
    pub(super) fn payers<'a>(&'a self, principal: &'a str) -> impl Iterator<Item = (String, &'a str)> {
        let of_labels = self.labels.iter().map(|(key, value)| (format!("{PER_LABEL}{key}"), value.as_str()));
        [(PER_PRINCIPAL.to_owned(), principal)].into_iter().chain(of_labels)
    }
}

pub(super) fn sum_of([runs, llm_calls, input_tokens, output_tokens, cost_micro_usd]: [i64; 5]) -> UsageSum {
    UsageSum {
        group: BTreeMap::new(),
        runs: runs as u64,
        llm_calls: llm_calls as u64,
        input_tokens: input_tokens as u64,
        output_tokens: output_tokens as u64,
        cost_micro_usd: cost_micro_usd as u64,
    }
}

pub(super) fn labels_in(json: &[u8]) -> Result<BTreeMap<String, String>, StoreError> {
    serde_json::from_slice(json).map_err(|error| StoreError::Damaged(format!("the labels of some usage: {error}")))
}
