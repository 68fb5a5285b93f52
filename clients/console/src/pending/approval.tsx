import { type proto, stringifyJson } from "tenter/web";

import { useSession } from "../api/session";
import { useLoad } from "../api/use-load";
import { revealed } from "../format";
import { Loaded, Notice } from "../ui/states";
import { LongText } from "../ui/text";
import { RelativeTime } from "../ui/time";
import { Decision } from "./decision";

interface ApprovalProps {
  request: proto.ApprovalRequested;
  /** The call's own, for when those of the request are cut. */
  callArguments: proto.Value | undefined;
  unreadSteers: readonly proto.Steered[];
}

/** There is nothing to press until all the arguments are on the page. */
export function Approval({ request, callArguments, unreadSteers }: ApprovalProps) {
  const { reader } = useSession();
  const { arguments: shown, argumentsCut, tool, expireTime } = request;
  const kind = argumentsCut ? callArguments?.kind : undefined;
  const { runId = "", key = "" } = kind?.case === "reference" ? kind.value : {};
  const inline = kind?.case === "json" || kind?.case === "text" ? kind.value : shown;
  const load = useLoad(
    async (signal) => {
      const whole = key ? await reader.getValue(runId, key, { signal }) : inline;
      return typeof whole === "string" ? whole : stringifyJson(whole);
    },
    [reader, runId, key, inline],
  );
  return (
    <div class="stack" role="group" aria-label={`Approval of ${tool}`}>
      <p>
        <strong>
          May it call <code>{revealed(tool)}</code>?
        </strong>{" "}
        {expireTime && (
          <span class="muted">
            Otherwise it is denied <RelativeTime time={expireTime} />.
          </span>
        )}
      </p>
      {unreadSteers.length > 0 && (
        <Notice>
          The model made this call before it read:
          {unreadSteers.map(({ message }, index) => (
            <LongText key={index} text={message} />
          ))}
        </Notice>
      )}
      <Loaded load={load}>{(json) => <Decision approvalId={request.approvalId} json={json} />}</Loaded>
    </div>
  );
}
