//! The file that `--tokens` names. Its problems never quote it, since a line of it may be a token.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::environment::expand_variables;
use super::problem::Problems;
use super::source::Source;
use crate::data::shape;

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Call,
    Approve,
    Attach,
    SeeAll,
    ControlAll,
}

impl Right {
    pub const ALL: [Self; 5] = [Self::Call, Self::Approve, Self::Attach, Self::SeeAll, Self::ControlAll];

    pub fn word(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Approve => "approve",
            Self::Attach => "attach",
            Self::SeeAll => "see_all",
            Self::ControlAll => "control_all",
        }
    }
}

pub struct TokenGrant {
    pub principal: String,
    pub token_sha256: Vec<u8>,
    pub may: Vec<Right>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenFile {
    tokens: Vec<Entry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[schemars(length(min = 1, max = 128))]
    principal: String,
    token: Option<String>,
    sha256: Option<String>,
    may: Option<Vec<Right>>,
}

impl TokenGrant {
    pub fn new(principal: &str, token: &str, may: Vec<Right>) -> Self {
        Self { principal: principal.to_owned(), token_sha256: Sha256::digest(token.trim()).to_vec(), may }
    }

    pub fn read_all(path: &Path) -> Result<Vec<Self>, String> {
        let wrong = |why: String| format!("cannot use the tokens in {}: {why}", path.display());
        let mut source = Source::read(path).map_err(|problem| wrong(problem.message().to_owned()))?;
        let mut problems = Problems::default();
        let yaml = source.yaml(&mut problems);
        let line = problems.iter().next().map_or(1, |problem| problem.place().1);
        let yaml = yaml.ok_or_else(|| wrong(format!("it is not a YAML map (line {line})")))?;
        // Refuse duplicate keys. Two entries with no `-` between them would merge, with one's token and one's rights.
        if !problems.is_empty() {
            return Err(wrong(format!("line {line} repeats a key of its entry; start each entry with `-`")));
        }
        let file: TokenFile = shape::parse(yaml, &shape::schema_of::<TokenFile>()).map_err(|details| {
            const KEYS: [&str; 5] = ["tokens", "principal", "token", "sha256", "may"];
            let is_ours = |part: &&str| KEYS.contains(part) || part.parse::<u16>().is_ok();
            let place = details[0].loc.split('.').take_while(is_ours).collect::<Vec<_>>().join(".");
            let rights = Right::ALL.map(Right::word).join(", ");
            let form = format!("`tokens` lists entries of principal, token or sha256, and may ({rights})");
            wrong(format!("{} at `{place}`; {form}", details[0].r#type))
        })?;
        let mut grants: Vec<Self> = Vec::new();
        for (i, Entry { principal, token, sha256, may }) in file.tokens.into_iter().enumerate() {
            let may = may.unwrap_or_else(|| vec![Right::Call]);
            let expanded = |key: &str, text: Option<String>| {
                let at_line = |why| {
                    wrong(format!("tokens.{i}.{key} (line {}) {why}", source.line_of(&format!("tokens.{i}.{key}"))))
                };
                text.map(|text| expand(&text).map_err(at_line)).transpose()
            };
            let token = expanded("token", token)?;
            let sha256 = expanded("sha256", sha256)?;
            let grant = match (token, sha256.map(|hash| hex::decode(hash.trim()))) {
                (Some(token), None) if token.trim().len() >= SHORTEST_TOKEN => Self::new(&principal, &token, may),
                (None, Some(Ok(hash))) if hash.len() == 32 => Self { principal, token_sha256: hash, may },
                _ => {
                    let needs = format!("either a token of {SHORTEST_TOKEN} characters or more, or its sha256 in hex");
                    return Err(wrong(format!("tokens.{i} needs {needs}")));
                }
            };
            if grants.iter().any(|earlier| earlier.token_sha256 == grant.token_sha256) {
                return Err(wrong(format!("tokens.{i} repeats an earlier token")));
            }
            grants.push(grant);
        }
        Ok(grants)
    }
}

/// Replaces each `${VAR}`, and refuses a placeholder that was never filled in. Anyone who has seen the template knows
/// such a placeholder, so it must not become a token.
fn expand(written: &str) -> Result<String, String> {
    let expanded = expand_variables(written).map_err(|name| format!("names the variable {name}, which is not set"))?;
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    let has_placeholder = [("${", "}"), ("$(", ")"), ("{{", "}}")]
        .iter()
        .any(|(opens, closes)| expanded.trim().starts_with(opens) && expanded.trim().ends_with(closes));
    if has_placeholder || expanded.trim().strip_prefix('$').is_some_and(is_name) {
        return Err("is a placeholder; write a variable as ${NAME}".to_owned());
    }
    Ok(expanded)
}
