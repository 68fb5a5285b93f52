//! The generated contract, and small conveniences on it. Events are these messages, in memory and on disk.

mod codec;

use std::sync::LazyLock;
use std::time::SystemTime;

use futures::{Stream, TryStreamExt};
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

/// Whether the calls of a tool that events name so run a command, which is their argument `command`.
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

impl ListRunsRequest {
    /// The field name of the first filter in use that release 0.1.0 does not have.
    pub fn filter_of_format_2(&self) -> Option<&'static str> {
        let filters = [
            ("profile", !self.profile.is_empty()),
            ("outcome", self.outcome != 0),
            ("config_hash", !self.config_hash.is_empty()),
            ("spawned_after", self.spawned_after.is_some()),
            ("spawned_before", self.spawned_before.is_some()),
            ("conversation_id", !self.conversation_id.is_empty()),
            ("principal", !self.principal.is_empty()),
            ("state", self.state() == RunState::Parked),
        ];
        filters.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }
}

impl Policy {
    /// The name of a field in use that release 0.1.0 would ignore.
    pub fn field_of_format_2(&self) -> Option<&'static str> {
        self.hosts.as_ref().map(|_| "policy.hosts")
    }
}

impl GetChangeRequest {
    /// The name of a field in use that release 0.1.0 would ignore.
    pub fn field_of_format_2(&self) -> Option<&'static str> {
        (self.at_seq > 0).then_some("at_seq").or((self.after_seq > 0).then_some("after_seq"))
    }
}

impl SpawnRequest {
    /// The name of a field in use that release 0.1.0 would ignore.
    pub fn field_of_format_2(&self) -> Option<&'static str> {
        let has_settings =
            |input: &Value| matches!(&input.kind, Some(value::Kind::Table(table)) if table.settings.is_some());
        let of_table = self.inputs.values().any(has_settings).then_some("table.settings");
        self.root_option().or(self.policy.as_ref().and_then(Policy::field_of_format_2)).or(of_table)
    }

    /// The name of the first field in use among those that only a root takes, and that release 0.1.0 does not have.
    pub fn root_option(&self) -> Option<&'static str> {
        let options = [
            ("conversation_id", !self.conversation_id.is_empty()),
            ("after_run_id", !self.after_run_id.is_empty()),
            ("from_start", self.from_start),
            ("discard_change", self.discard_change),
            ("when_busy", self.when_busy != 0),
            ("interactive", self.interactive),
            ("variables", !self.variables.is_empty()),
            ("output_schema", !self.output_schema.is_empty()),
            ("model", !self.model.is_empty()),
            ("priority", self.priority != 0),
        ];
        options.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: Some(value::Kind::Text(text.into())) }
    }

    pub fn json(json: impl ToString) -> Self {
        Self { kind: Some(value::Kind::Json(json.to_string())) }
    }

    /// The whole of the pieces that GetValue sends. It takes the stream, so that no piece is kept beside the whole.
    pub async fn joined<E>(pieces: impl Stream<Item = Result<GetValueResponse, E>>) -> Result<Self, E> {
        let mut pieces = std::pin::pin!(pieces);
        let mut last = None;
        let mut text = String::new();
        let mut data = Vec::new();
        while let Some(response) = pieces.try_next().await? {
            last = response.piece.and_then(|piece| piece.kind);
            match &last {
                Some(value::Kind::Text(piece) | value::Kind::Json(piece)) => text.push_str(piece),
                Some(value::Kind::Table(piece)) => data.extend_from_slice(&piece.data),
                Some(value::Kind::Media(piece)) => data.extend_from_slice(&piece.data),
                _ => {}
            }
        }
        let kind = match last {
            Some(value::Kind::Table(table)) => value::Kind::Table(Table { data: data.into(), ..table }),
            Some(value::Kind::Media(media)) => value::Kind::Media(Box::new(Media { data: data.into(), ..*media })),
            Some(value::Kind::Json(_)) => value::Kind::Json(text),
            _ => value::Kind::Text(text),
        };
        Ok(Self { kind: Some(kind) })
    }

    pub fn media(media: Media) -> Self {
        Self { kind: Some(value::Kind::Media(Box::new(media))) }
    }

    pub fn reference(reference: Reference) -> Self {
        Self { kind: Some(value::Kind::Reference(Box::new(reference))) }
    }

    /// The reference, if it stands for an image or a PDF.
    pub fn as_media_reference(&self) -> Option<&Reference> {
        self.as_reference().filter(|reference| !reference.media_type.is_empty())
    }

    /// The characters of a text or JSON value.
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Some(value::Kind::Text(text) | value::Kind::Json(text)) => Some(text),
            _ => None,
        }
    }

    pub fn as_reference(&self) -> Option<&Reference> {
        match &self.kind {
            Some(value::Kind::Reference(reference)) => Some(reference),
            _ => None,
        }
    }

    /// The bytes that the value itself holds.
    pub fn size(&self) -> usize {
        match &self.kind {
            Some(value::Kind::Table(table)) => table.data.len(),
            Some(value::Kind::Media(media)) => media.data.len(),
            _ => self.as_str().map_or(0, str::len),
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
