//! Redacts API keys from messages. Servers quote a rejected key back, often with some characters escaped.

use std::borrow::Cow;
use std::cmp::Reverse;

const REDACTED: &str = "[redacted]";
/// Anything shorter is a placeholder, and too likely to be a word of the message.
const SHORTEST: usize = 8;

#[derive(Default)]
pub struct Secrets(Vec<String>);

impl<S: Into<String>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(secrets: I) -> Self {
        let mut secrets: Vec<String> =
            secrets.into_iter().map(Into::into).filter(|secret| secret.len() >= SHORTEST).collect();
        // Longest first, or the rest of a key that holds another would be left in.
        secrets.sort_unstable_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }
}

impl Secrets {
    /// Call this before shortening `text`: a truncated key no longer matches, and most of it could be left in.
    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.0 {
            let pattern: String = secret.chars().map(spellings).collect();
            // Only a key of many kilobytes is too large for a pattern.
            let redacted = regex::Regex::new(&pattern).map(|pattern| pattern.replace_all(&text, REDACTED));
            text = redacted.map_or_else(|_| text.replace(secret, REDACTED), Cow::into_owned);
        }
        text
    }
}

/// A regex for one character, either plain or escaped as in JSON (nested to any depth), a URL or HTML.
fn spellings(letter: char) -> String {
    let plain = regex::escape(letter.encode_utf8(&mut [0; 4]));
    if letter.is_ascii_alphanumeric() {
        return plain;
    }
    let code = u32::from(letter);
    format!(r"(?:\\*{plain}|(?i:\\+u{code:04x}|%(?:25)?{code:02x}|&#x0*{code:x};)|&#0*{code};)")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_holds_another_is_taken_out_whole() {
        let secrets = Secrets::from_iter(["sk-abcdefgh", "sk-abcdefgh-tail"]);
        assert_eq!(secrets.redact("bad key sk-abcdefgh-tail!"), "bad key [redacted]!");
    }

    #[test]
    fn a_key_is_found_however_it_is_escaped() {
        let secrets = Secrets::from_iter(["sk/ab+cd=ef"]);
        for quoted in
            ["sk/ab+cd=ef", r"sk\/ab+cd=ef", r"sk\\\/ab\u002Bcd\u003def", "sk%2Fab%2bcd%3Def", "sk&#x2F;ab&#43;cd=ef"]
        {
            assert_eq!(secrets.redact(&format!("bad key {quoted}!")), "bad key [redacted]!");
        }
    }
}
