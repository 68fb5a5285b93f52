//! Checks the quotas that a config names.

use serde_json::Value as Json;

use super::grants::LABEL_KEY_BYTES;
use super::parsed::{File, ParsedConfig};
use super::quotas::{PER_PRINCIPAL, Quota, UsageSettings};
use crate::failure::detail;

impl ParsedConfig {
    /// `written` is the list as the file has it.
    pub(super) fn add_quotas(&mut self, quotas: Vec<Quota>, usage: UsageSettings, written: &Json) {
        for (i, entry) in written.as_array().into_iter().flatten().enumerate() {
            // To read such a key as left out would lift a limit, or put everyone under it.
            let keys = entry.as_object().into_iter().flatten();
            for (key, _) in keys.filter(|(key, value)| value.is_null() && *key != "per") {
                let empty = detail(format!("quotas.{i}.{key}"), "value_error", format!("`{key}` has no value"));
                self.error(File::Header, empty.hinting("give it one, or leave the key out"));
            }
        }
        for (i, quota) in quotas.iter().enumerate() {
            let loc = format!("quotas.{i}");
            let is_spoiled = |key: &String| {
                self.header_source.as_ref().is_some_and(|source| source.is_spoiled(&format!("{loc}.{key}")))
            };
            // A key that could not be read has its own error, and must not be reported as missing too.
            if !written[i].as_object().is_some_and(|entry| entry.keys().any(is_spoiled)) {
                self.check_quota(&loc, quota);
            }
        }
        self.usage_labels = quotas.iter().filter_map(Quota::label).map(str::to_owned).chain(usage.labels).collect();
        self.quotas = quotas;
    }

    fn check_quota(&mut self, loc: &str, quota: &Quota) {
        if quota.only.as_ref().is_some_and(|only| only.iter().all(|value| quota.except.contains(value))) {
            self.warning(File::Header, detail(format!("{loc}.only"), "unused_field", "the quota holds for nobody"));
        }
        let is_key = |key: &str| (1..=LABEL_KEY_BYTES).contains(&key.len()) && key.trim() == key;
        if quota.per != PER_PRINCIPAL && !quota.label().is_some_and(is_key) {
            let wrong = detail(format!("{loc}.per"), "value_error", format!("a quota cannot go by `{}`", quota.per));
            self.error(
                File::Header,
                wrong.hinting("write `principal`, or `label.` and a key, such as `label.customer`"),
            );
        }
        let limits_spending = quota.max_tokens.is_some() || quota.max_cost_usd.is_some();
        match (limits_spending, quota.window, quota.max_live_runs) {
            (true, None, _) => {
                let wrong = detail(loc, "missing", "a quota on tokens or cost needs a `window`");
                self.error(File::Header, wrong.hinting("add `window: hour`, `day` or `month`"));
            }
            (false, _, None) => {
                let wrong = detail(loc, "value_error", "the quota limits nothing");
                self.error(File::Header, wrong.hinting("add `max_tokens`, `max_cost_usd` or `max_live_runs`"));
            }
            (false, Some(_), _) => {
                let unused = "`max_live_runs` counts the runs of any moment, and has no window";
                self.warning(File::Header, detail(format!("{loc}.window"), "unused_field", unused));
            }
            _ => {}
        }
    }

    /// Warns of models whose every call a quota on cost would refuse. The agents must have been read.
    pub(super) fn check_prices_for_quotas(&mut self) {
        let Some(i) = self.quotas.iter().position(|quota| quota.max_cost_usd.is_some()) else { return };
        let models = &self.definition.llm.models;
        let mut unpriced = self.definition.model_aliases();
        unpriced.retain(|alias| models.get(alias).is_none_or(|model| model.prices.is_none()));
        if !unpriced.is_empty() {
            let message = format!("calls of a model with no prices are refused: {}", unpriced.join(", "));
            let doubt = detail(format!("quotas.{i}.max_cost_usd"), "no_price", message);
            self.warning(File::Header, doubt.hinting("give each one `prices` under llm.models"));
        }
    }
}
