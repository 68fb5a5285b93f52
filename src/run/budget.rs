//! Budgets nest: a charge counts against a thread and every ancestor, and must fit all of them.

use super::ids::ThreadNo;
use super::state::{Ledger, Run};
use crate::failure::{Category, Failure, detail};
use crate::proto::{Budget, LlmResult, Reservation};

/// Enough for a typical answer. If one call reserved all of a large budget, concurrent calls would have to wait for it.
pub const MAX_OUTPUT_RESERVED: u64 = 4096;

/// In micro-dollars per token, which equals dollars per million tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Prices {
    /// The cost in micro-dollars, rounded up. `input` includes the tokens `read` from a cache and `written` to it.
    pub fn cost(&self, input: u64, read: u64, written: u64, output: u64) -> u64 {
        let uncached = input.saturating_sub(read + written);
        let parts =
            [(uncached, self.input), (read, self.cache_read), (written, self.cache_write), (output, self.output)];
        // Subtract an epsilon, so that floating-point error does not round a whole number up.
        (parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() - 1e-6).ceil() as u64
    }

    /// How many output tokens the money that is `left` buys: none after an overdraft, and any number if they are free.
    pub fn output_for(&self, left: Option<u64>) -> u64 {
        match left {
            Some(_) if self.output == 0.0 => u64::MAX,
            left => (left.unwrap_or(0) as f64 / self.output) as u64,
        }
    }
}

/// What the budgets leave for one model call, beyond the input of one attempt. `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    tokens: Option<u64>,
    micro_usd: Option<u64>,
}

impl Allowance {
    /// The output that another attempt may have, after the failed ones have `spent` theirs.
    pub fn output_after(self, spent: &LlmResult, prices: Prices) -> Option<u64> {
        let by_tokens = self.tokens.map(|tokens| tokens.saturating_sub(spent.input_tokens + spent.output_tokens));
        let by_money = self.micro_usd.map(|money| prices.output_for(money.checked_sub(spent.cost_micro_usd)));
        least(by_tokens, by_money)
    }
}

/// A charge that does not fit.
pub struct Overdraft {
    pub failure: Failure,
    /// The thread whose budget this refusal marks as run out, if any. Exceeding `max_depth` marks none.
    pub exhausts: Option<ThreadNo>,
}

/// The lower of two limits. `None` is no limit.
fn least<T: PartialOrd>(one: Option<T>, other: Option<T>) -> Option<T> {
    match (one, other) {
        (Some(one), Some(other)) => Some(if other < one { other } else { one }),
        (one, other) => one.or(other),
    }
}

/// The stricter of two budgets, field by field.
pub fn lower(one: Budget, other: Budget) -> Budget {
    Budget {
        max_depth: least(one.max_depth, other.max_depth),
        max_agent_runs: least(one.max_agent_runs, other.max_agent_runs),
        max_delegations: least(one.max_delegations, other.max_delegations),
        max_llm_calls: least(one.max_llm_calls, other.max_llm_calls),
        max_parallel: least(one.max_parallel, other.max_parallel),
        max_tokens: least(one.max_tokens, other.max_tokens),
        max_cost_micro_usd: least(one.max_cost_micro_usd, other.max_cost_micro_usd),
        timeout_s: least(one.timeout_s, other.timeout_s),
    }
}

/// The estimate used until a server reports usage, and where it never does.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

pub fn exceeded(limit: &str, value: impl std::fmt::Display, path: &str) -> Failure {
    let message = format!("{limit} of {path} is {value}, and it has run out");
    let hint = format!("raise `{limit}` in fabric.md, and wherever an AGENT.md or the Spawn sets it lower");
    let why = detail(limit, "budget_exceeded", &message).hinting(hint);
    Failure::new(Category::Budget, "budget_exceeded", &message).with([why])
}

impl Run {
    fn overdraft(&self, owner: ThreadNo, limit: &str, value: impl std::fmt::Display) -> Overdraft {
        Overdraft { failure: exceeded(limit, value, &self[owner].path), exhausts: Some(owner) }
    }

    pub(super) fn refuse_if_exhausted(&self, thread: ThreadNo) -> Result<(), Overdraft> {
        let exhausted = self.payers(thread).find_map(|no| self[no].ledger.exhausted.clone());
        exhausted.map_or(Ok(()), |failure| Err(Overdraft { failure, exhausts: None }))
    }

    pub(super) fn afford_child(&self, parent: ThreadNo) -> Result<(), Overdraft> {
        self.refuse_if_exhausted(parent)?;
        if self.threads.len() >= self.bounds.threads {
            return Err(self.overdraft(ThreadNo::ROOT, "limits.threads_per_run", self.bounds.threads));
        }
        for (levels_below, owner) in (1..).zip(self.payers(parent)) {
            let Ledger { limits, used, .. } = &self[owner].ledger;
            if let Some(max) = limits.max_depth.filter(|max| levels_below > *max) {
                return Err(Overdraft { exhausts: None, ..self.overdraft(owner, "budget.max_depth", max) });
            }
            if let Some(max) = limits.max_delegations.filter(|max| used.delegations >= *max) {
                return Err(self.overdraft(owner, "budget.max_delegations", max));
            }
            if let Some(max) = limits.max_agent_runs.filter(|max| used.agent_runs >= *max) {
                return Err(self.overdraft(owner, "budget.max_agent_runs", max));
            }
        }
        Ok(())
    }

    /// The tokens and money that a call must reserve. An `output_cap` of 0 means that calls in flight hold all that is
    /// left. `counted` is false for a repeat, which already counts towards `max_llm_calls`.
    pub(super) fn afford_call(
        &self,
        thread: ThreadNo,
        model: &str,
        prices: Option<Prices>,
        input_tokens: u64,
        counted: bool,
    ) -> Result<Reservation, Overdraft> {
        let price = prices.unwrap_or_default();
        let input_cost = price.cost(input_tokens, 0, 0, 0);
        let mut output_cap: Option<u64> = None;
        for owner in self.payers(thread) {
            let Ledger { limits, reserved, reserved_cost, side_branches, .. } = &self[owner].ledger;
            let used = self[owner].ledger.spent();
            if let Some(max) = limits.max_llm_calls.filter(|max| counted && used.llm_calls >= *max) {
                return Err(self.overdraft(owner, "budget.max_llm_calls", max));
            }
            // Branches at work share what is left, so that the first to ask does not take it all.
            let mut allow = |tokens: u64| {
                let share = tokens.div_ceil(u64::from(*side_branches) + 1);
                output_cap = least(output_cap, Some(share));
            };
            if let Some(max) = limits.max_tokens {
                match max.saturating_sub(used.tokens()).saturating_sub(input_tokens) {
                    0 => return Err(self.overdraft(owner, "budget.max_tokens", max)),
                    unspent => allow(unspent.saturating_sub(*reserved)),
                }
            }
            let Some(max) = limits.max_cost_micro_usd else { continue };
            if prices.is_none() {
                let message =
                    format!("{} has a cost budget, and `{model}` has no `prices` under llm.models", self[owner].path);
                return Err(Overdraft { failure: Failure::new(Category::Budget, "no_price", message), exhausts: None });
            }
            let spent = used.cost_micro_usd.saturating_add(input_cost);
            let buys = |held: u64| price.output_for(max.checked_sub(spent.saturating_add(held)));
            match buys(0) {
                0 => return Err(self.overdraft(owner, "budget.max_cost_usd", max as f64 / 1e6)),
                _ => allow(buys(*reserved_cost)),
            }
        }
        let output_tokens = output_cap.map_or(0, |cap| cap.min(MAX_OUTPUT_RESERVED));
        Ok(Reservation {
            input_tokens,
            output_tokens,
            output_cap,
            input_cost,
            output_cost: price.cost(0, 0, 0, output_tokens),
            context_window: None,
        })
    }

    /// The allowance of a call that has just been granted `own`. As with its first attempt, branches share what is left.
    pub fn allowance(&self, thread: ThreadNo, own: &Reservation) -> Allowance {
        let mut allowance = Allowance::default();
        for owner in self.payers(thread) {
            let Ledger { limits, reserved, reserved_cost, side_branches, .. } = &self[owner].ledger;
            let used = self[owner].ledger.spent();
            let share = |max: u64, taken: u64| max.saturating_sub(taken).div_ceil(u64::from(*side_branches) + 1);
            let tokens_taken = (used.tokens() + reserved).saturating_sub(own.output_tokens);
            let money_taken = used.cost_micro_usd.saturating_add(*reserved_cost).saturating_sub(own.output_cost);
            let tokens = limits.max_tokens.map(|max| share(max, tokens_taken));
            let micro_usd = limits.max_cost_micro_usd.map(|max| share(max, money_taken));
            allowance.tokens = least(allowance.tokens, tokens);
            allowance.micro_usd = least(allowance.micro_usd, micro_usd);
        }
        allowance
    }
}
