//! `init`: writes out the default config, which is compiled in.

use std::fs;
use std::path::Path;

use anyhow::Context;

use super::exit::{Exit, bad_usage};
use super::terminal::{quoted, say};

macro_rules! default_config {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../../config/", $path)))),*] };
}
const FILES: &[(&str, &str)] = default_config![
    "fabric.md",
    "agents/analyst/AGENT.md",
    "agents/editor/AGENT.md",
    "agents/writer/AGENT.md",
    "skills/draft_brief/SKILL.md",
    "skills/quoted_brief/SKILL.md",
    "skills/review_brief/SKILL.md",
    "skills/reviewed_brief/SKILL.md",
    "skills/text_profile/SKILL.md",
    "samples/incident.txt",
];

pub fn init(dir: &Path) -> anyhow::Result<Exit> {
    if let Some(taken) = FILES.iter().map(|(path, _)| dir.join(path)).find(|path| path.symlink_metadata().is_ok()) {
        return Err(bad_usage(format!("{} exists, so nothing was written", taken.display())));
    }
    for (path, content) in FILES {
        let path = dir.join(path);
        let written = fs::create_dir_all(path.parent().unwrap_or(dir)).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let config = quoted(&dir.display().to_string());
    let sample = quoted(&format!("text={}", dir.join("samples/incident.txt").display()));
    say(format_args!(
        "Wrote {} files. Try it, with no model or key:\n\n  tenter run {config} \"Brief me on this\" --input {sample}",
        FILES.len()
    ))?;
    Ok(Exit::Ok)
}
