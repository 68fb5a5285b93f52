import { proto } from "tenter/web";

import { useSession } from "../../api/session";
import { useLoad } from "../../api/use-load";
import { Facts, Section } from "../../ui/facts";
import { Patterns, PolicyFacts, wordsOfNetwork, wordsOfSandbox } from "../../ui/policy";
import { Loaded, Notice } from "../../ui/states";
import type { ThreadLog } from "../log/thread-log";
import { useRun } from "../run-context";

function titleOf({ source, path }: proto.PolicyLayer): string {
  if (source === proto.PolicySource.HOST) return "The host";
  if (source === proto.PolicySource.PROFILE) return `The profile of ${path}`;
  return source === proto.PolicySource.SPAWN ? `The spawn of ${path}` : `Set later on ${path}`;
}

/** The layers' lists add up. Each is kept whole, since a `!` takes names only out of its own. */
function askedBefore({ layers }: proto.PolicyInForce) {
  const lists = layers.flatMap(({ policy }) => (policy?.ask.length ? policy.ask.join(" ") : []));
  return lists.length > 0 && <Patterns names={lists} />;
}

export function PolicyTab({ thread }: { thread: ThreadLog }) {
  const { log } = useRun();
  const { reader } = useSession();
  const { number } = thread;
  const changes = thread.lineage.reduce((sum, { policyChanges }) => sum + policyChanges, 0);
  const load = useLoad(
    async (signal) => ({
      policy: (await reader.getRun(log.id, { maxThreads: number + 1, signal })).threads[number]?.policy,
    }),
    // eslint-disable-next-line react-hooks/exhaustive-deps -- Each SetPolicy on it or above it changes the answer.
    [reader, log, number, changes],
  );
  return (
    <Loaded load={load}>
      {({ policy }) =>
        policy ? (
          <>
            <Section title="In force">
              <Facts
                facts={{
                  Files: wordsOfSandbox(policy.sandbox),
                  Network: wordsOfNetwork(policy.network),
                  "Asks before": askedBefore(policy),
                }}
              />
              <p class="muted">
                {policy.layers.length > 0
                  ? "A call may do only what each of these layers allows."
                  : "No layer narrows what it may do."}
              </p>
            </Section>
            {policy.layers.map((layer, index) => (
              <Section key={index} title={titleOf(layer)}>
                {layer.policy && <PolicyFacts policy={layer.policy} />}
              </Section>
            ))}
            {policy.layersCut && <Notice>More layers bind it, and are too large to show.</Notice>}
          </>
        ) : (
          <Notice>The server does not say which policy is in force.</Notice>
        )
      }
    </Loaded>
  );
}
