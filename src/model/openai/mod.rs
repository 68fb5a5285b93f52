//! The Chat Completions API, as OpenAI and the many servers like it speak it.

mod assemble;
mod chunk;
mod request;
mod usage;

use async_trait::async_trait;

#[cfg(test)]
pub use self::assemble::ChatAssembler;
use self::request::Body;
pub use self::request::{Wire, response_format};
use super::error::ModelError;
use super::http::Http;
use super::provider::ModelProvider;
use super::reply::Reply;
use super::request::ModelRequest;
use crate::fabric::MaxTokensField;

pub struct OpenAi {
    http: Http,
    cap_field: MaxTokensField,
}

impl OpenAi {
    pub fn new(base_url: &str, key: Option<String>, cap_field: MaxTokensField) -> Result<Self, String> {
        let path = |base: &str| format!("{}/chat/completions", base.trim_end_matches("/chat/completions"));
        let headers =
            |key: Option<&str>| key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect();
        Ok(Self { http: Http::new(base_url, path, key, headers)?, cap_field })
    }
}

#[async_trait]
impl ModelProvider for OpenAi {
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        self.http
            .ask(request, &Body(request, self.cap_field), assemble::ChatAssembler::new(&self.http.secrets), reply)
            .await
    }

    fn name(&self) -> &str {
        "openai"
    }

    fn address(&self) -> Option<(&str, u16)> {
        self.http.address()
    }
}
