//! A command's output on the screen: its start as it comes, a line now and then to show progress, and its end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::screen::{Screen, Tone};
use crate::proto::CommandOutput;
use crate::util::text::counted;

const FIRST_LINES: usize = 10;
const LAST_LINES: usize = 10;
const PROGRESS_PAUSE: Duration = Duration::from_secs(2);
const LINE_BYTES: usize = 4096;

pub struct LiveOutput {
    lead: String,
    received: u64,
    /// Whether the server has dropped a piece.
    has_gap: bool,
    unfinished_line: Vec<u8>,
    shown: usize,
    last_shown: Instant,
    /// The newest lines that are not shown, and how many came before them.
    held: VecDeque<String>,
    skipped: usize,
}

impl LiveOutput {
    pub fn new(lead: String) -> Self {
        Self {
            lead,
            received: 0,
            has_gap: false,
            unfinished_line: Vec::new(),
            shown: 0,
            last_shown: Instant::now(),
            held: VecDeque::new(),
            skipped: 0,
        }
    }

    pub fn add(&mut self, screen: &mut Screen, piece: &CommandOutput) {
        self.has_gap |= piece.offset != self.received;
        self.received = piece.offset + piece.data.len() as u64;
        self.add_bytes(screen, &piece.data);
        if self.last_shown.elapsed() >= PROGRESS_PAUSE {
            self.show_held(screen, 1);
        }
    }

    fn add_bytes(&mut self, screen: &mut Screen, bytes: &[u8]) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend(part.iter().take(LINE_BYTES.saturating_sub(self.unfinished_line.len())));
            if part.ends_with(b"\n") {
                self.end_line(screen);
            }
        }
    }

    fn end_line(&mut self, screen: &mut Screen) {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.unfinished_line)).into_owned();
        // So few lines are shown that an empty one is not worth its place.
        if line.trim().is_empty() {
            return;
        }
        self.held.push_back(line);
        self.skipped += self.held.drain(..self.held.len().saturating_sub(LAST_LINES)).len();
        if self.shown < FIRST_LINES {
            self.show_held(screen, 1);
        }
    }

    /// Shows the newest `count` of the lines that are held, and counts the rest.
    fn show_held(&mut self, screen: &mut Screen, count: usize) {
        let skipped =
            std::mem::take(&mut self.skipped) + self.held.drain(..self.held.len().saturating_sub(count)).len();
        if skipped > 0 {
            let what = if self.has_gap { "many lines".to_owned() } else { counted(skipped, "line") };
            screen.row(Tone::Quiet, &format!("{}┆ {what}", self.lead));
        }
        for line in self.held.drain(..) {
            screen.output(&self.lead, &line);
            self.shown += 1;
            self.last_shown = Instant::now();
        }
    }

    /// `logged` is the output as the call's result has it. It stands in for pieces that did not come.
    pub fn finish(&mut self, screen: &mut Screen, logged: &str) {
        let logged = logged.trim_end();
        // The last pieces are the likeliest to be dropped, and leave no gap.
        self.has_gap |= self.received > 0 && (self.received as usize) < logged.len();
        if !logged.is_empty() && (self.received == 0 || (self.has_gap && self.shown >= FIRST_LINES)) {
            self.unfinished_line.clear();
            self.add_bytes(screen, logged.as_bytes());
        }
        if !self.unfinished_line.is_empty() {
            self.end_line(screen);
        }
        self.show_held(screen, LAST_LINES);
    }
}
