//! Connects to one MCP server, and looks at the tools that it offers.

use super::report::{Finding, Section};
use crate::fabric::McpServer;
use crate::model::portable_schema;
use crate::run::fits;
use crate::tools::McpServers;
use crate::util::text::{counted, suggest};

pub async fn examine(name: &str, server: &McpServer, servers: &McpServers) -> Section {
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
    let trusted = || server.trust.read_only.iter().chain(&server.trust.harmless);
    for pattern in trusted().filter(|pattern| !tools.iter().any(|tool| fits(pattern, &tool.name))) {
        let hint = suggest(pattern, tools.iter().map(|tool| &tool.name));
        findings
            .push(Finding::Remark(format!("`{pattern}` under read_only or harmless fits none of its tools; {hint}")));
    }
    let unlisted = tools.iter().filter(|tool| !trusted().any(|pattern| fits(pattern, &tool.name))).count();
    if unlisted > 0 {
        findings.push(Finding::Remark(format!(
            "calls of {} will wait to be allowed; list the safe ones under read_only or harmless",
            counted(unlisted, "tool")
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
        Some(_) => "Start it, or correct `url`. That must be a streamable HTTP endpoint, which often ends in /mcp.",
        None => {
            "Run its command yourself, and check `command`, `args` and `env`. It inherits only PATH, HOME, LANG, TMPDIR and USER."
        }
    }
}
