//! Anthropic's Messages API, with prompt caching and thinking.

mod assemble;
mod request;

use async_trait::async_trait;

#[cfg(test)]
pub use self::assemble::MessagesAssembler;
pub use self::request::BLOCKS;
use super::error::ModelError;
use super::http::Http;
use super::provider::ModelProvider;
use super::reply::Reply;
use super::request::ModelRequest;

pub struct Anthropic(Http);

impl Anthropic {
    pub fn new(base_url: &str, key: Option<String>) -> Result<Self, String> {
        let path = |base: &str| format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1"));
        let headers = |key: Option<&str>| {
            let key = key.map(|key| ("x-api-key", key.to_owned()));
            key.into_iter().chain([("anthropic-version", "2023-06-01".to_owned())]).collect()
        };
        Http::new(base_url, path, key, headers).map(Self)
    }
}

#[async_trait]
impl ModelProvider for Anthropic {
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        self.0.ask(request, &request::Body(request), assemble::MessagesAssembler::new(&self.0.secrets), reply).await
    }

    fn name(&self) -> &str {
        "anthropic"
    }

    fn address(&self) -> Option<(&str, u16)> {
        self.0.address()
    }
}
