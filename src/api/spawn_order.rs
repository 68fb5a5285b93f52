//! Validates a Spawn, reads its inputs, and turns it into the scheduler's order. A Spawn that is refused here has
//! started nothing.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::call::CallHeaders;
use super::caller::Caller;
use super::error::{ApiError, invalid, too_large};
use super::request_room::make_room;
use super::validate::{self, ID_BYTES, at_most, json_object, list, request_key, required};
use crate::context::HISTORY_KEY;
use crate::data::{Data, Table, check_json};
use crate::fabric::{LABEL_BYTES, OutputSchema};
use crate::proto::value::Kind;
use crate::proto::{Assignment, Budget, Check, HistoryMessage, Priority, Risk, Role, SpawnRequest, Value, WhenBusy};
use crate::runtime::{Held, MAX_VALUES_IN_EVENT};
use crate::scheduler::{self, RootOptions, Scheduler, SpawnOrder};

const MAX_INPUT_NOTES: usize = 64;
const MAX_HISTORY: usize = 10_000;
const MAX_VARIABLES: usize = 128;
/// With the goal and the inputs, these keep a `spawned` event within one message.
const VARIABLES_BYTES: usize = 256 << 10;
const SCHEMA_BYTES: usize = 256 << 10;

/// `held` is the request's share of `limits.buffer_bytes`. It grows as references in the inputs are loaded.
pub async fn spawn_order(
    scheduler: &Scheduler,
    principal: &str,
    headers: &CallHeaders,
    by: &Caller,
    mut request: SpawnRequest,
    held: &mut Held,
) -> Result<SpawnOrder, ApiError> {
    let caller = validate::caller(headers, by, &mut request.deltas, &mut request.cancel_on_disconnect);
    let goal = request.assignment.as_ref().map_or("", |given| &given.goal);
    required("assignment.goal", goal, scheduler.limits().message_bytes)?;
    at_most("profile", &request.profile, ID_BYTES)?;
    at_most("session_id", &request.session_id, ID_BYTES)?;
    validate::labels(&request.labels)?;
    let budget = budget(request.budget.unwrap_or_default())?;
    let parent = match request.parent_thread_id.as_str() {
        "" => None,
        _ if request.profile.is_empty() => return Err(invalid("profile", "it is required with parent_thread_id")),
        _ if request.auto_accept => return Err(invalid("auto_accept", "a child's change is its parent's to accept")),
        _ if !request.history.is_empty() => return Err(invalid("history", "only a root takes one")),
        _ if !request.session_id.is_empty() => return Err(invalid("session_id", "a child shares its root's")),
        parent => match request.root_option() {
            Some(field) => return Err(invalid(field, "only a root takes it")),
            None => Some(validate::thread_id("parent_thread_id", parent)?),
        },
    };
    let root = root_options(&request).await?;
    let (key, request) = request_key("spawn", request.request_id.clone(), request).await?;

    let (mut inputs, input_notes) = inputs(scheduler, principal, request.inputs, held).await?;
    if !request.history.is_empty() {
        inputs.insert(HISTORY_KEY.to_owned(), history(request.history, scheduler.limits().value_bytes.0)?);
    }
    Ok(SpawnOrder {
        caller: scheduler::CallOptions { request: key, ..caller },
        parent,
        profile: Some(request.profile).filter(|profile| !profile.is_empty()),
        assignment: assignment(request.assignment.unwrap_or_default())?,
        policy: request.policy.map(validate::policy).transpose()?,
        auto_accept: request.auto_accept,
        inputs,
        input_notes,
        session: request.session_id,
        labels: request.labels,
        budget,
        root,
        scopes: by.scopes(),
        derived: None,
    })
}

async fn root_options(request: &SpawnRequest) -> Result<RootOptions, ApiError> {
    let when_busy = WhenBusy::try_from(request.when_busy).map_err(|unknown| invalid("when_busy", unknown))?;
    match request.conversation_id.as_str() {
        "" if !request.after_run_id.is_empty() => return Err(invalid("after_run_id", "it needs a conversation_id")),
        "" if when_busy != WhenBusy::Unspecified => return Err(invalid("when_busy", "it needs a conversation_id")),
        "" if request.from_start => return Err(invalid("from_start", "it needs a conversation_id")),
        "" if request.discard_change => return Err(invalid("discard_change", "it needs a conversation_id")),
        "" => {}
        id => required("conversation_id", id, ID_BYTES)?,
    }
    if request.from_start && !request.after_run_id.is_empty() {
        return Err(invalid("from_start", "it cannot go with an after_run_id"));
    }
    at_most("after_run_id", &request.after_run_id, ID_BYTES)?;
    at_most("model", &request.model, LABEL_BYTES)?;
    let variables = &request.variables;
    let bytes = variables.iter().map(|(name, value)| name.len() + value.len()).sum();
    if variables.len() > MAX_VARIABLES {
        return Err(too_large("variables", variables.len(), MAX_VARIABLES, "entries"));
    } else if bytes > VARIABLES_BYTES {
        return Err(too_large("variables", bytes, VARIABLES_BYTES, "bytes"));
    }
    Ok(RootOptions {
        conversation_id: request.conversation_id.clone(),
        after_run_id: request.after_run_id.clone(),
        from_start: request.from_start,
        discard_change: request.discard_change,
        when_busy,
        interactive: request.interactive,
        variables: variables.clone(),
        output_schema: output_schema(&request.output_schema).await?,
        model: request.model.clone(),
        priority: Priority::try_from(request.priority).map_err(|unknown| invalid("priority", unknown))?,
    })
}

async fn output_schema(given: &str) -> Result<String, ApiError> {
    if given.is_empty() {
        return Ok(String::new());
    }
    let json = json_object("output_schema", given, SCHEMA_BYTES)?;
    // Even a short schema can have patterns that take long to compile.
    match crate::util::blocking::always(move || OutputSchema::of_caller(json)).await {
        Ok(schema) => Ok(schema.json.to_string()),
        Err(wrong) if wrong.loc.is_empty() => Err(invalid("output_schema", wrong.msg)),
        Err(wrong) => Err(invalid("output_schema", format!("at `{}`: {}", wrong.loc, wrong.msg))),
    }
}

fn assignment(assignment: Assignment) -> Result<Assignment, ApiError> {
    list("assignment.criteria", assignment.criteria.iter(), 32, 4096)?;
    list("assignment.checks", assignment.checks.iter().map(|check| &check.command), 16, 4096)?;
    list("assignment.workspace_roots", assignment.roots().iter(), 64, ID_BYTES)?;
    Risk::try_from(assignment.risk).map_err(|unknown| invalid("assignment.risk", unknown))?;
    let has_bad_timeout = |check: &Check| check.timeout_s.is_some_and(|seconds| seconds.is_nan() || seconds <= 0.0);
    match assignment.checks.iter().position(has_bad_timeout) {
        Some(i) => Err(invalid(&format!("assignment.checks.{i}.timeout_s"), "it must be a number above 0")),
        None => Ok(assignment),
    }
}

fn budget(budget: Budget) -> Result<Budget, ApiError> {
    match budget {
        Budget { max_agent_runs: Some(0), .. } => {
            Err(invalid("budget.max_agent_runs", "it counts the thread itself, so it is at least 1"))
        }
        Budget { max_parallel: Some(0), .. } => Err(invalid("budget.max_parallel", "it must be at least 1")),
        Budget { timeout_s: Some(seconds), .. } if !(seconds.is_finite() && seconds > 0.0) => {
            Err(invalid("budget.timeout_s", "it must be a number above 0"))
        }
        valid => Ok(valid),
    }
}

/// Also returns the notes on how the tables among them were read.
async fn inputs(
    scheduler: &Scheduler,
    principal: &str,
    mut inputs: BTreeMap<String, Value>,
    held: &mut Held,
) -> Result<(BTreeMap<String, Value>, Vec<String>), ApiError> {
    if inputs.len() > MAX_VALUES_IN_EVENT {
        return Err(too_large("inputs", inputs.len(), MAX_VALUES_IN_EVENT, "entries"));
    }
    let limits = scheduler.limits();
    let mut total = 0;
    let sent: usize = inputs.values().map(Value::size).sum();
    let mut referred = 0;
    let mut notes = Vec::new();
    for (name, value) in &mut inputs {
        let field = format!("inputs.{name}");
        if !(1..=64).contains(&name.chars().count())
            || !name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
        {
            return Err(invalid(&field, "a name is 1 to 64 letters, digits, `_` and `-`"));
        }
        if name == HISTORY_KEY {
            return Err(invalid(&field, "that name is kept for the conversation so far; choose another"));
        }
        let is_reference = value.as_reference().is_some();
        if let Some(reference) = value.as_reference() {
            let run = validate::run_id(&format!("{field}.reference.run_id"), &reference.run_id)?;
            required(&format!("{field}.reference.key"), &reference.key, validate::KEY_BYTES)?;
            *value = scheduler.value(principal, &run, &reference.key).await?;
        }
        total += value.size();
        if value.size() > limits.value_bytes.0 {
            return Err(too_large(&field, value.size(), limits.value_bytes.0, "bytes"));
        }
        // A reference is small on the wire, so check the limit again with the loaded values.
        if total > limits.request_bytes.0 {
            return Err(too_large("inputs", total, limits.request_bytes.0, "bytes"));
        }
        if is_reference {
            referred += value.size();
            make_room(held, sent + referred)?;
        }
        let readable = match &mut value.kind {
            Some(Kind::Text(_)) => Ok(()),
            Some(Kind::Json(json)) => {
                let text = std::mem::take(json);
                let checked;
                (checked, *json) = crate::util::blocking::if_large(text.len(), move || (check_json(&text), text)).await;
                checked
            }
            Some(Kind::Media(media)) => {
                crate::data::Media::from_proto((**media).clone()).map(|checked| **media = checked.to_proto())
            }
            _ => {
                let _slot = scheduler.read_slot().await;
                Data::read(value.clone(), limits.value_bytes.0).await.and_then(|data| {
                    let of_table = data.as_table().map(Table::notes).unwrap_or_default();
                    notes.extend(of_table.iter().map(|note| format!("input `{name}`: {note}")));
                    data.as_table().map_or(Ok(()), Table::check_as_input)
                })
            }
        };
        readable.map_err(|unreadable| invalid(&field, unreadable.message()))?;
    }
    if notes.len() > MAX_INPUT_NOTES {
        let more = notes.split_off(MAX_INPUT_NOTES).len();
        notes.push(format!("and {more} more notes on how inputs were read"));
    }
    Ok((inputs, notes))
}

fn history(messages: Vec<HistoryMessage>, max_bytes: usize) -> Result<Value, ApiError> {
    let turn = |(i, message): (usize, HistoryMessage)| match message.role() {
        Role::User => Ok(json!({"role": "user", "text": message.text})),
        Role::Assistant => Ok(json!({"role": "assistant", "text": message.text})),
        Role::Unspecified => Err(invalid(&format!("history.{i}.role"), "it must be ROLE_USER or ROLE_ASSISTANT")),
    };
    if messages.len() > MAX_HISTORY {
        return Err(too_large("history", messages.len(), MAX_HISTORY, "messages"));
    }
    let text_bytes = messages.iter().map(|message| message.text.len()).sum();
    if text_bytes > max_bytes {
        return Err(too_large("history", text_bytes, max_bytes, "bytes"));
    }
    let history = Value::json(messages.into_iter().enumerate().map(turn).collect::<Result<Json, _>>()?);
    if history.size() > max_bytes { Err(too_large("history", history.size(), max_bytes, "bytes")) } else { Ok(history) }
}
