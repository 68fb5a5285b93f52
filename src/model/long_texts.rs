//! Sends the long texts of a transcript without escaping or copying them again in each turn.
//!
//! A long message keeps its text as JSON. Each API writes a mark in place of that text, and the body is then sent in
//! pieces: what lies between the marks, and the kept texts.

use std::borrow::Cow;
use std::sync::LazyLock;

use bytes::Bytes;

use super::request::{Message, ModelRequest};

/// A shorter text is cheaper to escape again than to send as a piece of its own.
const LONG_BYTES: usize = 2 << 10;
/// A smaller request costs little in any case, and is not worth holding twice.
const LARGE_REQUEST_BYTES: usize = 128 << 10;

/// It is random and is never sent, so no user's or model's text can hold it.
static MARK: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().simple().to_string());

/// The messages whose long texts are sent as pieces. The default has none.
#[derive(Clone, Copy, Default)]
pub struct LongTexts<'a>(&'a [Message]);

impl<'a> LongTexts<'a> {
    pub fn of(request: &'a ModelRequest) -> Self {
        let is_worth_keeping = request.is_likely_sent_again() && request.text_size() >= LARGE_REQUEST_BYTES;
        if is_worth_keeping { Self(&request.messages) } else { Self::default() }
    }

    /// What to write as the text of `message`. A blank text is never marked, since some APIs must leave it out.
    pub fn text_of(self, message: &Message) -> Cow<'_, str> {
        let is_long = message.text.len() >= LONG_BYTES && !message.text.trim_start().is_empty();
        match self.0.element_offset(message).filter(|_| is_long) {
            Some(index) => format!("{0}{index}{0}", *MARK).into(),
            None => message.text.as_str().into(),
        }
    }

    /// The pieces of the body that `json` stands for.
    pub fn fill_in(self, json: String) -> Vec<Bytes> {
        let whole = Bytes::from(json);
        if self.0.is_empty() {
            return vec![whole];
        }
        let json = str::from_utf8(&whole).expect("it was a string");
        let piece = |(position, part): (usize, &str)| match position % 2 {
            0 => whole.slice_ref(part.as_bytes()),
            _ => escaped_text_of(&self.0[part.parse::<usize>().expect("an index stands between two marks")]),
        };
        json.split(MARK.as_str()).enumerate().map(piece).collect()
    }
}

fn escaped_text_of(message: &Message) -> Bytes {
    let escape = || {
        let quoted = serde_json::to_vec(&message.text).expect("any string can be written as JSON");
        Bytes::copy_from_slice(&quoted[1..quoted.len() - 1])
    };
    let kept = message.escaped_text.get_or_init(escape);
    debug_assert!(*kept == escape(), "a message's text has changed since it was escaped");
    kept.clone()
}
