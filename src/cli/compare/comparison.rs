//! What differs between two runs.

use std::collections::HashMap;

use serde::Serialize;

use super::lines::changed_lines;
use super::request::{difference, request_of};
use crate::cli::client::{Client, text_of};
use crate::cli::run_log::{ModelCall, RunLog};
use crate::proto::ToolStatus;

/// A run, and a client that can read it.
pub struct Side<'a> {
    pub client: Client,
    pub log: &'a RunLog,
}

/// It is also the JSON that `--json` prints.
#[derive(Serialize)]
pub struct Comparison {
    pub first_different_request: Option<DifferentRequest>,
    /// The changed lines of a list of the calls, by thread.
    pub tool_calls: Vec<String>,
    pub outputs: Vec<DifferentOutput>,
}

#[derive(Serialize)]
pub struct DifferentRequest {
    pub path: String,
    /// The `seq` of the call in each run. One is unset if that run made no such call.
    pub call_before: Option<u64>,
    pub call_after: Option<u64>,
    pub changes: Vec<String>,
}

#[derive(Serialize)]
pub struct DifferentOutput {
    pub path: String,
    pub changes: Vec<String>,
}

impl Comparison {
    pub async fn of(mut before: Side<'_>, mut after: Side<'_>) -> anyhow::Result<Self> {
        let mut outputs = Vec::new();
        let paths = after.log.tree.nodes.keys().chain(before.log.tree.nodes.keys());
        for path in paths.collect::<indexmap::IndexSet<_>>() {
            let changes = changed_lines(&before.ending_of(path).await?, &after.ending_of(path).await?);
            outputs.extend((!changes.is_empty()).then(|| DifferentOutput { path: path.clone(), changes }));
        }
        Ok(Self {
            tool_calls: changed_lines(&listed_calls(before.log), &listed_calls(after.log)),
            first_different_request: first_different_request(&mut before, &mut after).await?,
            outputs,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.first_different_request.is_none() && self.tool_calls.is_empty() && self.outputs.is_empty()
    }

    /// A section for each thing that differs.
    pub fn sections(&self) -> Vec<String> {
        let section = |title: String, lines: &[String]| lines.iter().fold(title, |text, line| text + "\n  " + line);
        let request = self.first_different_request.iter().map(|request| {
            let calls = match (request.call_before, request.call_after) {
                (Some(before), Some(after)) => format!("call {before} before, and call {after} after"),
                (Some(before), None) => format!("call {before}, which only the run before made"),
                (None, after) => format!("call {}, which only the run after made", after.unwrap_or_default()),
            };
            section(format!("First request that differs: {}, {calls}", request.path), &request.changes)
        });
        let tool_calls = (!self.tool_calls.is_empty()).then(|| section("Tool calls".to_owned(), &self.tool_calls));
        let outputs = self.outputs.iter().map(|output| section(format!("Output of {}", output.path), &output.changes));
        request.chain(tool_calls).chain(outputs).collect()
    }
}

impl Side<'_> {
    /// How the thread ended, what it changed and what it said. Empty if the run has no such thread.
    async fn ending_of(&mut self, path: &str) -> anyhow::Result<String> {
        let Some(node) = self.log.tree.nodes.get(path) else { return Ok(String::new()) };
        let mut lines = vec![format!("({})", node.state())];
        if let Some(result) = &node.result {
            lines.extend(result.error.iter().map(|error| format!("(error: {})", error.message)));
            let changes = result.change.iter().filter(|change| !change.tree.is_empty());
            for change in changes {
                lines.push(format!("(files: the tree {}, for which `tenter diff` has the patch)", change.tree));
                lines.extend(change.files.iter().map(|file| format!("({} {})", file.how, file.path)));
            }
            let output = text_of(&mut self.client, result.output.as_ref()).await?;
            // JSON has a line for each field, so that only those which differ are shown.
            let json = output.parse::<serde_json::Value>().ok().filter(|json| json.is_object());
            lines.push(json.map_or(output, |json| format!("{json:#}")));
        }
        Ok(lines.join("\n"))
    }
}

fn listed_calls(log: &RunLog) -> String {
    let lines = log.tool_calls_by_thread().into_iter().map(|call| {
        let how = match call.result.as_ref().map(|result| result.status()) {
            Some(ToolStatus::Ok) => "",
            Some(ToolStatus::Denied) => " (denied)",
            Some(ToolStatus::Error) => " (failed)",
            _ => " (no result)",
        };
        format!("{}{how}\n", call.described())
    });
    lines.collect()
}

/// Each call, with its path and its place among the calls of its thread.
fn placed(log: &RunLog) -> Vec<((&str, usize), &ModelCall)> {
    let mut counts = HashMap::<&str, usize>::new();
    let mut calls = Vec::new();
    for call in &log.model_calls {
        let count = counts.entry(call.path.as_str()).or_default();
        calls.push(((call.path.as_str(), *count), call));
        *count += 1;
    }
    calls
}

async fn first_different_request(
    before: &mut Side<'_>,
    after: &mut Side<'_>,
) -> anyhow::Result<Option<DifferentRequest>> {
    let mut unmatched: HashMap<_, _> = placed(before.log).into_iter().collect();
    let only = |call: &ModelCall, call_before, call_after| DifferentRequest {
        path: call.path.clone(),
        call_before,
        call_after,
        changes: Vec::new(),
    };
    for (place, new) in placed(after.log) {
        let Some(old) = unmatched.remove(&place) else { return Ok(Some(only(new, None, Some(new.seq)))) };
        if old.request_hash.is_empty() || new.request_hash.is_empty() {
            let changes = vec!["it cannot be compared, since store format 1 kept no requests".to_owned()];
            return Ok(Some(DifferentRequest { changes, ..only(new, Some(old.seq), Some(new.seq)) }));
        } else if old.request_hash == new.request_hash {
            continue;
        }
        let old_request = request_of(&mut before.client, before.log.run_id(), old.seq).await?;
        let changes = difference(&old_request, &request_of(&mut after.client, after.log.run_id(), new.seq).await?);
        if !changes.is_empty() {
            return Ok(Some(DifferentRequest { changes, ..only(new, Some(old.seq), Some(new.seq)) }));
        }
    }
    Ok(unmatched.into_values().min_by_key(|old| old.seq).map(|old| only(old, Some(old.seq), None)))
}
