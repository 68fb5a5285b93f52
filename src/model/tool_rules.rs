//! The names and schemas of tools that every model API takes. A request with one that is not valid is refused whole.

use serde_json::{Map, Value as Json, json};

use crate::data::referred_schema;

pub const MAX_TOOL_NAME: usize = 64;
/// What OpenAI and Anthropic refuse at the top of a schema.
const ALTERNATIVES: [&str; 3] = ["oneOf", "anyOf", "allOf"];

/// `name` if it is valid, or else the nearest name that is. Stored transcripts depend on this, so it does not change.
pub fn portable_name(name: &str) -> String {
    let mut name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    // Gemini refuses any other start.
    if !name.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_') {
        name.insert(0, '_');
    }
    name.truncate(MAX_TOOL_NAME);
    name
}

/// A schema that every API takes, and that allows all that `schema` does. The tool still checks its own. `None` if the
/// arguments are not an object.
pub fn portable_schema(schema: &Json) -> Option<Json> {
    let mut top = resolved(schema, schema).as_object().cloned().unwrap_or_default();
    for (keyword, value) in schema.as_object().into_iter().flatten().filter(|(keyword, _)| *keyword != "$ref") {
        top.insert(keyword.clone(), value.clone());
    }
    let is_object = |kind: &Json| kind == "object";
    if top
        .get("type")
        .is_some_and(|kind| !is_object(kind) && !kind.as_array().is_some_and(|all| all.iter().any(is_object)))
    {
        return None;
    }
    top.insert("type".to_owned(), "object".into());
    if !top.get("properties").is_some_and(Json::is_object) {
        top.insert("properties".to_owned(), json!({}));
    }
    for keyword in ALTERNATIVES {
        if let Some(Json::Array(branches)) = top.shift_remove(keyword) {
            merge_branches(&mut top, keyword, branches.iter().map(|branch| resolved(branch, schema)));
        }
    }
    top.retain(|keyword, value| match keyword.as_str() {
        "enum" | "const" | "not" => false,
        "required" => value.is_array(),
        _ => true,
    });
    let mut top = Json::Object(top);
    add_missing_items(&mut top);
    Some(top)
}

fn resolved<'a>(schema: &'a Json, root: &'a Json) -> &'a Json {
    referred_schema(schema, root).unwrap_or(schema)
}

/// Offers the properties of all the branches, and says in words which of them go together.
fn merge_branches<'a>(top: &mut Map<String, Json>, keyword: &str, branches: impl Iterator<Item = &'a Json>) {
    let mut sets = Vec::new();
    for branch in branches {
        for (name, rule) in branch["properties"].as_object().into_iter().flatten() {
            let known = &mut top["properties"][name];
            match known {
                Json::Null => *known = rule.clone(),
                _ if known == rule => {}
                _ => *known = json!({"anyOf": [known.take(), rule]}),
            }
        }
        let required = branch["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
        sets.push(required.collect::<Vec<_>>().join(" and "));
    }
    sets.retain(|set| !set.is_empty());
    if !sets.is_empty() {
        let rule = format!("Give {}.", sets.join(if keyword == "allOf" { " and " } else { ", or else " }));
        let earlier = top.get("description").and_then(Json::as_str).unwrap_or_default();
        top.insert("description".to_owned(), format!("{earlier} {rule}").trim_start().into());
    }
}

/// Walks only the keywords that hold schemas, so that a default or a property named `type` is left alone.
fn add_missing_items(schema: &mut Json) {
    let Some(fields) = schema.as_object_mut() else { return };
    let kind = fields.get("type").unwrap_or(&Json::Null);
    if kind == "array" || kind.as_array().is_some_and(|all| all.iter().any(|one| one == "array")) {
        let items = fields.entry("items").or_insert(Json::Null);
        match items.take() {
            Json::Array(by_position) if !by_position.is_empty() => *items = json!({"anyOf": by_position}),
            object @ Json::Object(_) => *items = object,
            _ => *items = json!({}),
        }
    }
    for (keyword, value) in fields {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Json::Object(named)) => {
                named.values_mut().for_each(add_missing_items);
            }
            ("oneOf" | "anyOf" | "allOf" | "prefixItems", Json::Array(listed)) => {
                listed.iter_mut().for_each(add_missing_items);
            }
            ("items" | "additionalProperties", one) => add_missing_items(one),
            _ => {}
        }
    }
}
