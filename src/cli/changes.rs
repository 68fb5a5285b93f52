//! `accept`, `revert` and `diff`.

use std::io::{IsTerminal, Write};

use super::args::{Accept, Diff, Revert};
use super::client::{Client, root_result};
use super::exit::Exit;
use super::terminal::{fitted, harmless, say};
use crate::proto::*;
use crate::server::Tenter;

const FILES_NAMED: usize = 20;

pub async fn accept(tenter: Tenter, Accept { run_id, tree, source }: Accept) -> anyhow::Result<Exit> {
    let mut client = source.connect_to_merge(tenter, &run_id).await?;
    let result = root_result(&mut client, &run_id).await?;
    // With no change there is no tree, and the server says why.
    let tree = tree.or_else(|| Some(result?.change?.tree)).unwrap_or_default();
    let change = client.accept(AcceptRequest { run_id, tree }).await?.into_inner().change.unwrap_or_default();
    say(described(&change))?;
    Ok(if change.state() == ChangeState::Merged { Exit::Ok } else { Exit::NotOk })
}

pub async fn revert(tenter: Tenter, Revert { run_id, source }: Revert) -> anyhow::Result<Exit> {
    let mut client = source.connect_to_merge(tenter, &run_id).await?;
    let change = client.revert(RevertRequest { run_id }).await?.into_inner().change.unwrap_or_default();
    say(described_after_revert(&change))?;
    Ok(if change.state() == ChangeState::Reverted { Exit::Ok } else { Exit::NotOk })
}

pub fn described_after_revert(change: &Change) -> String {
    if change.state() == ChangeState::Reverted {
        return described(change);
    }
    format!("nothing was reverted, since {}: {}", change.reason, change.conflicts.join(", "))
}

/// A line for each of the first files, and one that counts the rest.
pub fn files_of(change: &Change) -> impl Iterator<Item = String> {
    let named =
        change.files.iter().take(FILES_NAMED).map(|file| format!("  {:8}  {}", file.how, fitted(&file.path, 200)));
    let more = (change.file_count as usize).saturating_sub(FILES_NAMED);
    named.chain((more > 0).then(|| format!("  and {more} more")))
}

pub fn described(change: &Change) -> String {
    let files = if change.tree.is_empty() {
        String::new()
    } else {
        format!(" to {}", crate::util::text::counted(change.file_count as usize, "file"))
    };
    let mut conflicts = change.conflicts.join(", ");
    if change.was_merged() && !conflicts.is_empty() {
        conflicts += " changed meanwhile, and stayed so";
    }
    let why = [&change.reason, &conflicts].into_iter().filter(|part| !part.is_empty()).map(|part| format!(": {part}"));
    format!("the change{files} is {}{}", change.state().word(), why.collect::<String>())
}

pub async fn diff(tenter: Tenter, Diff { thread_id, at, after, source }: Diff) -> anyhow::Result<Exit> {
    let mut client = source.connect_to_read(tenter, &thread_id).await?;
    let request = GetChangeRequest { thread_id, at_seq: at.unwrap_or(0), after_seq: after.unwrap_or(0) };
    print_patch(&mut client, request).await.map(|()| Exit::Ok)
}

/// Asks for all that an ended thread has changed.
pub fn whole_change(thread_id: String) -> GetChangeRequest {
    GetChangeRequest { thread_id, ..GetChangeRequest::default() }
}

pub async fn print_patch(client: &mut Client, request: GetChangeRequest) -> anyhow::Result<()> {
    write_patch(client, request, &mut std::io::stdout(), std::io::stdout().is_terminal()).await
}

/// Writes the thread's patch byte for byte, except that control characters are replaced for a terminal.
pub async fn write_patch(
    client: &mut Client,
    request: GetChangeRequest,
    out: &mut impl Write,
    is_terminal: bool,
) -> anyhow::Result<()> {
    let mut pieces = client.get_change(request).await?.into_inner();
    let mut unwritten = Vec::new();
    loop {
        let piece = pieces.message().await?;
        unwritten.extend(piece.iter().flat_map(|piece| &piece.patch));
        // Write only whole lines, so that no UTF-8 character is cut in two.
        let end_of_lines = || unwritten.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> =
            unwritten.drain(..if piece.is_some() { end_of_lines() } else { unwritten.len() }).collect();
        out.write_all(&if is_terminal { harmless(&String::from_utf8_lossy(&lines)).into_bytes() } else { lines })?;
        if piece.is_none() {
            return Ok(());
        }
    }
}
