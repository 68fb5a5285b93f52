//! YAML into JSON values, within bounds. The only module that knows serde_yaml, which is no longer maintained.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value as Json};

use super::positions::{MAX_NESTING, Positions, Spot};
use crate::data::shape::{join, yes_or_no};
use crate::failure::detail;
use crate::proto::ErrorDetail;

/// The most that a document may hold once its aliases are expanded. A value counts as its text, its dotted path and
/// `NODE_BYTES`.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const NODE_BYTES: usize = 64;
/// Keys whose values are free text, which [`quote_prose`] may put in quotes.
const PROSE: [&str; 7] = ["description", "goal", "role", "backstory", "title", "argument-hint", "when_to_use"];
/// Keys that narrow what an agent may do.
const RESTRICTIONS: [&str; 8] =
    ["tools", "disallowedTools", "permissionMode", "hooks", "sandbox", "network", "hosts", "ask"];

pub struct Document {
    pub value: Json,
    pub positions: Positions,
    /// Keys that appear twice. The value has the last of each.
    pub duplicates: Vec<ErrorDetail>,
}

pub struct SyntaxError {
    pub code: &'static str,
    pub message: String,
    pub spot: Spot,
}

pub fn parse(text: &str) -> Result<Document, SyntaxError> {
    let as_written = parse_strictly(text);
    match &as_written {
        Ok(document) if !PROSE.iter().any(|key| document.value[key].is_object()) => as_written,
        Err(error) if error.code != "yaml_error" => as_written,
        _ => quote_prose(text).map_or(as_written, |quoted| parse_strictly(&quoted)),
    }
}

fn parse_strictly(text: &str) -> Result<Document, SyntaxError> {
    // First, because serde_yaml takes quadratic time over very deep nesting.
    let positions = Positions::of(text).map_err(|spot| SyntaxError {
        code: "too_deep",
        message: format!("nested more than {MAX_NESTING} levels deep"),
        spot,
    })?;
    let reading =
        Reading { positions: &positions, room: Cell::new(MAX_EXPANDED_BYTES), duplicates: RefCell::default() };
    let top = Node { reading: &reading, loc: String::new(), depth: 0 };
    let value = top.deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
        let spot = spot_of(&error, text);
        // Drop the position from the message, since it is shown separately.
        let message = error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
        let too_large = reading.room.get() == 0 || message.contains("repetition limit");
        match too_large {
            true => SyntaxError { code: "too_large", message: "its aliases expand to more than 16 MiB".into(), spot },
            false => SyntaxError { code: "yaml_error", message, spot },
        }
    })?;
    let duplicates = reading.duplicates.into_inner();
    Ok(Document { value, positions, duplicates })
}

/// Where the mistake is. For something left unclosed, such as a quote, that is where it opens and not where the parser
/// noticed.
fn spot_of(error: &serde_yaml::Error, text: &str) -> Spot {
    let message = error.to_string();
    let opened = || {
        let (line, column) =
            message.split_once("while scanning")?.1.split_once(" at line ")?.1.split_once(" column ")?;
        Some((line.parse().ok()?, column.parse().ok()?))
    };
    let unprintable = || {
        let before = text.get(..message.rsplit_once(" at position ")?.1.parse().ok()?)?;
        Some((before.matches('\n').count() + 1, before.rsplit('\n').next()?.chars().count() + 1))
    };
    let noticed = || error.location().map(|at| (at.line(), at.column()));
    opened().or_else(unprintable).or_else(noticed).map_or(Spot::START, |(line, column)| Spot { line, column, width: 1 })
}

/// People write `description: Use when: ...` and `argument-hint: [file] [format]`, which YAML refuses.
/// This quotes such values, and moves no line.
fn quote_prose(text: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines: Vec<&str> = text.lines().collect();
    let mut quoted = Vec::new();
    let mut changed = false;
    let mut next = 0;
    while let Some(line) = lines.get(next) {
        next += 1;
        let prose = line.split_once(':').filter(|(key, _)| PROSE.contains(&key.trim_start()));
        let Some((key, first_line)) = prose else {
            quoted.push((*line).to_owned());
            continue;
        };
        let continued =
            lines[next..].iter().take_while(|more| more.trim().is_empty() || indent(more) > indent(line)).count();
        let value = [&[first_line], &lines[next..next + continued]].concat().join("\n");
        next += continued;
        let has_colon = [": ", ":\n"].iter().any(|colon| value.contains(colon)) || value.trim_end().ends_with(':');
        // On the line below its key, `Use when: late` parses as a map. But no real key has a space or a capital.
        let reads_as_prose =
            |(key, _): (&str, _)| key.trim().contains(|letter: char| letter == ' ' || letter.is_uppercase());
        let starts_below = first_line.trim().is_empty() && !value.trim_start().starts_with(['"', '\'', '#', '{']);
        let needs_quotes = match starts_below {
            true => has_colon && value.split_once(':').is_some_and(reads_as_prose),
            false => {
                // A quote that is never closed is a mistake, and may have taken in other keys.
                let start = value.trim_start();
                let is_left_open =
                    ['"', '\''].iter().any(|quote| start.starts_with(*quote) && start.matches(*quote).count() == 1);
                let opens_with_mark = start.starts_with(|first: char| first.is_ascii_punctuation()) && !is_left_open;
                (has_colon || opens_with_mark) && parse_strictly(&format!("{key}:{value}")).is_err()
            }
        };
        // A restriction that was indented by mistake must stay an error, and not become part of the text.
        let restricts =
            |line: &str| line.trim_start().split_once(':').is_some_and(|(key, _)| RESTRICTIONS.contains(&key));
        let needs_quotes = needs_quotes && !value.lines().skip(1).any(restricts);
        changed |= needs_quotes;
        quoted.push(match needs_quotes {
            true => {
                let (before, text) = value.split_at(value.len() - value.trim_start().len());
                let (text, after) = text.split_at(text.trim_end().len());
                format!("{key}:{before}'{}'{after}", text.replace('\'', "''"))
            }
            false => format!("{key}:{value}"),
        });
    }
    changed.then(|| quoted.join("\n"))
}

struct Reading<'a> {
    positions: &'a Positions,
    room: Cell<usize>,
    duplicates: RefCell<Vec<ErrorDetail>>,
}

struct Node<'a> {
    reading: &'a Reading<'a>,
    loc: String,
    depth: usize,
}

impl Node<'_> {
    fn inner(&self, key: impl fmt::Display) -> Self {
        Self { reading: self.reading, loc: join(&self.loc, key), depth: self.depth + 1 }
    }

    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.reading.room.update(|room| room.saturating_sub(bytes));
        if self.reading.room.get() == 0 { Err(E::custom("too large")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Json, D::Error> {
        if self.depth > MAX_NESTING {
            return Err(de::Error::custom(format!("its aliases nest more than {MAX_NESTING} levels deep")));
        }
        self.spend(NODE_BYTES + self.loc.len())?;
        yaml.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Json, E> {
            Ok(serde_json::json!(value))
        }
    )*};
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Json;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value with no `!tag`")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    /// `.nan` and `.inf` stay text, so that a number's check refuses them. As JSON they would be null.
    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(if value.is_finite() { value.into() } else { value.to_string().into() })
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Json, E> {
        self.spend(text.len())?;
        let truth = yes_or_no(text).filter(|_| self.reading.positions.is_unquoted(&self.loc));
        Ok(truth.map_or_else(|| text.into(), Json::Bool))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut yaml: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = yaml.next_element_seed(self.inner(items.len()))? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut yaml: A) -> Result<Json, A::Error> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        while let Some(key) = yaml.next_key::<String>()? {
            let value = yaml.next_value_seed(self.inner(&key))?;
            match value {
                Json::Array(maps) if key == "<<" => merged.extend(maps),
                map if key == "<<" => merged.push(map),
                _ if fields.contains_key(&key) => {
                    let twice = detail(join(&self.loc, &key), "duplicate_key", format!("`{key}` appears twice"));
                    self.reading.duplicates.borrow_mut().push(twice.hinting("keep one of them"));
                    fields.insert(key, value);
                }
                _ => drop(fields.insert(key, value)),
            }
        }
        for map in merged {
            let Json::Object(map) = map else { return Err(de::Error::custom("`<<` must merge a map")) };
            for (key, value) in map {
                fields.entry(key).or_insert(value);
            }
        }
        Ok(fields.into())
    }
}
