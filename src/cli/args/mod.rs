//! The command line. The doc comments are its `--help`.

mod forks;
mod remote;
mod runtime;
mod serve;
mod shared;

use std::path::PathBuf;
use std::sync::LazyLock;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, Parser, Subcommand, ValueEnum};

pub use self::forks::{Compare, Eval, Fork, FromSource};
pub use self::remote::*;
pub use self::runtime::{Config, DataFolder, Extras, ModelArgs, Runtime};
pub use self::serve::{LogFormat, Mcp, Serve};
pub use self::shared::{GoalArgs, IfBusy, LOCAL_SERVER, Output, Remote, RiskLevel, RunSource};

/// Whether the flag with this id is on the command line, and has not just come from a variable or a default.
pub fn was_typed(id: &str) -> bool {
    static MATCHES: LazyLock<ArgMatches> = LazyLock::new(|| Cli::command().get_matches());
    MATCHES.subcommand().is_some_and(|(_, flags)| flags.value_source(id) == Some(ValueSource::CommandLine))
}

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
    /// Work on the current folder in a conversation, with no server or config
    Chat(Chat),
    /// Serve gRPC and HTTP, and resume unfinished runs
    Serve(Serve),
    /// Serve the agents as MCP tools on standard input and output
    Mcp(Mcp),
    /// Check a config and print its tree of agents
    Agents(Config),
    /// Check a config, and how its agents and skills are written
    Lint(Lint),
    /// Try the sandbox and each model, MCP server and workspace, and say what to change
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
    /// Start a new run from a moment of another
    Fork(Fork),
    /// Run a run again under today's config, and pay only for what changed
    Rerun(FromSource),
    /// Set two runs side by side
    Compare(Compare),
    /// Run a file of test cases
    Eval(Eval),
    /// Allow or deny a tool call that waits for approval
    Approve(Approve),
    /// Answer a model's question
    Answer(Answer),
    /// List the approvals and questions that wait
    Pending(Pending),
    /// List a server's conversations, or show the messages of one
    Conversations(Conversations),
    /// Sum what runs have used, and show what is left of each quota
    Usage(Usage),
    /// Show whom a token stands for, and what it may do
    Caller(Caller),
    /// Merge an ended run's change into its folder
    Accept(Accept),
    /// Take a merged change out of its folder again
    Revert(Revert),
    /// Print a thread's change as a patch
    Diff(Diff),
    /// Delete an ended or parked run, or a conversation, and all that it stored
    Delete(Delete),
    /// Copy a data folder, also while a server uses it
    Backup(Backup),
    /// Print the script with which a shell completes these commands and flags
    Completions(Completions),
}

#[derive(Args)]
pub struct Doctor {
    /// The folder that holds fabric.md and agents/. Without one, the model and the workspaces of the flags are tried
    pub config: Option<PathBuf>,
    /// Also try this folder as a workspace
    #[arg(long = "workspace", value_name = "DIR", env = "TENTER_WORKSPACE")]
    pub workspaces: Vec<PathBuf>,
    #[command(flatten)]
    pub model: ModelArgs,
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
    /// Write the patch to this file, or with - alone to standard output. Without --dry-run it is merged too
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub patch: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub data: DataFolder,
    #[command(flatten)]
    pub runtime: Runtime,
}

#[derive(Args)]
pub struct Chat {
    /// The folder that holds fabric.md and agents/. Without one, the built-in agents work, and no config is read
    pub config: Option<PathBuf>,
    /// Go on with the last chat in this folder, or with the one that has this id
    #[arg(long, value_name = "ID", require_equals = true, num_args = 0..=1, default_missing_value = "")]
    pub resume: Option<String>,
    /// Talk to this agent and not to the root
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// A command that must exit 0 on the finished files
    #[arg(long = "check", value_name = "CMD")]
    pub checks: Vec<String>,
    /// Ask before each call of the tools that fit this pattern, such as shell or '*_file'
    #[arg(long, value_name = "PATTERN")]
    pub ask: Vec<String>,
    /// Where chats are stored. Default: a folder of this one's own under ~/.local/state/tenter
    #[arg(long, value_name = "DIR", env = "TENTER_DATA")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    pub extras: Extras,
    #[command(flatten)]
    pub runtime: Runtime,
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
pub struct Completions {
    pub shell: clap_complete::Shell,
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
pub struct Backup {
    /// A folder that does not exist yet. To restore, serve with it as --data
    pub into: PathBuf,
    /// The folder to copy
    #[arg(long, value_name = "DIR", env = "TENTER_DATA", default_value = ".tenter")]
    pub data: PathBuf,
}
