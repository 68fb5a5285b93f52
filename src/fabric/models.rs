//! The entries of `llm.models`, and the vendors that a model's name can pick.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::Seconds;
use crate::run::Prices;

/// What a model's alias stands for.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct ModelAlias {
    /// What the server calls it. Default: the alias. May hold ${VAR}.
    pub name: Option<String>,
    /// Its own endpoint. May hold ${VAR}.
    pub base_url: Option<String>,
    /// `base_url` is written, and its variable is not set.
    #[serde(skip)]
    pub has_unset_url: bool,
    /// The key for that endpoint, which gets no other. May hold ${VAR}.
    pub api_key: Option<String>,
    /// A shell command that prints the key for that endpoint, for tokens that expire.
    pub api_key_command: Option<String>,
    /// HTTP headers for that endpoint. Their values may hold ${VAR}.
    pub headers: BTreeMap<String, String>,
    /// In tokens. A conversation that nears it is compacted. Default: what the server's first refusal shows.
    #[schemars(range(min = 1))]
    pub context_window: Option<u64>,
    /// What its own endpoint speaks. Default: llm.api.
    pub api: Option<ModelApi>,
    /// For its own endpoint. Default: llm.max_tokens_field.
    pub max_tokens_field: Option<MaxTokensField>,
    /// A cost budget needs them.
    pub prices: Option<PriceList>,
    /// Aliases that take over a call that this one fails, in order.
    pub fallback: Vec<String>,
    /// How long a call is retried before the next alias takes it over. Default: 10.
    pub fallback_after_s: Option<Seconds>,
}

/// The API that a model endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelApi {
    /// OpenAI's Chat Completions, which most other servers speak too.
    Openai,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
}

/// The maker of an API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    OpenAi,
    Anthropic,
    Gemini,
}

impl ModelApi {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Openai => "openai",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }

    pub(crate) fn vendor(self) -> Vendor {
        match self {
            Self::Openai | Self::Responses => Vendor::OpenAi,
            Self::Anthropic => Vendor::Anthropic,
            Self::Gemini => Vendor::Gemini,
        }
    }
}

impl Vendor {
    /// Splits a name such as `anthropic/NAME` into its vendor and what that vendor calls the model.
    pub fn named_in(model: &str) -> Option<(Self, &str)> {
        let (prefix, name) = model.split_once('/').filter(|(_, name)| !name.is_empty())?;
        match prefix.to_ascii_lowercase().as_str() {
            "openai" => Some((Self::OpenAi, name)),
            "anthropic" => Some((Self::Anthropic, name)),
            "gemini" => Some((Self::Gemini, name)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    #[default]
    MaxCompletionTokens,
    MaxTokens,
}

/// In dollars for a million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PriceList {
    #[schemars(range(min = 0))]
    input: f64,
    #[schemars(range(min = 0))]
    output: f64,
    /// Default: as input.
    #[schemars(range(min = 0))]
    cache_read: Option<f64>,
    /// Default: as input.
    #[schemars(range(min = 0))]
    cache_write: Option<f64>,
}

impl From<PriceList> for Prices {
    fn from(PriceList { input, output, cache_read, cache_write }: PriceList) -> Self {
        Self { input, output, cache_read: cache_read.unwrap_or(input), cache_write: cache_write.unwrap_or(input) }
    }
}
