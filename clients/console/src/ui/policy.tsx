import { Network, type proto, Sandbox } from "tenter/web";

import { revealed } from "../format";
import { Facts } from "./facts";

export function Patterns({ names }: { names: readonly string[] }) {
  if (names.length === 0) return <span class="muted">none</span>;
  return (
    <span class="chips">
      {names.map((name, index) => (
        <code key={index}>{revealed(name)}</code>
      ))}
    </span>
  );
}

export function wordsOfSandbox(sandbox: Sandbox): string {
  return {
    [Sandbox.UNSPECIFIED]: "",
    [Sandbox.READ_ONLY]: "Read only",
    [Sandbox.WORKSPACE_WRITE]: "May write its copy",
  }[sandbox];
}

export function wordsOfNetwork(network: Network): string {
  return { [Network.UNSPECIFIED]: "", [Network.NONE]: "None", [Network.ALL]: "Allowed" }[network];
}

/** What one layer narrows. */
export function PolicyFacts({ policy }: { policy: proto.Policy }) {
  const list = (names: proto.Names | undefined) => names && <Patterns names={names.names} />;
  const facts = {
    Tools: list(policy.tools),
    "Asks before": policy.ask.length > 0 && <Patterns names={policy.ask} />,
    Files: wordsOfSandbox(policy.sandbox),
    Network: wordsOfNetwork(policy.network),
    Hosts: list(policy.hosts),
    Skills: list(policy.skills),
    "MCP servers": list(policy.mcp),
  };
  return <Facts facts={facts} />;
}
