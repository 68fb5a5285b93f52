import type { proto } from "tenter/web";

import { useSession } from "../../api/session";
import { compact, dollars, duration, tokensOf, whole } from "../../format";
import { threadHref } from "../../route";
import { Facts } from "../../ui/facts";
import { GrowingText, LongText } from "../../ui/text";
import { textOf, ValueView } from "../../values/value-view";
import { ErrorView } from "../error-view";
import type { Entry } from "../log/entry";
import { useRun } from "../run-context";
import { Frame, Part } from "./frame";

function summaryOf(elapsedMs: number, result: proto.LlmResult): string {
  if (result.reused) return "reused from the source";
  const tokens = `${result.tokensEstimated ? "about " : ""}${compact(tokensOf(result))} tokens`;
  return [duration(elapsedMs), tokens, result.costMicroUsd > 0 && dollars(result.costMicroUsd)]
    .filter(Boolean)
    .join(" · ");
}

function Details({ call, result }: { call: proto.LlmCall; result: proto.LlmResult }) {
  const usage = result.reusedUsage ?? result;
  const facts = {
    "Answered by": result.responseModel,
    "Input tokens": whole(usage.inputTokens),
    "Read from cache": result.cacheReadTokens > 0 && whole(result.cacheReadTokens),
    "Written to cache": result.cacheWriteTokens > 0 && whole(result.cacheWriteTokens),
    "Output tokens": whole(usage.outputTokens),
    "Finish reason": result.finishReason,
    Attempts: result.attempts > 1 && result.attempts,
    "Steers in the request": call.steers.map((seq) => `#${seq}`).join(", "),
    Response: result.responseId,
  };
  const text = textOf(result.text);
  return (
    <>
      <Facts facts={facts} />
      {text && (
        <Part name="As written">
          <LongText text={text} isCode />
        </Part>
      )}
    </>
  );
}

export function ModelCall({ entry, call }: { entry: Entry; call: proto.LlmCall }) {
  const { may } = useSession();
  const { log } = useRun();
  const result = entry.get("llmResult");
  const remark = call.compaction ? "summarising old turns" : call.repeat && "made again";
  return (
    <Frame
      entry={entry}
      icon={result ? "model" : "ring"}
      tone={result?.error ? "bad" : "busy"}
      title={call.model || "Model"}
      summary={[remark, result && summaryOf(log.elapsedOf(entry), result)].filter(Boolean).join(" · ")}
      aside={may.inspect && <a href={threadHref(entry.first.threadId, { prompt: entry.seq })}>Prompt</a>}
      details={result && (() => <Details call={call} result={result} />)}
    >
      {result ? <ValueView value={result.text} look="answer" /> : entry.live && <GrowingText text={entry.live} />}
      <ErrorView error={result?.error} />
    </Frame>
  );
}
