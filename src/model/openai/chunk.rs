//! A streamed chunk as servers spell it. It borrows its text, and any field may be absent or null.

use std::borrow::Cow;
use std::fmt::Formatter;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::usage::Usage;

/// Serde borrows a `Cow` only when it is a field itself, and not inside an `Option`.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub fn present<'a>(text: &'a Option<Text<'_>>) -> Option<&'a str> {
    text.as_ref().map(|text| &*text.0).filter(|text| !text.is_empty())
}

#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow)]
    pub id: Option<Text<'a>>,
    pub model: Option<Text<'a>>,
    pub choices: Option<First<Choice<'a>>>,
    pub usage: Option<Box<Usage>>,
    pub error: Option<Box<Json>>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    #[serde(borrow)]
    pub delta: Option<Delta<'a>>,
    /// Sent in place of `delta` by a server that does not stream.
    pub message: Option<Box<Delta<'a>>>,
    pub finish_reason: Option<Text<'a>>,
}

#[derive(Deserialize)]
pub struct Delta<'a> {
    #[serde(borrow)]
    pub content: Option<Content<'a>>,
    pub reasoning: Option<Text<'a>>,
    pub reasoning_content: Option<Text<'a>>,
    pub reasoning_details: Option<Vec<Json>>,
    pub refusal: Option<Text<'a>>,
    pub tool_calls: Option<Vec<CallDelta<'a>>>,
}

/// A string, or from some servers a list of parts, of which only the text counts.
pub struct Content<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Content(Cow::Borrowed("")))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Content<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut Formatter) -> std::fmt::Result {
        formatter.write_str("a string or a list of parts")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut parts: A) -> Result<Self, A::Error> {
        while let Some(part) = parts.next_element::<Json>()? {
            self.0.to_mut().push_str(part["text"].as_str().unwrap_or_default());
        }
        Ok(self)
    }
}

/// Deserializes only the first item of a list. A `Vec` would cost an allocation for every token.
pub struct First<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(First(None))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for First<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut Formatter) -> std::fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let first = items.next_element()?;
        while first.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Self(first))
    }
}

#[derive(Deserialize)]
pub struct CallDelta<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub id: Option<Text<'a>>,
    pub function: Option<FunctionDelta<'a>>,
    pub extra_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct FunctionDelta<'a> {
    #[serde(borrow)]
    pub name: Option<Text<'a>>,
    /// A piece of a string, or from some servers a whole object.
    pub arguments: Option<Json>,
}
