//! Reads the messages and the status of a gRPC response.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::HeaderMap;
use tokio::time::{Instant, timeout_at};
use tonic::Status;
use tonic::body::Body;

use crate::api::{ApiError, Code, refused};
use crate::grpc::{PREFIX_BYTES, length_in};

pub struct Replies {
    body: Body,
    deadline: Option<Instant>,
    /// The start of a message whose rest is still to come.
    begun: Vec<u8>,
}

pub async fn within<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Result<T, ApiError> {
    let Some(deadline) = deadline else { return Ok(work.await) };
    let late = |_| refused(Code::DeadlineExceeded, "DEADLINE_EXCEEDED", None, "the call's own timeout has passed");
    timeout_at(deadline, work).await.map_err(late)
}

fn check_status(headers: &HeaderMap) -> Result<(), ApiError> {
    match Status::from_header_map(headers) {
        Some(status) if status.code() != tonic::Code::Ok => Err(status.into()),
        _ => Ok(()),
    }
}

/// Where the first message ends, if all of it is there.
fn end_of_message(bytes: &[u8]) -> Option<usize> {
    length_in(bytes).map(|length| PREFIX_BYTES + length).filter(|end| *end <= bytes.len())
}

impl Replies {
    /// Fails if the call was refused.
    pub fn new(headers: &HeaderMap, body: Body, deadline: Option<Instant>) -> Result<Self, ApiError> {
        check_status(headers).map(|()| Self { body, deadline, begun: Vec::new() })
    }

    /// The messages that have come together, so that they can be sent on in one write. Empty at the end.
    pub async fn next_batch(&mut self) -> Result<Vec<Bytes>, ApiError> {
        let mut messages = Vec::new();
        while messages.is_empty() {
            let Some(frame) = within(self.deadline, self.body.frame()).await?.transpose()? else { break };
            let mut rest = match frame.into_data() {
                Ok(data) if self.begun.is_empty() => data,
                Ok(data) => {
                    self.begun.extend_from_slice(&data);
                    if end_of_message(&self.begun).is_none() {
                        continue;
                    }
                    std::mem::take(&mut self.begun).into()
                }
                Err(trailers) => return trailers.trailers_ref().map_or(Ok(()), check_status).map(|()| messages),
            };
            while let Some(end) = end_of_message(&rest) {
                messages.push(rest.split_to(end).slice(PREFIX_BYTES..));
            }
            self.begun = rest.to_vec();
        }
        Ok(messages)
    }
}
