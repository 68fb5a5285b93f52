//! Reading back the config that a run was pinned to.

use serde::Deserialize;
use serde_json::Value as Json;

use super::Definition;

impl Definition {
    /// A setting that only a newer build knows may be one that narrows what agents can do, so it is never ignored.
    pub fn from_pin(json: &[u8]) -> Result<Self, String> {
        let unreadable = |error| format!("the config that it started with cannot be read by this build: {error}");
        let stored: Json = serde_json::from_slice(json).map_err(unreadable)?;
        let definition = Self::deserialize(&stored).map_err(unreadable)?;
        match first_lost(&stored, &serde_json::to_value(&definition).map_err(unreadable)?) {
            None => Ok(definition),
            Some(place) => {
                Err(format!("the config that it started with sets `{place}`, which this build does not know"))
            }
        }
    }
}

/// The dotted place of the first setting that `stored` has and `kept` lacks.
fn first_lost(stored: &Json, kept: &Json) -> Option<String> {
    let under = |outer: &dyn std::fmt::Display, inner: String| format!("{outer}.{inner}");
    match (stored, kept) {
        (Json::Object(stored), Json::Object(kept)) => stored.iter().find_map(|(key, value)| match kept.get(key) {
            Some(kept) => first_lost(value, kept).map(|inner| under(key, inner)),
            None => (!value.is_null()).then(|| key.clone()),
        }),
        (Json::Array(stored), Json::Array(kept)) => {
            let mut pairs = stored.iter().zip(kept).enumerate();
            pairs.find_map(|(i, (stored, kept))| first_lost(stored, kept).map(|inner| under(&i, inner)))
        }
        _ => None,
    }
}
