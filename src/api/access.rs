//! Tells from a bearer token who is calling, and ends the streams of one who may call no more.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use futures::{FutureExt, StreamExt};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::call::{Authorization, CallHeaders, Stream};
use super::caller::{Caller, not_permitted};
use super::error::{ApiError, Code, refused};
use crate::fabric::{Grant, JwtGrants, TokenFile, TokenGrant};
use crate::oidc::{Issuer, NotVerified, Verified};

#[derive(Default)]
pub struct Access {
    /// `None` means that the server has no tokens and lets everyone in.
    rules: watch::Sender<Option<Rules>>,
    issuer: OnceLock<Issuer>,
}

struct Rules {
    /// Keyed by the hash of their token, so that a lookup's timing reveals nothing about any token.
    callers: HashMap<Vec<u8>, Caller>,
    for_jwts: JwtGrants,
}

/// What a caller has shown. What that allows can change with a reload.
enum Proof {
    Nothing,
    TokenHash(Vec<u8>),
    Jwt(Arc<Verified>),
}

fn bad_token(why: impl std::fmt::Display) -> ApiError {
    refused(Code::Unauthenticated, "BAD_TOKEN", None, why)
}

impl From<NotVerified> for ApiError {
    fn from(refusal: NotVerified) -> Self {
        match refusal {
            NotVerified::Invalid(why) => bad_token(why),
            NotVerified::Expired => refused(Code::Unauthenticated, "TOKEN_EXPIRED", None, refusal),
            NotVerified::IssuerUnavailable => refused(Code::Unavailable, "ISSUER_UNAVAILABLE", None, refusal),
        }
    }
}

impl Caller {
    /// Resolves to the error for its streams once its JWT has expired, and never for any other token.
    pub(super) fn until_expired(&self) -> impl Future<Output = ApiError> + use<> {
        let expires = self.expires;
        async move {
            let Some(expires) = expires else { return std::future::pending().await };
            tokio::time::sleep(expires.duration_since(SystemTime::now()).unwrap_or_default()).await;
            NotVerified::Expired.into()
        }
    }
}

impl Access {
    pub fn only_to(token: TokenGrant) -> Self {
        let access = Self::default();
        access.replace(TokenFile { tokens: vec![token], oidc: None });
        access
    }

    pub fn replace(&self, TokenFile { tokens, oidc }: TokenFile) {
        let callers = tokens.into_iter().map(|token| (token.token_sha256, Caller::with(token.grant))).collect();
        self.rules.send_replace(Some(Rules { callers, for_jwts: oidc.unwrap_or_default() }));
    }

    /// Has open streams check their callers again, since default scopes follow the config.
    pub fn check_streams_again(&self) {
        self.rules.send_modify(|_| ());
    }

    /// Also takes the JWTs of `issuer`. False if it has an issuer already.
    pub fn trust(&self, issuer: Issuer) -> bool {
        if self.rules.borrow().is_none() {
            self.replace(TokenFile::default());
        }
        self.issuer.set(issuer).is_ok()
    }

    /// What the tokens file grants, to its tokens and to JWTs.
    pub fn written_grants(&self) -> Vec<Grant> {
        let Some(Rules { callers, for_jwts }) = &*self.rules.borrow() else { return Vec::new() };
        callers.values().map(|caller| Grant::clone(&caller.grant)).chain(for_jwts.as_written()).collect()
    }

    pub fn needs_token(&self) -> bool {
        self.rules.borrow().is_some()
    }

    pub fn issuer(&self) -> Option<&Issuer> {
        self.issuer.get()
    }

    pub async fn identify(&self, authorization: &Authorization) -> Result<Caller, ApiError> {
        self.caller_with(&self.proof_in(authorization).await?)
    }

    async fn proof_in(&self, authorization: &Authorization) -> Result<Proof, ApiError> {
        if let Some(jwt) = authorization.jwt.get() {
            jwt.check_expiry()?;
            return Ok(Proof::Jwt(jwt.clone()));
        }
        let Some(token) = authorization.bearer_token() else { return Ok(Proof::Nothing) };
        let hash = Sha256::digest(token).to_vec();
        let is_listed = self.rules.borrow().as_ref().is_some_and(|rules| rules.callers.contains_key(&hash));
        let Some(issuer) = self.issuer().filter(|_| !is_listed) else { return Ok(Proof::TokenHash(hash)) };
        let jwt = issuer.verify(token).boxed().await?;
        Ok(Proof::Jwt(authorization.jwt.get_or_init(|| Arc::new(jwt)).clone()))
    }

    fn caller_with(&self, proof: &Proof) -> Result<Caller, ApiError> {
        let Some(rules) = &*self.rules.borrow() else { return Ok(Caller::anyone()) };
        match proof {
            Proof::Nothing => Err(bad_token("send `authorization: Bearer <token>`")),
            Proof::TokenHash(hash) => {
                rules.callers.get(hash).cloned().ok_or_else(|| bad_token("the token is not known"))
            }
            Proof::Jwt(jwt) => {
                let grant = rules.for_jwts.for_claims(&jwt.claims).map_err(|why| not_permitted(None, why))?;
                Ok(Caller { expires: Some(jwt.expires), ..Caller::with(grant) })
            }
        }
    }

    /// Ends `stream` with an error once the caller's token expires, or a reload revokes it, changes its principal, or takes
    /// a right or a part of a scope from it. `was` is the caller as `identify` gave it. `scoped` adds the scopes that a
    /// caller has by default, under the config of that moment.
    pub fn guard<T: Send + 'static>(
        self: &Arc<Self>,
        headers: CallHeaders,
        was: Caller,
        scoped: impl Fn(Caller) -> Caller + Send + Sync + 'static,
        stream: Stream<T>,
    ) -> Stream<T> {
        if !was.is_known {
            return stream;
        }
        let access = self.clone();
        let was = scoped(was);
        let ended = async move {
            tokio::select! {
                biased;
                revoked = access.until_revoked(&headers, &was, &scoped) => revoked,
                expired = was.until_expired() => expired,
            }
        };
        let guarded = async_stream::stream! {
            let mut stream = stream.take_until(Box::pin(ended));
            while let Some(item) = stream.next().await {
                yield item;
            }
            if let Some(error) = stream.take_result() {
                yield Err(error);
            }
        };
        guarded.boxed()
    }

    async fn until_revoked(&self, headers: &CallHeaders, was: &Caller, scoped: impl Fn(Caller) -> Caller) -> ApiError {
        let mut reloads = self.rules.subscribe();
        let proof = match self.proof_in(&headers.authorization).await {
            Ok(proof) => proof,
            Err(refusal) => return refusal,
        };
        loop {
            match self.caller_with(&proof).map(&scoped) {
                Ok(now) if now.covers(was) => {}
                Ok(_) => return not_permitted(None, "the token has lost a right"),
                Err(unknown) => return unknown,
            }
            let _ = reloads.changed().await;
        }
    }
}
