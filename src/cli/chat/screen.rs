//! Prints above the line that is being typed. Only Tenter's own lines start at the margin, so no other text can pose as one.

use std::sync::LazyLock;

use crossterm::style::{Color, Stylize};
use regex::Regex;
use rustyline::ExternalPrinter;
use textwrap::{Options, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::terminal::{fitted, harmless};

/// Longer lines of prose are hard to read.
const WIDEST_PROSE: usize = 110;
pub const INDENT: &str = "  ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Quiet,
    Heading,
    Good,
    Bad,
    Asking,
}

pub struct Screen {
    printer: Box<dyn ExternalPrinter + Send>,
    /// What is printed at the next `flush`. The editor draws its line again after each print.
    unprinted: String,
    ends_blank: bool,
}

impl Screen {
    pub fn new(printer: Box<dyn ExternalPrinter + Send>) -> Self {
        Self { printer, unprinted: String::new(), ends_blank: true }
    }

    fn width(&self) -> usize {
        let columns = crossterm::terminal::size().map_or(0, |(columns, _)| usize::from(columns));
        if columns == 0 { 79 } else { columns.max(20) - 1 }
    }

    /// `line` must have been made harmless.
    fn add(&mut self, tone: Tone, line: &str) {
        let styled = match tone {
            Tone::Plain => line.stylize(),
            Tone::Quiet => line.dim(),
            Tone::Heading => line.bold(),
            Tone::Good => line.with(Color::DarkGreen),
            Tone::Bad => line.with(Color::DarkRed),
            Tone::Asking => line.with(Color::DarkYellow).bold(),
        };
        self.unprinted += &format!("{styled}\n");
        self.ends_blank = line.trim().is_empty();
    }

    pub fn gap(&mut self) {
        if !self.ends_blank {
            self.add(Tone::Plain, "");
        }
    }

    /// The editor has left a typed line on the screen.
    pub fn follow_typing(&mut self) {
        self.ends_blank = false;
    }

    /// The rows that one line of prose takes, after `lead`.
    pub fn rows(&self, lead: &str, line: &str) -> Vec<String> {
        let line = harmless(line).replace('\t', "    ");
        let hanging = " ".repeat(lead.width().max(INDENT.len()));
        let options = Options::new(self.width().min(WIDEST_PROSE)).word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&line, options.initial_indent(lead).subsequent_indent(&hanging))
            .into_iter()
            .map(Into::into)
            .collect()
    }

    /// Prose, wrapped at words. Its first line starts with `lead`, and the rest are indented.
    pub fn say(&mut self, tone: Tone, lead: &str, text: &str) {
        let hanging = " ".repeat(lead.width().max(INDENT.len()));
        for (i, line) in text.split('\n').enumerate() {
            for row in self.rows(if i == 0 { lead } else { &hanging }, line.trim_end_matches('\r')) {
                self.add(tone, &row);
            }
        }
    }

    /// One line of code, whole and with all its spacing, over as many rows as it takes.
    pub fn code(&mut self, tone: Tone, lead: &str, line: &str) {
        let room = self.width();
        let mut row = lead.to_owned();
        let mut used = lead.width();
        for letter in harmless(line.trim_end_matches('\r')).replace('\t', "    ").chars() {
            if used + letter.width().unwrap_or(0) > room {
                self.add(tone, &std::mem::replace(&mut row, " ".repeat(lead.width() + 1)));
                used = row.len();
            }
            row.push(letter);
            used += letter.width().unwrap_or(0);
        }
        self.add(tone, &row);
    }

    /// One row, cut to fit.
    pub fn row(&mut self, tone: Tone, text: &str) {
        self.add(tone, &fitted(text, self.width()));
    }

    /// One line that a command has printed, as a terminal would leave it, but without its colours.
    pub fn output(&mut self, lead: &str, line: &str) {
        static STYLES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").expect("a valid pattern"));
        let last_drawn = line.trim_end().rsplit('\r').next().unwrap_or_default();
        self.row(Tone::Quiet, &format!("{lead}│ {}", STYLES.replace_all(last_drawn, "").replace('\t', "    ")));
    }

    pub fn flush(&mut self) {
        if !self.unprinted.is_empty() {
            // It fails only if the terminal is gone, and then the editor ends the chat.
            let _ = tokio::task::block_in_place(|| self.printer.print(std::mem::take(&mut self.unprinted)));
        }
    }
}
