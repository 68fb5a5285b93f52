//! Validates a worker's announcement, and compares two of them.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::data::parse_json;
use crate::fabric::{OutputSchema, plain_name};
use crate::proto::Announcement;

const DEFAULT_MAX_CALLS: u32 = 16;
const MAX_BYTES: usize = 4 << 20;
const NAME_RULE: &str = "a name is 1 to 64 letters, digits, `_` and `-`";

/// Everything that the worker offers, as `((group, name), encoded definition)`.
fn offers(worker: &Announcement) -> impl Iterator<Item = ((&'static str, &String), Vec<u8>)> {
    macro_rules! of {
        ($($group:ident),*) => {
            std::iter::empty()
                $(.chain(worker.$group.iter().map(|offer| ((stringify!($group), &offer.name), offer.encode_to_vec()))))*
        };
    }
    of!(functions, tools, components, planners, skills, schemas)
}

/// Validates the announcement, and returns it with its defaults filled in.
pub fn checked(worker: Announcement) -> Result<Announcement, NotAdmitted> {
    let invalid = |field: String, why: &str| Err(NotAdmitted::Invalid(format!("announce.{field}"), why.to_owned()));
    if worker.encoded_len() > MAX_BYTES {
        return invalid("pool".into(), "an announcement may hold at most 4 MiB");
    }
    if plain_name(&worker.pool) != worker.pool {
        return invalid("pool".into(), NAME_RULE);
    }
    let mut seen = BTreeSet::new();
    for ((group, name), _) in offers(&worker) {
        if plain_name(name) != *name {
            return invalid(format!("{group}.{name}"), NAME_RULE);
        } else if !seen.insert((group, name)) {
            return invalid(format!("{group}.{name}"), "it is offered twice");
        }
    }
    let results = worker.functions.iter().filter(|offer| !offer.result_schema.is_empty());
    let schemas = (results.map(|offer| (format!("functions.{}.result_schema", offer.name), &offer.result_schema)))
        .chain(worker.tools.iter().map(|offer| (format!("tools.{}.parameters", offer.name), &offer.parameters)))
        .chain(worker.components.iter().map(|one| (format!("components.{}.parameters", one.name), &one.parameters)));
    for (field, schema) in schemas {
        let json = parse_json(schema).map_err(|wrong| wrong.message().to_owned());
        if let Err(why) = json.and_then(|json| OutputSchema::new(json).map_err(|wrong| wrong.msg)) {
            return invalid(field, &format!("it is no JSON Schema: {why}"));
        }
    }
    Ok(Announcement { max_calls: if worker.max_calls == 0 { DEFAULT_MAX_CALLS } else { worker.max_calls }, ..worker })
}

/// The first thing that only one of them offers, or that they offer differently. Order does not count.
pub fn difference(one: &Announcement, other: &Announcement) -> Option<String> {
    let [one, other] = [one, other].map(|worker| offers(worker).collect::<BTreeMap<_, _>>());
    let (group, name) = one.keys().chain(other.keys()).find(|key| one.get(key) != other.get(key))?;
    Some(format!("{group}.{name}"))
}

#[derive(Debug, thiserror::Error)]
pub enum NotAdmitted {
    /// The field, and what is wrong with it.
    #[error("{0}: {1}")]
    Invalid(String, String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Mismatch(String),
}
