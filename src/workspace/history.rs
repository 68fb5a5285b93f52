//! Packs the commits up to the user's HEAD, for git in copies. The user's own objects would show every branch and stash.
//!
//! The `git` program does the packing, since it reuses the deltas that libgit2 would compute again. It works in a
//! repository of Tenter's that borrows the user's objects, so it writes nothing of the user's and obeys none of their settings.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use git2::Oid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::error::{FilesError, Result};
use super::repository::init_bare;
use super::scratch::{TempFolder, remove_all};
use super::users_git::GitFolders;
use crate::process::{self, Process};
use crate::util::blocking;

/// The file in which git lists the commits whose parents a shallow clone lacks.
pub const SHALLOW: &str = "shallow";

#[derive(Clone, Debug)]
pub struct History {
    pub head: Oid,
    pub tree: Oid,
    /// Whether it is of a partial clone, in which a tree may lack its files.
    pub is_partial: bool,
    /// It holds `objects/pack`, and `SHALLOW` for a shallow clone.
    pub folder: PathBuf,
}

/// `None` unless `workspace` is the top of a repository that has a commit. `cache` keeps the packs of one HEAD, and the
/// caller has locked it.
pub async fn of(workspace: &Path, cache: &Path) -> Result<Option<History>> {
    let top = workspace.to_owned();
    let find =
        move || top.join(".git").exists().then(|| GitFolders::at(&top).map(|git| (is_partial(&git), git))).transpose();
    let Some((is_partial, users)) = blocking::always(find).await? else { return Ok(None) };
    let names = git(&users.own, None, &["rev-parse", "HEAD", "HEAD^{tree}"], "").await?;
    if !names.status.success() {
        return Ok(None);
    }
    let Some((head, tree)) = names.printed.trim().split_once('\n') else { return Ok(None) };
    let history = History { head: head.parse()?, tree: tree.parse()?, is_partial, folder: cache.join(head) };
    if history.folder.exists() {
        return Ok(Some(history));
    }

    let aside = TempFolder::new_in(cache)?;
    let fresh = aside.path().join("new");
    init_bare(&fresh)?;
    if users.shared.join(SHALLOW).exists() {
        fs::copy(users.shared.join(SHALLOW), fresh.join(SHALLOW))?;
    }
    let into = fresh.join("objects/pack/pack");
    // A partial clone lacks old files, and `--window=0` spares the search for new deltas.
    let arguments = ["pack-objects", "--revs", "-q", "--missing=allow-any", "--window=0", "--delta-base-offset"];
    let arguments = [&arguments[..], &[into.to_str().unwrap_or_default()]].concat();
    let packed = git(&fresh, Some(&users.shared.join("objects")), &arguments, &format!("{head}\n")).await?;
    if !packed.status.success() {
        return Err(FilesError::Other(format!("git pack-objects ended with {}", packed.status)));
    }

    let cache = cache.to_owned();
    blocking::always(move || {
        // Runs have hard links of their own to the packs that they use.
        for older in fs::read_dir(cache)?.flatten().filter(|entry| entry.path() != aside.path()) {
            remove_all(&older.path());
        }
        fs::rename(fresh, &history.folder)?;
        Ok(Some(history))
    })
    .await
}

fn is_partial(git: &GitFolders) -> bool {
    let mut packs = fs::read_dir(git.shared.join("objects/pack")).into_iter().flatten().flatten();
    packs.any(|pack| pack.path().extension().is_some_and(|ending| ending == "promisor"))
}

struct GitOutput {
    status: ExitStatus,
    printed: String,
}

/// Runs git in `repository`, which also gets to read the folder of objects `borrowed`.
async fn git(repository: &Path, borrowed: Option<&Path>, arguments: &[&str], input: &str) -> Result<GitOutput> {
    let mut command = process::command("git", &["PATH"]);
    command.args(arguments).env("GIT_DIR", repository).env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_NO_LAZY_FETCH", "1");
    if let Some(objects) = borrowed {
        fs::write(repository.join("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?;
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut git =
        Process::start(command, None).map_err(|error| FilesError::Other(format!("cannot run git: {error}")))?;
    let mut printed = String::new();
    if let Some((mut output, mut into_git)) = git.take_pipes() {
        // If git has failed already, its status says so.
        let _ = into_git.write_all(input.as_bytes()).await;
        drop(into_git);
        output.read_to_string(&mut printed).await?;
    }
    Ok(GitOutput { status: git.wait().await?, printed })
}
