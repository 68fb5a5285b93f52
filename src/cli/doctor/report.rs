//! What the doctor has found, and how it is printed.

use crate::cli::terminal::say;
use crate::util::text::one_line;

/// One line of the report.
pub enum Finding {
    Works(String),
    /// It works, but not as well as it could.
    Remark(String),
    Fails {
        what: String,
        advice: String,
    },
}

/// What was found about one model or server.
pub struct Section {
    pub title: String,
    pub findings: Vec<Finding>,
}

/// Returns how many of its findings are failures.
pub fn print(Section { title, findings }: &Section) -> std::io::Result<usize> {
    say(one_line(title))?;
    for finding in findings {
        match finding {
            Finding::Works(what) => say(format_args!("  ok    {}", one_line(what)))?,
            Finding::Remark(what) => say(format_args!("  note  {}", one_line(what)))?,
            Finding::Fails { what, advice } => say(format_args!("  FAIL  {}\n        {advice}", one_line(what)))?,
        }
    }
    say("")?;
    Ok(findings.iter().filter(|finding| matches!(finding, Finding::Fails { .. })).count())
}
