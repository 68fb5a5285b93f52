//! Why a server cannot start.

use crate::store::StoreError;

/// Why a server could not start or go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServerError(pub(super) String);

pub(super) fn unusable(what: &str, error: StoreError) -> ServerError {
    let cause = if let StoreError::Unavailable(cause) = error { cause } else { error.to_string() };
    ServerError(format!("cannot use {what}: {cause}"))
}
