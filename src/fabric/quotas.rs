//! What each principal or each value of a label may use, under `quotas` in `fabric.md`. Quotas are not pinned with a run.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::Deserialize;

use super::budget::micro_usd;
use crate::run::fits;

pub const PER_PRINCIPAL: &str = "principal";
pub const PER_LABEL: &str = "label.";

/// An hour, counted from the start of 1970 in UTC. Usage is kept by the hour.
pub type Hour = i64;

pub fn hour_of(time: SystemTime) -> Hour {
    (time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / 3600) as Hour
}

pub fn start_of(hour: Hour) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(hour.max(0) as u64 * 3600)
}

/// The start of an hour, as RFC 3339 writes it.
pub fn rfc3339_of(hour: Hour) -> String {
    jiff::Timestamp::from_second(hour * 3600).unwrap_or_default().to_string()
}

/// Limits on all the runs of one principal, or on all that have one value of a label.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quota {
    /// `principal`, or `label.<key>`. Each principal or value has the whole quota to itself.
    pub per: String,
    /// When tokens and cost start again from zero, in UTC.
    pub window: Option<Window>,
    /// Input plus output tokens in one window.
    pub max_tokens: Option<u64>,
    /// Dollars in one window, by the prices under llm.models.
    #[schemars(range(min = 0))]
    pub max_cost_usd: Option<f64>,
    /// Runs that are queued or at work. Sleeping ones do not count.
    pub max_live_runs: Option<u64>,
    /// It holds only for these principals or values. `*` matches any text.
    pub only: Option<Vec<String>>,
    /// It does not hold for these.
    #[serde(default)]
    pub except: Vec<String>,
}

/// How usage is kept.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UsageSettings {
    /// The keys of labels to sum usage by, beside those that quotas name.
    #[schemars(length(max = 64), inner(length(min = 1, max = 128)))]
    pub labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    Hour,
    Day,
    Month,
}

impl Window {
    pub const ALL: [Self; 3] = [Self::Hour, Self::Day, Self::Month];

    pub fn word(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    /// The hours of the window that `hour` lies in.
    pub fn around(self, hour: Hour) -> Range<Hour> {
        let midnight = hour - hour % 24;
        match self {
            Self::Hour => hour..hour + 1,
            Self::Day => midnight..midnight + 24,
            Self::Month => {
                let time = jiff::Timestamp::from_second(hour * 3600).unwrap_or_default();
                let date = jiff::tz::Offset::UTC.to_datetime(time).date();
                let first = midnight - 24 * Hour::from(date.day() - 1);
                first..first + 24 * Hour::from(date.days_in_month())
            }
        }
    }
}

impl Quota {
    /// The key of the label that it goes by. `None` if it goes by the principal.
    pub fn label(&self) -> Option<&str> {
        self.per.strip_prefix(PER_LABEL)
    }

    pub fn holds_for(&self, value: &str) -> bool {
        let is_among = |values: &Vec<String>| values.iter().any(|listed| fits(listed, value));
        self.only.as_ref().is_none_or(is_among) && !is_among(&self.except)
    }

    pub fn max_cost_micro_usd(&self) -> Option<u64> {
        self.max_cost_usd.map(micro_usd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_follow_the_calendar_in_utc() {
        for (time, window, start, end) in [
            ("2028-02-29T23:59:59Z", Window::Month, "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
            ("2027-12-01T00:00:00Z", Window::Month, "2027-12-01T00:00:00Z", "2028-01-01T00:00:00Z"),
            ("2027-03-28T01:30:00+02:00", Window::Day, "2027-03-27T00:00:00Z", "2027-03-28T00:00:00Z"),
            ("2027-03-28T23:30:00Z", Window::Hour, "2027-03-28T23:00:00Z", "2027-03-29T00:00:00Z"),
        ] {
            let hours = window.around(hour_of(time.parse::<jiff::Timestamp>().unwrap().try_into().unwrap()));
            assert_eq!([rfc3339_of(hours.start), rfc3339_of(hours.end)], [start, end]);
        }
    }
}
