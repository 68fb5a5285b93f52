//! Checks `harmless_when`. JSON Schema lets a value pass every rule that does not apply to it, so a slip here would let
//! calls run that a person was meant to see.

use serde_json::Value as Json;

use super::parsed::{File, ParsedConfig};
use super::resources::Trust;
use super::schema::OutputSchema;
use crate::data::shape::join;
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::suggest;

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
const ONE_PART: [&str; 7] = [
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const NAMED_PARTS: [&str; 4] = ["properties", "patternProperties", "dependentSchemas", "$defs"];

impl ParsedConfig {
    /// `tools` are the names that the conditions may be for, where those are known.
    pub(super) fn check_trust(&mut self, loc: &str, trust: &Trust, tools: Option<&[String]>) {
        for (tool, schema) in &trust.harmless_when {
            let loc = format!("{loc}.harmless_when.{tool}");
            let mut errors = Vec::new();
            if let Some(tools) = tools.filter(|tools| !tools.contains(tool)) {
                let unknown = detail(&loc, "unknown_tool", format!("the pool has no tool `{tool}`"));
                errors.push(unknown.hinting(suggest(tool, tools)));
            }
            match OutputSchema::new(schema.clone()) {
                Err(invalid) => errors.push(invalid.under(&loc)),
                Ok(_) if !schema.is_object() => errors.push(detail(&loc, "dict_type", "expected a JSON Schema")),
                // Arguments are always an object.
                Ok(_) => find_slips(schema, &Json::from("object"), &loc, &mut errors),
            }
            for error in errors {
                self.error(File::Header, error);
            }
            for name in optional_fields(schema) {
                let message = format!("a call that leaves `{name}` out needs nobody, whatever the tool then assumes");
                let optional = detail(format!("{loc}.properties.{name}"), "not_required", message);
                self.warning(File::Header, optional.hinting("list it under `required`"));
            }
        }
    }
}

/// `known` is the `type` that the value has by the schemas around this one, or null.
fn find_slips(schema: &Json, known: &Json, loc: &str, found: &mut Vec<ErrorDetail>) {
    let Some(keywords) = schema.as_object() else { return };
    let declared = keywords.get("type").unwrap_or(known);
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
                found.push(detail(&place, "bound_without_type", message).hinting(format!("add `type: {}`", binds[0])));
            }
            None if !OTHER_KEYWORDS.split(' ').any(|other| other == keyword) => {
                let all =
                    BOUNDS.iter().map(|(group, _)| *group).chain([OTHER_KEYWORDS]).flat_map(|group| group.split(' '));
                let message = format!("`{keyword}` is no rule that is checked here, so every call would pass it");
                found.push(detail(&place, "extra_forbidden", message).hinting(suggest(keyword, all)));
            }
            _ => {}
        }
        let keyword = keyword.as_str();
        let known = if SAME_VALUE.contains(&keyword) { declared } else { &Json::Null };
        let holds_schemas = SAME_VALUE.contains(&keyword) || ONE_PART.contains(&keyword);
        match value {
            Json::Object(parts) if NAMED_PARTS.contains(&keyword) => {
                parts.iter().for_each(|(name, part)| find_slips(part, known, &join(&place, name), found));
            }
            Json::Array(parts) if holds_schemas => {
                parts.iter().enumerate().for_each(|(i, part)| find_slips(part, known, &join(&place, i), found));
            }
            part if holds_schemas => find_slips(part, known, &place, found),
            _ => {}
        }
    }
}

fn optional_fields(schema: &Json) -> impl Iterator<Item = &String> {
    let is_required =
        |name: &&String| schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == *name));
    schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys()).filter(move |name| !is_required(name))
}
