//! Filters a worker's incoming stream. tonic would end the whole stream at an oversized message, and with it all the
//! worker's other calls. So such a message is skipped here, and replaced by an error result for its call.

use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures::StreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::server::NamedService;
use tower::Service;

use super::request_body::{PREFIX_BYTES, length_in};
use super::status::refused;
use crate::api::Code;
use crate::failure::{Category, Failure};
use crate::proto::attach_request::Kind;
use crate::proto::{AttachRequest, CallResult};

/// How much of an oversized message is read. It is enough for the call's id and attempt, which encoders write first.
const HEAD_BYTES: usize = 8 << 10;

/// Wraps a service. The number is the size in bytes of the largest message that is let through.
#[derive(Clone)]
pub struct BoundedMessages<S>(pub S, pub usize);

impl<S: NamedService> NamedService for BoundedMessages<S> {
    const NAME: &'static str = S::NAME;
}

impl<S: Service<Request<Body>>> Service<Request<Body>> for BoundedMessages<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> S::Future {
        let mut filter = Filter { limit: self.1, head: BytesMut::new(), left: 0, is_passing_over: false };
        let filtered = move |data: Result<Bytes, Status>| filter.take(data?).map(Frame::data);
        self.0.call(request.map(|body| Body::new(StreamBody::new(body.into_data_stream().map(filtered)))))
    }
}

struct Filter {
    limit: usize,
    /// The start of the current message, buffered until it is either forwarded or replaced.
    head: BytesMut,
    /// How many bytes of the current message are still to come after `head`.
    left: usize,
    is_passing_over: bool,
}

impl Filter {
    fn take(&mut self, mut data: Bytes) -> Result<Bytes, Status> {
        let mut passed = BytesMut::new();
        while !data.is_empty() {
            if self.left > 0 {
                let part = data.split_to(self.left.min(data.len()));
                self.left -= part.len();
                if !self.is_passing_over {
                    passed.put(part);
                }
                continue;
            }
            self.head.put_u8(data.get_u8());
            let Some(length) = length_in(&self.head) else { continue };
            self.is_passing_over = length > self.limit;
            if !self.is_passing_over {
                passed.put(self.head.split());
                self.left = length;
            } else if self.head.len() == PREFIX_BYTES + length.min(HEAD_BYTES) {
                passed.put(&*stand_in(&self.head.split()[PREFIX_BYTES..], length, self.limit)?);
                self.left = length.saturating_sub(HEAD_BYTES);
            }
        }
        Ok(passed.freeze())
    }
}

/// Builds the gRPC frame that replaces an oversized message: a result that fails the message's call.
fn stand_in(head: &[u8], length: usize, limit: usize) -> Result<Vec<u8>, Status> {
    let message = format!("the worker sent a message of {length} bytes, and limits.request_bytes is {limit}");
    let unknown = || refused(Code::ResourceExhausted, "REQUEST_TOO_LARGE", Some("request"), &message);
    let (call_id, attempt) = call_in(head).ok_or_else(unknown)?;
    let error = Some(Failure::new(Category::Execution, "result_too_large", &message).into_proto());
    let result =
        AttachRequest { kind: Some(Kind::Result(CallResult { call_id, attempt, error, ..CallResult::default() })) };
    let mut framed = vec![0];
    framed.put_u32(result.encoded_len() as u32);
    framed.extend(result.encode_to_vec());
    Ok(framed)
}

/// Reads the call's id and attempt from the start of an `AttachRequest`. A result and a model call both open with them.
fn call_in(mut head: &[u8]) -> Option<(String, u32)> {
    // The whole request is one field of a `oneof`, whose length comes first.
    let (_, WireType::LengthDelimited) = decode_key(&mut head).ok()? else { return None };
    decode_varint(&mut head).ok()?;
    let id_bytes = number_after_key(&mut head, 1, WireType::LengthDelimited)?;
    let call_id = head.split_off(..usize::try_from(id_bytes).ok()?)?;
    let attempt = number_after_key(&mut head, 2, WireType::Varint)?;
    Some((String::from_utf8(call_id.to_vec()).ok()?, attempt.try_into().ok()?))
}

/// Takes the key of the field `tag` and the number after it, which is the field's value or its length.
fn number_after_key(bytes: &mut &[u8], tag: u32, kind: WireType) -> Option<u64> {
    if decode_key(bytes).ok()? != (tag, kind) {
        return None;
    }
    decode_varint(bytes).ok()
}
