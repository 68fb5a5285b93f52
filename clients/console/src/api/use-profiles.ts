import type { Profiles } from "tenter/web";

import { useSession } from "./session";
import { type Load, useLoad } from "./use-load";

/** Read anew by each view that needs them, since the server's config may have been reloaded. */
export function useProfiles(): Load<Profiles> {
  const { reader } = useSession();
  return useLoad((signal) => reader.listProfiles({ signal }), [reader]);
}

/** The variables of a profile and of all below it, since a Spawn fills in theirs too. */
export function variablesOf(name: string, { profiles }: Profiles): string[] {
  const reached = new Set([name]);
  const variables = new Set<string>();
  for (const next of reached) {
    const profile = profiles.find((candidate) => candidate.name === next);
    for (const variable of profile?.variables ?? []) variables.add(variable);
    for (const below of profile?.subAgents ?? []) reached.add(below);
  }
  return [...variables];
}
