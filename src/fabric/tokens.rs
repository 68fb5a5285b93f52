//! The file that `--tokens` names. Its problems never quote it, since a line of it may be a token.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::environment::expand_variables;
use super::grants::{Grant, JwtGrants, Right, flaw_in_labels};
use super::problem::Problems;
use super::source::Source;
use crate::data::shape;
use crate::proto::ErrorDetail;

const SHORTEST_TOKEN: usize = 16;

/// The keys that an error may name. Any other could be a token.
const KEYS: [&str; 13] = [
    "tokens",
    "principal",
    "token",
    "sha256",
    "may",
    "profiles",
    "workspaces",
    "pools",
    "labels",
    "oidc",
    "grants",
    "when",
    "claim",
];

pub struct TokenGrant {
    pub token_sha256: Vec<u8>,
    pub grant: Grant,
}

#[derive(Default)]
pub struct TokenFile {
    pub tokens: Vec<TokenGrant>,
    pub oidc: Option<JwtGrants>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Written {
    tokens: Option<Vec<Entry>>,
    oidc: Option<JwtGrants>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[schemars(length(min = 1, max = 128))]
    principal: String,
    token: Option<String>,
    sha256: Option<String>,
    may: Option<Vec<Right>>,
    profiles: Option<Vec<String>>,
    workspaces: Option<Vec<String>>,
    pools: Option<Vec<String>>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

impl TokenGrant {
    pub fn new(token: &str, grant: Grant) -> Self {
        Self { token_sha256: Sha256::digest(token.trim()).to_vec(), grant }
    }
}

impl TokenFile {
    /// `has_issuer` says whether the server takes JWTs.
    pub fn read(path: &Path, has_issuer: bool) -> Result<Self, String> {
        Self::try_to_read(path, has_issuer).map_err(|why| format!("cannot use the tokens in {}: {why}", path.display()))
    }

    fn try_to_read(path: &Path, has_issuer: bool) -> Result<Self, String> {
        let mut source = Source::read(path).map_err(|problem| problem.message().to_owned())?;
        let Written { tokens: entries, oidc } = parse(&mut source)?;
        if entries.is_none() && oidc.is_none() {
            return Err("it has neither `tokens` nor `oidc`".to_owned());
        } else if oidc.is_some() && !has_issuer {
            return Err("it has an `oidc` section, which needs --oidc-issuer and --oidc-audience".to_owned());
        } else if let Some((place, why)) = oidc.as_ref().and_then(JwtGrants::flaw) {
            return Err(at(&source, &place, why));
        }
        let mut tokens: Vec<TokenGrant> = Vec::new();
        for (i, entry) in entries.into_iter().flatten().enumerate() {
            let token = entry.read(&source, &format!("tokens.{i}"))?;
            if tokens.iter().any(|earlier| earlier.token_sha256 == token.token_sha256) {
                return Err(format!("tokens.{i} repeats an earlier token"));
            }
            tokens.push(token);
        }
        Ok(Self { tokens, oidc })
    }
}

/// An error about the dotted path `place`, which names its line and does not quote it.
fn at(source: &Source, place: &str, why: &str) -> String {
    format!("{place} (line {}) {why}", source.line_of(place))
}

fn parse(source: &mut Source) -> Result<Written, String> {
    let mut problems = Problems::default();
    let yaml = source.yaml(&mut problems);
    let line = problems.iter().next().map_or(1, |problem| problem.place().1);
    let yaml = yaml.ok_or_else(|| format!("it is not a YAML map (line {line})"))?;
    // Refuse duplicate keys. Two entries with no `-` between them would merge, with one's token and one's rights.
    if !problems.is_empty() {
        return Err(format!("line {line} repeats a key of its entry; start each entry with `-`"));
    }
    if let Some(place) = empty_scope(&yaml) {
        return Err(at(source, &place, "has no value; write [] for none, or leave it out"));
    }
    let grants = yaml["oidc"]["grants"].as_array().cloned().unwrap_or_default();
    shape::parse(yaml, &shape::schema_of::<Written>()).map_err(|mut details| {
        // A value that may also be a claim is refused with no place.
        let is_unreadable = |grant: &Json| {
            shape::parse::<JwtGrants>(json!({"grants": [grant]}), &shape::schema_of::<JwtGrants>()).is_err()
        };
        if let Some(i) = grants.iter().position(is_unreadable).filter(|_| details[0].loc.is_empty()) {
            details[0].loc = format!("oidc.grants.{i}");
        }
        let is_ours = |part: &&str| KEYS.contains(part) || part.parse::<u16>().is_ok();
        let place = details[0].loc.split('.').take_while(is_ours).collect::<Vec<_>>().join(".");
        let rights = Right::ALL.map(Right::word).join(", ");
        let entries = match place.starts_with("oidc") {
            true => "`oidc` has a principal and a list of grants, each of when",
            false => "`tokens` lists entries of principal, token or sha256",
        };
        let form = format!("{entries}, may ({rights}), profiles, workspaces, pools and labels");
        format!("at `{place}` (line {}): {}\n{form}", source.line_of(&details[0].loc), unquoted(&details[0]))
    })
}

/// What is wrong, with no word from the file. A hint names only keys and rights.
fn unquoted(problem: &ErrorDetail) -> String {
    match problem.r#type.as_str() {
        "missing" | "string_type" | "list_type" | "dict_type" | "string_too_short" | "string_too_long" => {
            problem.msg.clone()
        }
        "extra_forbidden" => format!("a key is not known; {}", problem.hint),
        "literal_error" => format!("that is no right; {}", problem.hint),
        _ if problem.loc.starts_with("oidc.grants") => {
            "each scope must be a list, and each label a text, or {claim: NAME}".to_owned()
        }
        _ => "a value cannot be read".to_owned(),
    }
}

/// The place of a key that narrows a token and has no value. To read it as left out would give the token everything.
fn empty_scope(yaml: &Json) -> Option<String> {
    if yaml["oidc"].get("grants").is_some_and(Json::is_null) {
        return Some("oidc.grants".to_owned());
    }
    let lists = [("tokens", &yaml["tokens"]), ("oidc.grants", &yaml["oidc"]["grants"])];
    lists.into_iter().find_map(|(list, entries)| {
        entries.as_array()?.iter().enumerate().find_map(|(i, entry)| {
            let keys = ["profiles", "workspaces", "pools", "labels", "when"];
            keys.iter().find(|key| entry.get(key).is_some_and(Json::is_null)).map(|key| format!("{list}.{i}.{key}"))
        })
    })
}

impl Entry {
    fn read(self, source: &Source, place: &str) -> Result<TokenGrant, String> {
        let Self { principal, token, sha256, may, profiles, workspaces, pools, mut labels } = self;
        for value in labels.values_mut() {
            *value = expand(value).map_err(|why| at(source, &format!("{place}.labels"), &why))?;
        }
        if let Some(why) = flaw_in_labels(labels.iter().map(|(key, value)| (key, value.as_str()))) {
            return Err(at(source, place, why));
        }
        let may = may.unwrap_or_else(|| vec![Right::Call]);
        let grant = Grant { principal, may, profiles, workspaces, pools, labels };
        let expanded = |key: &str, text: Option<String>| {
            let at_line = |why: String| at(source, &format!("{place}.{key}"), &why);
            text.map(|text| expand(&text).map_err(at_line)).transpose()
        };
        match (expanded("token", token)?, expanded("sha256", sha256)?.map(|hash| hex::decode(hash.trim()))) {
            (Some(token), None) if token.trim().len() >= SHORTEST_TOKEN => Ok(TokenGrant::new(&token, grant)),
            (None, Some(Ok(hash))) if hash.len() == 32 => Ok(TokenGrant { token_sha256: hash, grant }),
            _ => Err(format!(
                "{place} needs either a token of {SHORTEST_TOKEN} characters or more, or its sha256 in hex"
            )),
        }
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
