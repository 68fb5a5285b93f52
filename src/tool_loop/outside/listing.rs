//! Which tools of MCP servers and workers a thread is offered, and under what names.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::context::Context;
use crate::failure::Failure;
use crate::model::MAX_TOOL_NAME;
use crate::proto::Need;
use crate::run::{keys, lets_in, lets_in_either};
use crate::tools::McpTool;
use crate::util::text::{first_chars, suggest};

/// A tool of an MCP server or a pool. The list is logged as JSON, so this shape is part of the store's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListedTool {
    pub home: Home,
    pub name: String,
    pub description: String,
    pub parameters: Json,
    /// Set if the tool was renamed because its usual name is too long, or another tool has the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unique_name: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Home {
    Mcp(String),
    Pool(String),
}

/// Whether `pattern` could fit a tool of this MCP server.
pub fn may_be_of(server: &str, pattern: &str) -> bool {
    let prefix = format!("mcp__{server}__");
    pattern.starts_with(&prefix) || pattern.split_once('*').is_some_and(|(start, _)| prefix.starts_with(start))
}

/// The MCP and worker tools that match `wanted`. The list is logged, so a resumed thread is offered the same tools.
pub async fn listed(cx: &Context, wanted: &[String]) -> Result<Vec<ListedTool>, Failure> {
    let only_refuses = !wanted.is_empty() && wanted.iter().all(|pattern| pattern.starts_with('!'));
    let may_want = |server: &&String| only_refuses || wanted.iter().any(|pattern| may_be_of(server, pattern));
    let mcp = cx.host().settings().mcp.clone();
    let servers: Vec<&String> = mcp.names().filter(may_want).collect();
    let pools = cx.definition().workers.iter();
    let pools: Vec<_> = pools.filter(|(_, pool)| pool.tools.iter().any(|tool| lets_in(wanted, tool))).collect();
    // MCP servers are not pinned with the run, so a thread that began with none may find one after a restart.
    let has_any = !servers.is_empty() || !pools.is_empty();
    if !cx.has_logged(&keys::failed(keys::TOOLS)) && !cx.takes_step(keys::TOOLS, has_any) {
        return Ok(Vec::new());
    }
    let list = async {
        let mut tools = Vec::new();
        let mut notes = Vec::new();
        let mut permitted = Vec::new();
        for server in servers {
            if cx.tools().would_permit(Need { mcp_server: server.clone(), ..cx.tools().need("") }).await?.is_ok() {
                permitted.push(server);
            }
        }
        let lists = futures::future::join_all(permitted.iter().map(|server| mcp.tools_of(server))).await;
        for (server, listed) in permitted.into_iter().zip(lists) {
            match listed {
                Ok(offered) => tools.extend(of_server(server, &offered)),
                Err(why) => notes.push(why),
            }
        }
        for (pool, declared) in pools {
            if let Some(why) = cx.workers().why_closed(pool) {
                notes.push(format!("some tools were not offered: {why}"));
                continue;
            }
            let offer = cx.workers().offer_of(pool).await?;
            tools.extend(offer.tools.iter().filter(|tool| declared.tools.contains(&tool.name)).map(|tool| {
                ListedTool {
                    home: Home::Pool(pool.clone()),
                    name: tool.name.clone(),
                    description: tool.description.clone(),
                    parameters: serde_json::from_str(&tool.parameters).unwrap_or_default(),
                    unique_name: None,
                }
            }));
        }
        name_apart(&mut tools);
        notes.extend(wanted.iter().filter_map(|name| absence_of(name, &tools)));
        tools.retain(|tool| lets_in_either(wanted, &tool.full_name(), &tool.usual_name()));
        Ok(json!([tools, notes]).to_string())
    };
    let logged = cx.checkpoint_outcome(keys::TOOLS, "tools", list).await?;
    let (tools, notes): (_, Vec<String>) =
        serde_json::from_str(&logged).map_err(|_| cx.unreadable_step(keys::TOOLS))?;
    notes.into_iter().for_each(|note| cx.note(note));
    Ok(tools)
}

fn of_server(server: &str, offered: &[McpTool]) -> Vec<ListedTool> {
    let list = |McpTool { name, description, parameters }| ListedTool {
        home: Home::Mcp(server.to_owned()),
        name,
        description,
        parameters,
        unique_name: None,
    };
    offered.iter().cloned().map(list).collect()
}

/// What is wrong with each of `wanted` that names a tool which `server` has not `offered`.
pub fn absences(server: &str, offered: &[McpTool], wanted: &[String]) -> Vec<String> {
    let mut tools = of_server(server, offered);
    name_apart(&mut tools);
    wanted.iter().filter_map(|name| absence_of(name, &tools)).collect()
}

/// A note if `wanted` is one tool's name, and its server has listed other tools only.
fn absence_of(wanted: &str, tools: &[ListedTool]) -> Option<String> {
    let is_of_its_server = |tool: &&ListedTool| matches!(&tool.home, Home::Mcp(server) if may_be_of(server, wanted));
    let names: Vec<String> =
        tools.iter().filter(is_of_its_server).flat_map(|tool| [tool.full_name(), tool.usual_name()]).collect();
    let is_absent = !wanted.contains('*') && !names.is_empty() && !names.iter().any(|name| name == wanted);
    is_absent
        .then(|| format!("there is no tool `{wanted}`; {}", suggest(wanted, names.iter().collect::<BTreeSet<_>>())))
}

/// Renames tools whose name is too long or would be shared, by adding a hash of the tool's server and own name. The hash stays the same
/// as other tools come and go. A worker's tool keeps its name, as does the only tool that had no characters replaced.
fn name_apart(tools: &mut Vec<ListedTool>) {
    let mut seen = HashSet::new();
    tools.retain(|tool| seen.insert((tool.home.clone(), tool.name.clone())));
    let mut by_name: HashMap<String, Vec<&mut ListedTool>> = HashMap::new();
    for tool in tools {
        by_name.entry(tool.usual_name()).or_default().push(tool);
    }
    for (shared, rivals) in by_name.into_iter().filter(|(name, rivals)| rivals.len() > 1 || name.len() > MAX_TOOL_NAME)
    {
        let spelt_so = rivals.iter().filter(|tool| tool.name_as_spelt() == shared).count();
        for tool in rivals {
            let keeps_it = matches!(tool.home, Home::Pool(_)) || (spelt_so == 1 && tool.name_as_spelt() == shared);
            if !keeps_it || shared.len() > MAX_TOOL_NAME {
                let hash = hex::encode(&Sha256::digest(json!([tool.home, tool.name]).to_string())[..4]);
                tool.unique_name = Some(format!("{}_{hash}", first_chars(&shared, MAX_TOOL_NAME - hash.len() - 1)));
            }
        }
    }
}

impl ListedTool {
    /// What a model and a policy call it.
    pub fn full_name(&self) -> String {
        self.unique_name.clone().unwrap_or_else(|| self.usual_name())
    }

    fn name_as_spelt(&self) -> String {
        match &self.home {
            Home::Mcp(server) => format!("mcp__{server}__{}", self.name),
            Home::Pool(_) => self.name.clone(),
        }
    }

    /// The name before any renaming, with `_` for each character that model APIs do not allow.
    pub fn usual_name(&self) -> String {
        self.name_as_spelt().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
    }
}
