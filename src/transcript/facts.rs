//! What a request's span says that the log does not hold.

use serde_json::Value as Json;

use crate::model::{Message, ModelRequest, Route};
use crate::telemetry::{RequestFacts, content};

pub fn request_facts(route: &Route, request: &ModelRequest, captures_content: bool) -> RequestFacts {
    let provider = &route.endpoint.provider;
    RequestFacts {
        provider: provider.name().to_owned(),
        address: provider.address().map(|(name, port)| (name.to_owned(), port)),
        temperature: route.endpoint.temperature_of(request),
        max_tokens: request.max_output_tokens,
        messages: captures_content.then(|| content::messages(&request.messages, shown)),
    }
}

fn shown(message: &Message) -> Json {
    let first = match &message.tool_call_id {
        Some(id) => Some(content::result_part(id, &message.text)),
        None => content::text_part(&message.text),
    };
    let calls = message.tool_calls.iter().map(|call| content::call_part(&call.id, &call.name, &call.arguments));
    let references = message.attachments.iter().map(|attachment| &attachment.reference);
    let files = references.map(|file| content::file_part(&file.media_type, &file.key));
    content::message(message.role.as_str(), first.into_iter().chain(calls).chain(files))
}
