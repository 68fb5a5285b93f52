import type { Profiles, proto } from "tenter/web";

import { useProfiles } from "../api/use-profiles";
import { href, useTitle } from "../route";
import { Empty, Loaded } from "../ui/states";
import { ProfileView } from "./profile-view";

interface Node {
  name: string;
  /** Unset if it is outside the token's scope. */
  profile: proto.Profile | undefined;
  isHandoff: boolean;
  /** It has sub-agents, and an earlier place in the tree shows them. */
  isRepeated: boolean;
  children: Node[];
}

/** An agent may be below several others, or below itself. Its own sub-agents are listed once, so the tree stays small. */
function treesOf({ profiles, root }: Profiles): Node[] {
  const byName = new Map(profiles.map((profile) => [profile.name, profile]));
  const listed = new Set<string>();
  const nodeOf = (name: string, isHandoff: boolean): Node => {
    const profile = byName.get(name);
    const isRepeated = listed.has(name) && Boolean(profile?.subAgents.length);
    listed.add(name);
    const below = isRepeated ? [] : (profile?.subAgents ?? []);
    return {
      name,
      profile,
      isHandoff,
      isRepeated,
      children: below.map((child) => nodeOf(child, profile?.handoffs.includes(child) === true)),
    };
  };
  const subAgents = new Set(profiles.flatMap((profile) => profile.subAgents));
  const names = [...byName.keys()];
  const tops = [...names.filter((name) => name === root), ...names.filter((name) => !subAgents.has(name)), ...names];
  return tops.flatMap((name) => (listed.has(name) ? [] : nodeOf(name, false)));
}

function Branches({ nodes, current, root }: { nodes: Node[]; current: string | undefined; root?: string | undefined }) {
  return (
    <ul>
      {nodes.map(({ name, profile, isHandoff, isRepeated, children }) => {
        const notes = [
          profile?.kind ?? "outside your scope",
          name === root && "root",
          isHandoff && "handoff",
          isRepeated && "as above",
        ];
        const Row = profile ? "a" : "span";
        return (
          <li key={name}>
            <Row
              class="side-link"
              href={profile && href(["agents", name])}
              aria-current={name === current ? "page" : undefined}
            >
              <span class="clip">{name}</span>
              <span class="muted small-print">{notes.filter(Boolean).join(" · ")}</span>
            </Row>
            {children.length > 0 && <Branches nodes={children} current={current} />}
          </li>
        );
      })}
    </ul>
  );
}

export function AgentsPage({ name }: { name: string | undefined }) {
  const profiles = useProfiles();
  useTitle(name ?? "Agents");
  return (
    <div class="page">
      <h1>Agents</h1>
      <Loaded load={profiles}>
        {(config) => {
          const trees = treesOf(config);
          const current = name ?? trees[0]?.name;
          const profile = config.profiles.find((candidate) => candidate.name === current);
          if (trees.length === 0) return <Empty icon="agents" title="Your token reaches no agent" />;
          return (
            <div class={name ? "agents has-chosen" : "agents"}>
              <nav class="agent-tree card" aria-label="Agents">
                <Branches nodes={trees} current={current} root={config.root} />
              </nav>
              {profile ? (
                <ProfileView profile={profile} />
              ) : (
                <Empty icon="agents" title="The config has no such agent now" />
              )}
            </div>
          );
        }}
      </Loaded>
    </div>
  );
}
