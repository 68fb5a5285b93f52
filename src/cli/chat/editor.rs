//! The line at the bottom of the terminal. It takes typing at any time, and output is printed above it.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossterm::cursor::MoveToColumn;
use crossterm::style::Print;
use crossterm::terminal::{Clear, ClearType};
use rustix::termios::{self, OptionalActions, Termios};
use rustyline::error::ReadlineError;
use rustyline::{
    Cmd, ConditionalEventHandler, Config, DefaultEditor, Event, EventContext, EventHandler, ExternalPrinter, KeyCode,
    KeyEvent, Modifiers, RepeatCount,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::util::blocking::lock;

/// How long an escape character waits for the rest of a key's sequence.
const ESCAPE_MS: u16 = 50;

pub enum Input {
    /// `begun` is the time of its first key. So a line is never taken as the answer to what was asked after that.
    Line { text: String, begun: Instant },
    /// Escape, or Ctrl-C on an empty line.
    Interrupt,
    /// Ctrl-D, or a signal to stop.
    End,
}

/// Dropping it gives the terminal its settings back, since the editor's thread is still reading then.
pub struct Editor {
    inputs: UnboundedReceiver<Input>,
    settings: Termios,
}

struct Keys {
    inputs: UnboundedSender<Input>,
    begun: Arc<Mutex<Instant>>,
}

impl ConditionalEventHandler for Keys {
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let key = *event.get(0)?;
        let is_empty = context.line().is_empty();
        if is_empty {
            *lock(&self.begun) = Instant::now();
        }
        let input = match key {
            KeyEvent(KeyCode::Esc, _) => Input::Interrupt,
            KeyEvent(KeyCode::Enter, Modifiers::ALT) => return Some(Cmd::Newline),
            _ if key == KeyEvent::ctrl('C') && !is_empty => return Some(Cmd::Kill(rustyline::Movement::WholeBuffer)),
            _ if key == KeyEvent::ctrl('C') => Input::Interrupt,
            // The editor goes on reading, since it prints what is still to come.
            _ if key == KeyEvent::ctrl('D') && is_empty => Input::End,
            _ => return None,
        };
        let _ = self.inputs.send(input);
        Some(Cmd::Noop)
    }
}

impl Editor {
    pub fn start() -> anyhow::Result<(Self, Box<dyn ExternalPrinter + Send>)> {
        let settings = termios::tcgetattr(io::stdin())?;
        let config = Config::builder().keyseq_timeout(Some(ESCAPE_MS)).auto_add_history(true).build();
        let mut editor = DefaultEditor::with_config(config)?;
        let printer = Box::new(editor.create_external_printer()?);
        let (sender, inputs) = unbounded_channel();
        let begun = Arc::new(Mutex::new(Instant::now()));
        let keys = Keys { inputs: sender.clone(), begun: begun.clone() };
        editor.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(keys)));
        for kind in [SignalKind::terminate(), SignalKind::hangup()] {
            let mut signals = signal(kind)?;
            let sender = sender.clone();
            tokio::spawn(async move { signals.recv().await.map(|()| sender.send(Input::End).is_ok()) });
        }
        std::thread::spawn(move || {
            loop {
                let input = match editor.readline("> ") {
                    Ok(text) => Input::Line { text, begun: *lock(&begun) },
                    Err(ReadlineError::Interrupted) => Input::Interrupt,
                    Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => continue,
                    Err(_) => break,
                };
                if sender.send(input).is_err() {
                    break;
                }
            }
            let _ = sender.send(Input::End);
        });
        Ok((Self { inputs, settings }, printer))
    }

    pub async fn next(&mut self) -> Input {
        self.inputs.recv().await.unwrap_or(Input::End)
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        const END_BRACKETED_PASTE: &str = "\x1b[?2004l";
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.settings);
        let _ = crossterm::execute!(
            io::stdout(),
            Print(END_BRACKETED_PASTE),
            MoveToColumn(0),
            Clear(ClearType::CurrentLine)
        );
    }
}

/// The name in a line such as `/undo`. A line that starts with a path is no command.
pub fn slash_command(line: &str) -> Option<&str> {
    line.strip_prefix('/').filter(|name| name.chars().all(|letter| letter.is_ascii_alphabetic()))
}
