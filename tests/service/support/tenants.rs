//! Tokens, labels, usage and sleep.

use tokio::process::Command;
use tonic::Status;
use tonic_types::StatusExt;

use super::*;

pub const SOON_ASLEEP: &str = "sleep_after_s: 0.02";

pub fn of_customer(customer: &str) -> SpawnRequest {
    SpawnRequest { labels: [("customer".to_owned(), customer.to_owned())].into(), ..goal("g") }
}

pub fn grouped_by(names: &[&str]) -> GetUsageRequest {
    GetUsageRequest { group_by: names.iter().map(|name| (*name).to_owned()).collect(), ..Default::default() }
}

pub fn retry_delay<T>(outcome: Result<T, Status>) -> std::time::Duration {
    outcome.err().unwrap().get_details_retry_info().unwrap().retry_delay.unwrap()
}

/// A test that spends a day's quota must not see it start again.
pub async fn keep_clear_of_midnight() {
    let left = 86_400 - std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400;
    if left < 200 {
        tokio::time::sleep(std::time::Duration::from_secs(left + 1)).await;
    }
}

impl Project {
    /// Each entry is a name and the rest of its fields. Its token follows from the name, for `Server::as_caller`.
    pub fn write_tokens(&self, entries: &[(&str, &str)]) {
        let lines =
            entries.iter().map(|(name, fields)| format!("  - {{token: the-secret-token-of-{name}, {fields}}}\n"));
        self.write("tokens.yaml", format!("tokens:\n{}", lines.collect::<String>()));
    }

    pub async fn serve_to(&self, model: &Model, entries: &[(&str, &str)]) -> Server {
        self.write_tokens(entries);
        Server::start(self.telling_of_sleep(model).args(["--tokens", "tokens.yaml"])).await
    }

    /// Its log says when a run sleeps.
    pub fn telling_of_sleep(&self, model: &Model) -> Command {
        let mut command = self.serving(model);
        command.env("TENTER_LOG", "warn,tenter=info,tenter::owner::sleep=debug");
        command
    }
}

impl Server {
    pub async fn as_caller(&self, name: &str) -> Self {
        self.to(&format!("the-secret-token-of-{name}")).await
    }

    pub async fn usage(&self, request: GetUsageRequest) -> Result<GetUsageResponse, Status> {
        Ok(self.client().get_usage(request).await?.into_inner())
    }

    pub async fn caller(&self) -> Result<GetCallerResponse, Status> {
        Ok(self.client().get_caller(GetCallerRequest {}).await?.into_inner())
    }

    pub fn sleeps_of(&self, run_id: &str) -> usize {
        self.log.lock().unwrap().lines().filter(|line| line.contains("the run sleeps") && line.contains(run_id)).count()
    }

    /// Until the run has fallen asleep here this many times.
    pub async fn until_asleep(&self, run_id: &str, times: usize) {
        eventually("the run sleeps", || (self.sleeps_of(run_id) >= times).then_some(())).await;
    }
}

impl Log {
    /// What GetUsage must count for this run, which is no fork.
    pub fn add_to(&self, sum: &mut UsageSum) {
        sum.runs += 1;
        for result in self.model_results().into_iter().filter(|result| !result.reused) {
            sum.llm_calls += 1;
            sum.input_tokens += result.input_tokens;
            sum.output_tokens += result.output_tokens;
            sum.cost_micro_usd += result.cost_micro_usd;
        }
    }
}
