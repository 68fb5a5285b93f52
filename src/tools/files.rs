//! The paths that file tools are given, and reading one file. No path leaves the copy, and each error says what to do next.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use crate::data::{Media, media_type_of};
use crate::util::text::{counted, first_chars};
use crate::workspace::{CommandDir, Folder, MAX_PATH_BYTES};

const LARGEST_FILE: u64 = 16 << 20;

/// The text that the model is shown, for success and for failure.
pub type ToolText = Result<String, String>;

/// What a file tool gives the model.
pub enum Content {
    Text(String),
    Media(Media),
}

/// A path that a model gave, and where it leads.
pub(super) struct Target<'a> {
    pub folder: Folder,
    pub given: &'a str,
    /// The path with all symbolic links resolved.
    pub path: PathBuf,
    /// The user's folder has something there, and the copy does not.
    pub is_users_only: bool,
}

impl<'a> Target<'a> {
    pub fn new(dir: &CommandDir, given: &'a str) -> Result<Self, String> {
        let given = if given.is_empty() { "." } else { given };
        let path = &dir.relative(given.as_ref());
        if given.len() > MAX_PATH_BYTES {
            return Err(format!("The path `{}…` is too long.", first_chars(given, 100)));
        }
        if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(format!("`{given}` leaves the workspace. Use a relative path with no `..`."));
        }
        if let Some(apart) = dir.only_for_commands(path) {
            let apart = apart.display();
            return Err(format!("`{apart}` holds dependencies or a cache, which only commands see. Use shell for it."));
        }
        let folder = dir.folder().map_err(|error| explain(given, &error))?;
        let resolved = folder.resolve(path).map_err(|error| explain(given, &error))?;
        if path.iter().chain(&resolved).any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err("File tools do not reach .git. Work on the files themselves, or run git with shell.".to_owned());
        }
        let is_users_only = folder.entry(&resolved).is_err() && dir.user_has(&resolved);
        Ok(Self { folder, given, path: resolved, is_users_only })
    }

    pub fn explain(&self, error: &io::Error) -> String {
        match error.kind() {
            ErrorKind::NotFound if self.is_users_only => {
                format!("`{}` is not in your copy. Either git ignores it, or it was deleted here.", self.given)
            }
            _ => explain(self.given, error),
        }
    }

    fn bytes(&self) -> Result<Vec<u8>, String> {
        let given = self.given;
        let found = self.folder.entry(&self.path).map_err(|error| self.explain(&error))?;
        if !found.is_file() {
            return Err(format!("`{given}` is not a regular file. Use list_files for a folder."));
        }
        if found.size() > LARGEST_FILE {
            let size = found.size();
            return Err(format!("`{given}` has {size} bytes, too many to open. Use shell, with head, tail or grep."));
        }
        let mut content = Vec::with_capacity(found.size() as usize);
        let read = self.folder.open_file(&self.path).and_then(|file| file.take(found.size()).read_to_end(&mut content));
        read.map(|_| content).map_err(|error| self.explain(&error))
    }

    pub fn text(&self) -> ToolText {
        self.text_in(self.bytes()?)
    }

    pub fn content(&self) -> Result<Content, String> {
        let content = self.bytes()?;
        if media_type_of(&content).is_some() {
            let name = Path::new(self.given).file_name().unwrap_or_default().to_string_lossy();
            return Media::new(&name, content).map(Content::Media).map_err(|why| why.message().to_owned());
        }
        self.text_in(content).map(Content::Text)
    }

    fn text_in(&self, content: Vec<u8>) -> ToolText {
        let given = self.given;
        let text = String::from_utf8(content).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| format!("`{given}` is binary, or not UTF-8. Use shell to look at it."))
    }
}

fn explain(path: &str, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => format!("There is no `{path}`. Use list_files to see what there is."),
        ErrorKind::CrossesDevices => format!(
            "`{path}` goes through a link that leaves the workspace. Use a path inside it; shared folders are for shell commands."
        ),
        _ => format!("Cannot use `{path}`: {error}."),
    }
}

pub fn read(
    dir: &CommandDir,
    path: &str,
    first_line: Option<usize>,
    count: Option<usize>,
    with_numbers: bool,
) -> Result<Content, String> {
    let first_line = first_line.unwrap_or(1);
    let text = match Target::new(dir, path)?.content()? {
        Content::Text(text) => text,
        media => return Ok(media),
    };
    let range = range_of_lines(&text, first_line, count);
    Ok(Content::Text(if range.is_empty() {
        format!("(nothing: the file has {})", counted(text.lines().count(), "line"))
    } else if with_numbers {
        numbered(&text[range], first_line)
    } else {
        cut_to(text, range)
    }))
}

/// The bytes of `count` lines, from the line whose number is `first_line`.
fn range_of_lines(text: &str, first_line: usize, count: Option<usize>) -> Range<usize> {
    let mut lengths = text.split_inclusive('\n').map(str::len);
    let start: usize = lengths.by_ref().take(first_line.saturating_sub(1)).sum();
    let length: usize = lengths.take(count.unwrap_or(usize::MAX)).sum();
    start..start + length
}

/// Cuts in place, so that a large file is not held twice.
fn cut_to(mut text: String, range: Range<usize>) -> String {
    text.truncate(range.end);
    text.drain(..range.start);
    text.shrink_to_fit();
    text
}

fn numbered(lines: &str, first: usize) -> String {
    let mut text = String::new();
    for (number, line) in (first..).zip(lines.split_inclusive('\n')) {
        // A file of empty lines would grow ninefold.
        if text.len() as u64 > LARGEST_FILE {
            return text + &format!("[cut: read on from line {number}]");
        }
        text += &format!("{number}\t{line}");
    }
    text
}
