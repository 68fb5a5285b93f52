//! What a token may do: its rights and its scopes. For a JWT they follow from its claims.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

const PRINCIPAL_PREFIX: &str = "oidc:";
/// OpenID Connect's limit on `sub`.
const SUBJECT_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Call,
    /// The part of `Call` that is safe to give an end user.
    Converse,
    Approve,
    Attach,
    SeeAll,
    ControlAll,
}

impl Right {
    pub const ALL: [Self; 6] =
        [Self::Call, Self::Converse, Self::Approve, Self::Attach, Self::SeeAll, Self::ControlAll];

    pub fn word(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Converse => "converse",
            Self::Approve => "approve",
            Self::Attach => "attach",
            Self::SeeAll => "see_all",
            Self::ControlAll => "control_all",
        }
    }
}

/// What one token may do. A scope is `None` if the tokens file leaves it out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub principal: String,
    pub may: Vec<Right>,
    pub profiles: Option<Vec<String>>,
    pub workspaces: Option<Vec<String>>,
    pub pools: Option<Vec<String>>,
    pub labels: BTreeMap<String, String>,
}

/// The section `oidc` of the tokens file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JwtGrants {
    /// The claim that names the principal.
    principal: Claim,
    /// A token gets the first that fits it.
    grants: Vec<JwtGrant>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct JwtGrant {
    /// Claims, each with a value that it must have or hold.
    when: BTreeMap<String, Json>,
    may: Option<Vec<Right>>,
    profiles: Option<OrClaim<Vec<String>>>,
    workspaces: Option<OrClaim<Vec<String>>>,
    pools: Option<OrClaim<Vec<String>>>,
    labels: BTreeMap<String, OrClaim<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Claim {
    claim: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum OrClaim<T> {
    Written(T),
    From(Claim),
}

impl Default for JwtGrants {
    fn default() -> Self {
        Self { principal: Claim { claim: "sub".to_owned() }, grants: vec![JwtGrant::default()] }
    }
}

/// A claim's name may hold dots, as a URL does. Only if there is no such claim do the dots lead into objects.
fn find<'a>(claims: &'a Json, name: &str) -> Option<&'a Json> {
    let nested = |(dot, _): (usize, &str)| find(claims.get(&name[..dot])?, &name[dot + 1..]);
    claims.get(name).or_else(|| name.match_indices('.').find_map(nested))
}

fn as_text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The values of a claim. OAuth writes scopes as one text with spaces, and any other text is one value.
fn values_of(claims: &Json, name: &str) -> Vec<String> {
    match find(claims, name) {
        Some(Json::Array(items)) => items.iter().filter_map(as_text).collect(),
        Some(Json::String(scopes)) if ["scope", "scp"].contains(&name) => {
            scopes.split_whitespace().map(str::to_owned).collect()
        }
        one => one.and_then(as_text).into_iter().collect(),
    }
}

impl Claim {
    fn one_text(&self, claims: &Json, max_bytes: usize) -> Result<String, String> {
        let is_usable = |text: &String| (1..=max_bytes).contains(&text.len()) && !text.contains(char::is_control);
        let lacking = || format!("the token needs the claim `{}`, as one text of up to {max_bytes} bytes", self.claim);
        find(claims, &self.claim).and_then(as_text).filter(is_usable).ok_or_else(lacking)
    }
}

impl JwtGrants {
    /// What is wrong with the section, as the place and the reason.
    pub(super) fn flaw(&self) -> Option<(String, &'static str)> {
        self.grants.iter().enumerate().find_map(|(i, grant)| {
            let why = if grant.when.values().any(|value| as_text(value).is_none()) {
                "has a `when` with more or less than one value for a claim"
            } else if grant.when.is_empty() && i + 1 < self.grants.len() {
                "has no `when`, so no token would come to the grants after it"
            } else {
                let written = grant.labels.iter().map(|(key, value)| match value {
                    OrClaim::Written(value) => (key, value.as_str()),
                    OrClaim::From(_) => (key, ""),
                });
                flaw_in_labels(written)?
            };
            Some((format!("oidc.grants.{i}"), why))
        })
    }

    /// Each grant with only the scopes that are written out, and not those that follow from claims.
    pub fn as_written(&self) -> impl Iterator<Item = Grant> {
        let written = |scope: &Option<OrClaim<Vec<String>>>| match scope.as_ref()? {
            OrClaim::Written(names) => Some(names.clone()),
            OrClaim::From(_) => None,
        };
        self.grants.iter().map(move |grant| Grant {
            principal: format!("{PRINCIPAL_PREFIX}*"),
            profiles: written(&grant.profiles),
            workspaces: written(&grant.workspaces),
            pools: written(&grant.pools),
            ..Grant::default()
        })
    }

    /// The error says why these claims give nothing.
    pub fn for_claims(&self, claims: &Json) -> Result<Grant, String> {
        let fits = |grant: &&JwtGrant| {
            let has = |(name, wanted): (&String, &Json)| {
                as_text(wanted).is_some_and(|wanted| values_of(claims, name).contains(&wanted))
            };
            grant.when.iter().all(has)
        };
        let grant = self.grants.iter().find(fits).ok_or("the token is valid, but its claims give it no rights here")?;
        let scope = |scope: &Option<OrClaim<Vec<String>>>| match scope.as_ref()? {
            OrClaim::Written(names) => Some(names.clone()),
            OrClaim::From(Claim { claim }) => Some(values_of(claims, claim)),
        };
        let label = |(key, value): (&String, &OrClaim<String>)| match value {
            OrClaim::Written(value) => Ok((key.clone(), value.clone())),
            OrClaim::From(claim) => claim.one_text(claims, LABEL_BYTES).map(|value| (key.clone(), value)),
        };
        Ok(Grant {
            principal: format!("{PRINCIPAL_PREFIX}{}", self.principal.one_text(claims, SUBJECT_BYTES)?),
            may: grant.may.clone().unwrap_or_else(|| vec![Right::Converse]),
            profiles: scope(&grant.profiles),
            workspaces: scope(&grant.workspaces),
            pools: scope(&grant.pools),
            labels: grant.labels.iter().map(label).collect::<Result<_, _>>()?,
        })
    }
}

pub const MAX_LABELS: usize = 64;
pub const LABEL_KEY_BYTES: usize = 128;
pub const LABEL_BYTES: usize = 1024;

pub(super) fn flaw_in_labels<'a>(
    mut labels: impl ExactSizeIterator<Item = (&'a String, &'a str)>,
) -> Option<&'static str> {
    let fits = |(key, value): (&String, &str)| {
        !key.trim().is_empty() && key.len() <= LABEL_KEY_BYTES && value.len() <= LABEL_BYTES
    };
    let are_valid = labels.len() <= MAX_LABELS && labels.all(fits);
    (!are_valid).then_some("may have 64 labels, with keys of 1 to 128 bytes and values of up to 1,024")
}
