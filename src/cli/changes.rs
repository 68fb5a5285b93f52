//! `accept` and `diff`.

use std::io::{IsTerminal, Write};

use super::args::{Accept, Diff};
use super::client::{Client, connect};
use super::exit::Exit;
use super::terminal::{harmless, say};
use crate::proto::*;

pub async fn accept(Accept { run_id, tree, remote }: Accept) -> anyhow::Result<Exit> {
    let mut client = connect(&remote).await?;
    let root = client
        .get_run(GetRunRequest { run_id: run_id.clone(), page_size: 1, page_token: String::new() })
        .await?
        .into_inner()
        .threads
        .pop();
    // With no change there is no tree, and the server says why.
    let tree = tree.or_else(|| Some(root?.result?.change?.tree)).unwrap_or_default();
    let change = client.accept(AcceptRequest { run_id, tree }).await?.into_inner().change.unwrap_or_default();
    say(described(&change))?;
    Ok(if change.state() == ChangeState::Merged { Exit::Ok } else { Exit::NotOk })
}

pub fn described(change: &Change) -> String {
    let files = if change.tree.is_empty() {
        String::new()
    } else {
        format!(" to {}", crate::util::text::counted(change.file_count as usize, "file"))
    };
    let conflicts = change.conflicts.join(", ");
    let why = [&change.reason, &conflicts].into_iter().filter(|part| !part.is_empty()).map(|part| format!(": {part}"));
    format!("the change{files} is {}{}", change.state().word(), why.collect::<String>())
}

pub async fn diff(Diff { thread_id, remote }: Diff) -> anyhow::Result<Exit> {
    print_patch(&mut connect(&remote).await?, thread_id).await.map(|()| Exit::Ok)
}

/// Prints the thread's patch byte for byte, except that control characters are replaced on a terminal.
pub async fn print_patch(client: &mut Client, thread_id: String) -> anyhow::Result<()> {
    let mut pieces = client.get_change(GetChangeRequest { thread_id }).await?.into_inner();
    let mut unwritten = Vec::new();
    let mut out = std::io::stdout();
    loop {
        let piece = pieces.message().await?;
        unwritten.extend(piece.iter().flat_map(|piece| &piece.patch));
        // Write only whole lines, so that no UTF-8 character is cut in two.
        let end_of_lines = || unwritten.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> =
            unwritten.drain(..if piece.is_some() { end_of_lines() } else { unwritten.len() }).collect();
        out.write_all(&if out.is_terminal() {
            harmless(&String::from_utf8_lossy(&lines)).into_bytes()
        } else {
            lines
        })?;
        if piece.is_none() {
            return Ok(());
        }
    }
}
