//! The arguments of the commands that talk to a running server.

use std::time::SystemTime;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};

use super::shared::{GoalArgs, Output, Remote, RunSource, pair};

#[derive(Args)]
pub struct Spawn {
    #[command(flatten)]
    pub work: GoalArgs,
    /// Make it a child of this thread, a working `tools` supervisor
    #[arg(long, value_name = "THREAD_ID", requires = "profile")]
    pub parent: Option<String>,
    /// Repeating the command with the same id starts nothing new
    #[arg(long, value_name = "ID")]
    pub request_id: Option<String>,
    /// One of the server's workspaces, by name. Default: the only one
    #[arg(long = "root", visible_alias = "workspace", value_name = "NAME")]
    pub roots: Vec<String>,
    /// Merge the change into the folder if the run ends ok
    #[arg(long, conflicts_with = "parent")]
    pub auto_accept: bool,
    /// batch yields to other runs in the server's queues
    #[arg(long, value_name = "PRIORITY", conflicts_with = "parent", ignore_case = true)]
    pub priority: Option<Urgency>,
    /// Print the thread's id and leave it running
    #[arg(long, conflicts_with_all = ["out", "trace_out", "plain", "json"])]
    pub detach: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Urgency {
    Default,
    Batch,
}

#[derive(Args)]
pub struct Watch {
    /// A run's id is its root thread's
    pub thread_id: String,
    /// Print only the events after this number
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    pub after: u64,
    /// Stop at the events that exist now
    #[arg(long)]
    pub no_follow: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Steer {
    /// The thread
    pub thread_id: String,
    /// Goes into its next model request
    pub message: String,
    /// Abandon the answer that the model is writing
    #[arg(long)]
    pub interrupt: bool,
    /// Print every update as a line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Cancel {
    /// The thread; a run's id stops the whole run
    pub thread_id: String,
    /// Shown in the results
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Print every update as a line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum State {
    Queued,
    Running,
    Parked,
    Ended,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Ending {
    Ok,
    Partial,
    Failed,
    Cancelled,
    Rejected,
}

#[derive(Args)]
pub struct Runs {
    /// Only runs in this state
    #[arg(long, ignore_case = true)]
    pub state: Option<State>,
    /// Only runs with this label
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    pub labels: Vec<(String, String)>,
    /// Only this principal's runs
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub principal: Option<String>,
    /// Only runs of this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only runs of this conversation
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub conversation: Option<String>,
    /// Only runs in which a call waits for approval
    #[arg(long)]
    pub pending_approval: bool,
    /// Only runs that started at this agent
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
    /// Only runs that ended so
    #[arg(long, ignore_case = true)]
    pub outcome: Option<Ending>,
    /// Only runs of the config with this hash, as --json prints it
    #[arg(long, value_name = "HASH", value_parser = NonEmptyStringValueParser::new())]
    pub config_hash: Option<String>,
    /// Only runs spawned after this: a time with its offset, a date in UTC, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub spawned_after: Option<SystemTime>,
    /// Only runs spawned before this
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub spawned_before: Option<SystemTime>,
    /// The most runs to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub limit: usize,
    /// Print each run as a line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Show {
    /// The run
    pub run_id: String,
    /// Print the value under this blackboard key
    #[arg(conflicts_with = "json")]
    pub key: Option<String>,
    /// Print the request of this model call, as JSON. `watch --plain` shows each call's number
    #[arg(long, value_name = "SEQ", conflicts_with = "key")]
    pub prompt: Option<u64>,
    /// Print the run as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Approve {
    /// As `watch` and `show` print it
    pub approval_id: String,
    /// Deny the call
    #[arg(long)]
    pub deny: bool,
    /// The agent is told it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Allow the call with this JSON object in place of all its arguments
    #[arg(long, value_name = "JSON", conflicts_with = "deny", value_parser = NonEmptyStringValueParser::new())]
    pub arguments: Option<String>,
    /// Who decided, for the log and for a worker's tool
    #[arg(long, value_name = "NAME")]
    pub approver: Option<String>,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Answer {
    /// As `watch`, `show` and `pending` print it
    pub question_id: String,
    /// The agent gets it as the result of its `ask_user`
    pub text: String,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Pending {
    /// Only those of this conversation
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub conversation: Option<String>,
    /// Only this principal's
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub principal: Option<String>,
    /// Only those of runs with this label
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    pub labels: Vec<(String, String)>,
    /// Print each as a line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Conversations {
    /// Print the messages of this one
    pub conversation_id: Option<String>,
    /// The most conversations to list
    #[arg(long, value_name = "N", default_value_t = 50, conflicts_with = "conversation_id")]
    pub limit: usize,
    /// Print each conversation or message as a line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Usage {
    /// A row for each principal, profile, model, hour, day, month, or label.KEY for a label that usage is kept by
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    pub group_by: Vec<String>,
    /// From this hour on: a time with its offset, a date in UTC, or how long ago, such as 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub start_time: Option<SystemTime>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub end_time: Option<SystemTime>,
    /// Only this principal's runs
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub principal: Option<String>,
    /// Only runs with this label, which usage must be kept by
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    pub labels: Vec<(String, String)>,
    /// Print it all as one line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Caller {
    /// Print it as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Accept {
    /// The run
    pub run_id: String,
    /// The tree hash that the change must have
    #[arg(long, value_name = "HASH")]
    pub tree: Option<String>,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Revert {
    /// The run
    pub run_id: String,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Diff {
    /// A run's id is its root thread's
    pub thread_id: String,
    /// What it had changed by this event. The thread need not have ended
    #[arg(long, value_name = "SEQ", value_parser = clap::value_parser!(u64).range(1..))]
    pub at: Option<u64>,
    /// Leave out what it had changed by this earlier event
    #[arg(long, value_name = "SEQ", requires = "at")]
    pub after: Option<u64>,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Delete {
    /// The run
    #[arg(required_unless_present = "conversation")]
    pub run_id: Option<String>,
    /// Delete every run of this conversation
    #[arg(long, value_name = "ID", conflicts_with = "run_id")]
    pub conversation: Option<String>,
    #[command(flatten)]
    pub remote: Remote,
}

/// A time of day with no offset is refused, since the server and the user may mean different zones by it.
fn time(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let start_of_day = || jiff::civil::Date::strptime("%Y-%m-%d", text)?.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let ago = || now.checked_sub(text.parse::<jiff::Span>()?.abs());
    let time = text.parse::<jiff::Timestamp>().or_else(|_| start_of_day().or_else(|_| ago()).map(|at| at.timestamp()));
    time.ok()
        .and_then(|time| time.try_into().ok())
        .ok_or("expected a time with its offset (2026-03-01T09:30:00Z), a date (2026-03-01), or how long ago (2h, 3d)")
}
