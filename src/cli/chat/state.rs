//! What a chat keeps from message to message.

use std::path::PathBuf;
use std::time::Instant;

use super::asking::Asking;
use super::editor::Editor;
use super::screen::Screen;
use crate::cli::client::Client;
use crate::proto::{Change, SpawnRequest};
use crate::server::SavedSettings;

pub struct Chat {
    pub client: Client,
    pub editor: Editor,
    pub screen: Screen,
    pub asking: Asking,
    /// The next message's request, but for its goal.
    pub next: SpawnRequest,
    /// The user's folder, unless there are several.
    pub folder: Option<PathBuf>,
    pub data_folder: PathBuf,
    /// What each run leaves there for `tenter accept` and `tenter revert`.
    pub settings: SavedSettings,
    pub unmerged: Option<Unmerged>,
    /// The change that the next message drops.
    pub discarded: Option<Unmerged>,
    /// The files of the changes that were taken back since the last message.
    pub undone: Vec<String>,
    /// What was typed too late to steer a run. It is the next message.
    pub unsent: Vec<String>,
    /// The current run's steers that came from the user, and not from a supervisor.
    pub steers_sent: Vec<String>,
    pub has_runs: bool,
    pub is_over: bool,
}

/// The change that the next message would start from.
pub struct Unmerged {
    pub run_id: String,
    pub change: Change,
    /// When the user was asked whether to merge it, until there is an answer.
    pub asked: Option<Instant>,
}
