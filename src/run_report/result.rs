//! An ended run's output, and what the host has to say of it.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use crate::api::{Api, ApiError, CallHeaders};
use crate::proto::value::Kind;
use crate::proto::{ChangeState, GetValueRequest, Outcome, Reference, TableFormat, ThreadResult, Value, Verdict};
use crate::runtime::Held;
use crate::util::text::{counted, one_line};

/// As for one gRPC message. Neither protocol can send a value in pieces.
const MAX_OUTPUT_BYTES: u64 = 4 << 20;
/// An output is in memory as it is stored, as it is parsed and as it is sent.
const COPIES: usize = 3;
const FILES_NAMED: usize = 20;

pub enum Output {
    Text(String),
    Json(Json),
    File { name: String, media_type: String, data: Bytes },
}

pub struct Report {
    pub output: Option<Output>,
    /// For a model or a person. No agent writes it, but for an error's message and a reviewer's reasons.
    pub remarks: String,
    /// The same for a program.
    pub facts: Json,
}

pub fn media_type_of_table(format: TableFormat) -> &'static str {
    match format {
        TableFormat::Csv | TableFormat::Unspecified => "text/csv",
        TableFormat::Tsv => "text/tab-separated-values",
        TableFormat::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        TableFormat::Parquet => "application/vnd.apache.parquet",
    }
}

impl Report {
    /// A large output is counted in `room`. Keep that until the answer is with its transport.
    pub async fn read(
        api: &Api,
        headers: &CallHeaders,
        run_id: &str,
        result: &ThreadResult,
        room: &mut Held,
    ) -> Result<Self, ApiError> {
        let mut report = Self::without_output(run_id, result);
        match result.output.as_ref().and_then(|output| output.kind.clone()) {
            Some(Kind::Reference(large)) if large.size_bytes > MAX_OUTPUT_BYTES => {
                let Reference { size_bytes, key, .. } = *large;
                report.remarks +=
                    &format!("\nThe output has {size_bytes} bytes, too many to send. GetValue reads it, as {key}.");
            }
            Some(Kind::Reference(stored)) => {
                api.answer_room.grow(room, stored.size_bytes as usize * COPIES)?;
                let pieces = api.get_value(headers, GetValueRequest { run_id: stored.run_id, key: stored.key }).await?;
                report.output = Value::joined(pieces.stream).await?.kind.and_then(output_of);
            }
            Some(whole) => report.output = output_of(whole),
            None => {}
        }
        Ok(report)
    }

    pub fn without_output(run_id: &str, result: &ThreadResult) -> Self {
        let verdict = result.verification.as_ref().map_or(Verdict::Unverified, |verification| verification.verdict());
        let outcome = result.outcome().word();
        let mut facts = json!({"runId": run_id, "outcome": outcome, "verdict": verdict.word()});
        let mut lines = vec![format!("Tenter run {run_id}: outcome {outcome}, verdict {}.", verdict.word())];
        if let Some(error) = result.error.as_ref().filter(|_| result.outcome() != Outcome::Ok) {
            facts["errorCode"] = json!(error.code);
            lines.push(format!("Error {}: {}", error.code, one_line(&error.message)));
        }
        for ran in result.verification.iter().flat_map(|verification| &verification.checks) {
            let command = ran.check.as_ref().map_or("", |check| &check.command);
            let how = ran.exit_code.map_or("did not finish".to_owned(), |code| format!("exited {code}"));
            lines.push(format!("The check `{}` {how}.", one_line(command)));
        }
        if let Some(change) = &result.change {
            let state = change.state().word();
            facts["change"] = json!({"state": state, "tree": change.tree, "fileCount": change.file_count});
            let names: Vec<_> = change.files.iter().take(FILES_NAMED).map(|file| one_line(&file.path)).collect();
            let more = if change.file_count as usize > names.len() { ", and more" } else { "" };
            let files = counted(change.file_count as usize, "file");
            lines.push(format!("Its change of {files} is {state}: {}{more}.", names.join(", ")));
            if change.state() == ChangeState::Pending {
                lines.push(format!(
                    "The folder is as it was, until someone runs `tenter accept {run_id}` with its --data or --server."
                ));
            }
        }
        lines.extend(result.notes.iter().map(|note| format!("Note: {}", one_line(note))));
        Self { output: None, remarks: lines.join("\n"), facts }
    }
}

fn output_of(whole: Kind) -> Option<Output> {
    Some(match whole {
        Kind::Text(text) => Output::Text(text),
        Kind::Json(text) => serde_json::from_str(&text).map_or(Output::Text(text), Output::Json),
        Kind::Table(table) => {
            let media_type = media_type_of_table(table.format()).to_owned();
            Output::File { name: String::new(), media_type, data: table.data }
        }
        Kind::Media(media) => Output::File { name: media.name, media_type: media.media_type, data: media.data },
        Kind::Reference(_) => return None,
    })
}
