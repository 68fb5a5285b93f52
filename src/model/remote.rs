//! A model behind HTTP. It picks the wire format, and asks again at once when a refusal shows what to leave out.

use std::collections::HashMap;
use std::sync::Mutex;

use async_trait::async_trait;
use futures::FutureExt;

use super::anthropic::{self, MessagesAssembler};
use super::error::{CONTEXT_OVERFLOW, MEDIA_REFUSED, ModelError, Retry};
use super::gemini::{self, GeminiAssembler};
use super::http::{Accepted, Http};
use super::long_texts::LongTexts;
use super::openai::{self, ChatAssembler};
use super::provider::ModelProvider;
use super::quirks::Quirks;
use super::reply::{MAX_BYTES_PER_TOKEN, Reply};
use super::request::ModelRequest;
use super::responses::{self, ResponsesAssembler};
use super::sources::EndpointSettings;
use super::stream::read_response;
use super::wire_request::WireRequest;
use crate::fabric::{MaxTokensField, ModelApi, Vendor};
use crate::util::blocking::lock;

/// Workers may name any model, so what is remembered has a bound.
const MAX_MODELS_REMEMBERED: usize = 1024;
/// A lower count is a placeholder, and not the size of a window that a prompt was cut to.
const LEAST_CUT_PROMPT: u64 = 500;

pub struct RemoteModel {
    pub http: Http,
    /// `None` if the config names none.
    api: Option<ModelApi>,
    cap_field: MaxTokensField,
    /// By model name.
    quirks: Mutex<HashMap<String, Quirks>>,
}

impl RemoteModel {
    pub fn new(settings: &EndpointSettings) -> Result<Self, String> {
        let EndpointSettings { url, api, cap_field, credentials } = settings.clone();
        let http = Http::new(&url, api.unwrap_or(ModelApi::Openai), credentials)?;
        Ok(Self { http, api, cap_field, quirks: Mutex::default() })
    }

    pub fn quirks_of(&self, model: &str) -> Quirks {
        lock(&self.quirks).get(model).copied().unwrap_or_default()
    }

    fn learn(&self, model: &str, change: impl FnOnce(&mut Quirks)) {
        let mut all = lock(&self.quirks);
        if all.len() >= MAX_MODELS_REMEMBERED && !all.contains_key(model) {
            all.clear();
        }
        let quirks = all.entry(model.to_owned()).or_default();
        change(quirks);
        tracing::debug!(model, ?quirks, "learned what a model refuses");
    }

    pub fn api_for(&self, quirks: Quirks) -> ModelApi {
        self.api.unwrap_or(if quirks.needs_responses { ModelApi::Responses } else { ModelApi::Openai })
    }

    /// Signatures are checked by the model that made them, and Vertex's do not mix with the public API's.
    fn origin(&self, api: ModelApi, model: &str) -> String {
        format!("{}{} {model}", api.word(), if self.http.address.is_vertex() { "@vertex" } else { "" })
    }

    async fn ask(&self, wire: WireRequest<'_>, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        // Boxed so that a call in mid-stream does not keep the memory that sending needed.
        let Accepted { response, identity } = self.post(wire).boxed().await?;
        reply.keep_alive();
        let secrets = &identity.secrets;
        match wire.api {
            ModelApi::Openai => read_response(response, ChatAssembler::new(secrets), reply).await,
            ModelApi::Responses => read_response(response, ResponsesAssembler::new(secrets), reply).await,
            ModelApi::Anthropic => read_response(response, MessagesAssembler::new(secrets), reply).await,
            ModelApi::Gemini => read_response(response, GeminiAssembler::new(secrets), reply).await,
        }
    }

    async fn post(&self, wire: WireRequest<'_>) -> Result<Accepted, ModelError> {
        let body = match wire.api {
            ModelApi::Openai => serde_json::to_string(&openai::Body(wire, self.cap_field)),
            ModelApi::Responses => serde_json::to_string(&responses::body(wire)),
            ModelApi::Anthropic => serde_json::to_string(&anthropic::body(wire)),
            ModelApi::Gemini => serde_json::to_string(&gemini::body(wire)),
        };
        let body = body.map_err(|error| ModelError::permanent("bad_request", error))?;
        let url = self.http.address.url(wire.api, &wire.request.model);
        self.http.post(url, &wire.long_texts.fill_in(body), &wire.request.trace_headers).await
    }

    /// Gives a refusal that no other request would get around its code, and remembers what it shows.
    fn settle_refusal(&self, wire: WireRequest<'_>, error: ModelError) -> ModelError {
        let Some(refusal) = &error.refusal else { return error };
        let request = wire.request;
        // Files take few tokens for their bytes, so they are the likely cause of a 413.
        if request.has_media() && refusal.status == 413 {
            return media_refused(request, &error);
        } else if error.failure.code() == CONTEXT_OVERFLOW {
            if let Some(window) = refusal.stated_window() {
                self.learn(&request.model, |quirks| quirks.context_window = Some(window));
                // The prompt may fit beside a lower cap on output, and nobody asked for this one.
                let quirks = Quirks { context_window: Some(window), ..wire.quirks };
                if refusal.mentions(&["max_tokens"]) && default_cap(WireRequest { quirks, ..wire }) < default_cap(wire)
                {
                    return error.with_retry(Retry::Now);
                }
            }
        } else if wire.api == ModelApi::Openai && refusal.blames_role_order() {
            self.learn(&request.model, |quirks| quirks.alternates_roles = true);
            return ModelError { retry: if request.alternates_roles { Retry::No } else { Retry::AsNewCall }, ..error };
        } else if request.has_media() && refusal.blames_media() {
            return media_refused(request, &error);
        } else if refusal.status == 404 && Vendor::named_in(&request.model).is_some() {
            let origin = self.http.address.base().origin().ascii_serialization();
            let why = format!("an endpoint is set, so `{}` picked no vendor and went to {origin}", request.model);
            let message = format!("{}; {why}", error.failure.message());
            return ModelError { failure: ModelError::permanent(error.failure.code(), message).failure, ..error };
        }
        error
    }

    fn settle_answer(&self, wire: WireRequest<'_>, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let model = &wire.request.model;
        if wire.quirks.needs_responses {
            reply.notes.push(format!("`{model}` asked for the Responses API, so that was used; set `api: responses`"));
        }
        if let Some((counted @ LEAST_CUT_PROMPT.., _)) = reply.usage.filter(|_| wire.api == ModelApi::Openai)
            && counted * MAX_BYTES_PER_TOKEN < wire.request.text_size() as u64
        {
            reply.notes.push(format!(
                "the server of `{model}` counted far fewer tokens than it was sent, so it may have cut the prompt; \
                 give it a larger window, or set the alias's `context_window`"
            ));
        }
        let raised = Quirks { cap_raises: wire.quirks.cap_raises.saturating_add(1), ..wire.quirks };
        if reply.hit_output_cap && default_cap(WireRequest { quirks: raised, ..wire }) > default_cap(wire) {
            self.learn(model, |quirks| quirks.cap_raises = raised.cap_raises.max(quirks.cap_raises));
            return reply.check_whole().map_err(|cut| ModelError { retry: Retry::Now, ..cut });
        }
        reply.check_finish_reason()
    }
}

fn media_refused(request: &ModelRequest, error: &ModelError) -> ModelError {
    let message = format!("`{}` did not take an image or a PDF: {}", request.model, error.failure.message());
    ModelError::permanent(MEDIA_REFUSED, message)
}

/// The cap on output that is sent although nobody asked for one. Only the Messages API needs that.
fn default_cap(wire: WireRequest<'_>) -> Option<u64> {
    (wire.api == ModelApi::Anthropic && wire.request.max_output_tokens.is_none()).then(|| anthropic::default_cap(wire))
}

#[async_trait]
impl ModelProvider for RemoteModel {
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let known = self.quirks_of(&request.model);
        let mut quirks = known;
        let mut sends_state = true;
        loop {
            let api = self.api_for(quirks);
            let origin = self.origin(api, &request.model);
            let is_vertex = self.http.address.is_vertex();
            let wire = WireRequest {
                request,
                api,
                quirks,
                is_vertex,
                allowance: reply.limits.output_tokens,
                origin: sends_state.then_some(&origin),
                long_texts: LongTexts::of(request),
            };
            let error = match self.ask(wire, reply).await {
                Err(error) => error,
                Ok(()) => {
                    // Only now, since a word in a refusal may have misled.
                    if quirks != known {
                        self.learn(&request.model, |known| *known = quirks);
                    }
                    reply.earlier_state_refused = !sends_state;
                    reply.mark_state_as_from(&origin);
                    return self.settle_answer(wire, reply);
                }
            };
            let is_explained = matches!(error.failure.code(), "http_error" | "stream_error") && reply.bytes == 0;
            let Some(refusal) = error.refusal.as_ref().filter(|_| is_explained) else {
                return Err(self.settle_refusal(wire, error));
            };
            let has_state = || request.messages.iter().any(|message| message.has_state_for(&origin));
            match quirks.explaining(refusal, request, api, self.api.is_none(), default_cap(wire)) {
                Some(more) => quirks = more,
                None if sends_state && refusal.blames_state() && has_state() => sends_state = false,
                None => return Err(self.settle_refusal(wire, error)),
            }
            reply.clear_for_another_request();
        }
    }

    fn name(&self) -> &str {
        match self.api {
            Some(ModelApi::Anthropic) => "anthropic",
            Some(ModelApi::Gemini) if self.http.address.is_vertex() => "gcp.vertex_ai",
            Some(ModelApi::Gemini) => "gcp.gemini",
            _ => "openai",
        }
    }

    fn address(&self) -> Option<(&str, u16)> {
        let url = self.http.address.base();
        url.host_str().zip(url.port_or_known_default())
    }

    fn takes_media(&self) -> bool {
        true
    }
}
