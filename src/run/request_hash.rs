//! `LlmCall.request_hash`. It is a chain over the messages, so a turn hashes only those that are new. Users compare it
//! across runs and builds, so what goes into it does not change.

use sha2::{Digest, Sha256};

/// Half of SHA-256, since every model call stores one.
const SHOWN_BYTES: usize = 16;

/// The hash of a list of items, each of which is a list of fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HashChain([u8; 32]);

impl HashChain {
    /// The hash of the list with one more item appended.
    pub fn then<'a>(self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        let mut hasher = Sha256::new_with_prefix(self.0);
        for field in fields {
            // The length keeps one field from running into the next.
            hasher.update((field.len() as u64).to_be_bytes());
            hasher.update(field);
        }
        Self(hasher.finalize().into())
    }
}

/// The hash of a request without its model and its steers, which are known last and are added by `finish`.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestHash {
    pub messages: HashChain,
    pub settings: HashChain,
}

impl RequestHash {
    /// The final hash, in hex. A steer is hashed like any other user message.
    pub fn finish<'a>(self, model: &str, steers: impl IntoIterator<Item = &'a str>) -> String {
        let messages = steers.into_iter().fold(self.messages, |chain, steer| chain.then(["user", steer]));
        let whole = Sha256::new_with_prefix(messages.0).chain_update(self.settings.0).chain_update(model).finalize();
        hex::encode(&whole[..SHOWN_BYTES])
    }
}
