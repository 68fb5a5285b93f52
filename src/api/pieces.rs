//! The calls that read something large, and are answered in pieces.

use std::io::Read;

use futures::StreamExt;

use super::call::{CallHeaders, Stream};
use super::caller::{READ, READ_ALL_OF};
use super::error::{ApiError, invalid};
use super::service::Api;
use super::validate;
use crate::proto::{
    GetChangeRequest, GetChangeResponse, GetPromptRequest, GetPromptResponse, GetValueRequest, GetValueResponse, Media,
    Table, Value, value,
};
use crate::runtime::Rejection;
use crate::util::text::first_bytes;

const PIECE_BYTES: usize = 1 << 20;
const PATCH_PIECE_BYTES: u64 = 256 << 10;

/// The pieces of a value that is in memory.
pub struct Pieces<T> {
    pub stream: Stream<T>,
    /// The bytes that the stream keeps in memory until its last piece is taken. `None` if there is only one piece.
    pub held_bytes: Option<usize>,
}

impl<T: Send + 'static> Pieces<T> {
    fn of(whole: Value, message: fn(Value) -> T) -> Self {
        let held_bytes = Some(whole.size()).filter(|size| *size > PIECE_BYTES);
        let mut sent = Some(0);
        let pieces = std::iter::from_fn(move || {
            let piece = piece_of(&whole, sent?);
            sent = Some(sent? + piece.size()).filter(|sent| *sent < whole.size());
            Some(Ok(message(piece)))
        });
        Self { stream: futures::stream::iter(pieces).boxed(), held_bytes }
    }
}

impl Api {
    pub async fn get_value(
        &self,
        headers: &CallHeaders,
        request: GetValueRequest,
    ) -> Result<Pieces<GetValueResponse>, ApiError> {
        let GetValueRequest { run_id, key } = request;
        let principal = self.acting_on(headers, READ, &run_id).await?;
        validate::required("key", &key, validate::KEY_BYTES)?;
        let value = self.scheduler.value(&principal, &validate::run_id("run_id", &run_id)?, &key).await?;
        Ok(Pieces::of(value, |piece| GetValueResponse { piece: Some(piece) }))
    }

    pub async fn get_prompt(
        &self,
        headers: &CallHeaders,
        request: GetPromptRequest,
    ) -> Result<Pieces<GetPromptResponse>, ApiError> {
        let GetPromptRequest { run_id, call } = request;
        let principal = self.acting_on(headers, READ_ALL_OF, &run_id).await?;
        let run = validate::run_id("run_id", &run_id)?;
        if call == 0 {
            return Err(invalid("call", "it is required: the `seq` of an `llm_call`"));
        }
        let json = Value::json(self.scheduler.prompt(&principal, &run, call).await?);
        let piece = |piece: Value| GetPromptResponse { json: piece.as_str().unwrap_or_default().to_owned() };
        Ok(Pieces::of(json, piece))
    }

    pub async fn get_change(
        &self,
        headers: &CallHeaders,
        request: GetChangeRequest,
    ) -> Result<Stream<GetChangeResponse>, ApiError> {
        let GetChangeRequest { thread_id, at_seq, after_seq } = request;
        let principal = self.acting_on(headers, READ_ALL_OF, &thread_id).await?;
        let thread = validate::thread_id("thread_id", &thread_id)?;
        let patch = match (after_seq, at_seq) {
            (0, 0) => self.scheduler.patch(&principal, &thread).await?,
            _ if after_seq < at_seq => self.scheduler.patch_between(&principal, &thread, after_seq, at_seq).await?,
            _ => return Err(invalid("after_seq", "it needs an `at_seq` that is above it")),
        };
        let next_piece = |mut patch: std::fs::File| {
            crate::util::blocking::always(move || {
                let mut piece = Vec::new();
                Read::take(&mut patch, PATCH_PIECE_BYTES)
                    .read_to_end(&mut piece)
                    .map_err(|error| Rejection::Store(error.into()))?;
                Ok((!piece.is_empty()).then(|| (GetChangeResponse { patch: piece.into() }, patch)))
            })
        };
        Ok(futures::stream::try_unfold(patch, next_piece).boxed())
    }
}

fn piece_of(whole: &Value, from: usize) -> Value {
    match &whole.kind {
        Some(value::Kind::Text(text)) => Value::text(first_bytes(&text[from..], PIECE_BYTES)),
        Some(value::Kind::Json(text)) => Value::json(first_bytes(&text[from..], PIECE_BYTES)),
        Some(value::Kind::Table(table)) => {
            let data = table.data.slice(from..table.data.len().min(from + PIECE_BYTES));
            Value { kind: Some(value::Kind::Table(Table { data, ..table.clone() })) }
        }
        Some(value::Kind::Media(media)) => {
            let data = media.data.slice(from..media.data.len().min(from + PIECE_BYTES));
            Value::media(Media { data, ..Media::clone(media) })
        }
        _ => whole.clone(),
    }
}
