//! The shape of the agent tree: who delegates to whom, with no cycles and within the depth limit.

use std::collections::{BTreeMap, BTreeSet};

use super::parsed::{File, ParsedConfig};
use crate::failure::detail;
use crate::util::order::dependencies_first;
use crate::util::text::suggest;

/// `declared` also has the agents whose file could not be read, so that a reference to one is no second error.
pub(super) fn check(parsed: &mut ParsedConfig, declared: &BTreeSet<String>) {
    let profiles = parsed.definition.profiles.clone();
    if let Some(root) = parsed.definition.root.clone().filter(|root| !declared.contains(root)) {
        parsed.error(
            File::Header,
            detail("root", "unknown_agent", format!("there is no agent `{root}`")).hinting(suggest(&root, declared)),
        );
    }
    for (name, profile) in &profiles {
        for (i, child) in profile.sub_agents.iter().enumerate() {
            let loc = format!("sub_agents.{i}");
            if child == name {
                parsed.error(File::Agent(name), detail(loc, "self_reference", "an agent cannot be its own sub-agent"));
            } else if !declared.contains(child) {
                let unknown = detail(loc, "unknown_agent", format!("there is no agent `{child}`"));
                parsed.error(File::Agent(name), unknown.hinting(suggest(child, declared)));
            } else if profile.sub_agents[..i].contains(child) {
                parsed.error(File::Agent(name), detail(loc, "duplicate", format!("`{child}` is listed twice")));
            }
        }
    }

    let children = |name: &str| -> Vec<&str> {
        let listed = profiles.get(name).into_iter().flat_map(|profile| &profile.sub_agents);
        listed.filter(|child| *child != name).map(String::as_str).collect()
    };
    let order = match dependencies_first(profiles.keys().map(String::as_str), children) {
        Ok(order) => order,
        Err(cycle) => {
            let from = cycle[cycle.len() - 2];
            let to = cycle[cycle.len() - 1];
            let i = profiles[from].sub_agents.iter().position(|child| child == to).unwrap_or(0);
            return parsed.error(File::Agent(from), detail(format!("sub_agents.{i}"), "cycle", cycle.join(" -> ")));
        }
    };
    let mut heights = BTreeMap::new();
    for name in order {
        let height = children(name).iter().map(|child| heights[child] + 1).max().unwrap_or(0);
        heights.insert(name, height);
    }
    let max = parsed.definition.budget.max_depth.unwrap_or(u32::MAX);
    let roots: Vec<String> = parsed.definition.roots().into_iter().map(str::to_owned).collect();
    for root in roots {
        if let Some(height) = heights.get(root.as_str()).filter(|height| **height > max) {
            let deep = detail("sub_agents", "too_deep", format!("the tree below `{root}` is {height} levels deep"));
            parsed.error(File::Agent(&root), deep.hinting(format!("budget.max_depth in fabric.md is {max}")));
        }
    }
}
