//! Checks JWTs against the keys that one OpenID Connect issuer publishes.

mod discovery;
mod keys;

use std::time::{Duration, SystemTime};

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, Validation};
use serde_json::Value as Json;

use self::discovery::Discovery;
use self::keys::{Key, Keys};

const TOKEN_BYTES: usize = 16 << 10;
/// How far the issuer's clock may be ahead of this one. `exp` gets no such grace.
const CLOCK_SKEW_S: u64 = 60;
const NOT_A_JWT: &str = "the token is not known, and is no JWT with an asymmetric signature";

pub struct Issuer {
    url: String,
    audience: String,
    keys: Keys,
}

pub struct Verified {
    pub claims: Json,
    pub expires: SystemTime,
}

/// None of these quotes the token.
#[derive(Debug, thiserror::Error)]
pub enum NotVerified {
    #[error("{0}")]
    Invalid(String),
    #[error("the token has expired")]
    Expired,
    #[error("the token's key is not known, and its issuer does not answer")]
    IssuerUnavailable,
}

fn invalid(why: impl Into<String>) -> NotVerified {
    NotVerified::Invalid(why.into())
}

impl Issuer {
    /// Nothing is fetched yet, so a server starts while its issuer is down.
    pub fn new(url: &str, audience: &str) -> Result<Self, String> {
        if audience.trim().is_empty() {
            return Err("--oidc-audience is empty".to_owned());
        }
        Ok(Self { url: url.to_owned(), audience: audience.to_owned(), keys: Keys::new(Discovery::new(url)?) })
    }

    /// Begins to fetch the keys, and to keep them fresh.
    pub fn start(&self) {
        self.keys.start();
    }

    pub async fn verify(&self, token: &str) -> Result<Verified, NotVerified> {
        let header = jsonwebtoken::decode_header(token).ok().filter(|_| token.len() <= TOKEN_BYTES);
        // With a symmetric algorithm, anyone who has the public key could sign.
        let header =
            header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac).ok_or_else(|| invalid(NOT_A_JWT))?;
        if header.crit.is_some() {
            return Err(invalid("the token's header has `crit`, and no extension is supported"));
        }
        let check = |keys: &[Key]| {
            let fitting = keys.iter().filter(|key| key.fits(&header));
            let mut outcomes = fitting.map(|key| self.check(token, header.alg, key));
            outcomes.find(|outcome| !outcome.as_ref().is_err_and(is_of_another_key))
        };
        let checked = match check(&self.keys.known()) {
            Some(checked) => checked,
            // The issuer may have a new key, even under the id of an old one.
            None => check(&self.keys.fetched_again().await.ok_or(NotVerified::IssuerUnavailable)?)
                .ok_or_else(|| invalid("the token is not signed by any of the issuer's keys"))?,
        };
        let claims = checked.map_err(|error| self.explain(&error))?;
        let expires = claims["exp"].as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds.min(1e11)).ok());
        let expires = SystemTime::UNIX_EPOCH + expires.ok_or_else(|| invalid("the token's `exp` is no time"))?;
        if expires <= SystemTime::now() { Err(NotVerified::Expired) } else { Ok(Verified { claims, expires }) }
    }

    fn check(&self, token: &str, algorithm: Algorithm, key: &Key) -> jsonwebtoken::errors::Result<Json> {
        let mut validation = Validation::new(algorithm);
        validation.set_issuer(&[&self.url]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_S;
        Ok(jsonwebtoken::decode(token, &key.public, &validation)?.claims)
    }

    fn explain(&self, error: &jsonwebtoken::errors::Error) -> NotVerified {
        match error.kind() {
            ErrorKind::ExpiredSignature => NotVerified::Expired,
            ErrorKind::ImmatureSignature => invalid("the token is not valid yet"),
            ErrorKind::InvalidAudience => invalid(format!("the token's audience is not `{}`", self.audience)),
            ErrorKind::InvalidIssuer => invalid(format!("the token's issuer is not {}", self.url)),
            ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
                invalid(format!("the token has no valid claim `{claim}`"))
            }
            _ => invalid(NOT_A_JWT),
        }
    }
}

fn is_of_another_key(error: &jsonwebtoken::errors::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidSignature | ErrorKind::InvalidKeyFormat | ErrorKind::InvalidAlgorithm)
}
