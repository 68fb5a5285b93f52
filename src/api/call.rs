//! What a transport hands over with a call, and what it gets back.

use std::sync::{Arc, OnceLock};

use futures::stream::BoxStream;

use super::caller::{CALL, CONVERSE, READ};
use super::error::ApiError;
use crate::fabric::Right;
use crate::oidc::Verified;
use crate::proto::{CancelRequest, Event, ForkRequest, RerunRequest, SpawnRequest, SteerRequest, WatchRequest};

pub type Stream<T> = BoxStream<'static, Result<T, ApiError>>;

/// The request headers that the API reads.
#[derive(Clone, Default)]
pub struct CallHeaders {
    pub authorization: Authorization,
    /// `traceparent` and `tracestate` are the W3C trace context.
    pub traceparent: Option<String>,
    pub tracestate: Option<String>,
    /// Another replica has passed the call on, so it is not passed on again.
    pub is_relayed: bool,
}

/// One call's `authorization` header.
#[derive(Clone, Default)]
pub struct Authorization {
    pub header: Option<String>,
    /// A call asks several times who its caller is. Its JWT's signature is checked only the first time, since that is
    /// slow, and since the issuer may withdraw the key while the call lasts.
    pub(super) jwt: OnceLock<Arc<Verified>>,
}

impl Authorization {
    pub fn new(header: Option<String>) -> Self {
        Self { header, jwt: OnceLock::new() }
    }

    pub(super) fn bearer_token(&self) -> Option<&str> {
        let (scheme, token) = self.header.as_ref()?.trim().split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }
}

/// A call that is answered with a stream of a thread's updates.
#[derive(Clone)]
pub enum Verb {
    Spawn(Box<SpawnRequest>),
    Fork(ForkRequest),
    Rerun(RerunRequest),
    Steer(SteerRequest),
    Cancel(CancelRequest),
    Watch(WatchRequest),
}

impl Verb {
    /// The caller needs one of these.
    pub(super) fn rights(&self) -> &'static [Right] {
        match self {
            Self::Spawn(_) | Self::Steer(_) | Self::Cancel(_) => CONVERSE,
            Self::Fork(_) | Self::Rerun(_) => CALL,
            Self::Watch(_) => READ,
        }
    }

    pub(super) fn thread_id(&self) -> &str {
        match self {
            Self::Spawn(spawn) => &spawn.parent_thread_id,
            Self::Fork(_) | Self::Rerun(_) => "",
            Self::Steer(SteerRequest { thread_id, .. })
            | Self::Cancel(CancelRequest { thread_id, .. })
            | Self::Watch(WatchRequest { thread_id, .. }) => thread_id,
        }
    }

    /// Takes the flag `cancel_on_disconnect` out of the request, and returns whether it was set.
    pub(super) fn take_cancel_on_disconnect(&mut self) -> bool {
        match self {
            Self::Spawn(spawn) => std::mem::take(&mut spawn.cancel_on_disconnect),
            Self::Fork(ForkRequest { cancel_on_disconnect, .. })
            | Self::Rerun(RerunRequest { cancel_on_disconnect, .. }) => std::mem::take(cancel_on_disconnect),
            _ => false,
        }
    }

    /// Gives a Steer or a child's Spawn a `request_id` if it has none, so that the relay can safely send it again. A
    /// root's Spawn is never relayed, and needs no id.
    pub(super) fn make_repeatable(&mut self) {
        let request_id = match self {
            Self::Spawn(spawn) if !spawn.parent_thread_id.is_empty() => &mut spawn.request_id,
            Self::Steer(steer) => &mut steer.request_id,
            _ => return,
        };
        if request_id.is_empty() {
            *request_id = uuid::Uuid::now_v7().to_string();
        }
    }

    /// Turns this into the call that resumes the stream after `event`: one that starts a thread becomes a Watch, and a
    /// Watch moves its cursor. Steer and Cancel are just repeated.
    pub(super) fn move_past(&mut self, event: &Event) {
        let deltas = match self {
            Self::Watch(watch) => {
                watch.after_seq = event.seq;
                return;
            }
            Self::Steer(_) | Self::Cancel(_) => return,
            Self::Spawn(spawn) => spawn.deltas,
            Self::Fork(ForkRequest { deltas, .. }) | Self::Rerun(RerunRequest { deltas, .. }) => *deltas,
        };
        let thread_id = event.thread_id.clone();
        *self = Self::Watch(WatchRequest { thread_id, after_seq: event.seq, deltas, no_follow: false });
    }
}
