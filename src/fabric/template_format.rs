//! What follows a placeholder's name, as in Python's `str.format`: a conversion such as `!r`, and a format such as `:.2f`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::util::text::first_chars;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Format {
    /// `!r`: a text is put in quotes.
    is_quoted: bool,
    fill: Option<char>,
    align: Option<char>,
    shows_plus: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    /// `s`, `d`, `f` or `%`.
    kind: Option<char>,
}

impl Format {
    /// `None` for a suffix that is not supported.
    pub fn parse(suffix: &str) -> Option<Self> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = concat!(
                r"^(?:!(?<conversion>[rs]))?",
                r"(?::(?:(?<fill>.)?(?<align>[<>^]))?(?<plus>\+)?(?<zero>0)?(?<width>[0-9]{0,3})",
                r"(?<grouping>[,_])?(?:\.(?<precision>[0-9]{1,6}))?(?<kind>[sdf%])?)?$",
            );
            Regex::new(pattern).expect("a valid pattern")
        });
        if suffix.is_empty() {
            return Some(Self::default());
        }
        let found = PATTERN.captures(suffix)?;
        let letter = |group: &str| found.name(group)?.as_str().chars().next();
        let number = |group: &str| found.name(group)?.as_str().parse().ok();
        Some(Self {
            is_quoted: letter("conversion") == Some('r'),
            fill: letter("fill").or(letter("zero")),
            align: letter("align"),
            shows_plus: letter("plus").is_some(),
            width: number("width").unwrap_or_default(),
            grouping: letter("grouping"),
            precision: number("precision"),
            kind: letter("kind"),
        })
    }

    /// `rendered` is how `value` is shown with no format. A format for numbers leaves other values as they are.
    pub fn apply(&self, value: Option<&Json>, rendered: String) -> String {
        if *self == Self::default() {
            return rendered;
        }
        let number = value.and_then(Json::as_f64).filter(|_| self.kind != Some('s'));
        let text = match number {
            Some(number) => self.number(number, rendered),
            None => self.text(rendered, value.is_none_or(Json::is_string)),
        };
        let room = self.width.saturating_sub(text.chars().count());
        let before = match self.align.unwrap_or(if number.is_some() { '>' } else { '<' }) {
            '>' => room,
            '^' => room / 2,
            _ => 0,
        };
        let fill = |count: usize| self.fill.unwrap_or(' ').to_string().repeat(count);
        // Zeros go between a number's sign and its digits.
        let pads_digits = number.is_some() && self.align.is_none() && self.fill.is_some();
        let (sign, text) = text.split_at(usize::from(pads_digits && text.starts_with(['+', '-'])));
        format!("{sign}{}{text}{}", fill(before), fill(room - before))
    }

    fn text(&self, mut text: String, is_text: bool) -> String {
        if self.is_quoted && is_text {
            let quote = if text.contains('\'') && !text.contains('"') { "\"" } else { "'" };
            let escaped = text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}"));
            text = format!("{quote}{}{quote}", escaped.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t"));
        }
        match self.precision.filter(|_| matches!(self.kind, None | Some('s'))) {
            Some(chars) => first_chars(&text, chars).to_owned(),
            None => text,
        }
    }

    fn number(&self, number: f64, rendered: String) -> String {
        let places = self.precision.unwrap_or(6).min(20);
        let digits = match (self.kind, self.precision) {
            (Some('f'), _) => format!("{:.places$}", number.abs()),
            (Some('%'), _) => format!("{:.places$}%", number.abs() * 100.0),
            // With no kind, the precision counts significant digits.
            (None, Some(_)) => {
                format!("{:.*e}", places.max(1) - 1, number.abs()).parse().unwrap_or(number.abs()).to_string()
            }
            _ => rendered.trim_start_matches('-').to_owned(),
        };
        let mut grouped = digits.clone();
        if let Some(mark) = self.grouping {
            let whole = digits.bytes().take_while(u8::is_ascii_digit).count();
            (1..whole).rev().filter(|at| (whole - at) % 3 == 0).for_each(|at| grouped.insert(at, mark));
        }
        let sign = if number < 0.0 {
            "-"
        } else if self.shows_plus {
            "+"
        } else {
            ""
        };
        format!("{sign}{grouped}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_formatted_as_python_does_it() {
        for (value, suffix, expected) in [
            (json!("it's\nlate"), "!r", r#""it's\nlate""#),
            (json!("a\\b"), "!r", r"'a\\b'"),
            (json!("abcdef"), "!s:.3", "abc"),
            (json!("ab"), ":*^7", "**ab***"),
            (json!(3), "!r", "3"),
            (json!(-5), ":04d", "-005"),
            (json!(1234567.891), ":+,.2f", "+1,234,567.89"),
            (json!(0.256), ":6.1%", " 25.6%"),
            (json!(0.25678), ":.2", "0.26"),
        ] {
            let rendered = value.as_str().map_or(value.to_string(), str::to_owned);
            assert_eq!(Format::parse(suffix).unwrap().apply(Some(&value), rendered), expected);
        }
        assert_eq!([":x", "!z", ":99999"].map(Format::parse), [None, None, None]);
    }
}
