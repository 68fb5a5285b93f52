//! `tenter backup`.

use std::path::Path;

use anyhow::Context;

use super::args::Backup;
use super::exit::{Exit, bad_usage};

pub fn back_up(Backup { data, into }: &Backup) -> anyhow::Result<Exit> {
    if into.exists() {
        return Err(bad_usage(format!("{} exists already", into.display())));
    } else if !data.is_dir() {
        return Err(bad_usage(format!("there is no data folder {}", data.display())));
    }
    // The copy is made in a temporary folder and then renamed, so that half a backup never looks like a whole one.
    let beside = tempfile::tempdir_in(std::path::absolute(into)?.parent().unwrap_or(Path::new("/")));
    let beside = beside.with_context(|| format!("cannot write beside {}", into.display()))?;
    let copy = beside.path().join("backup");
    crate::store::make_private_folder(&copy)?;
    // Copy the log first, so that every tree that it names is among the snapshots copied next.
    crate::store::back_up(data, &copy)?;
    crate::workspace::back_up(data, &copy)?;
    std::fs::rename(copy, into)?;
    Ok(Exit::Ok)
}
