//! Large values are stored once, by content hash, and events carry a reference. That keeps every event small.

use prost::Message;
use sha2::{Digest, Sha256};

use crate::data::Media;
use crate::proto::value::Kind;
use crate::proto::{Reference, Value};
use crate::run::RunId;
use crate::store::{Store, StoreError, StoredValue};

/// The most bytes kept inline for the one main value of an event.
const INLINE_ALONE: usize = 256 << 10;
/// The most bytes kept inline for each of an event's named values, of which there are up to `MAX_VALUES_IN_EVENT`.
const INLINE_AMONG_MANY: usize = 8 << 10;
pub const MAX_VALUES_IN_EVENT: usize = 128;

/// Values on their way to the store, with the command that refers to them.
pub struct ValueBatch {
    run: RunId,
    pub stored: Vec<StoredValue>,
}

impl ValueBatch {
    pub fn new(run: &RunId) -> Self {
        Self { run: run.clone(), stored: Vec::new() }
    }

    /// Returns what the event should hold: `value` itself, or a reference if it is large or a file.
    pub fn one(&mut self, value: Value) -> Value {
        self.put(value, INLINE_ALONE)
    }

    /// Stores `text` however short it is, and returns its key. Empty text is not stored, and gets an empty key.
    pub fn keep(&mut self, text: String) -> String {
        self.put(Value::text(text), 0).as_reference().map(|kept| kept.key.clone()).unwrap_or_default()
    }

    /// Stores an image or a PDF, and returns the reference to it.
    pub fn media(&mut self, media: &Media) -> Reference {
        self.one(Value::media(media.to_proto())).as_reference().cloned().unwrap_or_default()
    }

    /// As `one`, with a lower size limit, for values that share an event.
    pub fn many<C: FromIterator<(String, Value)>>(&mut self, values: impl IntoIterator<Item = (String, Value)>) -> C {
        values.into_iter().map(|(name, value)| (name, self.put(value, INLINE_AMONG_MANY))).collect()
    }

    fn put(&mut self, value: Value, max_inline: usize) -> Value {
        if value.size() <= max_inline && !matches!(value.kind, Some(Kind::Table(_) | Kind::Media(_))) {
            return value;
        }
        let mut reference = Reference { size_bytes: value.size() as u64, ..Reference::default() };
        if let Some(Kind::Media(media)) = &value.kind {
            reference.media_type.clone_from(&media.media_type);
            reference.media_name.clone_from(&media.name);
        }
        let encoded = value.encode_to_vec();
        drop(value);
        let key = format!("sha256:{}", hex::encode(Sha256::digest(&encoded)));
        self.stored.push(StoredValue { key: key.clone(), encoded });
        Value::reference(Reference { run_id: self.run.to_string(), key, ..reference })
    }
}

/// Loads the value behind a reference that a [`ValueBatch`] made. Any other value is returned unchanged.
pub async fn resolve(store: &dyn Store, value: Value) -> Result<Value, StoreError> {
    let Some(Reference { run_id, key, .. }) = value.as_reference() else { return Ok(value) };
    let stored = store.value(&RunId::new(run_id), key).await?;
    stored.ok_or_else(|| StoreError::Damaged(format!("the value {key} is missing")))
}
