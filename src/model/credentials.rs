//! An endpoint's key and headers. A key that comes from a command is fetched when first needed, and again as it ages.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::address::Address;
use super::error::{KEY_COMMAND_FAILED, ModelError};
use crate::fabric::ModelApi;
use crate::process::Process;
use crate::util::secrets::Secrets;
use crate::util::text::{last_bytes, one_line};

/// Cloud tokens last an hour, but a command may hand out one that it has cached for most of that.
const KEY_LIFETIME: Duration = Duration::from_secs(300);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// For this long a failed command's error is shared, so that the calls which waited for it do not each run it.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;
const KEY_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// An endpoint's credentials, as the config has them.
#[derive(Clone, Default, PartialEq)]
pub struct CredentialSettings {
    pub key: Option<String>,
    pub command: Option<String>,
    pub headers: BTreeMap<String, String>,
}

impl CredentialSettings {
    /// Adds a key from the environment, unless these settings already say who is calling.
    pub fn or_key(self, usual: Option<String>) -> Self {
        if self.has_key() { self } else { Self { key: usual, ..self } }
    }

    pub fn has_key(&self) -> bool {
        let in_header = self.headers.keys().any(|name| KEY_HEADERS.contains(&&*name.to_ascii_lowercase()));
        self.key.is_some() || self.command.is_some() || in_header
    }
}

/// What one request sends, and what must be taken out of its errors, since servers quote a rejected key back.
pub struct Identity {
    pub headers: HeaderMap,
    pub secrets: Secrets,
}

pub struct Credentials {
    settings: CredentialSettings,
    api: ModelApi,
    /// Made from the settings alone. Requests send it unless there is a command.
    fixed: Arc<Identity>,
    fetched: Mutex<Option<Fetched>>,
}

/// The command's last outcome.
#[derive(Clone)]
struct Fetched {
    outcome: Result<Arc<Identity>, String>,
    /// When the command is to be run again.
    until: Instant,
}

impl Credentials {
    pub fn new(settings: CredentialSettings, address: &Address, api: ModelApi) -> Result<Self, String> {
        let fixed = identity(&settings, address, api, settings.key.as_deref())?;
        Ok(Self { settings, api, fixed, fetched: Mutex::default() })
    }

    pub fn can_refresh(&self) -> bool {
        self.settings.command.is_some()
    }

    /// `rejected` is an identity that the server has just refused. The calls that it refused share one new key.
    pub async fn current(
        &self,
        address: &Address,
        rejected: Option<&Arc<Identity>>,
    ) -> Result<Arc<Identity>, ModelError> {
        let Some(command) = &self.settings.command else { return Ok(self.fixed.clone()) };
        let mut fetched = self.fetched.lock().await;
        let is_rejected = |known: &Arc<Identity>| rejected.is_some_and(|rejected| Arc::ptr_eq(known, rejected));
        let known = fetched.clone().filter(|known| !known.outcome.as_ref().is_ok_and(is_rejected));
        let outcome = match known {
            Some(Fetched { outcome, until }) if Instant::now() < until => outcome,
            aged => {
                let key = run(command, &self.fixed.secrets).boxed().await;
                let fresh = key.and_then(|key| identity(&self.settings, address, self.api, Some(&key)));
                let lifetime = if fresh.is_ok() { KEY_LIFETIME } else { FAILURE_LIFETIME };
                // The old key may have some time left.
                let outcome = fresh.or_else(|why| aged.and_then(|aged| aged.outcome.ok()).ok_or(why));
                fetched.insert(Fetched { outcome, until: Instant::now() + lifetime }).outcome.clone()
            }
        };
        outcome.map_err(|why| ModelError::permanent(KEY_COMMAND_FAILED, format!("api_key_command: {why}")))
    }
}

/// The error quotes no value, since any may be a secret.
fn identity(
    settings: &CredentialSettings,
    address: &Address,
    api: ModelApi,
    key: Option<&str>,
) -> Result<Arc<Identity>, String> {
    let key = key.map(str::trim).filter(|key| !key.is_empty());
    let for_key = key.map(|key| address.key_headers(api, key, settings.command.is_some())).unwrap_or_default();
    let for_key = for_key.iter().map(|(name, value)| (*name, value.as_str(), "the API key".to_owned()));
    let configured =
        settings.headers.iter().map(|(name, value)| (name.as_str(), value.trim(), format!("the header `{name}`")));
    let mut headers = HeaderMap::new();
    if api == ModelApi::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    for (name, value, what) in for_key.chain(configured).filter(|(_, value, _)| !value.is_empty()) {
        let unfit = format!("{what} holds a character that cannot go in an HTTP header");
        let mut value = HeaderValue::try_from(value).map_err(|_| &unfit)?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| &unfit)?, value);
    }
    let in_headers = settings.headers.values().flat_map(|value| value.split_whitespace());
    let secrets = address.secrets().chain(key.into_iter().chain(in_headers).map(str::to_owned)).collect();
    Ok(Arc::new(Identity { headers, secrets }))
}

/// Returns what `command` prints. It is the operator's own, and a cloud's tool needs its variables, so it gets them all.
async fn run(command: &str, secrets: &Secrets) -> Result<String, String> {
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-c", command]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = Process::start(shell, None).map_err(|error| format!("it cannot be started: {error}"))?;
    let (out, err) = process.take_output().ok_or("it has no pipes")?;
    let finished = async { tokio::join!(read_all(out), read_all(err), process.wait()) };
    let (printed, complaint, status) = tokio::time::timeout(COMMAND_TIMEOUT, finished)
        .await
        .map_err(|_| format!("it did not finish in {} s", COMMAND_TIMEOUT.as_secs()))?;
    let status = status.map_err(|error| error.to_string())?;
    if !status.success() {
        let complaint = printed.split_whitespace().collect::<Secrets>().redact(&secrets.redact(&complaint));
        return Err(format!("it failed ({status}): {}", one_line(last_bytes(&complaint, 400))));
    }
    match printed.split_whitespace().collect::<Vec<_>>()[..] {
        [key] => Ok(key.to_owned()),
        [] => Err("it printed nothing".to_owned()),
        _ => Err("it printed several words, and must print the key alone".to_owned()),
    }
}

async fn read_all(pipe: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    // What was read before an error is all that there is.
    let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_key_is_fetched_again_as_it_ages_and_the_old_one_serves_if_that_fails() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let command = Some(format!("cat {}", file.path().display()));
        let address = Address::parse("http://localhost/v1").unwrap();
        let settings = CredentialSettings { command, ..CredentialSettings::default() };
        let credentials = Credentials::new(settings, &address, ModelApi::Openai).unwrap();
        for (printed, later, sent) in [
            ("one", Duration::ZERO, "Bearer one"),
            ("two", Duration::ZERO, "Bearer one"),
            ("two", KEY_LIFETIME, "Bearer two"),
            ("", KEY_LIFETIME, "Bearer two"),
        ] {
            std::fs::write(file.path(), printed).unwrap();
            tokio::time::pause();
            tokio::time::advance(later).await;
            tokio::time::resume();
            assert_eq!(credentials.current(&address, None).await.unwrap().headers["authorization"], sent);
        }
    }
}
