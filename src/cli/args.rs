//! The command line. The doc comments are its `--help`.

use std::path::PathBuf;
use std::time::SystemTime;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

/// Runs trees of LLM agents that are defined in Markdown.
#[derive(Parser)]
#[command(name = "tenter", version)]
#[command(
    after_help = "Exit codes: 0 ok; 1 any other outcome, or errors found; 2 bad usage or config; 130 interrupted."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one goal to its end, with no server
    Run(Run),
    /// Serve gRPC, and resume unfinished runs
    Serve(Serve),
    /// Check a config and print its tree of agents
    Agents(Config),
    /// Check a config, and how its agents and skills are written
    Lint(Lint),
    /// Try each model and MCP server, and say what to change
    Doctor(Doctor),
    /// List the skills of a config
    Catalog(Config),
    /// Write a config to start from
    Init(Init),
    /// Print the JSON Schema of one kind of frontmatter, for an editor
    Schema(Schema),
    /// Start a thread on a server and follow it
    Spawn(Spawn),
    /// Follow a thread and all below it
    Watch(Watch),
    /// Send a message to a working thread
    Steer(Steer),
    /// Stop a thread and all below it
    Cancel(Cancel),
    /// List a server's runs, newest first
    Runs(Runs),
    /// Show a run's threads, one of its values, or what a model was asked
    Show(Show),
    /// Allow or deny a tool call that waits for approval
    Approve(Approve),
    /// Merge an ended run's change into its folder
    Accept(Accept),
    /// Print an ended thread's change as a patch
    Diff(Diff),
    /// Delete an ended or parked run, and all that it stored
    Delete(Delete),
    /// Copy a data folder, also while a server uses it
    Backup(Backup),
}

#[derive(Args)]
pub struct Config {
    /// The folder that holds fabric.md and agents/
    pub config: PathBuf,
    /// Also load the skills in this folder
    #[arg(long, value_name = "DIR", env = "TENTER_SKILLS")]
    pub skills: Vec<PathBuf>,
    /// Start a worker with this shell command, and use what it offers
    #[arg(long = "worker", value_name = "CMD", env = "TENTER_WORKER")]
    pub workers: Vec<String>,
}

#[derive(Args)]
pub struct Runtime {
    /// Where runs and memory are stored
    #[arg(long, value_name = "DIR", env = "TENTER_DATA", default_value = ".tenter")]
    pub data: PathBuf,
    #[command(flatten)]
    pub model: ModelArgs,
    /// Answer model calls from this file of scripted replies
    #[arg(long, value_name = "FILE", conflicts_with = "llm_url")]
    pub script: Option<PathBuf>,
    /// Print spans to standard error, unless OTEL_EXPORTER_OTLP_ENDPOINT names a collector
    #[arg(long, env = "TENTER_OTEL", value_parser = clap::builder::FalseyValueParser::new())]
    pub otel: bool,
    /// A folder that agents may work on. It is not written until a change is accepted
    #[arg(long = "workspace", value_name = "DIR", env = "TENTER_WORKSPACE")]
    pub workspaces: Vec<PathBuf>,
    /// Run agents' commands with all your rights, where Landlock is not available
    #[arg(long, env = "TENTER_NO_SANDBOX", value_parser = clap::builder::FalseyValueParser::new())]
    pub no_sandbox: bool,
}

#[derive(Args)]
pub struct ModelArgs {
    /// Use this model for every call. With no endpoint set, openai/NAME, anthropic/NAME or gemini/NAME picks that vendor
    #[arg(long, value_name = "NAME", env = "TENTER_MODEL")]
    pub model: Option<String>,
    /// The model endpoint, such as http://localhost:11434/v1
    #[arg(long, value_name = "URL", env = "TENTER_LLM_URL", hide_env_values = true)]
    pub llm_url: Option<String>,
    /// What that endpoint speaks, in place of llm.api
    #[arg(long, value_name = "API", env = "TENTER_LLM_API", ignore_case = true)]
    pub llm_api: Option<LlmApi>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LlmApi {
    /// Chat Completions
    Openai,
    Responses,
    Anthropic,
    Gemini,
}

#[derive(Args)]
pub struct Doctor {
    /// The folder that holds fabric.md and agents/. Without one, only the model of the flags is tried
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct GoalArgs {
    /// What to do
    pub goal: String,
    /// Start at this agent and not at the root
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// A file for the agents: .json, .jsonl, .csv, .tsv, .xlsx, .parquet, an image, a PDF, or else text; - is standard input
    #[arg(long = "input", value_name = "NAME=PATH", value_parser = pair)]
    pub inputs: Vec<(String, String)>,
    /// Share memory with other runs of this name
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// A command that must exit 0 on the finished files
    #[arg(long = "check", value_name = "CMD")]
    pub checks: Vec<String>,
    /// A tag of your own, which no model sees
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    pub labels: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Output {
    /// Write the full report here, as Markdown
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Write the trace here, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub trace_out: Option<PathBuf>,
    /// Print progress as lines, even on a terminal
    #[arg(long)]
    pub plain: bool,
    /// Print every update as a line of JSON, and nothing else
    #[arg(long, conflicts_with = "plain")]
    pub json: bool,
}

#[derive(Args)]
pub struct Remote {
    /// The server
    #[arg(long, value_name = "URL", env = "TENTER_SERVER", default_value = "http://127.0.0.1:50051")]
    pub server: String,
    /// A bearer token. Prefer the variable, which other users of this machine cannot see
    #[arg(long, env = "TENTER_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// Trust the certificates in this PEM file, and not the system's
    #[arg(long, value_name = "FILE", env = "TENTER_CA")]
    pub ca: Option<PathBuf>,
    /// Show this certificate, for mutual TLS
    #[arg(long, value_name = "FILE", env = "TENTER_CLIENT_CERT", requires = "client_key")]
    pub client_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", env = "TENTER_CLIENT_KEY", requires = "client_cert")]
    pub client_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub config: Config,
    #[command(flatten)]
    pub work: GoalArgs,
    /// Print the change as a patch, and leave the folder as it is
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub runtime: Runtime,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub config: Config,
    /// Port 0 takes any free one
    #[arg(long, value_name = "ADDR", env = "TENTER_LISTEN", default_value = "127.0.0.1:50051")]
    pub listen: String,
    /// Keep runs in PostgreSQL, as one of several replicas
    #[arg(long, value_name = "URL", env = "TENTER_DATABASE", hide_env_values = true)]
    pub database: Option<String>,
    /// Where the other replicas reach this one. Default: the address that it listens on
    #[arg(long, value_name = "HOST:PORT", env = "TENTER_ADVERTISE", requires = "database")]
    pub advertise: Option<String>,
    /// Let in only the bearer tokens of this YAML file
    #[arg(long, value_name = "FILE", env = "TENTER_TOKENS")]
    pub tokens: Option<PathBuf>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Let in only callers with a certificate that this authority signed
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_CLIENT_CA", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// Also trust this authority for the other replicas' certificates, beside that of --tls-client-ca
    #[arg(long, value_name = "FILE", env = "TENTER_TLS_PEER_CA", requires_all = ["tls_cert", "database"])]
    pub tls_peer_ca: Option<PathBuf>,
    /// The name in the other replicas' certificates. Default: the host that each advertises
    #[arg(long, value_name = "NAME", env = "TENTER_TLS_PEER_NAME", requires_all = ["tls_cert", "database"])]
    pub tls_peer_name: Option<String>,
    /// How to write the log to standard error
    #[arg(long, env = "TENTER_LOG_FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    /// Allow an address beyond loopback with no tokens or client certificates, for a mesh that authenticates callers
    #[arg(long, env = "TENTER_ALLOW_UNAUTHENTICATED", value_parser = clap::builder::FalseyValueParser::new())]
    pub allow_unauthenticated: bool,
    #[command(flatten)]
    pub runtime: Runtime,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct Lint {
    #[command(flatten)]
    pub config: Config,
    /// Exit 1 on warnings too
    #[arg(long)]
    pub strict: bool,
}

#[derive(Args)]
pub struct Init {
    /// A folder that has none of the files yet
    pub dir: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Frontmatter {
    Fabric,
    Agent,
    Skill,
}

#[derive(Args)]
pub struct Schema {
    /// Of fabric.md, AGENT.md or SKILL.md
    #[arg(ignore_case = true)]
    pub file: Frontmatter,
}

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
    #[arg(long = "root", value_name = "NAME")]
    pub roots: Vec<String>,
    /// Merge the change into the folder if the run ends ok
    #[arg(long, conflicts_with = "parent")]
    pub auto_accept: bool,
    /// Print the thread's id and leave it running
    #[arg(long, conflicts_with_all = ["out", "trace_out", "plain", "json"])]
    pub detach: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub remote: Remote,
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
    pub remote: Remote,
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
    /// Only runs of this session
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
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
    pub remote: Remote,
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
    pub remote: Remote,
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
    pub remote: Remote,
}

#[derive(Args)]
pub struct Diff {
    /// A run's id is its root thread's
    pub thread_id: String,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Delete {
    /// The run
    pub run_id: String,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Backup {
    /// A folder that does not exist yet. To restore, serve with it as --data
    pub into: PathBuf,
    /// The folder to copy
    #[arg(long, value_name = "DIR", env = "TENTER_DATA", default_value = ".tenter")]
    pub data: PathBuf,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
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
