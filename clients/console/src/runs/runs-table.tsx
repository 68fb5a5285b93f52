import { ChangeState, type proto } from "tenter/web";

import { useSession } from "../api/session";
import { compact, cost, duration, msOf, tokensOf } from "../format";
import { Badge, statusOfRun } from "../ui/status";
import { Labels } from "../ui/text";
import { RelativeTime, useNow } from "../ui/time";
import { runsWithLabel } from "./labels";

const CHANGE_NOTES: Partial<Record<ChangeState, string>> = {
  [ChangeState.PENDING]: "change not merged",
  [ChangeState.CONFLICT]: "change in conflict",
};

function Elapsed({ run }: { run: proto.Run }) {
  const now = useNow(run.endTime ? undefined : 1000);
  return <>{duration((run.endTime ? msOf(run.endTime) : now) - msOf(run.spawnTime))}</>;
}

function originOf(run: proto.Run): string {
  if (run.sourceRunId) return run.sourceSeq ? "fork" : "rerun";
  return run.conversationId && "chat";
}

export function RunsTable({ runs, linkTo }: { runs: proto.Run[]; linkTo: (run: proto.Run) => string }) {
  const { may } = useSession();
  return (
    <table class="runs card" aria-label="Runs">
      <thead>
        <tr>
          <th class="status">Status</th>
          <th>Goal</th>
          <th class="name roomy">Profile</th>
          {may.seeOthers && <th class="name wide-only">Principal</th>}
          <th class="time roomy">Started</th>
          <th class="number time wide-only">Took</th>
          <th class="number amount wide-only">Tokens</th>
          <th class="number amount roomy" title="Without reviews, which the host pays for">
            Cost
          </th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.runId}>
            <td>
              <Badge status={statusOfRun(run)} />
            </td>
            <td>
              <div class="goal">
                <a class="clip" href={linkTo(run)} title={run.goal}>
                  {run.goal}
                </a>
                <span class="goal-notes">
                  <span class="muted narrow-only">
                    {run.profile} · <RelativeTime time={run.spawnTime} />
                  </span>
                  {originOf(run) && <span class="muted">{originOf(run)}</span>}
                  {CHANGE_NOTES[run.changeState] && <span class="warn">{CHANGE_NOTES[run.changeState]}</span>}
                  <Labels labels={run.labels} linkTo={runsWithLabel} />
                </span>
              </div>
            </td>
            <td class="clip roomy">{run.profile}</td>
            {may.seeOthers && <td class="clip wide-only">{run.principal}</td>}
            <td class="muted roomy">
              <RelativeTime time={run.spawnTime} />
            </td>
            <td class="number muted wide-only">
              <Elapsed run={run} />
            </td>
            <td class="number muted wide-only">{compact(tokensOf(run.usage))}</td>
            <td class="number muted roomy">{cost(run.usage?.costMicroUsd)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
