//! Where a request goes, and which header carries its key. The clouds serve the vendors' APIs under URLs of their own.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::fabric::ModelApi;

pub struct Address {
    base: Url,
}

impl Address {
    /// The error does not quote `base_url`, since that may hold a secret.
    pub fn parse(base_url: &str) -> Result<Self, String> {
        let expected = "the model endpoint must be a URL like http://localhost:11434/v1";
        let base = Url::parse(base_url.trim()).map_err(|error| format!("{expected} ({error})"))?;
        if matches!(base.scheme(), "http" | "https") { Ok(Self { base }) } else { Err(expected.to_owned()) }
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    fn path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    pub fn is_vertex(&self) -> bool {
        self.path().contains("/publishers/")
    }

    /// A base that already ends in the API's own path is taken too, since people paste those.
    pub fn url(&self, api: ModelApi, model: &str) -> Url {
        let base = self.path().trim_end_matches("/chat/completions").trim_end_matches("/responses");
        let mut url = self.base.clone();
        match api {
            ModelApi::Openai => url.set_path(&format!("{base}/chat/completions")),
            // Azure names the deployment in the path for Chat Completions, and only in the body for Responses.
            ModelApi::Responses => {
                let base = base.split_once("/deployments/").map_or(base, |(resource, _)| resource);
                url.set_path(&format!("{base}/responses"));
            }
            ModelApi::Anthropic if self.is_vertex() => set_method(&mut url, base, model, "streamRawPredict"),
            ModelApi::Anthropic => {
                url.set_path(&format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1")));
            }
            ModelApi::Gemini => {
                let base = if base.is_empty() { "/v1beta" } else { base };
                set_method(&mut url, base, model.trim_start_matches("models/"), "streamGenerateContent");
                url.query_pairs_mut().append_pair("alt", "sse");
            }
        }
        url
    }

    /// The headers that carry `key`. `expires` says that it came from a command.
    pub fn key_headers(&self, api: ModelApi, key: &str, expires: bool) -> Vec<(&'static str, String)> {
        let bearer = ("authorization", format!("Bearer {key}"));
        let in_project = self.is_vertex() && self.path().contains("/projects/");
        let is_bedrock = self.base.host_str().is_some_and(|host| host.starts_with("bedrock-"));
        // Foundry and Bedrock serve Claude under this path, and take only their own tokens as bearers.
        let is_cloud = self.path().split('/').any(|part| part == "anthropic");
        match api {
            ModelApi::Openai | ModelApi::Responses => vec![bearer],
            _ if in_project || is_bedrock => vec![bearer],
            ModelApi::Gemini => vec![("x-goog-api-key", key.to_owned())],
            ModelApi::Anthropic if expires && is_cloud => vec![bearer],
            // A command may print a key from a vault, or a gateway's token.
            ModelApi::Anthropic if expires => vec![("x-api-key", key.to_owned()), bearer],
            ModelApi::Anthropic => vec![("x-api-key", key.to_owned())],
        }
    }

    /// What the URL holds that may be a secret.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let in_query = self.base.query_pairs().filter(|(name, _)| name != "api-version").map(|(_, value)| value.into());
        let [user, password] = [self.base.username(), self.base.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let in_basic_header = BASE64_STANDARD.encode(format!("{user}:{password}"));
        [in_basic_header, user, password].into_iter().chain(in_query)
    }
}

/// The model's name becomes one segment of the path, whatever characters it has.
fn set_method(url: &mut Url, base: &str, model: &str, method: &str) {
    url.set_path(&format!("{}/models", base.trim_end_matches("/models")));
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.push(&format!("{model}:{method}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bedrock_takes_claudes_key_as_a_bearer_token() {
        let address = Address::parse("https://bedrock-mantle.us-east-1.api.aws/anthropic").unwrap();
        assert_eq!(address.url(ModelApi::Anthropic, "m").path(), "/anthropic/v1/messages");
        assert_eq!(address.key_headers(ModelApi::Anthropic, "k", false), [("authorization", "Bearer k".to_owned())]);
    }
}
