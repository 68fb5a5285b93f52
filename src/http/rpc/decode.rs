//! A request's body as the one frame that the gRPC service takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{BufMut, Bytes};
use hyper::header::HeaderMap;
use prost::Message;
use prost_reflect::{DeserializeOptions, DynamicMessage, Kind, MessageDescriptor, Value};
use serde_json::Value as Json;
use serde_path_to_error::{Path, Segment};

use super::protocol::{Framing, Protocol};
use crate::api::{ApiError, invalid};
use crate::grpc::{PREFIX_BYTES, length_in};
use crate::http::request::parse_json;
use crate::util::text::first_chars;

const LAST_EVENT_ID: &str = "last-event-id";

/// Where a stream of server-sent events broke off.
#[derive(Clone, Copy)]
pub struct Resumption {
    pub after_seq: u64,
}

impl Resumption {
    pub fn of(headers: &HeaderMap, protocol: Protocol) -> Result<Option<Self>, ApiError> {
        let given = headers.get(LAST_EVENT_ID).filter(|id| protocol.framing == Framing::Events && !id.is_empty());
        let Some(id) = given else { return Ok(None) };
        let after_seq = id.to_str().ok().and_then(|id| id.parse().ok());
        Ok(Some(Self { after_seq: after_seq.ok_or_else(|| invalid(LAST_EVENT_ID, "it must be an event's `seq`"))? }))
    }

    /// A call that has a `request_id` streams the same events again, and the encoder skips those that were seen.
    fn apply(self, request: &mut DynamicMessage) -> Result<(), ApiError> {
        let has_cursor = request.try_set_field_by_name("after_seq", Value::U64(self.after_seq)).is_ok();
        if has_cursor || request.has_field_by_name("request_id") {
            return Ok(());
        }
        Err(invalid(LAST_EVENT_ID, "it resumes Watch, or the repeat of a call that has a `requestId`"))
    }
}

pub fn grpc_frame(
    body: Bytes,
    protocol: Protocol,
    input: MessageDescriptor,
    resumption: Option<Resumption>,
) -> Result<Bytes, ApiError> {
    let message = match protocol.framing {
        Framing::Unary | Framing::Events => body,
        Framing::Connect | Framing::GrpcWeb => only_message_in(body)?,
        Framing::GrpcWebText => only_message_in(from_base64(&body)?)?,
    };
    if !protocol.is_json {
        return Ok(framed(message.len(), |frame| frame.extend_from_slice(&message)));
    }
    let mut request = from_json(&message, input)?;
    if let Some(resumption) = resumption {
        resumption.apply(&mut request)?;
    }
    Ok(framed(request.encoded_len(), |frame| request.encode_raw(frame)))
}

fn framed(length: usize, write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut frame = Vec::with_capacity(PREFIX_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(length.try_into().unwrap_or(u32::MAX));
    write(&mut frame);
    frame.into()
}

fn only_message_in(body: Bytes) -> Result<Bytes, ApiError> {
    match length_in(&body) {
        Some(length) if body.len() == PREFIX_BYTES + length && body[0] == 0 => Ok(body.slice(PREFIX_BYTES..)),
        _ => Err(invalid("request", "the body must be one message, behind a zero byte and four bytes of its length")),
    }
}

/// A sender may encode the body in several pieces, each with its own padding.
fn from_base64(text: &[u8]) -> Result<Bytes, ApiError> {
    let mut bytes = Vec::with_capacity(text.len() / 4 * 3);
    for piece in text.chunk_by(|one, next| *one != b'=' || *next == b'=') {
        STANDARD.decode_vec(piece, &mut bytes).map_err(|why| invalid("request", format!("it is not base64: {why}")))?;
    }
    Ok(bytes.into())
}

/// An unknown field is refused, since a misspelt limit or policy must not pass for none.
fn from_json(text: &[u8], input: MessageDescriptor) -> Result<DynamicMessage, ApiError> {
    if text.is_empty() {
        return Ok(DynamicMessage::new(input));
    }
    let mut json = parse_json(text)?;
    shorten_numbers(&mut json);
    let mut place = serde_path_to_error::Track::new();
    let reader = serde_path_to_error::Deserializer::new(json, &mut place);
    DynamicMessage::deserialize_with_options(input.clone(), reader, &DeserializeOptions::new()).map_err(|why| {
        let path = place.path();
        let field = if path.iter().next().is_none() { "request".to_owned() } else { path.to_string() };
        invalid(
            &field,
            format!("{}{}", first_chars(&why.to_string(), 200), choices_at(input, &path).unwrap_or_default()),
        )
    })
}

/// The fields of the message, or the values of the enum, that the request should have at `path`.
fn choices_at(input: MessageDescriptor, path: &Path) -> Option<String> {
    let mut kind = Kind::Message(input);
    for segment in path {
        let (Segment::Map { key }, Kind::Message(message)) = (segment, &kind) else { continue };
        kind = match message.is_map_entry() {
            true => message.map_entry_value_field().kind(),
            false => message.get_field_by_json_name(key).or_else(|| message.get_field_by_name(key))?.kind(),
        };
    }
    let (what, names): (&str, Vec<String>) = match kind {
        Kind::Message(message) if message.package_name() == "tenter.v1" && !message.is_map_entry() => {
            ("fields", message.fields().map(|field| field.json_name().to_owned()).collect())
        }
        Kind::Enum(values) => ("values", values.values().skip(1).map(|value| value.name().to_owned()).collect()),
        _ => return None,
    };
    (!names.is_empty()).then(|| format!("; its {what} are {}", names.join(", ")))
}

/// serde_json keeps a number as it was written, and hands on `1.50` or `1e3` as no number unless it is respelt.
fn shorten_numbers(json: &mut Json) {
    match json {
        Json::Number(number) if number.is_f64() => *json = number.as_f64().into(),
        Json::Array(items) => items.iter_mut().for_each(shorten_numbers),
        Json::Object(fields) => fields.values_mut().for_each(shorten_numbers),
        _ => {}
    }
}
