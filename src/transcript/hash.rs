//! Which parts of a message go into a request's hash. A provider's opaque state does not.

use crate::model::Message;
use crate::run::HashChain;

/// `chain`, followed by `message`.
pub fn with_message(chain: HashChain, message: &Message) -> HashChain {
    let calls = message.tool_calls.iter().flat_map(|call| [&*call.id, &call.name, &call.arguments]);
    // A file's key is the hash of its content.
    let files = message.attachments.iter().map(|attachment| &*attachment.reference.key);
    let head = [message.role.as_str(), &message.text].into_iter().chain(message.tool_call_id.as_deref());
    chain.then(head.chain(calls).chain(files))
}
