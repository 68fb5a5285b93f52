import { useState } from "preact/hooks";
import { Outcome, proto } from "tenter/web";

import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { useLoad } from "../api/use-load";
import { counted } from "../format";
import { href } from "../route";
import { ErrorView } from "../run/error-view";
import { readInto } from "../run/log/follow";
import { RunLog } from "../run/log/run-log";
import { recordOf, ResultView } from "../run/result";
import { AnswerText } from "../ui/answer-text";
import { CommandDialog } from "../ui/dialog";
import { Form, TextField } from "../ui/form";
import { Icon } from "../ui/icon";
import { Notice, Problem } from "../ui/states";
import { Badge, QUEUED, statusOfOutcome } from "../ui/status";
import { CopyButton, LongText } from "../ui/text";
import { useDraft } from "../ui/use-draft";
import { NamedValues } from "../values/named-values";
import { ReferenceView, ValueView } from "../values/value-view";
import { Exchange, LiveTurn } from "./live-turn";
import type { Turn } from "./turns";

/** A longer log is not read just to find its questions. */
const MAX_EVENTS = 2000n;

interface TurnProps {
  turn: Turn;
  /** It is the oldest that has not ended. Only that one holds a stream. */
  isAtWork: boolean;
  isLast: boolean;
  onEnded: () => void;
  /** Sends this text in the turn's place. Unset for a caller who may not. */
  resend: ((text: string) => Promise<void>) | undefined;
}

/** What a conversation's messages leave out of a turn that has ended: its inputs, questions, error and change. */
function useRest({ runId, hasEnded }: Turn) {
  const { reader } = useSession();
  return useLoad(
    async (signal) => {
      if (!hasEnded) return undefined;
      const { threads, lastSeq } = await reader.getRun(runId, { maxThreads: 1, signal });
      const log = new RunLog(runId);
      if (lastSeq <= MAX_EVENTS) await readInto(log, reader, { follow: false, signal });
      return {
        root: log.root,
        result: threads[0]?.result,
        questions: log.entriesWhere((entry) => entry.get("questionAsked")),
        /** What it had said last, for a turn that was stopped before it had an answer. */
        lastWords: log
          .entriesWhere((entry) => entry.get("llmCall")?.userFacing)
          .at(-1)
          ?.get("llmResult")?.text,
      };
    },
    [reader, runId, hasEnded],
  ).value;
}

export function TurnView({ turn, isAtWork, isLast, onEnded, resend }: TurnProps) {
  const { may } = useSession();
  const { runId, earlier, goal, answer, hasEnded } = turn;
  const action = useAction();
  const rest = useRest(turn);
  const { value: edited, set: setEdited } = useDraft<string | undefined>(`edit ${runId}`, undefined);
  const change = rest?.result?.change;
  const files = Object.entries(rest?.root?.spawned.inputs ?? {}).filter(
    ([name, { kind }]) => name !== "history" && !(kind.case === "reference" && kind.value.mediaType),
  );
  return (
    <article class="turn" aria-label="Turn">
      {earlier.map(({ role, text }, index) => (
        <div key={index} class={role === proto.Role.USER ? "bubble own" : undefined}>
          <LongText text={text} />
        </div>
      ))}
      {edited === undefined || !resend ? (
        <div class="own-message">
          {resend && (
            <button type="button" class="plain small" onClick={() => setEdited(goal.text)}>
              <Icon name="edit" /> Edit
            </button>
          )}
          <div class="bubble own">
            <LongText text={goal.text} />
            {goal.media.map((reference) => (
              <ReferenceView key={reference.key} reference={reference} />
            ))}
            <NamedValues values={Object.fromEntries(files)} />
          </div>
        </div>
      ) : (
        <Form class="card stack" sendsOnEnter onSubmit={() => action.run(() => resend(edited))}>
          <TextField
            label="Your message"
            hint="It takes the place of this message and all after it."
            rows={2}
            required
            isFocused
            value={edited}
            onChange={setEdited}
          />
          <div class="buttons end">
            <button type="button" onClick={() => setEdited(undefined)}>
              Back
            </button>
            <button class="primary" aria-busy={action.isBusy}>
              Send in its place
            </button>
          </div>
        </Form>
      )}
      {isAtWork && <LiveTurn runId={runId} mayAnswer={may.start} onEnded={onEnded} />}
      {rest?.questions.map((entry) => (
        <Exchange key={entry.seq} entry={entry} />
      ))}
      {rest?.root && recordOf(rest.root) ? (
        <ResultView thread={rest.root} />
      ) : (
        answer && <AnswerText text={answer.text} />
      )}
      {!answer && <ValueView value={rest?.lastWords} look="answer" />}
      {answer?.textCut && <Notice>This is only the start. The run has the whole answer.</Notice>}
      {goal.outcome !== Outcome.CANCELLED && <ErrorView error={rest?.result?.error} />}
      <Problem error={action.error} />
      <div class="buttons turn-actions">
        {hasEnded
          ? goal.outcome !== Outcome.OK && <Badge status={statusOfOutcome(goal.outcome)} />
          : !isAtWork && <Badge status={QUEUED} />}
        {answer && <CopyButton label="Copy the answer" text={() => answer.text} />}
        {resend && hasEnded && <Regenerate asksFirst={!isLast} send={() => resend(goal.text)} />}
        <a class="button plain small" href={href(["runs", runId])}>
          <Icon name="runs" /> Its run
        </a>
        {change && may.inspect && (
          <a class="button plain small" href={href(["runs", runId], { tab: "change" })}>
            <Icon name="file" /> {counted(change.fileCount, "file")} changed
          </a>
        )}
      </div>
    </article>
  );
}

/** It asks first if there are later turns, since the chat goes on without them. */
function Regenerate({ asksFirst, send }: { asksFirst: boolean; send: () => Promise<void> }) {
  const action = useAction();
  const [isAsking, setAsking] = useState(false);
  return (
    <>
      <button
        type="button"
        class="plain small"
        aria-busy={action.isBusy}
        onClick={() => (asksFirst ? setAsking(true) : action.run(send))}
      >
        <Icon name="rerun" /> Regenerate
      </button>
      <Problem error={action.error} />
      {isAsking && (
        <CommandDialog title="Regenerate this answer" verb="Regenerate" send={send} onClose={() => setAsking(false)}>
          <p>The chat goes on from here, without the later turns. Their runs stay in the list of runs.</p>
        </CommandDialog>
      )}
    </>
  );
}
