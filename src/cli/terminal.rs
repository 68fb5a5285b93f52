//! Printing. Text from users and models is sanitised, so it cannot move the cursor, retitle the window or fake a line.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crossterm::terminal::{Clear, ClearType};
use prost::Message;
use prost_reflect::DynamicMessage;
use tracing_subscriber::EnvFilter;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::args::LogFormat;
use crate::proto::descriptors;

/// Replaces control characters other than newline and tab, and those that reorder text, with U+FFFD.
pub fn harmless(text: &str) -> String {
    let reorders = |letter: char| matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Neither XML nor YAML can hold these.
    let is_no_text = |letter: char| matches!(letter, '\u{fffe}' | '\u{ffff}');
    let acts = |letter: char| {
        (letter.is_control() && !matches!(letter, '\n' | '\t')) || reorders(letter) || is_no_text(letter)
    };
    text.replace("\r\n", "\n").replace(acts, "\u{fffd}")
}

/// `text` sanitised by `harmless`, on one line, and cut to at most `width` columns.
pub fn fitted(text: &str, width: usize) -> String {
    let line = harmless(text).replace(['\n', '\t'], " ");
    if line.width() <= width {
        return line;
    }
    let mut used = 1;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used <= width
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// Prints a sanitised line to standard output.
pub fn say(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", harmless(&text.to_string()))
}

/// Prints a sanitised line to standard error, and ignores a failure to write.
pub fn tell(text: impl Display) {
    let _ = io::stderr().write_all(format!("{}\n", harmless(&text.to_string())).as_bytes());
}

/// Prints `message` as one line of proto JSON. `name` is the name of its type in `tenter.v1`.
pub fn say_json(name: &str, message: &impl Message) -> anyhow::Result<()> {
    let descriptor = descriptors()
        .get_message_by_name(&format!("tenter.v1.{name}"))
        .ok_or_else(|| anyhow::anyhow!("no message {name}"))?;
    say_json_text(&serde_json::to_string(&DynamicMessage::decode(descriptor, &message.encode_to_vec()[..])?)?)
}

/// Prints JSON with invisible characters escaped. Replacing them, as `say` does, would change its meaning.
pub fn say_json_text(json: &str) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout());
    for line in json.lines() {
        writeln!(out, "{}", crate::util::text::escape_hidden(line))?;
    }
    Ok(out.flush()?)
}

/// Rows with their columns lined up.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| fitted(cell, 200)).collect()).collect();
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let padded = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
    let line = |row: &Vec<String>| row.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned();
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// [`aligned`] rows below a row of titles.
pub fn table(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut all: Vec<Vec<String>> = vec![titles.iter().copied().map(str::to_owned).collect()];
    all.extend(rows);
    aligned(&all)
}

/// `time` without its fraction of a second. It prints as RFC 3339, in UTC.
pub fn to_the_second(time: Option<prost_types::Timestamp>) -> Option<jiff::Timestamp> {
    jiff::Timestamp::from_second(time?.seconds).ok()
}

/// Logs go to standard error, filtered by `TENTER_LOG`.
pub fn start_logging(default: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("TENTER_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    let writer = || {
        // Clears the live tree, which is drawn again below the line.
        if io::stderr().is_terminal() {
            let _ = crossterm::execute!(io::stderr(), Clear(ClearType::FromCursorDown));
        }
        io::stderr()
    };
    // `try_init` fails only if the embedding program has installed its own subscriber, which then gets the logs.
    let lines = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(writer);
    let _ = match format {
        LogFormat::Text => lines.try_init(),
        LogFormat::Json => lines.json().flatten_event(true).try_init(),
    };
}

/// Whether there is a person at a terminal.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows `question` and reads a line. Only what is typed after the question counts. `None` at the end of the input.
pub async fn typed_line(question: &str) -> io::Result<Option<String>> {
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    tell(question);
    let read_line = || {
        // Not through the standard library's buffer, which could keep a second line for the next question.
        let mut typed = Vec::new();
        let mut byte = [0];
        while !typed.ends_with(b"\n") && rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut byte))? == 1 {
            typed.push(byte[0]);
        }
        Ok((!typed.is_empty()).then(|| String::from_utf8_lossy(&typed).trim().to_owned()))
    };
    crate::util::blocking::always(read_line).await
}

/// Quotes `word`, if needed, so that a POSIX shell reads it as one word.
pub fn quoted(word: &str) -> String {
    if word.chars().all(|letter| letter.is_alphanumeric() || "/._-=".contains(letter)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
