//! `tenter chat`: a conversation in the terminal, on the current folder. It embeds the service, and is one of its clients.

mod activity;
mod always;
mod asking;
mod changes;
mod command_output;
mod current_run;
mod diff;
mod editor;
mod screen;
mod start;
mod state;
mod talk;

pub use self::start::chat;
