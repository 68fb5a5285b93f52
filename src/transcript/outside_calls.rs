//! The calls with outside effects that a run's delegated agents made. A run that is cut off before they report leaves
//! nothing of these in its transcript, and the next run's model could have them made again.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value as Json, json};

use crate::proto::{Detail, Kind, Record, Value};
use crate::util::text::cut;

const MAX_LISTED: usize = 20;
const ARGUMENTS_CHARS: usize = 300;
const RESULT_CHARS: usize = 1000;

#[derive(Default)]
pub struct OutsideCalls {
    /// The calls that have no result yet, by `seq`.
    open: HashMap<u64, OpenCall>,
    newest: VecDeque<Json>,
    count: usize,
}

#[derive(Default)]
struct OpenCall {
    tool: String,
    /// The start of the model's arguments, or of those that an approver gave instead.
    arguments: String,
    approval_id: String,
    /// It was sent, and may have an outside effect.
    is_outside: bool,
}

impl OutsideCalls {
    pub fn add(&mut self, record: &Record) {
        let Some(event) = &record.event else { return };
        match (&event.kind, &record.detail) {
            (Some(Kind::ToolCall(call)), _) => {
                let arguments = start_of(&call.arguments, ARGUMENTS_CHARS);
                self.open.insert(event.seq, OpenCall { tool: call.name.clone(), arguments, ..OpenCall::default() });
            }
            (Some(Kind::ApprovalRequested(asked)), _) => {
                self.open.entry(asked.call).and_modify(|call| call.approval_id.clone_from(&asked.approval_id));
            }
            (Some(Kind::ApprovalSettled(settled)), _) if !settled.arguments.is_empty() => {
                if let Some(call) = self.open.values_mut().find(|call| call.approval_id == settled.approval_id) {
                    call.arguments = cut(&settled.arguments, ARGUMENTS_CHARS);
                }
            }
            (Some(Kind::ToolDispatched(sent)), Some(Detail::Need(need))) => {
                self.open.entry(sent.call).and_modify(|call| call.is_outside |= need.outside_effect);
            }
            (Some(Kind::ToolResult(result)), _) => {
                let Some(call) = self.open.remove(&result.call).filter(|call| call.is_outside) else { return };
                self.count += 1;
                if self.newest.len() == MAX_LISTED {
                    self.newest.pop_front();
                }
                self.newest.push_back(json!({
                    "agent": event.path,
                    "tool": call.tool,
                    "arguments": call.arguments,
                    "status": result.status().word(),
                    "result": start_of(&result.output, RESULT_CHARS),
                }));
            }
            _ => {}
        }
    }

    /// For the model. `None` if there were none.
    pub fn notice(&self) -> Option<String> {
        let which = match self.count {
            0 => return None,
            count if count > MAX_LISTED => format!("The last {MAX_LISTED} of {count}"),
            _ => "They".to_owned(),
        };
        let listed = json!(self.newest);
        Some(format!("your agents made calls with outside effects, which were not undone. {which} were: {listed}"))
    }
}

fn start_of(value: &Option<Value>, chars: usize) -> String {
    cut(value.as_ref().and_then(Value::as_str).unwrap_or("[too large to show]"), chars)
}
