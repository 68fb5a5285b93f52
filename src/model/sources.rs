//! Where an endpoint's address and key come from: the config, the environment, or a vendor's name. A key goes only to
//! the address that it was set for.

use super::credentials::CredentialSettings;
use crate::fabric::{LlmSettings, MaxTokensField, ModelAlias, ModelApi, Vendor};

#[derive(Clone, PartialEq)]
pub struct EndpointSettings {
    pub url: String,
    pub api: Option<ModelApi>,
    pub cap_field: MaxTokensField,
    pub credentials: CredentialSettings,
}

/// What a vendor's own SDK uses.
struct Conventions {
    url: &'static str,
    api: ModelApi,
    url_variables: &'static [&'static str],
    key_variables: &'static [&'static str],
}

fn conventions(vendor: Vendor) -> Conventions {
    match vendor {
        Vendor::OpenAi => Conventions {
            url: "https://api.openai.com/v1",
            api: ModelApi::Responses,
            url_variables: &["OPENAI_BASE_URL"],
            key_variables: &["OPENAI_API_KEY"],
        },
        Vendor::Anthropic => Conventions {
            url: "https://api.anthropic.com",
            api: ModelApi::Anthropic,
            url_variables: &["ANTHROPIC_BASE_URL"],
            key_variables: &["ANTHROPIC_API_KEY"],
        },
        Vendor::Gemini => Conventions {
            url: "https://generativelanguage.googleapis.com/v1beta",
            api: ModelApi::Gemini,
            url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
            key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        },
    }
}

fn first_set(variables: &[&str]) -> Option<String> {
    variables.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()))
}

pub fn credentials_of(llm: &LlmSettings) -> CredentialSettings {
    CredentialSettings { key: llm.api_key.clone(), command: llm.api_key_command.clone(), headers: llm.headers.clone() }
}

pub fn own_credentials(alias: &ModelAlias) -> CredentialSettings {
    let ModelAlias { api_key: key, api_key_command: command, headers, .. } = alias.clone();
    CredentialSettings { key, command, headers }
}

/// The endpoint of every model that has none of its own. `url` is `--llm-url`.
pub fn usual(llm: &LlmSettings, api: Option<ModelApi>, url: Option<&str>) -> Option<EndpointSettings> {
    let vendor = api.map_or(Vendor::OpenAi, ModelApi::vendor);
    let Conventions { url_variables, key_variables, .. } = conventions(vendor);
    let mut pairs = vec![(url_variables, key_variables)];
    if vendor == Vendor::OpenAi {
        pairs.push((&["LITELLM_BASE_URL"], &["LITELLM_API_KEY"]));
    }
    // What is under `llm` was written for the address that is missing, and not for one from the environment.
    let credentials =
        if llm.has_unset_url && url.is_none() { CredentialSettings::default() } else { credentials_of(llm) };
    let (url, key) = match url.or(llm.base_url.as_deref()) {
        Some(url) => (url.to_owned(), pairs.iter().find_map(|(_, keys)| first_set(keys))),
        // A URL from the environment gets the key with the same prefix, and never another provider's key.
        None => pairs.iter().find_map(|(urls, keys)| Some((first_set(urls)?, first_set(keys))))?,
    };
    Some(EndpointSettings { url, api, cap_field: llm.max_tokens_field, credentials: credentials.or_key(key) })
}

/// A vendor's own endpoint. `api` counts only if it is one of that vendor's. The error says which variable to set.
pub fn of_vendor(
    vendor: Vendor,
    api: Option<ModelApi>,
    cap_field: MaxTokensField,
    credentials: CredentialSettings,
) -> Result<EndpointSettings, String> {
    let usual = conventions(vendor);
    let credentials = credentials.or_key(first_set(usual.key_variables));
    let own_url = first_set(usual.url_variables);
    if own_url.is_none() && !credentials.has_key() {
        return Err(format!("there is no key for {}: export {}", usual.url, usual.key_variables.join(" or ")));
    }
    let api = api.filter(|api| api.vendor() == vendor).or(Some(usual.api));
    Ok(EndpointSettings { url: own_url.unwrap_or_else(|| usual.url.to_owned()), api, cap_field, credentials })
}
