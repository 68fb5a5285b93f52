//! The flags of the commands that load a config in this process.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::fabric::ModelApi;

#[derive(Args)]
pub struct Config {
    /// The folder that holds fabric.md and agents/
    pub config: PathBuf,
    #[command(flatten)]
    pub extras: Extras,
}

#[derive(Args)]
pub struct Extras {
    /// Also load the skills in this folder
    #[arg(long, value_name = "DIR", env = "TENTER_SKILLS")]
    pub skills: Vec<PathBuf>,
    /// Start a worker with this shell command, and use what it offers
    #[arg(long = "worker", value_name = "CMD", env = "TENTER_WORKER")]
    pub workers: Vec<String>,
}

#[derive(Args)]
pub struct DataFolder {
    /// Where runs and memory are stored
    #[arg(long = "data", value_name = "DIR", env = "TENTER_DATA", default_value = ".tenter")]
    pub path: PathBuf,
}

#[derive(Args)]
pub struct Runtime {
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

impl From<LlmApi> for ModelApi {
    fn from(api: LlmApi) -> Self {
        match api {
            LlmApi::Openai => Self::Openai,
            LlmApi::Responses => Self::Responses,
            LlmApi::Anthropic => Self::Anthropic,
            LlmApi::Gemini => Self::Gemini,
        }
    }
}
