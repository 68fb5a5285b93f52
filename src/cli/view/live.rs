//! The tree, drawn in place on a terminal.

use std::io::{self, Write};

use crossterm::cursor::MoveToPreviousLine;
use crossterm::queue;
use crossterm::style::{Color, Print, Stylize};
use crossterm::terminal::{Clear, ClearType};
use unicode_width::UnicodeWidthStr;

use super::tree::{Node, Tree, outline};
use crate::cli::terminal::fitted;
use crate::util::text::one_line;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

#[derive(Default)]
pub struct Live {
    frame: usize,
}

impl Live {
    /// Leaves the cursor at the top, so that the next frame, or a log line, replaces this one.
    pub fn draw(&mut self, tree: &Tree) {
        self.frame += 1;
        let _ = self.paint(tree, true);
    }

    /// Draws the last frame, which stays.
    pub fn leave(&mut self, tree: &Tree) {
        let _ = self.paint(tree, false);
    }

    fn paint(&self, tree: &Tree, rewind: bool) -> io::Result<()> {
        let size = crossterm::terminal::size().ok().filter(|(columns, rows)| *columns > 0 && *rows > 0);
        let (width, height) = size.map_or((80, 24), |(columns, rows)| (usize::from(columns), usize::from(rows)));
        let lines = self.lines(tree, width - 1, if rewind { height.saturating_sub(2).max(1) } else { usize::MAX });
        let mut frame = Vec::new();
        for line in &lines {
            queue!(frame, Print(line), Clear(ClearType::UntilNewLine), Print("\n"))?;
        }
        queue!(frame, Clear(ClearType::FromCursorDown))?;
        match lines.len() {
            0 => {}
            count if rewind => queue!(frame, MoveToPreviousLine(count as u16))?,
            _ => frame.push(b'\n'),
        }
        io::stderr().write_all(&frame)
    }

    fn lines(&self, tree: &Tree, width: usize, height: usize) -> Vec<String> {
        // When the threads do not all fit on the screen, hide those that have ended.
        let crowded = tree.nodes.len() > height;
        let shown: Vec<(&String, &Node)> =
            tree.nodes.iter().filter(|(_, node)| !crowded || node.result.is_none()).collect();
        let mut rows = outline(&shown.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>());
        rows.truncate(height - usize::from(crowded));
        let names = rows.iter().map(|(_, name)| name.width()).max().unwrap_or(0);
        let mut lines: Vec<String> =
            rows.iter().map(|(index, name)| self.line(shown[*index].1, name, names, width)).collect();
        lines.extend(crowded.then(|| fitted(&format!("  and {} more", tree.nodes.len() - rows.len()), width)));
        lines
    }

    fn line(&self, node: &Node, name: &str, name_width: usize, width: usize) -> String {
        let (mark, colour) = match node.state() {
            "ok" => ("✓", Color::Green),
            "partial" => ("◐", Color::Yellow),
            "running" | "verifying" => (SPINNER[self.frame % SPINNER.len()], Color::Cyan),
            "queued" | "waiting" => ("·", Color::Reset),
            _ => ("✗", Color::Red),
        };
        let time = node.seconds().map(|seconds| format!("{seconds:.1}s")).unwrap_or_default();
        let facts = format!("{name:name_width$}  {:9} {time:>6} {:>6} tok  ", node.state(), node.tokens);
        let room = width.saturating_sub(facts.width() + 2);
        let text = match &node.result {
            Some(result) => fitted(&one_line(&result.summary), room),
            // Show the end of the text being written. `fitted` keeps the start, so reverse the text before and after.
            None => fitted(&one_line(&node.latest).chars().rev().collect::<String>(), room).chars().rev().collect(),
        };
        let facts = fitted(&facts, width.saturating_sub(2));
        format!("{} {facts}{}", mark.with(colour), if room > 1 { &*text } else { "" }.dim())
    }
}
