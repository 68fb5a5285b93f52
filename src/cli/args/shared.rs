//! The flags that several commands take.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};

pub const LOCAL_SERVER: &str = "http://127.0.0.1:50051";

#[derive(Args)]
pub struct GoalArgs {
    /// What to do
    pub goal: String,
    /// Start at this agent and not at the root
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// A file for the agents: .json, .jsonl, .csv, .tsv, .xlsx, .parquet, an image, a PDF, or else text; - is standard input
    ///
    /// NAME.SETTING=VALUE says how to read it, as in `--input data=sales.csv --input data.date_order=day_first`. The
    /// settings are format, separator, encoding, sheet, header_line, no_header, first_data_line, last_data_line,
    /// decimal_mark, date_order and missing_values (once for each).
    #[arg(long = "input", value_name = "NAME=PATH", value_parser = pair)]
    pub inputs: Vec<(String, String)>,
    /// Share memory with other runs of this name
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// A command that must exit 0 on the finished files
    #[arg(long = "check", value_name = "CMD")]
    pub checks: Vec<String>,
    /// What the work must achieve. Only a review judges it
    #[arg(long = "criterion", value_name = "TEXT")]
    pub criteria: Vec<String>,
    /// The least verification that the work gets. high has it reviewed
    #[arg(long, ignore_case = true)]
    pub risk: Option<RiskLevel>,
    /// Have the work reviewed at any risk
    #[arg(long)]
    pub review: bool,
    /// Make the goal the next message of this conversation
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub conversation: Option<String>,
    /// Go on from this run of the conversation, and not from its last
    #[arg(long, value_name = "RUN_ID", requires = "conversation", value_parser = NonEmptyStringValueParser::new())]
    pub after_run: Option<String>,
    /// Go on from no run, in place of the conversation's first message
    #[arg(long, requires = "conversation", conflicts_with = "after_run")]
    pub from_start: bool,
    /// Start from the folder, without the change that the conversation left unmerged
    #[arg(long, requires = "conversation")]
    pub discard_change: bool,
    /// What to do if an earlier run of the conversation has not ended. Default: queue
    #[arg(long, value_name = "WHAT", requires = "conversation", ignore_case = true)]
    pub when_busy: Option<IfBusy>,
    /// Let agents ask questions
    #[arg(long)]
    pub interactive: bool,
    /// Fills {{NAME}} in the instructions of agents that declare it
    #[arg(long = "variable", value_name = "NAME=VALUE", value_parser = pair)]
    pub variables: Vec<(String, String)>,
    /// A JSON Schema that the answer must fit, in place of the agent's
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// An alias under llm.models, for the root and an agent that it hands off to
    #[arg(long, value_name = "ALIAS", value_parser = NonEmptyStringValueParser::new())]
    pub root_model: Option<String>,
    /// A tag of your own, which no model sees
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    pub labels: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RiskLevel {
    Low,
    Medium,
    High,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum IfBusy {
    Queue,
    Reject,
    Interrupt,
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
    #[arg(long, value_name = "URL", env = "TENTER_SERVER", default_value = LOCAL_SERVER)]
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

/// Where a run is: at a server, or in a data folder.
#[derive(Args)]
pub struct RunSource {
    /// A data folder, which is opened with no server. A run that `tenter run` made in the default one needs no flag
    #[arg(long, value_name = "DIR", env = "TENTER_DATA", default_value = ".tenter")]
    pub data: PathBuf,
    #[command(flatten)]
    pub remote: Remote,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}
