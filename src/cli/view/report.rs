//! A run's result as Markdown: the answer for standard output, and the full report for `--out`.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::tree::{Node, Tree, outline};
use crate::cli::client::{Client, fetch};
use crate::cli::terminal::{aligned, fitted, harmless};
use crate::data::Data;
use crate::failure::CHILDREN_NOT_OK;
use crate::model::NO_MODEL_MESSAGE;
use crate::proto::{ChangeState, Error, Outcome, ThreadResult, Value};
use crate::util::text::{counted, one_line};

const DETAILS_SHOWN: usize = 6;
const ROWS_SHOWN: usize = 20;

pub struct Report<'a> {
    tree: &'a Tree,
    /// Outputs and artifacts, by blackboard key.
    values: HashMap<&'a str, Data>,
}

impl<'a> Report<'a> {
    pub async fn gather(client: &mut Client, tree: &'a Tree) -> anyhow::Result<Self> {
        let mut values = HashMap::new();
        for (path, _, result) in results(tree) {
            for key in &result.artifacts {
                let inline =
                    result.output.clone().filter(|output: &Value| key == path && output.as_reference().is_none());
                let value = if let Some(inline) = inline { inline } else { fetch(client, &tree.run_id, key).await? };
                values.insert(key.as_str(), Data::read(value, usize::MAX).await?);
            }
        }
        Ok(Self { tree, values })
    }

    /// The top thread's answer, then the artifacts of the whole tree.
    pub fn answer(&self) -> String {
        let mut parts = self.tree.nodes.keys().next().map(|top| self.answer_of(top)).unwrap_or_default();
        parts.extend(results(self.tree).flat_map(|(path, _, result)| self.artifacts(path, result, "##")));
        parts.join("\n\n")
    }

    /// A thread that did not answer in its own words is represented by its children.
    fn answer_of(&self, path: &str) -> Vec<String> {
        let own = self.said_by(path);
        let Some(result) = self.tree.nodes.get(path).and_then(|node| node.result.as_ref()).filter(|_| own.is_empty())
        else {
            return own;
        };
        let section = |child: &crate::proto::ChildOutcome| {
            let body = self.answer_of(&child.path);
            (!body.is_empty()).then(|| [vec![format!("## {}", child.path)], body].concat())
        };
        result.children.iter().filter_map(section).flatten().collect()
    }

    fn said_by(&self, path: &str) -> Vec<String> {
        let Some(output) = self.values.get(path) else { return Vec::new() };
        let Some(json) = output.as_json() else { return vec![shown(output)] };
        if lists_children(json) {
            return json["answer"]["text"].as_str().map(str::to_owned).into_iter().collect();
        }
        let (Some(interpretations), Some(results)) = (json["interpretations"].as_array(), json["results"].as_object())
        else {
            return vec![shown(output)];
        };
        let has_artifacts = self.tree.nodes[path].result.as_ref().is_some_and(|result| result.artifacts.len() > 1);
        let step = |(id, result): (&String, &Json)| {
            // A prompt step's interpretation is only the first lines of its text, so prefer the text itself.
            match (
                result["text"].as_str().filter(|_| !has_artifacts),
                interpretations.iter().find(|read| read["step_id"] == **id),
            ) {
                (Some(text), _) => Some(format!("**{id}**: {text}")),
                (None, Some(read)) => Some(interpretation(id, read)),
                (None, None) => (!has_artifacts).then(|| format!("**{id}**:\n{}", fenced(result))),
            }
        };
        results.iter().filter_map(step).collect()
    }

    fn artifacts(&self, path: &str, result: &ThreadResult, heading: &str) -> Vec<String> {
        let named = result.artifacts.iter().filter(|key| *key != path);
        named.filter_map(|key| Some(format!("{heading} {key}\n\n{}", shown(self.values.get(key.as_str())?)))).collect()
    }

    /// Notes, errors and the outcome, for standard error. Also the commands that get at unmerged changes, each ending in
    /// `flags`.
    pub fn remarks(&self, flags: &str) -> String {
        let mut lines = vec![String::new()];
        for (path, _, result) in results(self.tree) {
            let notes = result.notes.iter().filter(|note| !(self.tree.has_no_model && note.contains(NO_MODEL_MESSAGE)));
            lines.extend(notes.map(|note| format!("note: {path}: {}", one_line(note))));
            // Skip errors that add nothing: `children_not_ok` repeats the children's, and all cancels read the same.
            let is_news = |error: &&Error| error.code != CHILDREN_NOT_OK && result.outcome() != Outcome::Cancelled;
            lines.extend(
                result.error.iter().filter(is_news).map(|error| format!("error: {path}: {}", explained(error))),
            );
        }
        if let Some((change, result)) =
            results(self.tree).next().and_then(|(_, _, result)| Some((result.change.as_ref()?, result)))
        {
            let verdict = result.verification.as_ref().map(|verification| verification.verdict()).unwrap_or_default();
            lines.push(format!("{} (verdict: {})", crate::cli::changes::described(change), verdict.word()));
            lines.extend(crate::cli::changes::files_of(change).filter(|_| change.state() == ChangeState::Merged));
        }
        lines.extend(self.ways_to_changes(flags));
        lines.push(self.totals());
        lines.join("\n")
    }

    fn ways_to_changes(&self, flags: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, (path, node, result)) in results(self.tree).enumerate() {
            let id = &node.id;
            match result.change.as_ref().map(|change| change.state()) {
                None | Some(ChangeState::Merged) => {}
                Some(ChangeState::Pending | ChangeState::Conflict) if index == 0 => {
                    lines.push(format!("to merge it: tenter accept {id}{flags}"));
                }
                Some(_) => lines.push(format!("for the patch of {path}: tenter diff {id}{flags}")),
            }
        }
        lines
    }

    fn totals(&self) -> String {
        let Some((_, top, result)) = results(self.tree).next() else { return String::new() };
        let usage = result.usage.unwrap_or_default();
        let mut model = match self.tree.answered_calls {
            0 => "with no answer from a model".to_owned(),
            answered => {
                format!("{} answered, {}", counted(answered, "model call"), counted(usage.tokens() as usize, "token"))
            }
        };
        if self.tree.copied_usage.tokens() > 0 {
            model += &format!(" ({} of them before the fork)", self.tree.copied_usage.tokens());
        }
        if self.tree.reused_calls > 0 {
            model += &format!(", {} reused", counted(self.tree.reused_calls, "recorded answer"));
        }
        let has_conflict = result.change.as_ref().is_some_and(|change| change.state() == ChangeState::Conflict);
        let outcome = if has_conflict { "conflict" } else { result.outcome().word() };
        let threads = counted(usage.agent_runs as usize, "thread");
        format!("{outcome} in {:.1} s: {threads}, {model}", top.seconds().unwrap_or(0.0))
    }

    pub fn full(&self) -> String {
        let Some((_, top, _)) = results(self.tree).next() else { return String::new() };
        let paths: Vec<&str> = self.tree.nodes.keys().map(String::as_str).collect();
        let row = |(index, name): (usize, String)| {
            let node = &self.tree.nodes[index];
            vec![
                name,
                node.kind.clone(),
                node.state().to_owned(),
                fitted(node.result.as_ref().map_or("", |result| &result.summary), 100),
            ]
        };
        let overview = aligned(&outline(&paths).into_iter().map(row).collect::<Vec<_>>());
        let mut parts = vec![
            format!("# {}", one_line(&top.goal)),
            format!("Run `{}`: {}.", self.tree.run_id, self.totals()),
            fence("text", &overview),
        ];
        for (index, _) in outline(&paths) {
            let path = paths[index];
            let node = &self.tree.nodes[index];
            let Some(result) = &node.result else { continue };
            parts.push(format!("## {path} ({}, {})\n\nGoal: {}", node.kind, node.state(), one_line(&node.goal)));
            parts.extend(self.said_by(path));
            parts.extend(result.error.iter().map(|error| format!("Error: {}", explained(error))));
            parts.extend(result.notes.iter().map(|note| format!("Note: {note}")));
            parts.extend(self.steps(path, node));
            parts.extend(self.artifacts(path, result, "###"));
        }
        harmless(&(parts.join("\n\n") + "\n"))
    }

    fn steps(&self, path: &str, node: &Node) -> Vec<String> {
        let results = self.values.get(path).and_then(Data::as_json).map(|output| &output["results"]);
        let step = |step: &crate::proto::StepEnded| {
            // A result too large for its event is in the thread's output, and a cancelled thread has only its events.
            let logged =
                step.result.as_ref().and_then(Value::as_str).and_then(|result| serde_json::from_str(result).ok());
            let result = logged.or_else(|| results?.get(&step.id).cloned());
            let body = [result.as_ref().map(fenced), step.error.as_ref().map(explained)].into_iter().flatten();
            [format!("### Step {} ({})", step.id, step.status().word())]
                .into_iter()
                .chain(body)
                .collect::<Vec<_>>()
                .join("\n\n")
        };
        node.steps.iter().map(step).collect()
    }
}

/// Whether `output` is that of a router or a sequential supervisor.
pub fn lists_children(output: &Json) -> bool {
    output.get("strategy").is_some() && output.get("delegations").is_some()
}

fn results(tree: &Tree) -> impl Iterator<Item = (&String, &Node, &ThreadResult)> {
    tree.nodes.iter().filter_map(|(path, node)| Some((path, node, node.result.as_ref()?)))
}

pub fn explained(error: &Error) -> String {
    let details = error
        .details
        .iter()
        .filter(|detail| detail.msg != error.message || !detail.hint.is_empty())
        .take(DETAILS_SHOWN);
    let details = details.map(|detail| {
        let parts = [&detail.loc, &detail.msg, &detail.hint]
            .into_iter()
            .filter(|part| !part.is_empty() && **part != error.message);
        format!("\n  - {}", one_line(&parts.map(String::as_str).collect::<Vec<_>>().join(": ")))
    });
    format!("{} [{}]{}", one_line(&error.message), error.code, details.collect::<String>())
}

fn interpretation(id: &str, read: &Json) -> String {
    let listed = |key: &str, label: &str| -> String {
        read[key]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Json::as_str)
            .map(|item| format!("\n- {label}{item}"))
            .collect()
    };
    format!(
        "**{id}**: {}{}{}",
        read["headline"].as_str().unwrap_or_default(),
        listed("findings", ""),
        listed("caveats", "Caveat: ")
    )
}

fn shown(data: &Data) -> String {
    match data {
        Data::Text(text) => text.to_string(),
        Data::Json(json) => fenced(json),
        Data::Media(media) => media.describe(),
        Data::Table(table) => {
            let row = |row: usize| table.columns().iter().map(|column| column.cells()[row].to_string()).collect();
            let header = table.columns().iter().map(|column| column.name().to_owned()).collect();
            let rows: Vec<Vec<String>> =
                [header].into_iter().chain((0..table.rows().min(ROWS_SHOWN)).map(row)).collect();
            let more = if table.rows() > ROWS_SHOWN {
                format!("\nand {}", counted(table.rows() - ROWS_SHOWN, "more row"))
            } else {
                String::new()
            };
            fence("text", &(aligned(&rows) + &more))
        }
    }
}

fn fenced(json: &Json) -> String {
    let compact = json.to_string();
    let pretty = format!("{json:#}");
    let is_flat_list = json.as_array().is_some_and(|items| items.iter().all(Json::is_string));
    fence("json", if is_flat_list && compact.len() <= 200 { &compact } else { &pretty })
}

/// Wraps `text` in a Markdown code block whose fence is longer than any run of backticks in it.
fn fence(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let ticks = "`".repeat(longest.max(2) + 1);
    format!("{ticks}{language}\n{text}\n{ticks}")
}
