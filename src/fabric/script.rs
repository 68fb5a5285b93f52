//! The file that `llm.script` names.

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::problem::Problems;
use super::source::Source;
use crate::data::shape::schema_of;
use crate::failure::detail;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScriptFile {
    replies: Vec<ScriptedReply>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedReply {
    path: String,
    #[schemars(range(min = 1))]
    turn: Option<u32>,
    when: Option<String>,
    pub text: Option<String>,
    pub json: Option<Json>,
    #[serde(default)]
    pub tool_calls: Vec<ScriptedCall>,
    pub fail: Option<ScriptedFailure>,
    #[serde(default)]
    pub pause_ms: u64,
    #[serde(default)]
    pub word_ms: u64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCall {
    pub name: String,
    #[serde(default)]
    pub arguments: Map<String, Json>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptedFailure {
    #[schemars(range(min = 400, max = 599))]
    pub status: u16,
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct Script(Vec<(GlobMatcher, ScriptedReply)>);

impl Script {
    pub(super) fn load(mut source: Source, problems: &mut Problems) -> Option<Self> {
        let yaml = source.yaml(problems)?;
        let file: ScriptFile = source.typed(yaml, &schema_of::<ScriptFile>(), problems)?;
        let mut replies = Vec::new();
        for (i, reply) in file.replies.into_iter().enumerate() {
            if reply.text.is_some() && reply.json.is_some() {
                problems.push(source.problem(detail(
                    format!("replies.{i}.json"),
                    "value_error",
                    "give `text` or `json`, not both",
                )));
            }
            match GlobBuilder::new(&reply.path).literal_separator(true).build() {
                Ok(glob) => replies.push((glob.compile_matcher(), reply)),
                Err(error) => problems.push(source.problem(detail(format!("replies.{i}.path"), "value_error", error))),
            }
        }
        Some(Self(replies))
    }

    pub fn has_when(&self) -> bool {
        self.0.iter().any(|(_, reply)| reply.when.is_some())
    }

    /// The first reply that fits. A pattern with no `#n` also fits `name#2`. `said` is the last user message.
    pub fn reply_for(&self, path: &str, turn: u32, said: &str) -> Option<&ScriptedReply> {
        let plain = super::thread_path::without_ordinals(path);
        let fits = |glob: &GlobMatcher| glob.is_match(path) || glob.is_match(&plain);
        let was_said = |words: &String| said.to_lowercase().contains(&words.to_lowercase());
        self.0
            .iter()
            .find(|(glob, reply)| {
                reply.turn.is_none_or(|only| only == turn) && fits(glob) && reply.when.as_ref().is_none_or(was_said)
            })
            .map(|(_, reply)| reply)
    }
}
