//! What the user's git says of a workspace: the files that it tracks, and the ignore rules from outside the folder.
//!
//! The files are read directly. Opening the repository would fail wherever the server's user does not own it.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::error::{FilesError, Result};
use super::folder::{Folder, MAX_PATH_BYTES, if_there};
use super::ignore_rules::{MAX_IGNORE_BYTES, Place, Rules};

/// Where a work tree keeps its git files. In a linked worktree or a submodule, `.git` is a file that points there.
pub struct GitFolders {
    /// It has HEAD and the index.
    pub own: PathBuf,
    /// It has the objects, the settings and `info/exclude`.
    pub shared: PathBuf,
}

impl GitFolders {
    /// The paths are absolute, or relative to `top`.
    pub fn of(top: &Folder) -> io::Result<Self> {
        let line_of = |file: &Path| match if_there(top.open_file_through_links(file)) {
            Ok(Some(file)) => io::read_to_string(file.take(MAX_PATH_BYTES as u64)),
            Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error),
            _ => Ok(String::new()),
        };
        Ok(match line_of(".git".as_ref())?.trim_end().strip_prefix("gitdir: ").map(PathBuf::from) {
            Some(own) => Self { shared: own.join(line_of(&own.join("commondir"))?.trim_end()), own },
            None => Self { own: ".git".into(), shared: ".git".into() },
        })
    }

    /// With absolute paths.
    pub fn at(top: &Path) -> io::Result<Self> {
        let Self { own, shared } = Self::of(&Folder::open(top)?)?;
        Ok(Self { own: top.join(own), shared: top.join(shared) })
    }
}

/// The top folder of the repository that holds `folder`.
pub fn top_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The files below `workspace` that the repository at `top` tracks, relative to the workspace.
pub fn tracked(top: &Path, workspace: &Path) -> Result<Vec<OsString>> {
    let index = git2::Index::open(&GitFolders::at(top)?.own.join("index"))?;
    let inside = |entry: git2::IndexEntry| {
        Some(top.join(OsStr::from_bytes(&entry.path)).strip_prefix(workspace).ok()?.as_os_str().to_owned())
    };
    Ok(index.iter().filter_map(inside).collect())
}

/// The rules that bind `workspace` from outside, strongest first: the `.gitignore` files above it in its repository,
/// `info/exclude`, and the user's global file.
pub fn outer_rules(workspace: &Path) -> Result<Vec<Rules>> {
    let top = top_of(workspace);
    let git = top.map(GitFolders::at).transpose()?;
    let top = top.unwrap_or(workspace);
    let above = workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
    let mut files: Vec<(PathBuf, &Path)> = above.map(|folder| (folder.join(".gitignore"), folder)).collect();
    files.extend(git.as_ref().map(|git| (git.shared.join("info/exclude"), top)));
    files.extend(global_ignore_file(git.as_ref()).map(|file| (top.join(file), top)));

    let here = Folder::open(workspace)?;
    let mut all = Vec::new();
    for (path, folder) in files {
        let unusable = |why: String| FilesError::Other(format!("cannot use {}: {why}", path.display()));
        let file = match if_there(here.open_file_through_links(&path)) {
            Ok(Some(file)) => file,
            // A service's user often has a home that it cannot enter, and git too passes over that.
            Err(error) if error.kind() != ErrorKind::InvalidInput && path.exists() => {
                return Err(unusable(error.to_string()));
            }
            _ => continue,
        };
        let way_down = workspace.strip_prefix(folder).unwrap_or(workspace).to_owned();
        all.push(Rules::read(file, Place::Above(way_down), MAX_IGNORE_BYTES).map_err(unusable)?);
    }
    Ok(all)
}

fn global_ignore_file(git: Option<&GitFolders>) -> Option<PathBuf> {
    let named_in = |config: git2::Config| config.get_path("core.excludesFile").ok();
    let own = git.map(|git| git.shared.join("config"));
    let files = own.into_iter().chain(std::env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    let mut configs = files.filter_map(|file| git2::Config::open(&file).ok()).chain(git2::Config::open_default().ok());
    configs.find_map(named_in).or_else(|| {
        let settings = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Some(settings.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("git/ignore"))
    })
}
