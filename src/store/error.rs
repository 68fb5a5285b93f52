//! Why a store did not do what it was asked.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Also for a new run of a conversation: another has taken its place, or the run that it goes on from is gone.
    #[error("another owner has written to the run")]
    Fenced,
    #[error("the request id has been used")]
    RequestSeen,
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// Trying again will not help.
    #[error("the store is damaged: {0}")]
    Damaged(String),
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}
