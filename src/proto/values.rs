//! Making and reading a `Value`.

use futures::{Stream, TryStreamExt};

use super::{GetValueResponse, Media, Reference, Table, Value, value};

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self { kind: Some(value::Kind::Text(text.into())) }
    }

    pub fn json(json: impl ToString) -> Self {
        Self { kind: Some(value::Kind::Json(json.to_string())) }
    }

    /// The whole of the pieces that GetValue sends. It takes the stream, so that no piece is kept beside the whole.
    pub async fn joined<E>(pieces: impl Stream<Item = Result<GetValueResponse, E>>) -> Result<Self, E> {
        let mut pieces = std::pin::pin!(pieces);
        let mut last = None;
        let mut text = String::new();
        let mut data = Vec::new();
        while let Some(response) = pieces.try_next().await? {
            last = response.piece.and_then(|piece| piece.kind);
            match &last {
                Some(value::Kind::Text(piece) | value::Kind::Json(piece)) => text.push_str(piece),
                Some(value::Kind::Table(piece)) => data.extend_from_slice(&piece.data),
                Some(value::Kind::Media(piece)) => data.extend_from_slice(&piece.data),
                _ => {}
            }
        }
        let kind = match last {
            Some(value::Kind::Table(table)) => value::Kind::Table(Table { data: data.into(), ..table }),
            Some(value::Kind::Media(media)) => value::Kind::Media(Box::new(Media { data: data.into(), ..*media })),
            Some(value::Kind::Json(_)) => value::Kind::Json(text),
            _ => value::Kind::Text(text),
        };
        Ok(Self { kind: Some(kind) })
    }

    pub fn media(media: Media) -> Self {
        Self { kind: Some(value::Kind::Media(Box::new(media))) }
    }

    pub fn reference(reference: Reference) -> Self {
        Self { kind: Some(value::Kind::Reference(Box::new(reference))) }
    }

    /// The reference, if it stands for an image or a PDF.
    pub fn as_media_reference(&self) -> Option<&Reference> {
        self.as_reference().filter(|reference| !reference.media_type.is_empty())
    }

    /// The characters of a text or JSON value.
    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Some(value::Kind::Text(text) | value::Kind::Json(text)) => Some(text),
            _ => None,
        }
    }

    pub fn as_reference(&self) -> Option<&Reference> {
        match &self.kind {
            Some(value::Kind::Reference(reference)) => Some(reference),
            _ => None,
        }
    }

    /// The bytes that the value itself holds.
    pub fn size(&self) -> usize {
        match &self.kind {
            Some(value::Kind::Table(table)) => table.data.len(),
            Some(value::Kind::Media(media)) => media.data.len(),
            _ => self.as_str().map_or(0, str::len),
        }
    }
}
