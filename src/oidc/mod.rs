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
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const NOT_A_JWT: &str = "the token is not known, and is no JWT with an asymmetric signature \
    of RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 or EdDSA";

pub struct Issuer {
    url: String,
    audience: String,
    keys: Keys,
}

pub struct Verified {
    pub claims: Json,
    pub expires: SystemTime,
}

impl Verified {
    pub fn check_expiry(&self) -> Result<(), NotVerified> {
        if self.expires <= SystemTime::now() { Err(NotVerified::Expired) } else { Ok(()) }
    }
}

/// None of these quotes the token.
#[derive(Debug, thiserror::Error)]
pub enum NotVerified {
    #[error("{0}")]
    Invalid(String),
    #[error("the token has expired")]
    Expired,
    #[error("the token's key is not known, and its issuer's keys cannot be fetched")]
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

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn verify(&self, token: &str) -> Result<Verified, NotVerified> {
        let header = jsonwebtoken::decode_header(token).ok().filter(|_| token.len() <= TOKEN_BYTES);
        // With a symmetric algorithm, anyone who has the public key could sign.
        let header =
            header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac).ok_or_else(|| invalid(NOT_A_JWT))?;
        if header.crit.is_some() {
            return Err(invalid("the token's header has `crit`, and no extension is supported"));
        } else if header.typ.as_deref().is_some_and(is_for_another_purpose) {
            return Err(invalid("the token's `typ` says that it is no access token"));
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
        let expires = time_in(&claims, "exp")?;
        if !claims["iss"].is_string() {
            return Err(invalid("the token has no valid claim `iss`"));
        } else if claims["events"].is_object() {
            // The mark of a security event token (RFC 8417), which need not have a `typ` of its own.
            return Err(invalid("the token has `events`, so it tells of a logout or the like, and lets nobody in"));
        } else if claims.get("nbf").is_some() && time_in(&claims, "nbf")? > SystemTime::now() + CLOCK_SKEW {
            return Err(invalid("the token is not valid yet"));
        }
        let verified = Verified { claims, expires };
        verified.check_expiry()?;
        Ok(verified)
    }

    fn check(&self, token: &str, algorithm: Algorithm, key: &Key) -> jsonwebtoken::errors::Result<Json> {
        let mut validation = Validation::new(algorithm);
        validation.set_issuer(&[&self.url]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["iss", "aud"]);
        // Times may have fractions, which the library cannot read with this build's `serde_json`.
        validation.validate_exp = false;
        Ok(jsonwebtoken::decode(token, &key.public, &validation)?.claims)
    }

    fn explain(&self, error: &jsonwebtoken::errors::Error) -> NotVerified {
        match error.kind() {
            ErrorKind::InvalidAudience => invalid(format!("the token's audience is not `{}`", self.audience)),
            ErrorKind::InvalidIssuer => invalid(format!("the token's issuer is not {}", self.url)),
            ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
                invalid(format!("the token has no valid claim `{claim}`"))
            }
            _ => invalid(NOT_A_JWT),
        }
    }
}

fn time_in(claims: &Json, name: &str) -> Result<SystemTime, NotVerified> {
    let seconds = claims[name].as_f64().ok_or_else(|| invalid(format!("the token has no valid claim `{name}`")))?;
    Ok(SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, 1e11)))
}

/// An issuer also signs tokens such as `logout+jwt`, which must not let anyone in (RFC 8725, section 3.11).
fn is_for_another_purpose(media_type: &str) -> bool {
    let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    media_type.trim_start_matches("application/").strip_suffix("+jwt").is_some_and(|purpose| purpose != "at")
}

fn is_of_another_key(error: &jsonwebtoken::errors::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidSignature | ErrorKind::InvalidKeyFormat | ErrorKind::InvalidAlgorithm)
}
