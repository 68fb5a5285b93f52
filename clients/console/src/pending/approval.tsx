import { useState } from "preact/hooks";
import { parseJson, type proto, stringifyJson } from "tenter/web";

import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { useLoad } from "../api/use-load";
import { indented, revealed } from "../format";
import { TextField } from "../ui/form";
import { Icon } from "../ui/icon";
import { Loaded, Notice, Problem } from "../ui/states";
import { LongText } from "../ui/text";
import { RelativeTime } from "../ui/time";
import { Arguments } from "./arguments";

/** The server logs it after the token's principal. */
const APPROVER = "console";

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

function objectIn(text: string): object {
  let parsed;
  try {
    parsed = parseJson(text);
  } catch (error) {
    throw new Error(`The arguments are no JSON: ${error instanceof Error ? error.message : ""}`, { cause: error });
  }
  if (typeof parsed === "object" && parsed !== null && !Array.isArray(parsed)) return parsed;
  throw new Error("The arguments must be a JSON object.");
}

function Decision({ approvalId, json }: { approvalId: string; json: string }) {
  const { writer, may, runChanges } = useSession();
  const action = useAction();
  const [edited, setEdited] = useState<string | undefined>(undefined);
  const [reason, setReason] = useState("");
  const decide = (allows: boolean) =>
    action.run(async () => {
      const options = { reason, approver: APPROVER };
      const isEdited = edited !== undefined && edited !== indented(json);
      if (!allows) await writer.deny(approvalId, options);
      else await writer.approve(approvalId, { ...options, arguments: isEdited ? objectIn(edited) : undefined });
      runChanges.announce();
    });
  return (
    <>
      {edited === undefined ? (
        <Arguments json={json} isWhole />
      ) : (
        <TextField
          label="Arguments"
          hint="They replace the model’s, and the model is told."
          rows={4}
          isCode
          value={edited}
          onChange={setEdited}
        />
      )}
      <Problem error={action.error} />
      {may.approve ? (
        <div class="buttons">
          <button type="button" class="primary" aria-busy={action.isBusy} onClick={() => decide(true)}>
            <Icon name="check" /> {edited === undefined ? "Allow" : "Allow as edited"}
          </button>
          <button type="button" aria-busy={action.isBusy} onClick={() => decide(false)}>
            <Icon name="close" /> Deny
          </button>
          <button type="button" onClick={() => setEdited(edited === undefined ? indented(json) : undefined)}>
            <Icon name="edit" /> {edited === undefined ? "Edit" : "Undo the edit"}
          </button>
          <input
            class="grow"
            aria-label="Reason"
            placeholder="Reason, which the model is told (optional)"
            value={reason}
            onInput={({ currentTarget }) => setReason(currentTarget.value)}
          />
        </div>
      ) : (
        <p class="muted">It waits for somebody whose token may approve.</p>
      )}
    </>
  );
}
