//! Images and PDFs. A file's kind is read from its first bytes, since model APIs refuse one that is labelled wrongly.

use bytes::Bytes;

use super::error::bad_input;
use crate::failure::Failure;
use crate::proto;
use crate::util::text::{first_bytes, one_line};

/// The most that one file may have, and that tools' results add to one request. In base64 it stays under the vendors' 32 MB.
pub const MAX_MEDIA_BYTES: usize = 20 << 20;
const MAX_NAME_BYTES: usize = 255;
pub const PDF: &str = "application/pdf";

/// An image or a PDF.
#[derive(Clone, Debug, PartialEq)]
pub struct Media {
    media_type: &'static str,
    name: String,
    data: Bytes,
}

/// The media type of a file that begins with `data`, if models take files of that kind.
pub fn media_type_of(data: &[u8]) -> Option<&'static str> {
    match data {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // A text can begin like these two, so what follows counts too: a GIF's aspect ratio, and the end of a PDF's line.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', _, _, _, _, _, _, 0 | 49, ..] => Some("image/gif"),
        [b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', _, rest @ ..] => {
            matches!(rest.iter().find(|byte| **byte != b' '), Some(b'\r' | b'\n' | b'%')).then_some(PDF)
        }
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

impl Media {
    /// `name` may be empty. It fails unless `data` is a PNG, JPEG, GIF, WebP or PDF file of at most 20 MiB.
    pub fn new(name: &str, data: impl Into<Bytes>) -> Result<Self, Failure> {
        let data = data.into();
        let media_type =
            media_type_of(&data).ok_or_else(|| bad_input("it is not a PNG, JPEG, GIF, WebP or PDF file"))?;
        if data.len() > MAX_MEDIA_BYTES {
            return Err(bad_input(format!("it has {} bytes, and an image or a PDF may have 20 MiB", data.len())));
        }
        Ok(Self { media_type, name: one_line(first_bytes(name, MAX_NAME_BYTES)), data })
    }

    /// Such as `image/png` or `application/pdf`.
    pub fn media_type(&self) -> &str {
        self.media_type
    }

    /// The file's name. It may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file's bytes.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub(crate) fn from_proto(media: proto::Media) -> Result<Self, Failure> {
        Self::new(&media.name, media.data)
    }

    pub(crate) fn to_proto(&self) -> proto::Media {
        proto::Media { media_type: self.media_type.to_owned(), data: self.data.clone(), name: self.name.clone() }
    }

    pub(crate) fn describe(&self) -> String {
        describe_media(self.media_type, &self.name, self.data.len() as u64)
    }
}

impl crate::proto::Reference {
    /// For one that stands for an image or a PDF.
    pub(crate) fn describe(&self) -> String {
        describe_media(&self.media_type, &self.media_name, self.size_bytes)
    }
}

/// How a file is named in text, such as `a.png (image/png, 70 bytes)`.
fn describe_media(media_type: &str, name: &str, bytes: u64) -> String {
    format!("{} ({media_type}, {bytes} bytes)", if name.is_empty() { "a file" } else { name })
}
