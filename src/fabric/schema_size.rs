//! How large a JSON Schema is once its references are written out. Checking a value takes time and memory by that size,
//! which a short schema can double with each line.

use serde_json::Value as Json;

use crate::data::referred_schema;

const MAX_VALUES: usize = 200_000;
const MAX_REFERENCES: usize = 4096;
const MAX_DEPTH: usize = 256;

/// How many references are followed in writing `schema` out. One that leads back into itself is followed once.
pub fn references_in(schema: &Json) -> Result<usize, &'static str> {
    let mut walk = Walk { root: schema, above: Vec::new(), values: 0, references: 0 };
    walk.visit(schema).map(|()| walk.references)
}

struct Walk<'a> {
    root: &'a Json,
    above: Vec<&'a Json>,
    values: usize,
    references: usize,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, part: &'a Json) -> Result<(), &'static str> {
        self.values += 1;
        if self.values > MAX_VALUES || self.references > MAX_REFERENCES || self.above.len() > MAX_DEPTH {
            return Err("it is too large once its `$ref`s are written out");
        }
        let is_root = self.above.is_empty();
        if part["$dynamicRef"].is_string() || part["$recursiveRef"].is_string() || (part["$id"].is_string() && !is_root)
        {
            return Err("it may have no `$dynamicRef`, no `$recursiveRef`, and an `$id` only at the top");
        }
        self.above.push(part);
        if part["$ref"].is_string() {
            self.references += 1;
            let target =
                referred_schema(part, self.root).ok_or("each `$ref` must be a pointer, such as `#/$defs/a`")?;
            if !self.above.iter().any(|above| std::ptr::eq(*above, target)) {
                self.visit(target)?;
            }
        }
        for (name, inner) in part.as_object().into_iter().flatten() {
            // Definitions count where they are used.
            if !is_root || !["$defs", "definitions"].contains(&name.as_str()) {
                self.visit(inner)?;
            }
        }
        part.as_array().into_iter().flatten().try_for_each(|item| self.visit(item))?;
        self.above.pop();
        Ok(())
    }
}
