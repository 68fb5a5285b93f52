//! The generated contract, and small conveniences on it. Events are these messages, in memory and on disk.

mod codec;
mod format_2;
mod values;

use std::sync::LazyLock;
use std::time::SystemTime;

use prost_reflect::DescriptorPool;

#[allow(clippy::all, dead_code)]
mod generated {
    pub mod v1 {
        use crate::proto::codec::LeanCodec as Codec;
        tonic::include_proto!("tenter.v1");
    }
    pub mod store {
        pub mod v1 {
            tonic::include_proto!("tenter.store.v1");
        }
    }
}

pub use codec::TOO_MANY_FIELDS;
pub use generated::store::v1::{record::Detail, *};
pub use generated::v1::{event::Kind, *};

/// The public package with its imports, for reflection.
pub const DESCRIPTOR: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptor.bin"));

/// The same without its comments, for proto JSON.
pub fn descriptors() -> &'static DescriptorPool {
    const BARE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bare_descriptor.bin"));
    static POOL: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(BARE).expect("the build made a valid descriptor"));
    &POOL
}

/// Whether a `tool_call` of this name runs a command. The command is then its argument `command`.
pub fn runs_command(tool: &str) -> bool {
    ["shell", "check"].contains(&tool)
}

impl Record {
    pub fn kind(&self) -> Option<&Kind> {
        self.event.as_ref()?.kind.as_ref()
    }

    pub fn seq(&self) -> u64 {
        self.event.as_ref().map_or(0, |event| event.seq)
    }
}

impl Event {
    pub fn at(&self) -> SystemTime {
        self.time.and_then(|time| time.try_into().ok()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// The result, if this is an `ended` event.
    pub fn result(&self) -> Option<&ThreadResult> {
        match &self.kind {
            Some(Kind::Ended(ended)) => ended.result.as_deref(),
            _ => None,
        }
    }
}

impl From<WatchRunsRequest> for ListRunsRequest {
    /// With no `..`, a filter that is added to lists cannot be forgotten here.
    fn from(filters: WatchRunsRequest) -> Self {
        Self {
            page_size: 0,
            page_token: String::new(),
            state: filters.state,
            labels: filters.labels,
            session_id: filters.session_id,
            pending_approval: filters.pending_approval,
            profile: filters.profile,
            outcome: filters.outcome,
            config_hash: filters.config_hash,
            spawned_after: filters.spawned_after,
            spawned_before: filters.spawned_before,
            conversation_id: filters.conversation_id,
            principal: filters.principal,
        }
    }
}

impl Outcome {
    /// Whether some work finished, so that others can build on it.
    pub fn has_work(self) -> bool {
        matches!(self, Self::Ok | Self::Partial)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Ok => "ok",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
            Self::Rejected => "rejected",
        }
    }
}

impl StepStatus {
    pub fn succeeded(self) -> bool {
        matches!(self, Self::Ok | Self::Repaired)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Ok => "ok",
            Self::Repaired => "repaired",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

impl ToolStatus {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Denied => "denied",
            Self::Unknown | Self::Unspecified => "unknown",
        }
    }
}

impl LlmResult {
    /// What the call took, as one model call.
    pub fn usage(&self) -> Usage {
        let Self { input_tokens, output_tokens, cost_micro_usd, .. } = *self;
        Usage { llm_calls: 1, input_tokens, output_tokens, cost_micro_usd, ..Usage::default() }
    }
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn cost_usd(&self) -> f64 {
        self.cost_micro_usd as f64 / 1e6
    }

    pub fn plus(self, more: Self) -> Self {
        Self {
            agent_runs: self.agent_runs + more.agent_runs,
            delegations: self.delegations + more.delegations,
            llm_calls: self.llm_calls + more.llm_calls,
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            cost_micro_usd: self.cost_micro_usd.saturating_add(more.cost_micro_usd),
        }
    }
}

impl UsageSum {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn add(&mut self, more: &Self) {
        self.runs += more.runs;
        self.llm_calls += more.llm_calls;
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost_micro_usd = self.cost_micro_usd.saturating_add(more.cost_micro_usd);
    }
}

impl Priority {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified => "default",
            Self::Batch => "batch",
        }
    }
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Unverified | Self::Verified)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified | Self::Unverified => "unverified",
            Self::Verified => "verified",
            Self::Failed => "failed",
            Self::Unavailable => "unavailable",
        }
    }
}

impl ChangeState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pending => "not accepted",
            Self::Merged => "merged",
            Self::Conflict => "in conflict",
            Self::Withheld | Self::Unspecified => "withheld",
            Self::Reverted => "reverted",
        }
    }
}

impl Assignment {
    pub fn roots(&self) -> &[String] {
        self.workspace_roots.as_ref().map_or(&[], |roots| &roots.names)
    }
}

impl<S: Into<String>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self { names: names.into_iter().map(Into::into).collect() }
    }
}
