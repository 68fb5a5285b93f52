import { type proto, Risk, Verdict } from "tenter/web";

import { revealed, withoutColours, wordOf } from "../../format";
import { threadHref } from "../../route";
import { Bullets, Section } from "../../ui/facts";
import { Patterns } from "../../ui/policy";
import { Empty } from "../../ui/states";
import { bad, Badge, doubtful, good, quiet, type Status } from "../../ui/status";
import { LongText } from "../../ui/text";
import type { ThreadLog } from "../log/thread-log";

export function statusOfVerdict(verdict: Verdict): Status {
  if (verdict === Verdict.VERIFIED) return good("Verified");
  if (verdict === Verdict.FAILED) return bad("Verification failed");
  return verdict === Verdict.UNAVAILABLE ? doubtful("Could not be verified") : quiet("Not verified");
}

function CheckView({ result: { check, exitCode, baseExitCode, output } }: { result: proto.CheckResult }) {
  const status =
    exitCode === undefined ? doubtful("Did not finish") : exitCode === 0 ? good("Passed") : bad(`Exit ${exitCode}`);
  return (
    <div class="stack tight">
      <div class="buttons">
        <Badge status={status} />
        <code>{revealed(check?.command ?? "")}</code>
        {check?.root && <span class="muted">in {check.root}</span>}
      </div>
      {baseExitCode !== undefined && (
        <p class="muted">{baseExitCode === 0 ? "It passed before the change." : "It failed before the change too."}</p>
      )}
      {output && <LongText text={withoutColours(output)} isCode />}
    </div>
  );
}

/** The last step comes first, since that is the one which failed, if any did. */
export function VerificationView({
  verification: { risk, riskReasons, checks, review },
}: {
  verification: proto.Verification;
}) {
  return (
    <div class="stack">
      {review && (
        <div class="stack tight">
          <div class="buttons">
            <Badge status={review.approved ? good("Review approved") : bad("Review did not approve")} />
            {review.threadId && <a href={threadHref(review.threadId)}>The reviewer’s transcript</a>}
          </div>
          <LongText text={review.reasons} />
        </div>
      )}
      {checks.toReversed().map((result, index) => (
        <CheckView key={index} result={result} />
      ))}
      {risk !== Risk.UNSPECIFIED && (
        <div>
          <p>The risk is {wordOf(Risk, risk)}.</p>
          <Bullets items={riskReasons} />
        </div>
      )}
    </div>
  );
}

/** A thread whose work fails may mend it, so it can have been verified several times. */
export function ChecksTab({ thread }: { thread: ThreadLog }) {
  const rounds = thread.entries.flatMap((entry) => entry.get("verified") ?? []).reverse();
  const commands = thread.spawned.assignment?.checks.map(({ command }) => command) ?? [];
  if (rounds.length === 0) {
    return (
      <Empty icon="shield" title={thread.result ? "Nothing was verified" : "Nothing has been verified yet"}>
        <p>Tenter runs the checks, and has risky changes reviewed, when a thread finishes its work.</p>
        {commands.length > 0 && <Patterns names={commands} />}
      </Empty>
    );
  }
  return (
    <>
      {rounds.map((verification, index) => {
        const { label } = statusOfVerdict(verification.verdict);
        return (
          <Section key={index} title={rounds.length > 1 ? `Round ${rounds.length - index}: ${label}` : label}>
            <VerificationView verification={verification} />
          </Section>
        );
      })}
    </>
  );
}
