//! Writes a call's messages and its status in the caller's protocol.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{BufMut, Bytes};
use futures::Stream;
use hyper::header::HeaderMap;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde_json::json;
use tonic::Status;

use super::decode::Resumption;
use super::protocol::{Framing, Protocol};
use super::replies::Replies;
use crate::api::{ApiError, Code, refused};
use crate::http::response::error_json;

// The first byte of a frame says what it holds.
const MESSAGE: u8 = 0;
const CONNECT_ENDING: u8 = 0x02;
const GRPC_WEB_TRAILERS: u8 = 0x80;
/// Begins server-sent events, since some proxies send a response's head on only with the first bytes of its body.
const OPENING_COMMENT: &[u8] = b":\n\n";

pub struct Encoder {
    pub protocol: Protocol,
    pub output: MessageDescriptor,
    pub resumption: Option<Resumption>,
}

fn internal(why: impl std::fmt::Display) -> ApiError {
    refused(Code::Internal, "INTERNAL", None, format!("the answer cannot be written: {why}"))
}

impl Encoder {
    pub async fn only_message(&self, mut replies: Replies) -> Result<Bytes, ApiError> {
        let message = replies.next_batch().await?.pop().ok_or_else(|| internal("it is missing"))?;
        if !self.protocol.is_json {
            return Ok(message);
        }
        let mut json = self.json(message)?;
        json.push(b'\n');
        Ok(json.into())
    }

    pub fn stream(self, mut replies: Replies) -> impl Stream<Item = Bytes> {
        async_stream::stream! {
            if self.protocol.framing == Framing::Events {
                yield Bytes::from_static(OPENING_COMMENT);
            }
            let error = loop {
                match replies.next_batch().await.and_then(|batch| self.chunk(batch)) {
                    Ok(Some(chunk)) if chunk.is_empty() => {}
                    Ok(Some(chunk)) => yield chunk,
                    Ok(None) => break None,
                    Err(error) => break Some(error),
                }
            };
            drop(replies);
            yield ending(self.protocol, error.as_ref());
        }
    }

    /// `None` if the batch is empty, as the last one is.
    fn chunk(&self, batch: Vec<Bytes>) -> Result<Option<Bytes>, ApiError> {
        if batch.is_empty() {
            return Ok(None);
        }
        let mut chunk = Vec::with_capacity(batch.iter().map(|message| message.len() + 256).sum());
        for message in batch {
            match self.protocol.framing {
                Framing::Events => self.write_event(&mut chunk, message)?,
                _ if self.protocol.is_json => write_frame(&mut chunk, MESSAGE, &self.json(message)?),
                _ => write_frame(&mut chunk, MESSAGE, &message),
            }
        }
        Ok(Some(as_sent(self.protocol, chunk)))
    }

    fn parsed(&self, message: Bytes) -> Result<DynamicMessage, ApiError> {
        DynamicMessage::decode(self.output.clone(), message).map_err(internal)
    }

    fn json(&self, message: Bytes) -> Result<Vec<u8>, ApiError> {
        serde_json::to_vec(&self.parsed(message)?).map_err(internal)
    }

    /// JSON has no line break of its own, so no text in a message can end its event.
    fn write_event(&self, chunk: &mut Vec<u8>, message: Bytes) -> Result<(), ApiError> {
        let message = self.parsed(message)?;
        if let Some(seq) = seq_of(&message) {
            if self.resumption.is_some_and(|resumption| seq <= resumption.after_seq) {
                return Ok(());
            }
            writeln!(chunk, "id: {seq}").map_err(internal)?;
        }
        chunk.extend_from_slice(b"data: ");
        serde_json::to_writer(&mut *chunk, &message).map_err(internal)?;
        chunk.extend_from_slice(b"\n\n");
        Ok(())
    }
}

/// Set if the message is an update with an event of a run's log.
fn seq_of(message: &DynamicMessage) -> Option<u64> {
    let (_, event) = message.fields().find(|(field, _)| field.name() == "event")?;
    event.as_message()?.get_field_by_name("seq")?.as_u64()
}

fn write_frame(chunk: &mut Vec<u8>, kind: u8, content: &[u8]) {
    chunk.put_u8(kind);
    chunk.put_u32(content.len() as u32);
    chunk.extend_from_slice(content);
}

fn as_sent(protocol: Protocol, chunk: Vec<u8>) -> Bytes {
    if protocol.framing == Framing::GrpcWebText { STANDARD.encode(chunk).into() } else { chunk.into() }
}

/// The last bytes of a stream, by which a caller tells its end from a broken connection.
pub fn ending(protocol: Protocol, error: Option<&ApiError>) -> Bytes {
    let as_json = || error.map_or_else(|| json!({}), |error| json!({"error": error_json(error)})).to_string();
    let mut chunk = Vec::new();
    match protocol.framing {
        Framing::Events => return format!("event: end\ndata: {}\n\n", as_json()).into(),
        Framing::Unary | Framing::Connect => write_frame(&mut chunk, CONNECT_ENDING, as_json().as_bytes()),
        Framing::GrpcWeb | Framing::GrpcWebText => write_frame(&mut chunk, GRPC_WEB_TRAILERS, &trailers(error)),
    }
    as_sent(protocol, chunk)
}

fn trailers(error: Option<&ApiError>) -> Vec<u8> {
    let mut headers = HeaderMap::new();
    let _ = error.map_or_else(|| Status::ok(""), |error| error.clone().into()).add_header(&mut headers);
    headers
        .iter()
        .flat_map(|(name, value)| [name.as_str().as_bytes(), b":", value.as_bytes(), b"\r\n"].concat())
        .collect()
}
