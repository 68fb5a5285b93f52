//! Words and sentences, in any script.

use std::borrow::Cow;
use std::sync::LazyLock;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_segmenter::WordSegmenter;
use regex::Regex;
use serde_json::Value as Json;
use unicode_width::UnicodeWidthStr;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// `text` in Unicode NFC, so that `é` is one letter however it was typed.
pub fn normalized(text: &str) -> Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// Splits `text` into runs of letters, which may have single hyphens inside. Digits and apostrophes separate words.
/// Scripts that are written without spaces are split with a dictionary.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    static RUN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\p{L}[\p{L}\p{M}]*(?:[-\u{200c}\u{200d}]\p{L}[\p{L}\p{M}]*)*"));
    static UNSPACED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"));
    let segmenter = WordSegmenter::new_dictionary(Default::default());
    RUN.find_iter(text).flat_map(move |run| {
        let run = run.as_str();
        if run.is_ascii() || !UNSPACED.is_match(run) {
            return vec![run];
        }
        let breaks: Vec<usize> = segmenter.segment_str(run).collect();
        breaks
            .windows(2)
            .map(|word| &run[word[0]..word[1]])
            .filter(|word| word.starts_with(char::is_alphabetic))
            .collect()
    })
}

/// A word's length in letters. A character of Chinese, Japanese or Korean says more, and counts as two.
pub fn length(word: &str) -> usize {
    word.chars().count().max(word.width())
}

/// Splits `text` into sentences, each with its closing punctuation. With `by_line`, a sentence also ends at a blank
/// line or before a list item.
pub fn sentences(text: &str, by_line: bool) -> Vec<&str> {
    const END: &str = r"[.!?؟۔।॥։።]+\s|[。！？]+";
    static ENDS: LazyLock<[Regex; 2]> =
        LazyLock::new(|| [pattern(END), pattern(&format!(r"{END}|\n\s*\n|\n\s*[-*•#>]+\s|\n\["))]);
    let mut sentences = Vec::new();
    let mut start = 0;
    for end in ENDS[usize::from(by_line)].find_iter(text) {
        let stop = if end.as_str().starts_with('\n') { end.start() } else { end.end() };
        sentences.push(&text[start..stop]);
        start = stop;
    }
    sentences.push(&text[start..]);
    sentences.into_iter().map(str::trim).filter(|sentence| !sentence.trim_matches(['.', '!', '?']).is_empty()).collect()
}

/// `number` as a count, or 0 if it is not a non-negative integer.
pub fn whole(number: &Json) -> usize {
    number.as_u64().unwrap_or(0) as usize
}
