// Allowing, editing or denying a call.
import { useState } from "preact/hooks";

import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { counted, revealed } from "../format";
import { Form, TextField } from "../ui/form";
import { Icon } from "../ui/icon";
import { Problem } from "../ui/states";
import { useDraft } from "../ui/use-draft";
import { Arguments } from "./arguments";
import { argumentsOf, type Edit, editOf, jsonOf } from "./edit";

/** More would stall the page, and every other card on it, so it is drawn only on request. */
const DRAWN_AT_ONCE_CHARS = 500_000;

export function Decision({ approvalId, json }: { approvalId: string; json: string }) {
  const { writer, may, runChanges } = useSession();
  const action = useAction();
  const { value: edit, set: setEdit } = useDraft<Edit | undefined>(`edit ${approvalId}`, undefined);
  const { value: reason, set: setReason } = useDraft(`reason ${approvalId}`, "");
  const decide = (allows: boolean) =>
    action.run(async () => {
      // With tokens, the server logs the principal.
      const options = { reason, approver: may.caller.authenticated ? "" : "console" };
      if (allows) await writer.approve(approvalId, { ...options, arguments: edit && argumentsOf(edit, json) });
      else await writer.deny(approvalId, options);
      runChanges.announce();
    });
  const showAsJson = (fields: Edit) =>
    action.run(() => Promise.resolve().then(() => setEdit({ json: jsonOf(fields) })));
  const [isShown, setShown] = useState(json.length <= DRAWN_AT_ONCE_CHARS);
  const shown = isShown ? (
    <Arguments json={json} isWhole />
  ) : (
    <button type="button" class="more" onClick={() => setShown(true)}>
      Show its arguments ({counted(json.length, "character")})
    </button>
  );
  if (!may.approve) {
    return (
      <>
        {shown}
        <p class="muted">It waits for somebody whose token may approve.</p>
      </>
    );
  }
  return (
    <>
      {edit ? (
        <Form onSubmit={() => decide(true)}>
          <Fields edit={edit} onChange={setEdit} />
          <div class="buttons">
            <small class="grow">They replace the model’s, and the model is told.</small>
            {"fields" in edit && (
              <button type="button" class="plain small" onClick={() => showAsJson(edit)}>
                As JSON
              </button>
            )}
          </div>
        </Form>
      ) : (
        shown
      )}
      <Problem error={action.error} />
      <div class="buttons">
        <button type="button" class="primary" hidden={!isShown} aria-busy={action.isBusy} onClick={() => decide(true)}>
          <Icon name="check" /> {edit ? "Allow as edited" : "Allow"}
        </button>
        <button type="button" aria-busy={action.isBusy} onClick={() => decide(false)}>
          <Icon name="close" /> Deny
        </button>
        <input
          class="grow"
          aria-label="Reason"
          placeholder="Reason, which the model is told (optional)"
          value={reason}
          onInput={({ currentTarget }) => setReason(currentTarget.value)}
        />
        <button type="button" hidden={!isShown} onClick={() => setEdit(edit ? undefined : editOf(json))}>
          <Icon name="edit" /> {edit ? "Undo the edit" : "Edit"}
        </button>
      </div>
    </>
  );
}

function Fields({ edit, onChange }: { edit: Edit; onChange: (edit: Edit) => void }) {
  if ("json" in edit) {
    return <TextField label="Arguments" rows={4} isCode value={edit.json} onChange={(json) => onChange({ json })} />;
  }
  return (
    <>
      {edit.fields.map((field) => (
        <TextField
          key={field.name}
          label={`${revealed(field.name)}${field.isJson ? " (JSON)" : ""}`}
          rows={1}
          isCode
          value={field.text}
          onChange={(text) =>
            onChange({ fields: edit.fields.map((one) => (one === field ? { ...field, text } : one)) })
          }
        />
      ))}
    </>
  );
}
