//! The arguments of `fork`, `rerun`, `compare` and `eval`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::runtime::{Config, Extras, Runtime};
use super::shared::{Output, RunSource};

#[derive(Args)]
pub struct Fork {
    #[command(flatten)]
    pub from: FromSource,
    /// The event to go on from. `watch --plain` shows the number of each model call, and --json that of every event
    #[arg(long, value_name = "SEQ", value_parser = clap::value_parser!(u64).range(1..))]
    pub at: u64,
    /// A message for the next model request of the thread at this path, such as triage/billing. `.` is the root
    #[arg(long = "steer", value_name = "PATH=MESSAGE", value_parser = super::shared::pair)]
    pub steers: Vec<(String, String)>,
}

/// All the arguments of `rerun`, and most of those of `fork`.
#[derive(Args)]
pub struct FromSource {
    /// The source, which stays as it is
    pub run_id: String,
    /// Make the calls that could have an outside effect and have no recorded result. Without it they are denied
    #[arg(long)]
    pub live_tools: bool,
    /// Repeating the command with the same id starts nothing new
    #[arg(long, value_name = "ID")]
    pub request_id: Option<String>,
    /// Work on the data folder with this config, and with no server. Default: that of the `tenter run` that made the source
    #[arg(long, value_name = "DIR")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub source: RunSource,
    #[command(flatten, next_help_heading = "With no server")]
    pub extras: Extras,
    #[command(flatten, next_help_heading = "With no server")]
    pub runtime: Runtime,
}

#[derive(Args)]
pub struct Compare {
    /// The earlier run, whose lines are marked -
    pub before: String,
    /// The later run, whose lines are marked +
    pub after: String,
    /// Print the comparison as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub source: RunSource,
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub config: Config,
    /// A YAML file of cases. If NAME.recorded.json is beside it, the answers come from there and no model is asked
    pub cases: PathBuf,
    /// Run only the case of this name
    #[arg(long = "case", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub only: Vec<String>,
    /// Ask the model what is not recorded yet, and keep its answers beside the cases
    #[arg(long)]
    pub record: bool,
    /// Use no recorded answer
    #[arg(long)]
    pub fresh: bool,
    /// Run the cases under this config too, and show what changed. The model is asked what is not recorded
    #[arg(long, value_name = "CONFIG")]
    pub baseline: Option<PathBuf>,
    /// Make the calls that could have an outside effect and have no stub. Without it they are denied
    #[arg(long)]
    pub live_tools: bool,
    /// How many cases run at once
    #[arg(long, value_name = "N", default_value = "8")]
    pub jobs: NonZeroUsize,
    /// Write a JUnit XML report here
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Print each case's result as a line of JSON
    #[arg(long)]
    pub json: bool,
    /// Print the cases' names, and run none
    #[arg(long)]
    pub list: bool,
    /// Add a case that is made from this run, and run none
    #[arg(long, value_name = "RUN_ID")]
    #[arg(conflicts_with_all = ["only", "record", "fresh", "baseline", "live_tools", "jobs", "junit", "json", "list"])]
    pub from_run: Option<String>,
    /// The name of that case. Default: the start of the run's goal
    #[arg(long, value_name = "NAME", requires = "from_run", value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    #[command(flatten)]
    pub runtime: Runtime,
    #[command(flatten, next_help_heading = "Where --from-run finds its run; --data alone keeps the cases' runs")]
    pub source: RunSource,
}
