//! `variables`: names that a profile declares, and `{{name}}` in its instructions.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{\s*([\w-]+)\s*\}\}").expect("a valid pattern"));

/// Each name with its default. One that has none is required.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[schemars(with = "Written")]
pub struct Variables(pub BTreeMap<String, Option<String>>);

/// A list of names, or a map from each name to its default or to null.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`variables` is a list of names, or a map from each name to its default text or to null")]
enum Written {
    Names(Vec<String>),
    WithDefaults(BTreeMap<String, Option<Scalar>>),
    Nothing,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Truth(bool),
}

impl<'de> Deserialize<'de> for Variables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |default| match default {
            Scalar::Text(text) => text,
            Scalar::Number(number) => number.to_string(),
            Scalar::Truth(truth) => truth.to_string(),
        };
        Ok(Self(match Written::deserialize(deserializer)? {
            Written::Names(names) => names.into_iter().map(|name| (name, None)).collect(),
            Written::WithDefaults(all) => all.into_iter().map(|(name, default)| (name, default.map(text))).collect(),
            Written::Nothing => BTreeMap::new(),
        }))
    }
}

impl Variables {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces each declared placeholder in one pass, so a value is never searched for more. Others stay as written.
    pub fn fill(&self, text: &str, given: &BTreeMap<String, String>) -> String {
        let value = |found: &Captures| {
            let declared = self.0.get(&found[1]).and_then(|default| given.get(&found[1]).or(default.as_ref()));
            declared.map_or(&found[0], String::as_str).to_owned()
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }
}

/// The names in the placeholders of `text`.
pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}
