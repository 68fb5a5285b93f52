//! Checks loosely typed data, from a file or a model, against the JSON Schema of the Rust type that will hold it.
//!
//! The type is the only statement of the rules. Unlike serde, this finds every problem at once, accepts `"2"` for 2
//! and `no` for false, and names each problem as the fabric format does.

use regex::Regex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::{close_matches, first_chars, suggest};

/// In a schema, turns an object's unknown keys into warnings.
pub const WARN_UNKNOWN: &str = "x-warn-unknown";

/// After this many findings, unknown keys get no "did you mean". Nobody reads that far, and each suggestion costs a
/// comparison with every known key.
const MAX_SUGGESTIONS: usize = 100;

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<ErrorDetail>,
    pub warnings: Vec<ErrorDetail>,
    /// Dotted paths whose value was dropped or is missing, or whose key was misspelt. Any further problem there would
    /// only be a consequence of the first.
    pub spoiled: Vec<String>,
}

pub fn schema_of<T: JsonSchema>() -> Json {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Deserialises the parts of `value` that fit `schema`, with defaults for the rest, and returns every problem found.
/// The value is `None` if what is left cannot be deserialised.
pub fn salvage<T: DeserializeOwned>(mut value: Json, schema: &Json) -> (Option<T>, Findings) {
    let mut findings = Findings::default();
    findings.conform(&mut value, schema, "");
    match serde_json::from_value(value) {
        Ok(parsed) => (Some(parsed), findings),
        Err(error) => {
            if findings.errors.is_empty() {
                findings.errors.push(detail("", "value_error", error));
            }
            (None, findings)
        }
    }
}

pub fn parse<T: DeserializeOwned>(value: Json, schema: &Json) -> Result<T, Vec<ErrorDetail>> {
    match salvage(value, schema) {
        (Some(parsed), findings) if findings.errors.is_empty() => Ok(parsed),
        (_, findings) => Err(findings.errors),
    }
}

/// The dotted path of `key` inside `loc`, such as `llm.model`.
pub fn join(loc: &str, key: impl std::fmt::Display) -> String {
    if loc.is_empty() { key.to_string() } else { format!("{loc}.{key}") }
}

/// The booleans of YAML 1.1.
pub fn yes_or_no(word: &str) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

impl Findings {
    /// Coerces `value` to `schema` and removes the fields that do not fit. Returns whether what is left is usable.
    fn conform(&mut self, value: &mut Json, schema: &Json, loc: &str) -> bool {
        if let Some(options) = schema["anyOf"].as_array() {
            // The only union checked here is "this or null". Others are left to a full validator.
            return match &options[..] {
                [only, null] if null["type"] == "null" && !value.is_null() => self.conform(value, only, loc),
                _ => true,
            };
        }
        if let Err(problem) = coerce(value, schema).and_then(|()| check_bounds(value, schema)) {
            self.errors.push(problem.under(loc));
            return false;
        }
        match value {
            Json::Object(fields) => self.conform_fields(fields, schema, loc),
            Json::Array(items) if schema["items"].is_object() => {
                let checked =
                    items.iter_mut().enumerate().map(|(i, item)| self.conform(item, &schema["items"], &join(loc, i)));
                // Not `all`, which would stop at the first item that has a problem.
                checked.filter(|usable| !usable).count() == 0
            }
            _ => true,
        }
    }

    fn conform_fields(&mut self, fields: &mut Map<String, Json>, schema: &Json, loc: &str) -> bool {
        let known = || schema["properties"].as_object().into_iter().flat_map(Map::keys);
        let required = || schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let written: Vec<String> = fields.keys().cloned().collect();
        fields.retain(|key, value| {
            let place = join(loc, key);
            let rule = schema["properties"].get(key).or(schema.get("additionalProperties"));
            let usable = match rule {
                Some(Json::Bool(false)) => {
                    let mut hint = String::new();
                    if self.errors.len() + self.warnings.len() < MAX_SUGGESTIONS {
                        hint = suggest(key, known());
                        let close = close_matches(key, &Vec::from_iter(known().map(String::as_str)));
                        let meant = known().filter(|name| close.contains(&name.as_str()) && !written.contains(name));
                        self.spoiled.extend(meant.map(|name| join(loc, name)));
                    }
                    let unknown = detail(&place, "extra_forbidden", format!("unknown key `{}`", first_chars(key, 80)));
                    let list = if schema[WARN_UNKNOWN] == true { &mut self.warnings } else { &mut self.errors };
                    list.push(unknown.hinting(hint));
                    false
                }
                // `inputs:` with nothing after it is an empty list or map, which is the default.
                Some(rule) if value.is_null() && is_collection(rule) && !required().any(|name| name == key) => {
                    return false;
                }
                Some(rule) => self.conform(value, rule, &place),
                None => true,
            };
            if !usable {
                self.spoiled.push(place);
            }
            usable
        });
        for name in required().filter(|name| !fields.contains_key(*name)) {
            let place = join(loc, name);
            if !self.spoiled.contains(&place) {
                self.errors.push(detail(&place, "missing", format!("`{name}` is required")));
                self.spoiled.push(place);
            }
        }
        // Where a default can stand in for what is missing, the rest can still be checked.
        required().all(|name| fields.contains_key(name) || schema["properties"][name].get("default").is_some())
    }
}

fn is_collection(schema: &Json) -> bool {
    schema["type"] == "object" || schema["type"] == "array"
}

/// Digits may be grouped as in YAML 1.1: `1_000`.
fn written_number(text: &str) -> Option<f64> {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_grouped =
        text.trim().split('_').skip(1).all(|group| group.starts_with(is_digit)) && !text.trim().starts_with('_');
    text.trim().replace('_', "").parse().ok().filter(|_| is_grouped)
}

/// A letter such as `y` or `n` is a boolean only where one is expected, since `n` is also a name.
fn one_letter_boolean(word: &str) -> Option<bool> {
    match word {
        "y" | "Y" | "t" | "T" => Some(true),
        "n" | "N" | "f" | "F" => Some(false),
        _ => None,
    }
}

fn coerce(value: &mut Json, schema: &Json) -> Result<(), ErrorDetail> {
    let wanted = match &schema["type"] {
        Json::String(only) => only.as_str(),
        Json::Array(types) if value.is_null() && types.contains(&"null".into()) => return Ok(()),
        Json::Array(types) if types.len() == 2 && types[1] == "null" => types[0].as_str().unwrap_or_default(),
        _ => return Ok(()),
    };
    let number = || value.as_f64().or_else(|| written_number(value.as_str()?)).filter(|number| number.is_finite());
    let (coerced, code, expected) = match wanted {
        "string" if !value.is_string() => (None, "string_type", "text; put it in quotes"),
        "array" if !value.is_array() => (None, "list_type", "a list, like [a, b]"),
        "object" if !value.is_object() => (None, "dict_type", "a map of keys to values"),
        "integer" if !value.is_i64() && !value.is_u64() => {
            let whole = number().filter(|number| number.fract() == 0.0);
            (whole.map(|whole| Json::from(whole as i64)), "int_parsing", "a whole number")
        }
        "number" if value.as_f64().is_none() => (number().map(Json::from), "float_parsing", "a number"),
        "boolean" if !value.is_boolean() => {
            let truth = value
                .as_str()
                .and_then(|word| yes_or_no(word).or_else(|| one_letter_boolean(word)))
                .or(number().filter(|n| [0.0, 1.0].contains(n)).map(|n| n == 1.0));
            (truth.map(Json::from), "bool_parsing", "true or false")
        }
        _ => return Ok(()),
    };
    *value = coerced.ok_or_else(|| detail("", code, format!("expected {expected}")))?;
    Ok(())
}

fn check_bounds(value: &Json, schema: &Json) -> Result<(), ErrorDetail> {
    // An enum with documented variants is a `oneOf`: a constant for each of those, and one list of the others.
    let parts = schema["oneOf"].as_array().into_iter().flatten().chain([schema]);
    let choices: Vec<&Json> =
        parts.flat_map(|part| part["enum"].as_array().into_iter().flatten().chain(part.get("const"))).collect();
    if !choices.is_empty() && !choices.contains(&value) {
        let given = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let hint = suggest(&given, choices.iter().filter_map(|choice| choice.as_str()));
        return Err(
            detail("", "literal_error", format!("`{}` is not allowed here", first_chars(&given, 80))).hinting(hint)
        );
    }

    let (size, unit, [low, high], [too_low, too_high]) = match value {
        Json::Number(number) => {
            (number.as_f64().unwrap_or_default(), "", ["minimum", "maximum"], ["greater_than_equal", "less_than_equal"])
        }
        Json::String(text) => (
            text.chars().count() as f64,
            " characters",
            ["minLength", "maxLength"],
            ["string_too_short", "string_too_long"],
        ),
        Json::Array(items) => (items.len() as f64, " entries", ["minItems", "maxItems"], ["too_short", "too_long"]),
        _ => return Ok(()),
    };
    let verb = if unit.is_empty() { "be" } else { "have" };
    if let Some(least) = schema[low].as_f64().filter(|least| size < *least) {
        return Err(detail("", too_low, format!("must {verb} at least {least}{unit}")));
    }
    let implied = (schema["format"] == "uint32").then_some(f64::from(u32::MAX));
    if let Some(max) = schema[high].as_f64().or(implied).filter(|max| size > *max) {
        return Err(detail("", too_high, format!("must {verb} at most {max}{unit}")));
    }
    if let Some(floor) = schema["exclusiveMinimum"].as_f64().filter(|floor| value.is_number() && size <= *floor) {
        return Err(detail("", "greater_than", format!("must be more than {floor}")));
    }
    match (value.as_str(), schema["pattern"].as_str()) {
        (Some(text), Some(pattern)) if Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text)) => {
            Err(detail("", "string_pattern_mismatch", format!("`{}` must match {pattern}", first_chars(text, 80))))
        }
        _ => Ok(()),
    }
}
