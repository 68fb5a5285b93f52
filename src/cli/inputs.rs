//! A Spawn from the command line. `--input NAME=PATH` reads a file as text, JSON or a table by its extension, or as an
//! image or a PDF by its content.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::args::{GoalArgs, IfBusy, RiskLevel};
use super::exit::bad_usage;
use super::input_settings::{InputSettings, table_format};
use crate::data::{Media, media_type_of, parse_json};
use crate::proto::value::Kind;
use crate::proto::{Assignment, Check, Risk, SpawnRequest, Table, TableFormat, TableSettings, Value, WhenBusy};
use crate::util::decode::{decode, encoding_named};
use crate::util::text::with_plain_line_ends;

/// A file with one of these suffixes is never text, also if it is of a kind that models do not take.
const MEDIA_SUFFIXES: [&str; 11] = ["png", "jpg", "jpeg", "gif", "webp", "pdf", "avif", "bmp", "heic", "tif", "tiff"];

/// Builds the Spawn request. `max_bytes` bounds each input, so that a wrong path, such as a device, cannot fill memory.
pub fn request(work: GoalArgs, roots: Vec<String>, max_bytes: usize) -> anyhow::Result<SpawnRequest> {
    let inputs = read_inputs(work.inputs, max_bytes)?;
    let risk = work.risk.map_or(Risk::Unspecified, |level| match level {
        RiskLevel::Low => Risk::Low,
        RiskLevel::Medium => Risk::Medium,
        RiskLevel::High => Risk::High,
    });
    let when_busy = work.when_busy.map_or(WhenBusy::Unspecified, |choice| match choice {
        IfBusy::Queue => WhenBusy::Queue,
        IfBusy::Reject => WhenBusy::Reject,
        IfBusy::Interrupt => WhenBusy::Interrupt,
    });
    let schema_in = |path: PathBuf| {
        read_schema(&path, max_bytes)
            .map_err(|error| bad_usage(format!("--output-schema {}: {error:#}", path.display())))
    };
    Ok(SpawnRequest {
        profile: work.profile.unwrap_or_default(),
        assignment: Some(Assignment {
            goal: work.goal,
            checks: work.checks.into_iter().map(|command| Check { command, ..Check::default() }).collect(),
            workspace_roots: (!roots.is_empty()).then(|| roots.into_iter().collect()),
            criteria: work.criteria,
            risk: risk.into(),
            review: work.review,
        }),
        inputs,
        session_id: work.session.unwrap_or_default(),
        labels: work.labels.into_iter().collect(),
        conversation_id: work.conversation.unwrap_or_default(),
        after_run_id: work.after_run.unwrap_or_default(),
        from_start: work.from_start,
        discard_change: work.discard_change,
        when_busy: when_busy.into(),
        interactive: work.interactive,
        variables: work.variables.into_iter().collect(),
        output_schema: work.output_schema.map(schema_in).transpose()?.unwrap_or_default(),
        model: work.root_model.unwrap_or_default(),
        ..SpawnRequest::default()
    })
}

fn read_inputs(given: Vec<(String, String)>, max_bytes: usize) -> anyhow::Result<BTreeMap<String, Value>> {
    let wrong =
        |name: &str, value: &str, why: anyhow::Error| bad_usage(format!("bad_input: --input {name}={value}: {why:#}"));
    let mut settings = BTreeMap::<&str, InputSettings>::new();
    for (key, value) in &given {
        let Some((name, setting)) = key.split_once('.') else { continue };
        settings.entry(name).or_default().set(setting, value).map_err(|why| wrong(key, value, why))?;
        if !given.iter().any(|(other, _)| other == name) {
            return Err(wrong(key, value, anyhow::anyhow!("there is no --input {name}=PATH")));
        }
    }
    let mut inputs = BTreeMap::new();
    for (name, path) in given.iter().filter(|(name, _)| !name.contains('.')) {
        let settings = settings.remove(name.as_str()).unwrap_or_default();
        let value = read(Path::new(path), settings, max_bytes).map_err(|why| wrong(name, path, why))?;
        if inputs.insert(name.clone(), value).is_some() {
            return Err(bad_usage(format!("bad_input: --input {name} is given twice")));
        }
    }
    Ok(inputs)
}

/// An empty schema would be sent as none at all.
fn read_schema(path: &Path, max_bytes: usize) -> anyhow::Result<String> {
    let text = read(path, InputSettings::default(), max_bytes)?
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .map(str::to_owned);
    text.context("it holds no JSON Schema")
}

/// Reads a file as `--input` does when it has no settings.
pub fn read_file(path: &Path, max_bytes: usize) -> anyhow::Result<Value> {
    read(&std::path::absolute(path)?, InputSettings::default(), max_bytes)
        .with_context(|| format!("cannot use {}", path.display()))
}

fn read(path: &Path, settings: InputSettings, max_bytes: usize) -> anyhow::Result<Value> {
    let file: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    if file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes {
        bail!("it is larger than {max_bytes} bytes");
    }
    let suffix = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if media_type_of(&bytes).is_some() || MEDIA_SUFFIXES.contains(&suffix.as_str()) {
        if settings.format.is_some() || settings.table != TableSettings::default() {
            bail!("an image or a PDF takes no settings");
        }
        let name = path.file_name().filter(|name| *name != "-").unwrap_or_default().to_string_lossy();
        let media = Media::new(&name, bytes).map_err(|wrong| anyhow::anyhow!("{}", wrong.message()))?;
        return Ok(Value::media(media.to_proto()));
    }
    let is_json = ["json", "jsonl", "ndjson"].contains(&suffix.as_str());
    let implied = (settings.is_for_table() && !is_json).then_some(TableFormat::Csv);
    if let Some(format) = settings.format.or(table_format(&suffix)).or(implied) {
        let settings = Some(Box::new(settings.table)).filter(|table| **table != TableSettings::default());
        return Ok(Value { kind: Some(Kind::Table(Table { format: format.into(), data: bytes.into(), settings })) });
    }
    if settings.is_for_table() {
        bail!("JSON takes no setting but `encoding`");
    }
    if ["xls", "ods"].contains(&suffix.as_str()) {
        bail!("a spreadsheet in this format cannot be read; save it as .xlsx or .csv");
    }
    let encoding = encoding_named(&settings.table.encoding).map_err(anyhow::Error::msg)?;
    from_text(&suffix, &decode(&bytes, encoding).map_err(|why| anyhow::Error::msg(why.or_set_encoding()))?)
}

fn from_text(suffix: &str, text: &str) -> anyhow::Result<Value> {
    let text = with_plain_line_ends(text);
    match suffix {
        "json" => Ok(Value::json(text)),
        "jsonl" | "ndjson" => {
            let mut lines = Vec::new();
            for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
                parse_json(line)
                    .map_err(|wrong| anyhow::anyhow!("line {number}: {}", wrong.message().replace(" line 1", "")))?;
                lines.push(line);
            }
            Ok(Value::json(format!("[{}]", lines.join(","))))
        }
        _ => Ok(Value::text(text)),
    }
}
