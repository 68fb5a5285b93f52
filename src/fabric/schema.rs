//! Output schemas, from `schemas/<Name>.json`.

use std::sync::{Arc, OnceLock};

use jsonschema::paths::Location;
use jsonschema::{Keyword, ValidationError, Validator, ValidatorMap};
use serde_json::{Map, Value as Json};

use super::positions::{MAX_NESTING, Positions, Spot};
use super::problem::Problems;
use super::schema_size::references_in;
use super::source::Source;
use crate::data::referred_schema;
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::clip;

const MAX_MISMATCHES: usize = 32;
/// `jsonschema` finds all mismatches before it returns any. If that could take more than this many visits to parts of
/// the value, only the first mismatch is looked for.
const MAX_VISITS: usize = 20_000;

/// A compiled JSON Schema. It never fetches a `$ref` from a file or the network.
#[derive(Debug)]
pub struct OutputSchema {
    pub json: Json,
    validator: Validator,
    /// A second validator, which says why a value does not fit. It is compiled when the first value fails.
    explainer: OnceLock<Option<Validator>>,
    /// Whether `format` is checked even where the schema's draft makes it only a remark.
    checks_formats: bool,
    /// The same schema with `checks_formats`, if it has any format.
    with_formats: OnceLock<Option<Box<Self>>>,
}

impl OutputSchema {
    pub fn new(json: Json) -> Result<Self, ErrorDetail> {
        Self::compile(json, false)
    }

    /// As `new`, for a schema that the operator has not seen, and that must not be able to exhaust the server.
    pub fn of_caller(json: Json) -> Result<Self, ErrorDetail> {
        references_in(&json).map_err(|why| detail("", "invalid_schema", why))?;
        Self::new(json)
    }

    fn compile(json: Json, checks_formats: bool) -> Result<Self, ErrorDetail> {
        match options(checks_formats).build(&json) {
            Ok(validator) => {
                Ok(Self { json, validator, explainer: OnceLock::new(), checks_formats, with_formats: OnceLock::new() })
            }
            Err(error) => Err(detail(dotted(error.instance_path().as_str()), "invalid_schema", &error)),
        }
    }

    pub(super) fn load(source: &Source, problems: &mut Problems) -> Option<Json> {
        let checked = || {
            // JSON is YAML, so the same parser knows where its values stand.
            let too_deep = |spot| (spot, detail("", "too_deep", format!("nested more than {MAX_NESTING} levels deep")));
            let positions = Positions::of(source.text()).map_err(too_deep)?;
            let json = serde_json::from_str(source.text()).map_err(|error| {
                (Spot { line: error.line(), column: error.column(), width: 1 }, detail("", "json_decode", error))
            })?;
            Self::new(json).map_err(|invalid| (positions.value(&invalid.loc), invalid))
        };
        checked().map(|schema| schema.json).map_err(|(spot, wrong)| problems.push(source.problem_at(spot, wrong))).ok()
    }

    /// `value` with the schema's defaults filled in, if it then fits.
    pub fn complete(&self, mut value: Json) -> Result<Json, Vec<ErrorDetail>> {
        self.fill_defaults(&mut value, &self.json);
        let mismatches = self.mismatches(&value);
        if mismatches.is_empty() { Ok(value) } else { Err(mismatches) }
    }

    /// What is wrong with a value that fits, once each `format` counts too.
    pub fn format_mismatches(&self, value: &Json) -> Vec<ErrorDetail> {
        let compile = || {
            let has_format = self.json.to_string().contains("\"format\":");
            has_format.then(|| Self::compile(self.json.clone(), true).ok().map(Box::new))?
        };
        self.with_formats.get_or_init(compile).as_ref().map(|strict| strict.mismatches(value)).unwrap_or_default()
    }

    pub fn mismatches(&self, value: &Json) -> Vec<ErrorDetail> {
        if self.validator.is_valid(value) {
            return Vec::new();
        }
        let mismatch = |error: ValidationError| {
            let keyword = error.schema_path().as_str().rsplit('/').next();
            let code = match keyword {
                Some("required") => "missing",
                Some("additionalProperties") => "extra_forbidden",
                Some("enum" | "const") => "literal_error",
                Some("minLength") => "string_too_short",
                Some("maxLength") => "string_too_long",
                Some("minItems") => "too_short",
                Some("maxItems") => "too_long",
                Some("type") => "wrong_type",
                _ => "value_error",
            };
            let shown = clip(&error.instance().to_string(), 80);
            let message = match keyword {
                Some("anyOf" | "oneOf") => format!("{shown} {error}"),
                _ => error.masked_with(shown).to_string(),
            };
            detail(dotted(error.instance_path().as_str()), code, message)
        };
        let mut found: Vec<ErrorDetail> =
            match self.explainer.get_or_init(|| explainer_for(&self.json, self.checks_formats)) {
                Some(explainer) if visits_to(value, self.visits_per_level()) > MAX_VISITS => {
                    explainer.validate(value).err().map(mismatch).into_iter().collect()
                }
                Some(explainer) => explainer.iter_errors(value).take(MAX_MISMATCHES).map(mismatch).collect(),
                None => Vec::new(),
            };
        if found.is_empty() {
            found.push(detail("", "value_error", "it does not fit the schema"));
        }
        found
    }

    /// The factor by which visits can multiply at each level of a value: a part is visited once for each path through
    /// the schema that leads to it, and each reference can add a path.
    fn visits_per_level(&self) -> usize {
        let text = self.json.to_string();
        let written = ["\"$ref\"", "\"$dynamicRef\"", "\"$recursiveRef\""].map(|word| text.matches(word).count());
        1 + references_in(&self.json).unwrap_or(0).max(written.iter().sum())
    }

    fn fill_defaults(&self, value: &mut Json, schema: &Json) {
        let schema = referred_schema(schema, &self.json).unwrap_or(schema);
        match value {
            Json::Array(items) => items.iter_mut().for_each(|item| self.fill_defaults(item, &schema["items"])),
            Json::Object(fields) => {
                for (name, rule) in schema["properties"].as_object().into_iter().flatten() {
                    match (fields.get_mut(name), rule.get("default")) {
                        (Some(field), _) => self.fill_defaults(field, rule),
                        (None, Some(default)) => drop(fields.insert(name.clone(), default.clone())),
                        (None, None) => {}
                    }
                }
            }
            _ => {}
        }
    }
}

fn options(checks_formats: bool) -> jsonschema::ValidationOptions<'static> {
    if checks_formats { jsonschema::options().should_validate_formats(true) } else { jsonschema::options() }
}

fn visits_to(value: &Json, per_level: usize) -> usize {
    let add = |sum: usize, part| sum.saturating_add(visits_to(part, per_level));
    let below = match value {
        Json::Array(items) => items.iter().fold(0, add),
        Json::Object(fields) => fields.values().fold(0, add),
        _ => 0,
    };
    below.saturating_mul(per_level).saturating_add(1)
}

/// The same schema, with `anyOf` and `oneOf` only asking whether each alternative fits.
///
/// The library's own versions also gather why each alternative fails. In a recursive schema, that takes time and memory
/// that grow exponentially with the value's depth. Whether a value fits is cached, so asking only that stays cheap.
fn explainer_for(schema: &Json, checks_formats: bool) -> Option<Validator> {
    let mut options = options(checks_formats);
    let parts = Arc::new(options.build_map(schema).ok()?);
    for keyword in ["anyOf", "oneOf"] {
        let parts = parts.clone();
        options = options.with_keyword(keyword, move |_: &Map<String, Json>, alternatives: &Json, at: Location| {
            let pointer = |index| format!("#{}/{index}", at.as_str());
            let pointers = (0..alternatives.as_array().map_or(0, Vec::len)).map(pointer).collect();
            Ok(Box::new(Choice { keyword, parts: parts.clone(), pointers }))
        });
    }
    options.build(schema).ok()
}

struct Choice {
    keyword: &'static str,
    parts: Arc<ValidatorMap>,
    /// The JSON pointer of each alternative, which is its key in `parts`.
    pointers: Vec<String>,
}

impl<'i> Keyword<'i> for Choice {
    fn validate(&self, value: &'i Json) -> Result<(), ValidationError<'i>> {
        // An alternative inside a subschema with its own `$id` may not be found. Then no mismatch is reported here.
        let alternatives: Option<Vec<_>> = self.pointers.iter().map(|pointer| self.parts.get(pointer)).collect();
        let Some(alternatives) = alternatives else { return Ok(()) };
        let wrong = match alternatives.iter().filter(|alternative| alternative.is_valid(value)).count() {
            0 => "is not valid under any of",
            2.. if self.keyword == "oneOf" => "is valid under more than one of",
            _ => return Ok(()),
        };
        Err(ValidationError::custom(format!("{wrong} the schemas listed in the '{}' keyword", self.keyword)))
    }

    fn is_valid(&self, value: &'i Json) -> bool {
        self.validate(value).is_ok()
    }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}
