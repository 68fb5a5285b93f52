//! The JSONL view of a log that `--trace-out` writes: seven event names, one flushed line each.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::json;

use super::names;
use crate::proto::{Event, Kind};
use crate::util::text::first_chars;

const DETAIL_CHARS: usize = 200;

pub struct TraceFile<W> {
    out: W,
    lines: u64,
    began: Option<SystemTime>,
    /// The goals of threads that have not started yet, by path.
    goals: HashMap<String, String>,
}

impl<W: Write> TraceFile<W> {
    pub fn new(out: W) -> Self {
        Self { out, lines: 0, began: None, goals: HashMap::new() }
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        let elapsed = event.at().duration_since(*self.began.get_or_insert(event.at())).unwrap_or_default();
        let Some((path, name, detail)) = self.entry(event) else { return Ok(()) };
        let at = (elapsed.as_secs_f64() * 1e4).round() / 1e4;
        let detail = first_chars(&detail, DETAIL_CHARS);
        let line = json!({"seq": self.lines, "at": at, "path": path, "event": name, "detail": detail});
        self.lines += 1;
        self.out.write_all(format!("{line}\n").as_bytes())?;
        self.out.flush()
    }

    fn entry<'a>(&mut self, event: &'a Event) -> Option<(&'a str, &'static str, String)> {
        let path = event.path.as_str();
        Some(match event.kind.as_ref()? {
            Kind::Spawned(child) => {
                self.goals.insert(path.into(), first_chars(&child.assignment.as_ref()?.goal, DETAIL_CHARS).into());
                let detail = match child.delegation_id.as_str() {
                    "" => child.profile.clone(),
                    id => format!("{id} -> {}", child.profile),
                };
                (path.rsplit_once('/')?.0, names::DELEGATE, detail)
            }
            Kind::Started(_) => (path, "start", self.goals.remove(path).unwrap_or_default()),
            Kind::Ended(ended) => (path, "end", ended.result.as_ref()?.outcome().word().into()),
            Kind::LlmCall(call) => (path, "llm_call", call.model.clone()),
            Kind::Skipped(child) => {
                let error = child.error.as_ref()?;
                let detail = if error.category == "budget" { "budget exhausted" } else { &error.message };
                (&child.path, names::SKIP, detail.into())
            }
            Kind::Error(error) if error.message.starts_with("synthesis: ") => {
                (path, names::ERROR, error.message.clone())
            }
            Kind::Error(error) => (path, names::ERROR, format!("{}: {}", error.category, error.message)),
            Kind::Fallback(to) if !to.model.is_empty() => (path, names::FALLBACK, format!("model {}", to.model)),
            Kind::Fallback(to) if to.step_id.is_empty() => (path, names::FALLBACK, to.backend.clone()),
            Kind::Fallback(to) => (path, names::FALLBACK, format!("rule interpretation for {}", to.step_id)),
            _ => return None,
        })
    }
}
