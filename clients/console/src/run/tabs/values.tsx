import { Section } from "../../ui/facts";
import { Empty } from "../../ui/states";
import { Folded, NamedValues } from "../../values/named-values";
import { StoredValue } from "../../values/value-view";
import type { ThreadLog } from "../log/thread-log";
import { ResultView } from "../result";
import { useRun } from "../run-context";

/** What went into a thread, and what came out. */
export function ValuesTab({ thread }: { thread: ThreadLog }) {
  const { log } = useRun();
  const { inputs, inputKeys } = thread.spawned;
  const read = inputKeys.filter((key) => !Object.hasOwn(inputs, key));
  const hasInputs = Object.keys(inputs).length + read.length > 0;
  const output = thread.result?.output;
  const artifacts = thread.result?.artifacts.filter((key) => key !== thread.path) ?? [];
  const stored = (key: string) => (
    <Folded key={key} name={key}>
      <StoredValue runId={log.id} valueKey={key} look="code" />
    </Folded>
  );
  if (!hasInputs && !output && artifacts.length === 0) {
    return (
      <Empty
        icon="file"
        title={thread.result ? "It had no inputs, and left no output" : "It has no inputs, and no output yet"}
      />
    );
  }
  return (
    <>
      {output && (
        <Section title="Output">
          <ResultView thread={thread} />
        </Section>
      )}
      {artifacts.length > 0 && (
        <Section title="Artifacts">
          <div>{artifacts.map(stored)}</div>
        </Section>
      )}
      {hasInputs && (
        <Section title="Inputs">
          <div>
            <NamedValues values={inputs} />
            {read.map(stored)}
          </div>
        </Section>
      )}
    </>
  );
}
