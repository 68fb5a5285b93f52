import type { proto } from "tenter/web";

import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { inOwnOrder, revealed } from "../format";
import { Form } from "../ui/form";
import { Problem } from "../ui/states";
import { LongText } from "../ui/text";
import { RelativeTime } from "../ui/time";
import { useDraft } from "../ui/use-draft";

export function Question({ asked, mayAnswer }: { asked: proto.QuestionAsked; mayAnswer: boolean }) {
  const { writer, runChanges } = useSession();
  const action = useAction();
  const { value: text, set: setText } = useDraft(`answer ${asked.questionId}`, "");
  const answer = (given: string) =>
    action.run(async () => {
      await writer.answer(asked.questionId, given);
      runChanges.announce();
    });
  return (
    <div class="stack" role="group" aria-label="Question">
      <div class="question">
        <LongText text={inOwnOrder(asked.question)} isWhole />
      </div>
      {asked.options.length > 0 && (
        <div class="buttons">
          {asked.options.map((option, index) => (
            <button key={index} type="button" class="option" disabled={!mayAnswer} onClick={() => answer(option)}>
              {revealed(option)}
            </button>
          ))}
        </div>
      )}
      <Problem error={action.error} />
      {mayAnswer ? (
        <Form class="buttons" sendsOnEnter onSubmit={() => answer(text)}>
          <textarea
            class="grow"
            rows={1}
            required
            aria-label="Your answer"
            placeholder={asked.options.length > 0 ? "Or write another answer" : "Your answer"}
            value={text}
            onInput={({ currentTarget }) => setText(currentTarget.value)}
          />
          <button class="primary" aria-busy={action.isBusy}>
            Answer
          </button>
        </Form>
      ) : (
        <p class="muted">It waits for somebody whose token may answer.</p>
      )}
      {asked.expireTime && (
        <p class="muted small-print">
          With no answer, it goes on <RelativeTime time={asked.expireTime} />.
        </p>
      )}
    </div>
  );
}
