//! Who is calling, and what they may do.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::call::{CallHeaders, Stream};
use super::error::{ApiError, Code, refused};
use crate::fabric::{Right, TokenGrant};

/// Every caller of a server that has no tokens.
pub const DEFAULT_PRINCIPAL: &str = "default";

#[derive(Clone, Debug)]
pub struct Caller {
    pub principal: Arc<str>,
    rights: Arc<[Right]>,
    /// False on a server that has no tokens.
    pub is_known: bool,
}

impl Caller {
    pub fn may(&self, right: Right) -> bool {
        self.rights.contains(&right)
    }

    /// Whose runs a list shows the caller. `None` is everyone's.
    pub fn principal_to_list(&self) -> Option<String> {
        (!self.reaches_all(Right::SeeAll)).then(|| self.principal.to_string())
    }

    /// Whether the caller may use `right` on other principals' runs, and not only on its own.
    pub fn reaches_all(&self, right: Right) -> bool {
        self.is_known && (self.may(Right::ControlAll) || right != Right::Call && self.may(Right::SeeAll))
    }
}

/// The known callers, keyed by the hash of their token, so that a lookup's timing reveals nothing about any token.
/// `None` means that the server has no tokens and lets everyone in.
#[derive(Default)]
pub struct Access(watch::Sender<Option<HashMap<Vec<u8>, Caller>>>);

impl Access {
    pub fn only_to(grants: Vec<TokenGrant>) -> Self {
        let access = Self::default();
        access.replace(grants);
        access
    }

    pub fn replace(&self, grants: Vec<TokenGrant>) {
        let entry = |TokenGrant { principal, token_sha256, may }| {
            (token_sha256, Caller { principal: principal.into(), rights: may.into(), is_known: true })
        };
        self.0.send_replace(Some(grants.into_iter().map(entry).collect()));
    }

    pub fn identify(&self, authorization: Option<&str>) -> Result<Caller, ApiError> {
        let Some(callers) = &*self.0.borrow() else {
            return Ok(Caller { principal: DEFAULT_PRINCIPAL.into(), rights: Right::ALL.into(), is_known: false });
        };
        let token = authorization.and_then(|value| value.trim().split_once(' '));
        let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        token.and_then(|token| callers.get(&Sha256::digest(token)[..])).cloned().ok_or_else(|| {
            let why = if token.is_some() { "the token is not known" } else { "send `authorization: Bearer <token>`" };
            refused(Code::Unauthenticated, "BAD_TOKEN", None, why)
        })
    }

    /// Identifies the caller, and refuses it unless it has at least one of the `needed` rights.
    pub fn admit(&self, headers: &CallHeaders, needed: &[Right]) -> Result<Caller, ApiError> {
        Some(self.identify(headers.authorization.as_deref())?)
            .filter(|caller| needed.iter().any(|right| caller.may(*right)))
            .ok_or_else(|| {
                let message = format!("the token does not give the right `{}`", needed[0].word());
                refused(Code::PermissionDenied, "NOT_PERMITTED", None, message)
            })
    }

    /// Ends `stream` with an error once a reload revokes the caller's token, or changes its principal, or takes a right
    /// from it. `was` is the caller as it was admitted.
    pub fn guard<T: Send + 'static>(
        self: &Arc<Self>,
        headers: CallHeaders,
        was: Caller,
        stream: Stream<T>,
    ) -> Stream<T> {
        if !was.is_known {
            return stream;
        }
        let access = self.clone();
        let mut reloads = self.0.subscribe();
        let revoked = async move {
            loop {
                match access.identify(headers.authorization.as_deref()) {
                    Ok(now) if now.principal == was.principal && was.rights.iter().all(|right| now.may(*right)) => {}
                    Ok(_) => {
                        break refused(Code::PermissionDenied, "NOT_PERMITTED", None, "the token has lost a right");
                    }
                    Err(unknown) => break unknown,
                }
                let _ = reloads.changed().await;
            }
        };
        let guarded = async_stream::stream! {
            let mut stream = stream.take_until(Box::pin(revoked));
            while let Some(item) = stream.next().await {
                yield item;
            }
            if let Some(error) = stream.take_result() {
                yield Err(error);
            }
        };
        guarded.boxed()
    }
}
