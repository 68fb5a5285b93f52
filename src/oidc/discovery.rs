//! Fetches an issuer's keys, by way of its discovery document.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::{ACCEPT, CACHE_CONTROL};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::failure::root_cause;
use crate::util::http::{client_for, is_local, read_up_to, through_proxy};
use crate::util::text::first_chars;

const TIMEOUT: Duration = Duration::from_secs(5);
const DOCUMENT_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Discovery {
    issuer: String,
    document: Url,
}

#[derive(Deserialize)]
struct Document {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
pub struct KeySet {
    /// Each is read by itself, so that one of an unknown kind does not spoil the others.
    pub keys: Vec<serde_json::Value>,
}

/// Plain HTTP is allowed only on this machine, since whoever can replace the keys in transit can forge any token.
fn safe_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_local(url)))
}

impl Discovery {
    pub fn new(issuer: &str) -> Result<Self, String> {
        let is_plain = |url: &Url| {
            url.query().is_none() && url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
        };
        let document = safe_url(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')));
        let document = document.filter(|url| is_plain(url) && !issuer.contains("/.well-known/"));
        let wrong = "--oidc-issuer must be the `iss` of its tokens: an https URL, or http on loopback, with no query";
        Ok(Self { issuer: issuer.to_owned(), document: document.ok_or(wrong)? })
    }

    /// The keys, and for how long the issuer says that they may be kept.
    pub async fn fetch(&self) -> Result<(KeySet, Option<Duration>), String> {
        let (Document { issuer, jwks_uri }, _) = get(&self.document).await?;
        if issuer != self.issuer {
            return Err(format!("it calls itself {:?}, so --oidc-issuer must be just that", first_chars(&issuer, 200)));
        }
        get(&self.url_of_keys(&jwks_uri).ok_or("its `jwks_uri` is no https URL")?).await
    }

    /// Only an issuer on this machine may name a plain URL on it.
    fn url_of_keys(&self, jwks_uri: &str) -> Option<Url> {
        safe_url(jwks_uri).filter(|url| url.scheme() == "https" || is_local(&self.document))
    }
}

async fn get<T: DeserializeOwned>(url: &Url) -> Result<(T, Option<Duration>), String> {
    let fetch = async {
        let request = client_for(url).timeout(TIMEOUT).build()?.get(url.clone()).header(ACCEPT, "application/json");
        let response = request.send().await?.error_for_status()?;
        let status = response.status();
        let max_age = response.headers().get(CACHE_CONTROL).and_then(|value| max_age_in(value.to_str().ok()?));
        Ok::<_, reqwest::Error>((status, max_age, read_up_to(response, DOCUMENT_BYTES).await?))
    };
    let (status, max_age, body) =
        fetch.await.map_err(|error| format!("{url}{}: {}", through_proxy(url), root_cause(&error.without_url())))?;
    let read = serde_json::from_str(&body)
        .map_err(|error| format!("{url} answered {status}, which cannot be used: {error}"))?;
    Ok((read, max_age))
}

fn max_age_in(cache_control: &str) -> Option<Duration> {
    let seconds = cache_control.split(',').find_map(|directive| directive.trim().strip_prefix("max-age="))?;
    seconds.parse().ok().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_issuer_on_loopback_may_have_its_keys_on_plain_http() {
        let allows = |issuer, jwks_uri| Discovery::new(issuer).unwrap().url_of_keys(jwks_uri).is_some();
        assert!(allows("https://login.example", "https://keys.example/jwks"));
        assert!(allows("http://127.0.0.1:8080", "http://127.0.0.1:8080/jwks"));
        assert!(!allows("https://login.example", "http://127.0.0.1:8080/jwks"));
        assert!(!allows("http://127.0.0.1:8080", "http://keys.example/jwks"));
    }
}
