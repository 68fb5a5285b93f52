//! What a run may take from its source, indexed for look-up, and the names under which it is found.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::patterns::fits;
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{Kind, Recording, RecordingEntry, Value, value};

/// The key of a run's `Recording` among its values.
pub const RECORDING_KEY: &str = "recording";

/// An entry, and its index in the recording.
pub type Found<'a> = (u32, &'a RecordingEntry);

#[derive(Debug, Default)]
pub struct IndexedRecording {
    pub whole: Recording,
    /// The indices of the entries, by identity and then by path.
    indices: BTreeMap<String, BTreeMap<String, Vec<u32>>>,
    /// The indices of the steers, by path.
    steers: BTreeMap<String, Vec<u32>>,
}

impl IndexedRecording {
    pub fn new(whole: Recording) -> Self {
        let mut indexed = Self::default();
        for (index, entry) in (0..).zip(&whole.entries) {
            let by_path = match entry.kind {
                Some(Recorded::Steer(_)) => &mut indexed.steers,
                _ => indexed.indices.entry(entry.identity.clone()).or_default(),
            };
            by_path.entry(entry.path.clone()).or_default().push(index);
        }
        Self { whole, ..indexed }
    }

    /// The entries of one thread that have this identity, oldest first.
    pub fn at(&self, identity: &str, path: &str) -> impl DoubleEndedIterator<Item = Found<'_>> + use<'_> {
        self.entries(self.indices.get(identity).and_then(|by_path| by_path.get(path)))
    }

    /// The entries of all threads that have this identity, in no useful order.
    pub fn anywhere(&self, identity: &str) -> impl Iterator<Item = Found<'_>> + use<'_> {
        self.indices.get(identity).into_iter().flat_map(BTreeMap::values).flat_map(|list| self.entries(Some(list)))
    }

    pub fn steers_at(&self, path: &str) -> impl Iterator<Item = Found<'_>> + use<'_> {
        self.entries(self.steers.get(path))
    }

    pub fn steers(&self) -> impl Iterator<Item = Found<'_>> {
        self.steers.values().flat_map(|list| self.entries(Some(list)))
    }

    fn entries<'a>(&'a self, indices: Option<&'a Vec<u32>>) -> impl DoubleEndedIterator<Item = Found<'a>> {
        indices.into_iter().flatten().map(|index| (*index, &self.whole.entries[*index as usize]))
    }
}

/// Whether the event begins a call, a step or a verification. A recorded steer names the one that it came during.
pub fn begins_step(kind: &Kind) -> bool {
    matches!(kind, Kind::LlmCall(_) | Kind::ToolCall(_) | Kind::StepStarted(_) | Kind::Verifying(_))
}

/// A hash of some code's name and of what it is given. It is the same in every run, and however JSON is spaced or ordered.
pub fn fingerprint<'a>(name: &str, given: impl IntoIterator<Item = (&'a str, &'a Value)>) -> String {
    let mut hash = Sha256::new_with_prefix(Value::text(name).encode_length_delimited_to_vec());
    for (name, value) in given {
        hash.update(Value::text(name).encode_length_delimited_to_vec());
        let normal = match (&value.kind, value.as_reference()) {
            (_, Some(stored)) => Some(Value::text(&stored.key)),
            (Some(value::Kind::Json(json)), _) => json.parse::<Json>().ok().map(|mut json| {
                json.sort_all_objects();
                Value::json(json)
            }),
            _ => None,
        };
        hash.update(normal.as_ref().unwrap_or(value).encode_length_delimited_to_vec());
    }
    hex::encode(&hash.finalize()[..16])
}

pub fn fingerprint_of_call(tool: &str, arguments: &Value) -> String {
    fingerprint(tool, [("", arguments)])
}

/// Whether `pattern` fits the profile of the thread at `path`, or that path itself.
pub fn names_thread(pattern: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    fits(pattern, name.split('#').next().unwrap_or_default()) || (pattern.contains('/') && fits(pattern, path))
}

/// Whether each of `fields` is in `whole`, by the rules of `includes`.
pub fn has_fields(whole: &Json, fields: &serde_json::Map<String, Json>) -> bool {
    fields.iter().all(|(name, part)| includes(whole.get(name).unwrap_or(&Json::Null), part))
}

/// Whether `whole` has all that `part` has. An object may have further fields, at any depth, 6 is the same as 6.0, and a
/// `*` in a text stands for any characters.
pub fn includes(whole: &Json, part: &Json) -> bool {
    match (whole, part) {
        (Json::Object(_), Json::Object(part)) => has_fields(whole, part),
        (Json::String(whole), Json::String(part)) => fits(part, whole),
        (Json::Array(whole), Json::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| includes(whole, part))
        }
        (Json::Number(one), Json::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        _ => whole == part,
    }
}
