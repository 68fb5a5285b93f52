//! What one model of one endpoint refuses, as learned from its refusals. There is no table of model names, which would
//! be out of date with the next release of any vendor.
//!
//! Only what nobody asked for is left out. A setting from the config that a model refuses fails the call.

use super::error::Refusal;
use super::request::{Format, ModelRequest};
use crate::fabric::ModelApi;

/// Fields that make a call cheaper or better observed, and that it works without.
const EXTRAS: &[&str] =
    &["stream_options", "eager_input_streaming", "cache_control", "encrypted content is not supported", "'include'"];
const ROLE_ORDER_SIGNS: &[&str] = &[
    "must alternate",
    "should alternate",
    "after role",
    "successive user",
    "consecutive user",
    "expected last role",
    "alternate user",
];
const STATE_SIGNS: &[&str] =
    &["signature", "encrypted", "reasoning_content", "reasoning_details", "`thinking`", "'reasoning'"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks {
    /// It refuses a call on Chat Completions, and names Responses as the remedy.
    pub needs_responses: bool,
    pub no_temperature: bool,
    pub no_schema: bool,
    pub no_json_mode: bool,
    pub no_extras: bool,
    /// Of `max_tokens` and `max_completion_tokens`, it takes only the one that the config does not name.
    pub other_cap_field: bool,
    /// It takes a number of tokens to think for, and no level of effort.
    pub thinks_by_budget: bool,
    /// Every assistant turn needs `reasoning_content`, also one that another model wrote.
    pub needs_reasoning_content: bool,
    /// Every turn's first call needs a thought signature, also behind Chat Completions.
    pub needs_signatures: bool,
    /// Its chat template refuses two user messages in a row, or one straight after a tool's.
    pub alternates_roles: bool,
    /// How often the default cap on output has been raised, because it cut an answer.
    pub cap_raises: u8,
    /// The most output that it allows, if it has refused the default cap.
    pub max_cap: Option<u64>,
    /// As an overflow stated it.
    pub context_window: Option<u64>,
}

impl Refusal {
    pub fn blames_role_order(&self) -> bool {
        self.blames_request() && self.mentions(ROLE_ORDER_SIGNS)
    }

    pub fn blames_state(&self) -> bool {
        self.blames_request() && self.mentions(STATE_SIGNS)
    }
}

impl Quirks {
    /// The temperature to send. One that nobody asked for goes only to Chat Completions, and only if the model takes it.
    pub fn temperature_of(self, request: &ModelRequest, api: ModelApi) -> Option<f64> {
        let takes_default = api == ModelApi::Openai && !self.no_temperature;
        request.temperature.filter(|_| takes_default || !request.temperature_is_default)
    }

    /// These quirks with one more that would explain `refusal`, if there is one. `may_move` says that the config names no
    /// API. `default_cap` is the cap on output that was sent unasked, if any.
    pub fn explaining(
        mut self,
        refusal: &Refusal,
        request: &ModelRequest,
        api: ModelApi,
        may_move: bool,
        default_cap: Option<u64>,
    ) -> Option<Self> {
        if !refusal.blames_request() {
            return None;
        }
        let says = |signs: &[&str]| refusal.mentions(signs);
        let is_chat = api == ModelApi::Openai;
        let has_optional_format = request.format_is_optional && !matches!(request.format, Format::Text);
        let names_format = says(&["response_format", "json_schema", "json_object", "json mode", "text.format", "mime"]);
        let is_schema = matches!(request.format, Format::Schema(_));
        let says_missing = says(&["passed back", "missing"]);
        let by_level = says(&["thinking_level", "thinking level", "adaptive", "output_config", "effort"]);

        let suspects = [
            (&mut self.needs_responses, is_chat && may_move && says(&["/responses", "responses api"])),
            (&mut self.no_temperature, is_chat && request.temperature_is_default && says(&["temperature"])),
            (&mut self.no_schema, has_optional_format && is_schema && (names_format || says(&["schema"]))),
            (&mut self.no_json_mode, has_optional_format && names_format),
            (&mut self.no_extras, says(EXTRAS)),
            (
                &mut self.other_cap_field,
                is_chat && request.max_output_tokens.is_some() && says(&["max_completion_tokens"]),
            ),
            (
                &mut self.thinks_by_budget,
                !is_chat && api != ModelApi::Responses && request.reasoning.is_some() && by_level,
            ),
            (&mut self.needs_reasoning_content, is_chat && says_missing && says(&["reasoning_content"])),
            (&mut self.needs_signatures, is_chat && says_missing && says(&["thought_signature"])),
        ];
        let suspect = suspects.into_iter().find(|(is_known, fits)| !**is_known && *fits);
        if let Some((quirk, _)) = suspect {
            *quirk = true;
            return Some(self);
        }
        let sent = default_cap.filter(|_| says(&["max_tokens"]))?;
        Some(Self { max_cap: Some(lower_cap(&refusal.text, sent)?), ..self })
    }
}

/// The cap to try after `sent` was refused: the largest lower one that the refusal names, or else half.
fn lower_cap(text: &str, sent: u64) -> Option<u64> {
    const LEAST_CAP: u64 = 1024;
    let numbers = text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    let named = numbers.filter(|number| (LEAST_CAP..sent).contains(number)).max();
    named.or(Some(sent / 2).filter(|half| *half >= LEAST_CAP))
}
