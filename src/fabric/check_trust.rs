//! Checks `harmless_when`. JSON Schema lets a value pass every rule that does not apply to it, so a slip here would let
//! calls run that a person was meant to see.

use serde_json::Value as Json;

use super::parsed::{File, ParsedConfig};
use super::resources::Trust;
use super::schema::OutputSchema;
use crate::data::shape::{Findings, join};
use crate::failure::detail;
use crate::util::text::suggest;

const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";
/// Keywords that bind only values of certain types, each group with those types.
const BOUNDS: [(&str, &[&str]); 4] = [
    ("minimum maximum exclusiveMinimum exclusiveMaximum multipleOf", &["number", "integer"]),
    ("minLength maxLength pattern", &["string"]),
    ("minItems maxItems uniqueItems items prefixItems contains minContains maxContains", &["array"]),
    (
        "properties required additionalProperties patternProperties propertyNames minProperties maxProperties",
        &["object"],
    ),
];
const OTHER_KEYWORDS: &str = "type enum const allOf anyOf oneOf not if then else dependentRequired dependentSchemas \
    unevaluatedItems unevaluatedProperties $ref $defs $schema $comment title description default examples";
/// Keywords whose schemas apply to the same value as the schema that has them.
const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
/// Keywords whose schemas apply to a part of the value.
const ONE_PART: [&str; 7] = [
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold a map from names to schemas.
const NAMED_PARTS: [&str; 4] = ["properties", "patternProperties", "dependentSchemas", "$defs"];

impl ParsedConfig {
    /// `tools` are the names that the conditions may be for, where those are known.
    pub(super) fn check_trust(&mut self, loc: &str, trust: &Trust, tools: Option<&[String]>) {
        for (tool, schema) in &trust.harmless_when {
            let loc = format!("{loc}.harmless_when.{tool}");
            let mut slips = Findings::default();
            let errors = &mut slips.errors;
            if let Some(tools) = tools.filter(|tools| !tools.contains(tool)) {
                let unknown = detail(&loc, "unknown_tool", format!("the pool has no tool `{tool}`"));
                errors.push(unknown.hinting(suggest(tool, tools)));
            }
            match OutputSchema::new(schema.clone()) {
                Err(invalid) => errors.push(invalid.under(&loc)),
                Ok(_) if !schema.is_object() => errors.push(detail(&loc, "dict_type", "expected a JSON Schema")),
                Ok(_) if schema.as_object().is_some_and(|rules| rules.is_empty()) => {
                    let empty = detail(&loc, "too_short", "an empty condition lets every call through");
                    errors.push(empty.hinting("list the tool under `harmless` if that is meant"));
                }
                // Arguments are always an object.
                Ok(_) => find_slips(schema, &Known { kind: &"object".into(), required: Vec::new() }, &loc, &mut slips),
            }
            slips.errors.into_iter().for_each(|error| self.error(File::Header, error));
            slips.warnings.into_iter().for_each(|warning| self.warning(File::Header, warning));
        }
    }
}

/// What the schemas around one say of the same value.
struct Known<'a> {
    /// Its `type`, or null.
    kind: &'a Json,
    required: Vec<&'a Json>,
}

fn find_slips(schema: &Json, around: &Known, loc: &str, slips: &mut Findings) {
    let Some(keywords) = schema.as_object() else { return };
    let declared = keywords.get("type").unwrap_or(around.kind);
    let required = schema["required"].as_array().into_iter().flatten().chain(around.required.iter().copied());
    let same_value = Known { kind: declared, required: required.collect() };
    let other_value = Known { kind: &Json::Null, required: Vec::new() };
    for name in schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys()) {
        if !same_value.required.iter().any(|required| *required == name) {
            let message = format!("a call that leaves `{name}` out needs nobody, whatever the tool then assumes");
            let optional = detail(format!("{loc}.properties.{name}"), "not_required", message);
            slips.warnings.push(optional.hinting("list it under `required`"));
        }
    }
    let types: Vec<&str> = declared
        .as_array()
        .map_or(std::slice::from_ref(declared), Vec::as_slice)
        .iter()
        .filter_map(Json::as_str)
        .collect();
    for (keyword, value) in keywords {
        let place = join(loc, keyword);
        match BOUNDS.iter().find(|(group, _)| group.split(' ').any(|bound| bound == keyword)) {
            Some((_, binds)) if types.is_empty() || types.iter().any(|kind| !binds.contains(kind)) => {
                let message = format!("`{keyword}` binds only the type {}, so any other value would pass", binds[0]);
                slips
                    .errors
                    .push(detail(&place, "bound_without_type", message).hinting(format!("add `type: {}`", binds[0])));
            }
            None if !OTHER_KEYWORDS.split(' ').any(|other| other == keyword) => {
                let all =
                    BOUNDS.iter().map(|(group, _)| *group).chain([OTHER_KEYWORDS]).flat_map(|group| group.split(' '));
                let message = format!("`{keyword}` is no rule that is checked here, so every call would pass it");
                slips.errors.push(detail(&place, "extra_forbidden", message).hinting(suggest(keyword, all)));
            }
            None if keyword == "$schema" && value != DRAFT => {
                let message = "older drafts ignore some rules, so the condition must be of draft 2020-12";
                slips.errors.push(detail(&place, "literal_error", message).hinting("remove `$schema`"));
            }
            None if ["then", "else"].contains(&keyword.as_str()) && !keywords.contains_key("if") => {
                let message = format!("`{keyword}` has no `if`, so every call would pass it");
                slips.errors.push(detail(&place, "missing", message));
            }
            _ => {}
        }
        let keyword = keyword.as_str();
        let known = if SAME_VALUE.contains(&keyword) { &same_value } else { &other_value };
        let holds_schemas = SAME_VALUE.contains(&keyword) || ONE_PART.contains(&keyword);
        match value {
            Json::Object(parts) if NAMED_PARTS.contains(&keyword) => {
                parts.iter().for_each(|(name, part)| find_slips(part, known, &join(&place, name), slips));
            }
            Json::Array(parts) if holds_schemas => {
                parts.iter().enumerate().for_each(|(i, part)| find_slips(part, known, &join(&place, i), slips));
            }
            part if holds_schemas => find_slips(part, known, &place, slips),
            _ => {}
        }
    }
}
