//! Connects to one MCP server, and looks at the tools that it offers.

use super::report::{Finding, Section};
use crate::fabric::{McpServer, ParsedConfig};
use crate::model::portable_schema;
use crate::run::fits;
use crate::tool_loop::absences;
use crate::tools::McpServers;
use crate::util::text::{counted, suggest};

/// OpenAI refuses a request with more.
const MAX_TOOLS: usize = 128;

pub async fn examine(name: &str, server: &McpServer, servers: &McpServers, config: &ParsedConfig) -> Section {
    let title = format!("MCP server {name}");
    let tools = match servers.tools_of(name).await {
        Ok(tools) => tools,
        Err(what) => {
            return Section {
                title,
                findings: vec![Finding::Fails { advice: advice(server, &what).to_owned(), what }],
            };
        }
    };
    let mut findings = vec![Finding::Works(format!("it offers {}", counted(tools.len(), "tool")))];
    for tool in tools.iter().filter(|tool| portable_schema(&tool.parameters).is_none()) {
        findings.push(Finding::Remark(format!("`{}` is left out, since its arguments are not an object", tool.name)));
    }
    for (agent, profile) in &config.definition.profiles {
        for absence in absences(name, &tools, profile.offered_tools().unwrap_or_default()) {
            let advice = "Correct the name under the agent's `use` or `tools`.".to_owned();
            findings.push(Finding::Fails { what: format!("agent `{agent}`: {absence}"), advice });
        }
    }
    if tools.len() > MAX_TOOLS {
        findings.push(Finding::Remark(format!(
            "some model APIs take at most {MAX_TOOLS} tools; name those that an agent needs under its `use`"
        )));
    }
    let trusted = || server.trust.read_only.iter().chain(&server.trust.harmless);
    for pattern in trusted().filter(|pattern| !tools.iter().any(|tool| fits(pattern, &tool.name))) {
        let hint = suggest(pattern, tools.iter().map(|tool| &tool.name));
        findings
            .push(Finding::Remark(format!("`{pattern}` under read_only or harmless fits none of its tools; {hint}")));
    }
    let names = tools.iter().map(|tool| &*tool.name);
    let unlisted: Vec<&str> = names.filter(|name| !trusted().any(|pattern| fits(pattern, name))).collect();
    if !unlisted.is_empty() {
        findings.push(Finding::Remark(format!(
            "list the safe tools under read_only or harmless, since calls of these will wait to be allowed: {}",
            unlisted.join(", ")
        )));
    }
    Section { title, findings }
}

fn advice(server: &McpServer, failure: &str) -> &'static str {
    match &server.url {
        _ if failure.contains("did not answer in") => {
            "Check that it speaks MCP there. If it is only slow, raise connect_timeout_s."
        }
        Some(_) if failure.contains("HTTP 401") || failure.contains("HTTP 403") => {
            "Check its `headers`, and their variables."
        }
        Some(url) if url.trim_end_matches('/').ends_with("/sse") => {
            "The older SSE transport is not spoken. Use the server's streamable HTTP endpoint, which often ends in /mcp."
        }
        None if failure.contains("cannot start") && server.command.as_ref().is_some_and(|line| line.contains(' ')) => {
            "Give only the program as `command`, and put the rest under `args`."
        }
        Some(_) => "Start it, or correct `url`. That must be a streamable HTTP endpoint, which often ends in /mcp.",
        None => {
            "Run its command yourself, and check `command`, `args` and `env`. It inherits only PATH, HOME, LANG, TMPDIR and USER."
        }
    }
}
