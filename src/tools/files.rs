//! The tools that read and write one file. No path leaves the copy, and each error says what to do next.

use std::io::{self, ErrorKind, Read, Write};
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
    given: &'a str,
    /// The path with all symbolic links resolved.
    pub path: PathBuf,
}

impl<'a> Target<'a> {
    pub fn new(dir: &CommandDir, given: &'a str) -> Result<Self, String> {
        let given = if given.is_empty() { "." } else { given };
        let path = Path::new(given);
        if given.len() > MAX_PATH_BYTES {
            return Err(format!("The path `{}…` is too long.", first_chars(given, 100)));
        }
        if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(format!("`{given}` leaves the workspace. Use a relative path with no `..`."));
        }
        let folder = dir.folder().map_err(|error| explain(given, &error))?;
        let resolved = folder.resolve(path).map_err(|error| explain(given, &error))?;
        if path.iter().chain(&resolved).any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err("The workspace has no .git, and none can be made. Work on the files themselves.".to_owned());
        }
        Ok(Self { folder, given, path: resolved })
    }

    pub fn explain(&self, error: &io::Error) -> String {
        explain(self.given, error)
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

    fn text(&self) -> ToolText {
        self.text_in(self.bytes()?)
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

pub fn read(dir: &CommandDir, path: &str, first_line: Option<usize>, count: Option<usize>) -> Result<Content, String> {
    let target = Target::new(dir, path)?;
    let content = target.bytes()?;
    if media_type_of(&content).is_some() {
        let name = Path::new(path).file_name().unwrap_or_default().to_string_lossy();
        return Media::new(&name, content).map(Content::Media).map_err(|why| why.message().to_owned());
    }
    Ok(Content::Text(lines_of(target.text_in(content)?, first_line, count)))
}

fn lines_of(mut text: String, first_line: Option<usize>, count: Option<usize>) -> String {
    let mut lengths = text.split_inclusive('\n').map(str::len);
    let start: usize = lengths.by_ref().take(first_line.unwrap_or(1).saturating_sub(1)).sum();
    let length: usize = lengths.take(count.unwrap_or(usize::MAX)).sum();
    if length == 0 {
        return format!("(nothing: the file has {})", counted(text.lines().count(), "line"));
    }
    text.truncate(start + length);
    text.drain(..start);
    text.shrink_to_fit();
    text
}

pub fn write(dir: &CommandDir, given: &str, content: &str) -> ToolText {
    let target = Target::new(dir, given)?;
    let Target { folder, path, .. } = &target;
    if given.ends_with('/') || given.ends_with("/.") || folder.entry(path).is_ok_and(|found| !found.is_file()) {
        return Err(format!("`{}` is not a regular file. Choose another path.", target.given));
    }
    if dir.roots.len() > 1 && !dir.roots.iter().any(|root| path.starts_with(root)) {
        return Err(format!("`{given}` would be in no change. Start the path with one of: {}.", dir.roots.join(", ")));
    }
    let write = || {
        folder.make_folder(path.parent().unwrap_or(Path::new("")))?;
        folder.replace_file(path)?.write_all(content.as_bytes())
    };
    write().map_err(|error| target.explain(&error))?;
    Ok(format!("Wrote {} to {given}.", counted(content.len(), "byte")))
}

pub fn edit(dir: &CommandDir, given: &str, old: &str, new: &str) -> ToolText {
    let text = Target::new(dir, given)?.text()?;
    // Models write `\n` even where the file has `\r\n`.
    let in_style = |piece: &str| {
        if text.contains("\r\n") && !old.contains('\r') { piece.replace('\n', "\r\n") } else { piece.to_owned() }
    };
    let (old, new) = if text.contains(old) && old.contains('\n') {
        (old.to_owned(), new.to_owned())
    } else {
        (in_style(old), in_style(new))
    };
    match text.matches(&old).count() {
        _ if old.is_empty() => Err("`old` is empty. Give the text to replace, or use write_file.".to_owned()),
        0 => Err(format!("`old` is not in {given}. Read the file, and copy the text exactly, with its spacing.")),
        1 => write(dir, given, &text.replacen(&old, &new, 1)).map(|_| format!("Edited {given}.")),
        many => Err(format!("`old` is in {given} {many} times. Add the lines around it, so that it occurs once.")),
    }
}
