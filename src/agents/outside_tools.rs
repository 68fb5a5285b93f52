//! The tools of MCP servers and workers. No sandbox binds them, so each is destructive unless the operator says not.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::workbench::leave_for;
use crate::fabric::{ModelRole, OutputSchema, Verifier};
use crate::failure::{Category, Failure, OUTCOME_UNKNOWN};
use crate::keys;
use crate::model::ToolRequest;
use crate::prompting::Voice;
use crate::proto::{Call, Need, ToolWork, call::Work};
use crate::run::{fits, lets_in};
use crate::scheduler::{Context, Leave, ToolOutcome};
use crate::tools::McpOutcome;

#[derive(Clone, Serialize, Deserialize)]
pub struct OutsideTool {
    home: Home,
    name: String,
    pub description: String,
    pub parameters: Json,
}

#[derive(Clone, Serialize, Deserialize)]
enum Home {
    Mcp(String),
    Pool(String),
}

/// Whether `pattern` could fit a tool of this MCP server.
pub fn may_be_of(server: &str, pattern: &str) -> bool {
    let prefix = format!("mcp__{server}__");
    pattern.starts_with(&prefix) || pattern.split_once('*').is_some_and(|(start, _)| prefix.starts_with(start))
}

/// It is logged, so a resumed thread is offered the same.
pub async fn offered(cx: &Context, wanted: &[String]) -> Result<Vec<OutsideTool>, Failure> {
    let only_refuses = !wanted.is_empty() && wanted.iter().all(|pattern| pattern.starts_with('!'));
    let may_want = |server: &&String| only_refuses || wanted.iter().any(|pattern| may_be_of(server, pattern));
    let mcp = cx.host().settings().mcp.clone();
    let servers: Vec<&String> = mcp.names().filter(may_want).collect();
    let pools = cx.definition().workers.iter();
    let pools: Vec<_> = pools.filter(|(_, pool)| pool.tools.iter().any(|tool| lets_in(wanted, tool))).collect();
    if servers.is_empty() && pools.is_empty() && !cx.has_logged(keys::TOOLS) {
        return Ok(Vec::new());
    }
    let list = async {
        let (mut tools, mut notes) = (Vec::new(), Vec::new());
        for server in servers {
            if cx.would_permit(Need { mcp_server: server.clone(), ..cx.need("") }).await?.is_ok() {
                let listed = mcp.tools_of(server).await.map_err(|why| notes.push(why)).unwrap_or_default();
                tools.extend(listed.into_iter().map(|tool| OutsideTool {
                    home: Home::Mcp(server.clone()),
                    name: tool.name,
                    description: tool.description,
                    parameters: tool.parameters,
                }));
            }
        }
        for (pool, declared) in pools {
            let offer = cx.offer_of(pool).await?;
            tools.extend(offer.tools.iter().filter(|tool| declared.tools.contains(&tool.name)).map(|tool| {
                OutsideTool {
                    home: Home::Pool(pool.clone()),
                    name: tool.name.clone(),
                    description: tool.description.clone(),
                    parameters: serde_json::from_str(&tool.parameters).unwrap_or_default(),
                }
            }));
        }
        tools.retain(|tool| lets_in(wanted, &tool.full_name()));
        Ok(json!([tools, notes]).to_string())
    };
    let logged = cx.checkpoint_outcome(keys::TOOLS, "tools", list).await?;
    let (tools, notes): (_, Vec<String>) = serde_json::from_str(&logged).unwrap_or_default();
    notes.into_iter().for_each(|note| cx.note(note));
    Ok(tools)
}

impl OutsideTool {
    /// What a model and a policy call it.
    pub fn full_name(&self) -> String {
        match &self.home {
            Home::Mcp(server) => format!("mcp__{server}__{}", self.name)
                .replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_"),
            Home::Pool(_) => self.name.clone(),
        }
    }

    pub async fn run(&self, cx: &Context, key: &str, call: u64, request: &ToolRequest) -> Result<ToolOutcome, Failure> {
        let Ok(Json::Object(given)) = crate::data::parse_json(&request.arguments) else {
            return Ok(ToolOutcome::error("The arguments must be a JSON object."));
        };
        let (trust, mcp_server) = match &self.home {
            Home::Mcp(server) => (cx.host().settings().mcp.trust_in(server), server.clone()),
            Home::Pool(pool) => {
                // An MCP server checks its own arguments. Here nobody is asked to approve a call that cannot be made.
                let wrong = OutputSchema::new(self.parameters.clone()).map(|schema| schema.mismatches(&json!(given)));
                Failure::check(Category::LlmOutput, "the arguments are not valid", wrong.unwrap_or_default())?;
                (cx.host().workers.trust_in(pool), String::new())
            }
        };
        let listed = |patterns: &[String]| patterns.iter().any(|pattern| fits(pattern, &self.name));
        let writes = !listed(&trust.read_only);
        let destructive = writes && !listed(&trust.harmless);
        let must_ask = destructive && trust.verified_by == Verifier::Person;
        let need = Need { mcp_server, writes, outside_effect: writes, must_ask, ..cx.need(&request.name) };
        if destructive && !must_ask {
            if let Err(why) = cx.would_permit(need.clone()).await? {
                return Ok(ToolOutcome::denied(why));
            }
            let review =
                crate::acceptance::review_call(cx, key, &request.name, &self.description, &request.arguments).await?;
            if !review.approved {
                return Ok(ToolOutcome::denied(format!("the host's reviewer did not allow it: {}", review.reasons)));
            }
        }
        match &self.home {
            Home::Mcp(server) => match leave_for(cx, call, need).await? {
                Ok(leave) => self.send_to_server(cx, &leave, server, given).await,
                Err(outcome) => Ok(outcome),
            },
            // Its sends are logged, which says more exactly than a dispatch whether it may be made again.
            Home::Pool(pool) => match cx.dispatch(call, need).await? {
                Ok(leave) => self.send_to_pool(&cx.within(key, call), &leave, pool, given).await,
                Err(outcome) => Ok(outcome),
            },
        }
    }

    async fn send_to_server(
        &self,
        cx: &Context,
        leave: &Leave,
        server: &str,
        given: Map<String, Json>,
    ) -> Result<ToolOutcome, Failure> {
        let (server, name, trace, call) = (server.to_owned(), self.name.clone(), leave.trace.clone(), leave.call);
        let sending = cx.run_stoppable(leave, |host, traffic, stop| async move {
            traffic.hold_until_logged(call, traffic.side_effects.clone().read_owned().await);
            host.settings().mcp.call((&server, &name), given, trace, host.limits.outside_tool_s.duration(), stop).await
        });
        Ok(match sending.await?.0 {
            McpOutcome::Ok(text) => ToolOutcome::ok(text),
            McpOutcome::Error(text) => ToolOutcome::error(text),
            McpOutcome::Unknown(why) => ToolOutcome::unknown(format!("It may or may not have had its effect: {why}.")),
        })
    }

    async fn send_to_pool(
        &self,
        cx: &Context,
        leave: &Leave,
        pool: &str,
        given: Map<String, Json>,
    ) -> Result<ToolOutcome, Failure> {
        let work = Some(Work::Tool(ToolWork { arguments: json!(given).to_string() }));
        let call = Call { name: self.name.clone(), goal: cx.goal().to_owned(), work, ..Call::default() };
        let returned = tokio::select! {
            biased;
            returned = cx.call_worker(pool, call, Voice::of(cx, ModelRole::Interpreter).request()) => returned,
            why = cx.until_forbidden(leave) => {
                return Ok(ToolOutcome::unknown(format!("It may or may not have had its effect: it was stopped, since {}.", why?)));
            }
        };
        match returned {
            Ok(returned) => Ok(ToolOutcome::ok(returned.output.render())),
            Err(failure) if failure.code() == OUTCOME_UNKNOWN => Ok(ToolOutcome::unknown(failure.message())),
            Err(failure) => Err(failure),
        }
    }
}
