//! How a supervisor's sub-agents are described to its model.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::agents::backend::Setup;
use crate::util::text::clip;

/// What a supervisor's model is told of its sub-agents. It never holds their instructions.
pub fn cards(setup: &Setup) -> Json {
    let card = |name: &String| {
        let child = setup.definition.profiles.get(name)?.filled(setup.variables);
        let mut card =
            json!({"name": name, "kind": child.kind, "role": child.role, "does": clip(&child.card_text(), 2000)});
        if !child.sub_agents.is_empty() {
            let sorted: BTreeSet<&str> = child.sub_agents.iter().map(String::as_str).collect();
            card["sub_agents"] = sorted.into_iter().collect();
        }
        Some(card)
    };
    setup.profile.sub_agents.iter().filter_map(card).collect()
}
