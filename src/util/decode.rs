//! A file's bytes as text, and what to tell the user of a file that is not text.

use std::borrow::Cow;

use encoding_rs::Encoding;

/// A byte-order mark overrides `encoding`, and is not part of the text. The error says what the file is instead.
pub fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Result<Cow<'a, str>, NotText> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().matches('\n').count() + 1;
    Err(other_kind(bytes).map_or(NotText::Malformed { line, encoding: encoding.name() }, NotText::OtherKind))
}

#[derive(Debug, thiserror::Error)]
pub enum NotText {
    #[error("{0}")]
    OtherKind(String),
    #[error("line {line} is not {encoding}; save it as UTF-8")]
    Malformed { line: usize, encoding: &'static str },
}

impl NotText {
    /// The message for a file whose reader takes the setting `encoding`.
    pub fn or_set_encoding(self) -> String {
        match self {
            Self::OtherKind(message) => message,
            Self::Malformed { .. } => format!("{self}, or set `encoding`, such as to windows-1252"),
        }
    }
}

/// The encoding that a user names, as browsers know it. With no name it is UTF-8.
pub fn encoding_named(label: &str) -> Result<&'static Encoding, String> {
    if label.is_empty() {
        return Ok(encoding_rs::UTF_8);
    }
    // Python and pandas users write `latin-1`, `utf_8` and `utf-8-sig`.
    let dashed = label.to_ascii_lowercase().replace('_', "-").replace("latin-", "latin").replace("-sig", "");
    let known = [label, &dashed].into_iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    known.ok_or_else(|| format!("`encoding` is {label:?}; name one such as utf-8, windows-1252, shift_jis or utf-16le"))
}

/// The usual suffix of a file that is of a known binary kind.
pub fn suffix_by_content(bytes: &[u8]) -> Option<&'static str> {
    // `infer` tells Office's files from other archives only if their parts come in a certain order.
    let office = || {
        let archive = zip::ZipArchive::new(std::io::Cursor::new(bytes)).ok()?;
        let parts = [("word/document.xml", "docx"), ("xl/workbook.xml", "xlsx"), ("ppt/presentation.xml", "pptx")];
        parts.into_iter().find(|(part, _)| archive.index_for_name(part).is_some()).map(|(_, suffix)| suffix)
    };
    match bytes {
        [b'P', b'A', b'R', b'1', ..] => Some("parquet"),
        [b'P', b'K', ..] if let Some(suffix) = office() => Some(suffix),
        _ => infer::get(bytes).map(|kind| kind.extension()),
    }
}

/// What a file is and what would work, if it is of a kind that people take for text or for a table.
pub fn other_kind(bytes: &[u8]) -> Option<String> {
    let suffix = suffix_by_content(bytes)?;
    Some(match suffix {
        "gz" | "bz2" | "xz" | "zst" | "lz4" => format!("it is compressed (.{suffix}); unpack it first"),
        "zip" | "7z" | "rar" | "tar" => format!("it is an archive (.{suffix}); unpack it, and pass a file from it"),
        "docx" | "odt" => format!("it is a word processor's document (.{suffix}); save it as a PDF or as plain text"),
        "pptx" | "odp" => format!("it is a presentation (.{suffix}); save it as a PDF"),
        "ods" => "it is an OpenDocument spreadsheet (.ods); save it as .xlsx or .csv".to_owned(),
        // These share one container, which a workbook with a password has too.
        "doc" | "xls" | "ppt" | "msi" => {
            "it is an old Office file (.xls, .doc), or has a password; save it without one as .xlsx, .csv or a PDF"
                .to_owned()
        }
        "xlsx" | "parquet" => format!("it is in the format {suffix}; name it .{suffix}, or give that as its format"),
        "sqlite" => "it is an SQLite database; export a table of it as CSV".to_owned(),
        "pdf" | "png" | "jpg" | "gif" | "webp" => format!("it is a .{suffix} file; pass it as an image or a PDF"),
        _ => return None,
    })
}
