// A thread's output, for reading. A router's or a pipeline's is a record of all that it did, with the answer inside.
import { threadHref } from "../route";
import { AnswerText } from "../ui/answer-text";
import { Bullets } from "../ui/facts";
import { Folded } from "../values/named-values";
import { StoredValue, textOf, ValueView } from "../values/value-view";
import type { ThreadLog } from "./log/thread-log";
import { Part } from "./transcript/frame";

/** The tree has the others. */
const CHILDREN_SHOWN = 20;

type Fields = Partial<Record<string, unknown>>;

function fieldsOf(value: unknown): Fields {
  return typeof value === "object" && value !== null ? value : {};
}

function textsIn(value: unknown): string[] {
  return [value].flat().filter((item) => typeof item === "string");
}

/** Unset if the output is the answer itself. */
export function recordOf({ result, spawned }: ThreadLog): Fields | undefined {
  if (result?.output?.kind.case !== "json" || spawned.kind === "llm") return undefined;
  const fields = fieldsOf(JSON.parse(textOf(result.output)));
  return (fields.strategy && fields.delegations) || (fields.interpretations && fields.results) ? fields : undefined;
}

export function ResultView({ thread, isNested }: { thread: ThreadLog; isNested?: boolean }) {
  const { result, path, children } = thread;
  const record = recordOf(thread);
  if (!record) return <ValueView value={result?.output} look="answer" />;
  const [answer] = textsIn(fieldsOf(record.answer).text);
  const artifacts = result?.artifacts.filter((key) => key !== path) ?? [];
  const shown = answer
    ? []
    : children.filter((child) => child.result?.output && !child.isReviewer).slice(0, CHILDREN_SHOWN);
  return (
    <div class="stack">
      {answer && <AnswerText text={answer} />}
      {artifacts.map((key) => (
        <Part key={key} name={key}>
          <StoredValue runId={thread.runId} valueKey={key} look="answer" />
        </Part>
      ))}
      <Steps record={record} showsTexts={artifacts.length === 0} />
      {shown.map((child) => (
        <div key={child.id} class="part nested">
          <a href={threadHref(child.id)}>{child.path}</a>
          <ResultView thread={child} isNested />
        </div>
      ))}
      {!isNested && (
        <Folded name="JSON" note="The whole output">
          <ValueView value={result?.output} look="code" />
        </Folded>
      )}
    </div>
  );
}

/** What each step of a pipeline wrote, or else what its result means. */
function Steps({ record, showsTexts }: { record: Fields; showsTexts: boolean }) {
  const readings = [record.interpretations].flat().map(fieldsOf);
  return (
    <>
      {Object.entries(fieldsOf(record.results)).map(([id, result]) => {
        const [text] = showsTexts ? textsIn(fieldsOf(result).text) : [];
        const { headline, findings, caveats } = readings.find((reading) => reading.step_id === id) ?? {};
        const [said] = textsIn([text, headline]);
        return (
          said && (
            <Part key={id} name={id}>
              <AnswerText text={said} />
              {!text && (
                <Bullets items={[...textsIn(findings), ...textsIn(caveats).map((caveat) => `Caveat: ${caveat}`)]} />
              )}
            </Part>
          )
        );
      })}
    </>
  );
}
