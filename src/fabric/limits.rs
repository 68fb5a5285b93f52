//! The server's bounds, under `limits` in `fabric.md`. They are not pinned with a run.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A span of time above zero.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("exclusiveMinimum" = 0))]
pub struct Seconds(pub f64);

impl Seconds {
    pub fn duration(self) -> Duration {
        // Ten years is as good as forever, and can still be added to a time.
        Duration::from_secs_f64(self.0.clamp(0.0, 315_360_000.0))
    }
}

/// A count or size of at least 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minimum" = 1, "maximum" = 2_147_483_647))]
pub struct NonZeroLimit(pub usize);

/// The server's own bounds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// One gRPC request.
    pub request_bytes: NonZeroLimit,
    /// One input, and what a compressed table may unpack to.
    pub value_bytes: NonZeroLimit,
    /// A goal or a steer. At most 1 MiB, so that its event fits a message.
    #[schemars(range(min = 1, max = 1_048_576))]
    pub message_bytes: usize,
    /// Unsettled steers of one thread.
    pub inbox_messages: NonZeroLimit,
    /// Runs at work. More are queued.
    pub live_runs: NonZeroLimit,
    /// Runs that wait for their turn. More are refused.
    #[schemars(range(max = 2_147_483_647))]
    pub queued_runs: usize,
    /// How many of those one principal may have. Default: all.
    pub queued_runs_per_principal: Option<usize>,
    /// How long a run that only waits for people stays in memory.
    pub sleep_after_s: Seconds,
    /// Threads in one run. At most 10,000.
    #[schemars(range(min = 1, max = 10_000))]
    pub threads_per_run: usize,
    /// Model calls in flight, across all runs. More wait.
    pub model_calls: NonZeroLimit,
    /// One model reply.
    pub model_reply_bytes: NonZeroLimit,
    /// Tool calls in one reply.
    pub tool_calls_per_turn: NonZeroLimit,
    /// The wait for a model's first token.
    pub first_token_s: Seconds,
    /// The wait for any later one.
    pub stall_s: Seconds,
    /// How long a model call is retried, from its first failure.
    pub retry_s: Seconds,
    /// The same, while the server has never taken the connection.
    pub connect_retry_s: Seconds,
    /// What a model is shown of one input. Inputs shown together share 16 times this. A cut is marked and noted.
    pub input_shown_bytes: NonZeroLimit,
    /// What a model is shown of one child's result. Results shown together share four times this.
    pub child_result_bytes: NonZeroLimit,
    /// Identical failing tool calls in a row, after which the thread fails.
    pub repeated_failures: NonZeroLimit,
    /// What a model is shown of one tool's output. The rest is kept under a key.
    pub tool_shown_bytes: NonZeroLimit,
    /// What is kept of one tool's output.
    pub tool_output_bytes: NonZeroLimit,
    /// Commands at once, across all runs. Default: 8, or twice the cores if that is more.
    pub commands: Option<NonZeroLimit>,
    /// Commands in the background, across all runs. More are refused.
    pub background_commands: usize,
    /// The processes and threads of one command. Default: no cap.
    pub command_processes: Option<NonZeroLimit>,
    /// The memory of one command. Default: no cap.
    #[schemars(range(min = 1))]
    pub command_memory_bytes: Option<u64>,
    /// What the commands of one thread, or one check, may add to the disk. Default: no cap.
    #[schemars(range(min = 1))]
    pub command_disk_bytes: Option<u64>,
    /// One shell command.
    pub shell_s: Seconds,
    /// One check.
    pub check_s: Seconds,
    /// One call of an MCP tool or a worker.
    pub outside_tool_s: Seconds,
    /// The wait for a pool that has no worker.
    pub worker_wait_s: Seconds,
    /// The wait for a worker to confirm a cancel.
    pub remote_cancel_s: Seconds,
    /// The wait for an approval, after which it is denied.
    pub approval_s: Seconds,
    /// The wait for the answer to a question, after which the model is told that none came.
    pub question_s: Seconds,
    /// How often work that fails verification goes back to its author.
    pub revisions: usize,
    /// The files of one workspace.
    pub snapshot_bytes: u64,
    /// Their number.
    pub snapshot_files: NonZeroLimit,
    /// A whole run, whatever its budget.
    pub run_s: Seconds,
    /// How long a shutdown waits for model calls, and for steps that cannot be repeated.
    pub drain_s: Seconds,
    /// How long an ended run is kept, and a conversation after its last run ends. Default: for ever.
    pub retention_s: Option<Seconds>,
    /// With --database: how long a replica that has gone silent keeps its runs.
    pub lease_s: Seconds,
    /// Open streams.
    pub watchers: NonZeroLimit,
    /// How many of those one principal may have. Default: all.
    pub watchers_per_principal: Option<NonZeroLimit>,
    /// How long a stream that is not read keeps its place among them.
    pub stalled_send_s: Seconds,
    /// Silence on a stream before a heartbeat.
    pub heartbeat_s: Seconds,
    /// What all large requests in flight and all unread streams may hold, half each.
    pub buffer_bytes: NonZeroLimit,
    /// How long the server may be unable to do anything before its liveness check fails.
    pub stuck_s: Seconds,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: NonZeroLimit(128 * MIB),
            value_bytes: NonZeroLimit(64 * MIB),
            message_bytes: MIB,
            inbox_messages: NonZeroLimit(256),
            live_runs: NonZeroLimit(10_000),
            queued_runs: 10_000,
            queued_runs_per_principal: None,
            sleep_after_s: Seconds(5.0),
            threads_per_run: 10_000,
            model_calls: NonZeroLimit(256),
            model_reply_bytes: NonZeroLimit(8 * MIB),
            tool_calls_per_turn: NonZeroLimit(128),
            first_token_s: Seconds(600.0),
            stall_s: Seconds(180.0),
            retry_s: Seconds(600.0),
            connect_retry_s: Seconds(10.0),
            input_shown_bytes: NonZeroLimit(256 * KIB),
            child_result_bytes: NonZeroLimit(32 * KIB),
            repeated_failures: NonZeroLimit(10),
            tool_shown_bytes: NonZeroLimit(64 * KIB),
            tool_output_bytes: NonZeroLimit(16 * MIB),
            commands: None,
            background_commands: 64,
            command_processes: None,
            command_memory_bytes: None,
            command_disk_bytes: None,
            shell_s: Seconds(600.0),
            check_s: Seconds(1800.0),
            outside_tool_s: Seconds(1800.0),
            worker_wait_s: Seconds(60.0),
            remote_cancel_s: Seconds(10.0),
            approval_s: Seconds(24.0 * 3600.0),
            question_s: Seconds(24.0 * 3600.0),
            revisions: 3,
            snapshot_bytes: 10 << 30,
            snapshot_files: NonZeroLimit(500_000),
            run_s: Seconds(72.0 * 3600.0),
            drain_s: Seconds(25.0),
            retention_s: None,
            lease_s: Seconds(10.0),
            watchers: NonZeroLimit(10_000),
            watchers_per_principal: None,
            stalled_send_s: Seconds(300.0),
            heartbeat_s: Seconds(15.0),
            buffer_bytes: NonZeroLimit(512 * MIB),
            stuck_s: Seconds(30.0),
        }
    }
}
