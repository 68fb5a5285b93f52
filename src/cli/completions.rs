//! `tenter completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use super::exit::Exit;
use super::terminal::say;

pub fn print(shell: Shell) -> anyhow::Result<Exit> {
    // The generator panics if a write fails, as one does when the reader of a pipe has left.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenter", &mut script);
    say(String::from_utf8(script)?.trim_end())?;
    Ok(Exit::Ok)
}
