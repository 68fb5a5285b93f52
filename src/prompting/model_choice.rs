//! Which model a thread asks, and how.

use crate::context::Context;
use crate::fabric::{LlmSettings, ModelRole, Profile};
use crate::model::ModelRequest;

#[derive(Clone, Debug)]
pub struct ModelChoice {
    pub model: String,
    pub temperature: Option<f64>,
    /// `temperature` is the format's default, which nobody asked for.
    pub temperature_is_default: bool,
    pub reasoning: Option<String>,
    pub max_output_tokens: Option<u64>,
    pub attempts: u32,
    pub json_mode: bool,
}

impl ModelChoice {
    pub fn of(cx: &Context, role: ModelRole) -> Self {
        Self::for_profile(&cx.definition().llm, Some(cx.profile()), role)
    }

    /// With no profile, the settings under `llm` decide alone.
    pub fn for_profile(llm: &LlmSettings, profile: Option<&Profile>, role: ModelRole) -> Self {
        // Repair is the same task for every agent, so it ignores the profile's model, temperature and reasoning.
        let own = profile.filter(|_| role != ModelRole::Repair);
        let own_temperature = own.and_then(|own| own.temperature);
        let reasoning = own.and_then(|own| own.reasoning.clone());
        Self {
            model: own.and_then(|own| own.model.as_deref()).unwrap_or(llm.model_for(role)).to_owned(),
            // Reasoning models refuse a temperature, so with `reasoning` only the profile's own temperature is sent.
            temperature: own_temperature.or(llm.temperature.filter(|_| reasoning.is_none())),
            temperature_is_default: own_temperature.is_none() && llm.has_default_temperature(),
            reasoning,
            max_output_tokens: llm.max_output_tokens,
            attempts: profile.and_then(|profile| profile.max_retries).unwrap_or(llm.max_correction_attempts),
            json_mode: llm.json_mode,
        }
    }

    /// A request with these settings and no messages yet.
    pub fn request(&self) -> ModelRequest {
        let Self { model, temperature, temperature_is_default, reasoning, max_output_tokens, .. } = self.clone();
        ModelRequest {
            model,
            temperature,
            temperature_is_default,
            reasoning,
            max_output_tokens,
            ..ModelRequest::default()
        }
    }
}
