//! Checks of the fields that requests share. A request that is refused here has started nothing.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::call::CallHeaders;
use super::caller::Caller;
use super::error::{ApiError, invalid, too_large};
use crate::fabric::{LABEL_BYTES, LABEL_KEY_BYTES, MAX_LABELS};
use crate::proto::{Network, Outcome, Policy, Sandbox, SteerRequest};
use crate::run::{Refusal, RunId, ThreadId};
use crate::runtime::{Rejection, RequestKey};
use crate::scheduler::{self, Scheduler, SteerOrder};

/// The longest key of a value that a caller may ask for.
pub const KEY_BYTES: usize = 2048;
pub const ID_BYTES: usize = 128;
pub const REASON_BYTES: usize = 1024;
/// The W3C limit.
const TRACESTATE_BYTES: usize = 512;

pub fn at_most(field: &str, text: &str, max: usize) -> Result<(), ApiError> {
    if text.len() > max { Err(too_large(field, text.len(), max, "bytes")) } else { Ok(()) }
}

pub fn required(field: &str, text: &str, max: usize) -> Result<(), ApiError> {
    if text.trim().is_empty() { Err(invalid(field, "it is required")) } else { at_most(field, text, max) }
}

pub fn thread_id(field: &str, text: &str) -> Result<ThreadId, ApiError> {
    required(field, text, ID_BYTES)?;
    ThreadId::parse(text).ok_or_else(|| Rejection::from(Refusal::UnknownThread).into())
}

pub fn run_id(field: &str, text: &str) -> Result<RunId, ApiError> {
    required(field, text, ID_BYTES).map(|()| RunId::new(text))
}

pub fn labels(labels: &BTreeMap<String, String>) -> Result<(), ApiError> {
    if labels.len() > MAX_LABELS {
        return Err(too_large("labels", labels.len(), MAX_LABELS, "entries"));
    }
    labels.iter().try_for_each(|(key, value)| {
        required("labels.key", key, LABEL_KEY_BYTES)?;
        at_most(&format!("labels.{key}"), value, LABEL_BYTES)
    })
}

pub fn outcome_of_run(given: i32) -> Result<Option<Outcome>, ApiError> {
    match Outcome::try_from(given).map_err(|unknown| invalid("outcome", unknown))? {
        Outcome::Unspecified => Ok(None),
        Outcome::Skipped => Err(invalid("outcome", "only a delegation is ever skipped, and no run")),
        outcome => Ok(Some(outcome)),
    }
}

/// Only a whole hash is accepted, since a prefix would silently match no run.
pub fn config_hash(given: &str) -> Result<Option<String>, ApiError> {
    match hex::decode(given) {
        Ok(hash) if hash.is_empty() => Ok(None),
        Ok(hash) if hash.len() == Sha256::output_size() => Ok(Some(hex::encode(hash))),
        _ => Err(invalid("config_hash", "it must be the 64 hex digits of a run's config_hash")),
    }
}

/// Returns the time in nanoseconds since 1970.
pub fn time(field: &str, given: Option<prost_types::Timestamp>) -> Result<Option<i64>, ApiError> {
    match given {
        Some(time) if !(0..1_000_000_000).contains(&time.nanos) => {
            Err(invalid(field, "`nanos` is from 0 to 999,999,999"))
        }
        _ => Ok(given.map(crate::store::nanoseconds_of)),
    }
}

/// Pairs a `request_id` with a digest of `body`, which is the request without the fields that a retry may change.
/// `body` is handed back, so that a large one is never cloned.
pub async fn request_key<T: Message + 'static>(
    verb: &'static str,
    id: String,
    body: T,
) -> Result<(Option<RequestKey>, T), ApiError> {
    if id.is_empty() {
        return Ok((None, body));
    }
    at_most("request_id", &id, ID_BYTES)?;
    let size = body.encoded_len();
    let hash = move || {
        let digest = Sha256::new_with_prefix(verb).chain_update(body.encode_to_vec()).finalize().to_vec();
        (Some(RequestKey { id, digest }), body)
    };
    Ok(crate::util::blocking::if_large(size, hash).await)
}

pub async fn steer(scheduler: &Scheduler, by: &Caller, request: SteerRequest) -> Result<SteerOrder, ApiError> {
    required("message", &request.message, scheduler.limits().message_bytes)?;
    let thread = thread_id("thread_id", &request.thread_id)?;
    let (key, request) = request_key("steer", request.request_id.clone(), request).await?;
    Ok(SteerOrder {
        watcher: by.principal.clone(),
        request: key,
        thread,
        message: request.message,
        interrupt: request.interrupt,
    })
}

/// Takes the two flags out of their request, since a repeat of it may differ in them.
pub fn caller(
    headers: &CallHeaders,
    by: &Caller,
    deltas: &mut bool,
    cancel_on_disconnect: &mut bool,
) -> scheduler::CallOptions {
    let header =
        |value: &Option<String>| value.clone().filter(|value| value.len() <= TRACESTATE_BYTES).unwrap_or_default();
    scheduler::CallOptions {
        principal: by.principal.clone(),
        request: None,
        traceparent: header(&headers.traceparent),
        tracestate: header(&headers.tracestate),
        deltas: std::mem::take(deltas),
        cancel_on_disconnect: std::mem::take(cancel_on_disconnect),
    }
}

pub fn json_object(field: &str, text: &str, max_bytes: usize) -> Result<Json, ApiError> {
    at_most(field, text, max_bytes)?;
    let json = crate::data::parse_json(text).map_err(|unreadable| invalid(field, unreadable.message()))?;
    if json.is_object() { Ok(json) } else { Err(invalid(field, "it must be a JSON object")) }
}

pub fn list<'a>(
    field: &str,
    items: impl ExactSizeIterator<Item = &'a String>,
    max: usize,
    each_bytes: usize,
) -> Result<(), ApiError> {
    if items.len() > max {
        return Err(too_large(field, items.len(), max, "entries"));
    }
    items.enumerate().try_for_each(|(i, item)| required(&format!("{field}.{i}"), item, each_bytes))
}

/// A mode that this server does not know may be a narrower one, so it is refused and not ignored.
pub fn policy(policy: Policy) -> Result<Policy, ApiError> {
    Sandbox::try_from(policy.sandbox).map_err(|unknown| invalid("policy.sandbox", unknown))?;
    Network::try_from(policy.network).map_err(|unknown| invalid("policy.network", unknown))?;
    list("policy.ask", policy.ask.iter(), 256, 256)?;
    for (field, names) in [
        ("policy.tools", &policy.tools),
        ("policy.skills", &policy.skills),
        ("policy.mcp", &policy.mcp),
        ("policy.hosts", &policy.hosts),
    ] {
        if let Some(names) = names {
            list(field, names.names.iter(), 256, 256)?;
        }
    }
    let mut hosts = policy.hosts.iter().flat_map(|hosts| &hosts.names);
    match hosts.find_map(|pattern| crate::run::flaw_in_host_pattern(pattern)) {
        Some(flaw) => Err(invalid("policy.hosts", flaw)),
        None => Ok(policy),
    }
}
