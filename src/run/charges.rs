//! What a run has newly used, for the sums that outlast it and for quotas.

use std::time::SystemTime;

use super::ids::ThreadNo;
use super::state::{Charge, Run};
use crate::proto::{Kind, Record, UsageSum};

impl Charge {
    pub fn of_new_run(time: SystemTime) -> Self {
        Self { time, model: String::new(), used: UsageSum { runs: 1, ..UsageSum::default() } }
    }
}

impl Run {
    /// What `record` costs, which has been decided and not yet applied. A call that a fork has from its source was the
    /// source's to pay for.
    pub(super) fn charge_in(&self, record: &Record) -> Option<Charge> {
        let Kind::LlmResult(result) = record.kind()? else { return None };
        let is_own = !result.reused && self.source.as_ref().is_none_or(|source| result.call > source.seq);
        let call = self[ThreadNo::of(record)].open_at(result.call).filter(|_| is_own)?;
        let used = UsageSum {
            llm_calls: 1,
            input_tokens: result.input_tokens,
            output_tokens: result.output_tokens,
            cost_micro_usd: result.cost_micro_usd,
            ..UsageSum::default()
        };
        Some(Charge { time: record.event.as_ref()?.at(), model: call.name.clone(), used })
    }
}
