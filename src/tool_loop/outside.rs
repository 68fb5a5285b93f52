//! The tools of MCP servers and workers. No sandbox binds them, so each is destructive unless the operator says not.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use sha2::{Digest, Sha256};

use super::tool::cut_off;
use crate::context::{Context, DispatchedCall, ToolOutcome};
use crate::fabric::{ModelRole, OutputSchema, Trust, Verifier};
use crate::failure::{Category, Failure, OUTCOME_UNKNOWN};
use crate::model::ToolRequest;
use crate::prompting::ModelChoice;
use crate::proto::call::Work;
use crate::proto::{Call, Need, ToolWork};
use crate::run::{WITHDRAWN, fits, keys, lets_in, lets_in_either};
use crate::tools::McpOutcome;

/// It is logged as JSON, so its shape is part of the store's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutsideTool {
    home: Home,
    name: String,
    pub description: String,
    pub parameters: Json,
    /// Set where its usual name is another tool's too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unique_name: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
                    unique_name: None,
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
                    unique_name: None,
                }
            }));
        }
        name_apart(&mut tools);
        tools.retain(|tool| lets_in_either(wanted, &tool.full_name(), &tool.usual_name()));
        Ok(json!([tools, notes]).to_string())
    };
    let logged = cx.checkpoint_outcome(keys::TOOLS, "tools", list).await?;
    let (tools, notes): (_, Vec<String>) = serde_json::from_str(&logged).unwrap_or_default();
    notes.into_iter().for_each(|note| cx.note(note));
    Ok(tools)
}

/// Where tools would share a name, each gets a hash of its own name added, which no other tool's coming or going changes.
/// One of them keeps the name if it alone is spelt just so.
fn name_apart(tools: &mut Vec<OutsideTool>) {
    let mut seen = std::collections::HashSet::new();
    tools.retain(|tool| seen.insert((tool.home.clone(), tool.name.clone())));
    let mut by_name: HashMap<String, Vec<&mut OutsideTool>> = HashMap::new();
    for tool in tools {
        by_name.entry(tool.usual_name()).or_default().push(tool);
    }
    for (shared, rivals) in by_name.into_iter().filter(|(_, rivals)| rivals.len() > 1) {
        let spelt_so = rivals.iter().filter(|tool| tool.name_as_spelt() == shared).count();
        for tool in rivals {
            let keeps_it = matches!(tool.home, Home::Pool(_)) || (spelt_so == 1 && tool.name_as_spelt() == shared);
            if !keeps_it {
                let hash = hex::encode(&Sha256::digest(json!([tool.home, tool.name]).to_string())[..4]);
                // Model APIs take 64 characters.
                tool.unique_name = Some(format!("{}_{hash}", crate::util::text::first_chars(&shared, 55)));
            }
        }
    }
}

impl OutsideTool {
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

    /// In the letters that model APIs take.
    fn usual_name(&self) -> String {
        self.name_as_spelt().replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
    }

    fn trust(&self, cx: &Context) -> Trust {
        match &self.home {
            Home::Mcp(server) => cx.host().settings().mcp.trust_in(server),
            Home::Pool(pool) => cx.host().workers.trust_in(pool),
        }
    }

    fn is_among(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| fits(pattern, &self.name))
    }

    pub fn writes(&self, cx: &Context) -> bool {
        !self.is_among(&self.trust(cx).read_only)
    }

    pub async fn run(&self, cx: &Context, key: &str, call: u64, request: &ToolRequest) -> Result<ToolOutcome, Failure> {
        let Ok(Json::Object(given)) = crate::data::parse_json(&request.arguments) else {
            return Ok(ToolOutcome::error("The arguments must be a JSON object."));
        };
        let mut need = Need { shared_name: self.usual_name(), ..cx.need(&request.name) };
        if need.shared_name == need.tool {
            need.shared_name.clear();
        }
        match &self.home {
            // The log says what the call was when it was sent, whatever the operator lists it as now.
            Home::Mcp(_) if cx.may_have_had_effect(call).await? => return Ok(cut_off()),
            Home::Mcp(server) => need.mcp_server.clone_from(server),
            Home::Pool(_) => {
                // An MCP server checks its own arguments. Here nobody is asked to approve a call that cannot be made.
                let wrong = OutputSchema::new(self.parameters.clone()).map(|schema| schema.mismatches(&json!(given)));
                Failure::check(Category::LlmOutput, "the arguments are not valid", wrong.unwrap_or_default())?;
            }
        }
        let trust = self.trust(cx);
        need.writes = !self.is_among(&trust.read_only);
        need.outside_effect = need.writes;
        let destructive = need.writes && !self.is_among(&trust.harmless);
        need.must_ask = destructive && trust.verified_by == Verifier::Person;
        need.was_reviewed = cx.has_logged(key) || (destructive && !need.must_ask);

        let within = &cx.within(key, call);
        let dispatched = match self.dispatch(cx, key, call, request, need).await? {
            Ok(dispatched) => dispatched,
            // A worker's sends are logged, which says more exactly than a dispatch whether it has had the call.
            Err(_) if within.has_logged(&keys::send(1)) => return Ok(cut_off()),
            Err(denial) => return Ok(denial),
        };
        let outcome = match &self.home {
            Home::Mcp(server) => self.send_to_server(cx, &dispatched, server, given).await,
            Home::Pool(pool) => self.send_to_pool(within, &dispatched, pool, given).await,
        };
        Ok(dispatched.with_reason(ToolOutcome::unless_stopped(outcome)?))
    }

    /// The inner error is the denial.
    async fn dispatch(
        &self,
        cx: &Context,
        key: &str,
        call: u64,
        request: &ToolRequest,
        need: Need,
    ) -> Result<Result<DispatchedCall, ToolOutcome>, Failure> {
        if need.was_reviewed {
            if let Err(why) = cx.would_permit(need.clone()).await? {
                return Ok(Err(ToolOutcome::denied(why)));
            }
            let review =
                crate::acceptance::review_call(cx, key, &request.name, &self.description, &request.arguments).await?;
            if !review.approved {
                return Ok(Err(ToolOutcome::denied(format!(
                    "the host's reviewer did not allow it: {}",
                    review.reasons
                ))));
            }
        }
        cx.dispatch(call, need).await
    }

    async fn send_to_server(
        &self,
        cx: &Context,
        dispatched: &DispatchedCall,
        server: &str,
        given: Map<String, Json>,
    ) -> Result<ToolOutcome, Failure> {
        let (server, name, trace) = (server.to_owned(), self.name.clone(), dispatched.trace.clone());
        let sending = cx.run_stoppable(dispatched, |host, stop| async move {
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
        dispatched: &DispatchedCall,
        pool: &str,
        given: Map<String, Json>,
    ) -> Result<ToolOutcome, Failure> {
        let work = Some(Work::Tool(ToolWork { arguments: json!(given).to_string() }));
        let call = Call { name: self.name.clone(), goal: cx.goal().to_owned(), work, ..Call::default() };
        let returned = tokio::select! {
            biased;
            returned = cx.call_worker(pool, call, ModelChoice::of(cx, ModelRole::Interpreter).request()) => returned,
            why = cx.until_forbidden(dispatched) => {
                return Ok(ToolOutcome::unknown(format!("It may or may not have had its effect: it was stopped, since {}.", why?)));
            }
        };
        match returned {
            Ok(returned) => Ok(ToolOutcome::ok(returned.output.render())),
            Err(failure) if failure.code() == OUTCOME_UNKNOWN => Ok(ToolOutcome::unknown(failure.message())),
            Err(failure) if failure.message() == WITHDRAWN => Ok(ToolOutcome::denied(WITHDRAWN)),
            // As a plain error it would invite the model to make the call again.
            Err(failure) if failure.code() == "result_too_large" && self.writes(cx) => {
                Ok(ToolOutcome::unknown(format!("It may or may not have had its effect: {}.", failure.message())))
            }
            Err(failure) => Err(failure),
        }
    }
}
