//! Checks a case against the tools that its models were offered. Only a run shows their arguments and a server's tools.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value as Json};

use super::cases::{Case, Stub};
use super::runner::Finished;
use crate::cli::client::{Client, prompt};
use crate::run::fits;
use crate::util::text::suggest;

#[derive(Default)]
pub struct Mistakes {
    /// Arguments that no such tool has. Under `never`, one would pass for ever.
    pub failures: Vec<String>,
    /// MCP tools that no agent was offered. Policy may have meant that.
    pub notes: Vec<String>,
}

pub async fn find_mistakes(
    client: &mut Client,
    case: &Case,
    stubs: &[Stub],
    runs: &[Finished],
) -> anyhow::Result<Mistakes> {
    let stubs = stubs.iter().chain(case.conversation.iter().flat_map(|message| &message.stubs));
    let expects = case.conversation.iter().map(|message| &message.terms.expect).chain([&case.message.expect]);
    let patterns = expects.flat_map(|expect| expect.tool_calls.lists()).flat_map(|(_, patterns)| patterns);
    let named: Vec<(&String, &Map<String, Json>)> = patterns
        .map(|pattern| (&pattern.tool, &pattern.arguments))
        .chain(stubs.map(|stub| (&stub.tool, &stub.arguments)))
        .filter(|(tool, arguments)| tool.starts_with("mcp__") || !arguments.is_empty())
        .collect();
    let mut mistakes = Mistakes::default();
    if named.is_empty() {
        return Ok(mistakes);
    }
    let offered = offered_in(client, runs).await?;
    for (tool, arguments) in named {
        let schemas: Vec<&Json> =
            offered.iter().filter(|(name, _)| fits(tool, name)).map(|(_, schema)| schema).collect();
        if schemas.is_empty() && tool.starts_with("mcp__") {
            mistakes.notes.push(format!("no agent was offered `{tool}`; {}", suggest(tool, offered.keys())));
        }
        // A schema that lists no properties, or that invites others, says nothing of a name.
        let is_closed = |schema: &&Json| {
            schema["properties"].is_object() && schema.get("additionalProperties").is_none_or(|more| more == false)
        };
        if schemas.is_empty() || !schemas.iter().all(is_closed) {
            continue;
        }
        let known = || schemas.iter().filter_map(|schema| schema["properties"].as_object()).flat_map(Map::keys);
        let unknown = arguments.keys().filter(|name| !known().any(|known| known == *name));
        mistakes
            .failures
            .extend(unknown.map(|name| format!("`{tool}` has no argument `{name}`; {}", suggest(name, known()))));
    }
    mistakes.failures.dedup();
    mistakes.notes.dedup();
    Ok(mistakes)
}

/// The schema of each tool in the first request of any thread.
async fn offered_in(client: &mut Client, runs: &[Finished]) -> anyhow::Result<BTreeMap<String, Json>> {
    let mut offered = BTreeMap::new();
    for Finished { log, .. } in runs {
        let mut seen = HashSet::new();
        for call in log.model_calls.iter().filter(|call| seen.insert(&call.path)) {
            let request: Json = prompt(client, log.run_id(), call.seq).await?.parse()?;
            let tools = request["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]);
            offered
                .extend(tools.filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), tool["parameters"].clone()))));
        }
    }
    Ok(offered)
}
