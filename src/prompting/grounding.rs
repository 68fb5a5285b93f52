//! Refuses an answer that states a number which is in none of its sources.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::data::Data;
use crate::data::shape::join;
use crate::failure::{Category, Failure, detail};
use crate::proto::ErrorDetail;

/// Whole numbers up to this need no source, since they are often counts, as in "3 findings".
const LARGEST_FREE_NUMBER: f64 = 10.0;

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([0-9]+(?:[.,][0-9]+)*)(?:[eE]([+-]?[0-9]{1,3})\b)?(%)?").expect("a valid pattern"));

/// The numbers that an answer may use, without their signs.
#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<f64>);

/// One way to read a written number.
struct Reading {
    value: f64,
    /// Half a unit of the last digit written, so that a number rounded from a source matches it.
    tolerance: f64,
}

/// The valid readings of `digits`. In `1,234` the comma may be a thousands separator or a decimal mark.
fn readings(digits: &str, exponent: i32) -> Vec<Reading> {
    let read = |mark: char, grouping: char| {
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let mut groups = whole.split(grouping);
        let first = groups.next()?;
        if whole != first && (first.len() > 3 || first.starts_with('0') || groups.any(|group| group.len() != 3)) {
            return None;
        }
        let value = format!("{}.{fraction}e{exponent}", whole.replace(grouping, "")).parse().ok()?;
        Some(Reading { value, tolerance: 0.5005 * 10_f64.powi(exponent - fraction.len() as i32) })
    };
    [read('.', ','), read(',', '.')].into_iter().flatten().collect()
}

fn exponent_of(found: &regex::Captures) -> i32 {
    found.get(2).and_then(|exponent| exponent.as_str().parse().ok()).unwrap_or(0)
}

impl Sources {
    pub fn add_text(&mut self, text: &str) {
        for found in NUMBER.captures_iter(text) {
            // `3,14,15` may be a list, so its items count as sources too.
            let wholes = readings(&found[1], exponent_of(&found)).into_iter().map(|reading| reading.value);
            self.0.extend(wholes.chain(found[1].split(',').flat_map(|item| match item.parse::<f64>() {
                Ok(number) => vec![number],
                Err(_) => item.split('.').filter_map(|part| part.parse().ok()).collect(),
            })));
        }
    }

    pub fn add_json(&mut self, json: &Json) {
        match json {
            Json::Number(number) => self.0.extend(number.as_f64().map(f64::abs)),
            Json::String(text) => self.add_text(text),
            Json::Array(items) => items.iter().for_each(|item| self.add_json(item)),
            Json::Object(fields) => fields.iter().for_each(|(key, field)| {
                self.add_text(key);
                self.add_json(field);
            }),
            Json::Null | Json::Bool(_) => {}
        }
    }

    /// A table adds only its description, which is all that a model sees of it.
    pub fn add(&mut self, data: &Data) {
        match data {
            Data::Json(json) => self.add_json(json),
            other => self.add_text(&other.render()),
        }
    }

    /// Checks every string and number in `answer`. What a steer said counts as a source too.
    pub fn check_with(&self, steers: &[String], answer: &Json) -> Result<(), Failure> {
        let mut all = self.clone();
        steers.iter().for_each(|steer| all.add_text(steer));
        all.check(answer)
    }

    fn check(mut self, answer: &Json) -> Result<(), Failure> {
        self.0.sort_by(f64::total_cmp);
        let mut ungrounded = Vec::new();
        self.walk(answer, "", &mut ungrounded);
        Failure::check(Category::LlmOutput, "the answer has numbers that are in none of its sources", ungrounded)
    }

    fn walk(&self, json: &Json, loc: &str, ungrounded: &mut Vec<ErrorDetail>) {
        let text = match json {
            Json::Array(items) => {
                return items.iter().enumerate().for_each(|(i, item)| self.walk(item, &join(loc, i), ungrounded));
            }
            Json::Object(fields) => {
                return fields.iter().for_each(|(key, field)| self.walk(field, &join(loc, key), ungrounded));
            }
            Json::String(text) => text.as_str(),
            Json::Number(number) => number.as_str(),
            Json::Null | Json::Bool(_) => return,
        };
        // Digits inside a name, like N120 or v1.2.3, need no source.
        let in_name = |start: usize| {
            text[..start].ends_with(|before: char| before == '_' || before == '.' || is_name_letter(before))
        };
        let claims = NUMBER.captures_iter(text).filter(|found| !in_name(found.get_match().start()));
        let wrong: Vec<&str> = claims
            .filter(|found| !self.supports(found, json.is_number()))
            .map(|found| found.get_match().as_str())
            .collect();
        if !wrong.is_empty() {
            let invented = detail(loc, "ungrounded_number", format!("not in the sources: {}", wrong.join(", ")));
            ungrounded.push(invented.hinting("quote numbers as the sources give them, or leave them out"));
        }
    }

    fn supports(&self, found: &regex::Captures, is_json_number: bool) -> bool {
        let digits = &found[1];
        let percent = found.get(3).is_some();
        let has = |value: f64, tolerance: f64| {
            let first_close = self.0.partition_point(|source| *source < value - tolerance);
            self.0.get(first_close).is_some_and(|source| *source <= value + tolerance)
        };
        let sourced = |Reading { value, tolerance }: &Reading| {
            has(*value, *tolerance) || (percent && has(value / 100.0, tolerance / 100.0))
        };
        let is_free = |digits: &str| {
            !percent && !digits.contains(['.', ',']) && digits.parse().is_ok_and(|n: f64| n <= LARGEST_FREE_NUMBER)
        };
        let mut ways = readings(digits, exponent_of(found));
        ways.truncate(if is_json_number { 1 } else { 2 });
        if ways.is_empty() {
            // Not a single number, so check the parts: it may be a list such as 1,2,3, or a date such as 10.04.2024.
            let parts = |item: &'_ str| {
                if item.matches('.').count() > 1 {
                    item.split('.').map(str::to_owned).collect()
                } else {
                    vec![item.to_owned()]
                }
            };
            return digits
                .split(',')
                .flat_map(parts)
                .all(|part| is_free(&part) || readings(&part, 0).iter().any(sourced));
        }
        (found.get(2).is_none() && is_free(digits)) || ways.iter().any(sourced)
    }
}

/// Scripts without letter case put no space before a number, so their letters do not make it part of a name.
fn is_name_letter(letter: char) -> bool {
    letter.is_lowercase() || letter.is_uppercase()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(sources: Json, answer: Json) -> bool {
        let mut pool = Sources::default();
        pool.add_json(&sources);
        pool.check(&answer).is_ok()
    }

    #[test]
    fn any_valid_reading_of_a_number_may_match() {
        assert!(passes(json!(1234567.5), json!("1.234.567,5 or 1,234,567.5")));
        assert!(passes(json!("cost 1.250,75"), json!("about 1250.8")));
        assert!(passes(json!(0.000012), json!("p = 1.2e-05")));
        assert!(passes(json!("due 2024-04-10"), json!("by 10.04.2024")));
        assert!(!passes(json!([]), json!("売上は250でした")));
    }

    #[test]
    fn json_numbers_and_nested_strings_are_checked() {
        assert!(passes(json!({"n": 42}), json!({"a": [{"b": 42, "c": "42"}]})));
        assert!(!passes(json!({"n": 42}), json!({"a": [{"b": 43}]})));
        assert!(!passes(json!({"n": 42}), json!({"a": [{"c": "43"}]})));
        assert!(!passes(json!(1234), json!(1.234)));
    }
}
