//! What the quotas of a thread's run allow one model call.

use super::Context;
use crate::failure::{Category, Failure};
use crate::model::Route;
use crate::proto::UsageSum;
use crate::run::MAX_OUTPUT_RESERVED;
use crate::runtime::{Limit, Payer, Reservation, Reserved, Waiter};
use crate::store::Measure;

pub enum QuotaRuling {
    /// `None` if the run is under no quota on tokens or cost.
    Allowed(Option<Box<CallQuota>>),
    /// Calls in flight have reserved all that is left, or the quotas changed during the wait. Ask again.
    Held,
    Refused(Failure),
}

pub struct CallQuota {
    pub reserved: Reserved,
    /// What is left of the quotas after the call's input, and at least a usual answer's room. So the last call that a
    /// quota allows is of use, and one that runs on is still cut off.
    pub output_cap: u64,
    limits: Vec<Limit>,
}

impl Context {
    fn limits_on_spending(&self) -> Vec<Limit> {
        let host = &self.thread.host;
        let payer = Payer { principal: self.principal(), labels: &self.thread.run_labels };
        let mut limits = payer.limits(&host.settings().quotas, host.clock.now());
        limits.retain(|limit| limit.account.measure != Measure::LiveRuns);
        limits
    }

    /// Whether the run's limits are still those that allowed `quota`.
    pub(super) fn still_allows(&self, quota: Option<&CallQuota>) -> bool {
        self.limits_on_spending() == quota.map_or(&[][..], |quota| &quota.limits)
    }

    /// Reserves what a failed attempt `used`, which is not on disk until its call ends. `None` if there is no room now.
    pub(super) async fn reserve_failed_attempt(&self, used: &UsageSum) -> Option<Reserved> {
        match self.thread.host.quotas.reserve(&self.limits_on_spending(), used, None).await {
            Ok(Reservation::Granted(reserved)) => Some(reserved),
            _ => None,
        }
    }

    /// Reserves the call's input and a usual answer.
    pub(super) async fn ask_quotas(
        &self,
        route: &Route,
        input_tokens: u64,
        may_wait: bool,
    ) -> Result<QuotaRuling, Failure> {
        let host = &self.thread.host;
        let limits = self.limits_on_spending();
        let is_cost = |measure| matches!(measure, Measure::Cost(..));
        if limits.is_empty() {
            return Ok(QuotaRuling::Allowed(None));
        } else if route.prices.is_none() && limits.iter().any(|limit| is_cost(limit.account.measure)) {
            let message =
                format!("the run is under a quota on cost, and `{}` has no `prices` under llm.models", route.name);
            return Ok(QuotaRuling::Refused(Failure::new(Category::Budget, "no_price", message)));
        }
        let prices = route.prices.unwrap_or_default();
        let output_tokens = self.definition().llm.max_output_tokens.unwrap_or(u64::MAX).min(MAX_OUTPUT_RESERVED);
        let cost_micro_usd = prices.cost(input_tokens, 0, 0, output_tokens);
        let need = UsageSum { input_tokens, output_tokens, cost_micro_usd, ..UsageSum::default() };
        let has_same_limits = &|| self.limits_on_spending() == limits;
        let waiter = may_wait.then_some(Waiter { requester: &self.thread.owner.queues.requester, has_same_limits });
        Ok(match self.read_store(|| host.quotas.reserve(&limits, &need, waiter)).await? {
            Reservation::Granted(reserved) => {
                let by_tokens =
                    reserved.least_left(|measure| !is_cost(measure)).map(|left| left.saturating_sub(input_tokens));
                let input_cost = prices.cost(input_tokens, 0, 0, 0);
                let by_cost = reserved.least_left(is_cost).map(|left| prices.output_for(left.checked_sub(input_cost)));
                let output_cap = by_tokens.into_iter().chain(by_cost).min().unwrap_or(u64::MAX).max(output_tokens);
                QuotaRuling::Allowed(Some(Box::new(CallQuota { reserved, output_cap, limits })))
            }
            Reservation::Held => QuotaRuling::Held,
            Reservation::Spent(limit) => {
                host.quotas.report_refusal(&limit, "model_call");
                QuotaRuling::Refused(limit.failure())
            }
        })
    }
}
