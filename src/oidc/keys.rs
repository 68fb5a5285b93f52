//! The issuer's keys. One task fetches them: from time to time, and when a token has a key that is not known.

use std::sync::{Arc, Once};
use std::time::Duration;

use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::discovery::Discovery;

/// The least time between two fetches, so that strangers' tokens cannot make this server flood the issuer.
const PAUSE: Duration = Duration::from_secs(1);
/// The most time between two fetches, and so how long a key that the issuer has withdrawn can still work.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// Some issuers send `max-age=0`, and an idle server must not keep asking them.
const FRESH_FOR_AT_LEAST: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// How long the last keys are trusted while the issuer does not answer.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

pub struct Key {
    id: Option<String>,
    /// Set if the issuer has it for one algorithm only.
    algorithm: Option<String>,
    pub public: DecodingKey,
}

impl Key {
    /// `None` for a key that is not for checking asymmetric signatures.
    fn read(json: serde_json::Value) -> Option<Self> {
        let algorithm = json["alg"].as_str().map(str::to_owned);
        let jwk: Jwk = serde_json::from_str(&json.to_string()).ok()?;
        let public = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let verifies = jwk.common.public_key_use.is_none_or(|given| given == PublicKeyUse::Signature)
            && jwk.common.key_operations.is_none_or(|given| given.contains(&KeyOperations::Verify));
        verifies.then_some(Self { id: jwk.common.key_id, algorithm, public })
    }

    pub fn fits(&self, header: &Header) -> bool {
        self.public.family() == header.alg.family()
            && self
                .algorithm
                .as_ref()
                .is_none_or(|only| only.parse().is_ok_and(|only: jsonwebtoken::Algorithm| only == header.alg))
            && (header.kid.is_none() || header.kid == self.id)
    }
}

#[derive(Default)]
struct Fetched {
    keys: Arc<[Key]>,
    /// When the last fetch began, and whether it succeeded.
    last: Option<(Instant, bool)>,
}

pub struct Keys {
    discovery: Discovery,
    fetched: watch::Sender<Fetched>,
    wanted: Arc<Notify>,
    started: Once,
    /// The task ends once this has been dropped.
    latest: watch::Receiver<Fetched>,
}

impl Keys {
    pub fn new(discovery: Discovery) -> Self {
        let (fetched, latest) = watch::channel(Fetched::default());
        Self { discovery, fetched, wanted: Arc::default(), started: Once::new(), latest }
    }

    pub fn start(&self) {
        self.started.call_once(|| {
            tokio::spawn(keep_fetching(self.discovery.clone(), self.fetched.clone(), self.wanted.clone()));
        });
    }

    pub fn known(&self) -> Arc<[Key]> {
        self.latest.borrow().keys.clone()
    }

    /// The keys from a fetch that began after this call. `None` if it failed.
    pub async fn fetched_again(&self) -> Option<Arc<[Key]>> {
        let asked = Instant::now();
        self.start();
        self.wanted.notify_one();
        let mut fetched = self.fetched.subscribe();
        let fetched = fetched.wait_for(|fetched| fetched.last.is_some_and(|(began, _)| began >= asked)).await.ok()?;
        fetched.last.is_some_and(|(_, succeeded)| succeeded).then(|| fetched.keys.clone())
    }
}

async fn keep_fetching(discovery: Discovery, fetched: watch::Sender<Fetched>, wanted: Arc<Notify>) {
    let mut last_success = Instant::now();
    let mut last_error = None;
    while !fetched.is_closed() {
        let began = Instant::now();
        let next_in = match discovery.fetch().await {
            Ok((set, max_age)) => {
                let keys: Arc<[Key]> = set.keys.into_iter().filter_map(Key::read).collect();
                if last_error.take().is_some() {
                    tracing::info!(keys = keys.len(), "the issuer answers again");
                }
                last_success = began;
                fetched.send_replace(Fetched { keys, last: Some((began, true)) });
                max_age.unwrap_or(FRESH_FOR).clamp(FRESH_FOR_AT_LEAST, FRESH_FOR)
            }
            Err(why) => {
                if last_error.replace(why.clone()).as_ref() != Some(&why) {
                    tracing::warn!("cannot fetch the keys of --oidc-issuer: {why}");
                }
                fetched.send_modify(|fetched| {
                    fetched.last = Some((began, false));
                    if last_success.elapsed() > KEPT_FOR {
                        fetched.keys = Arc::default();
                    }
                });
                RETRY_AFTER
            }
        };
        sleep(PAUSE).await;
        let _ = timeout(next_in.saturating_sub(PAUSE), wanted.notified()).await;
    }
}
