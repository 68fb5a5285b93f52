import { useEffect, useRef, useState } from "preact/hooks";

import { hasReason } from "../api/errors";
import type { Rights } from "../api/rights";
import { hasToken, signIn } from "../api/session";
import { useAction } from "../api/use-action";
import { Checkbox, Form, TextField } from "../ui/form";
import { Problem } from "../ui/states";

function whyAsked(refusal: unknown): string {
  if (hasReason(refusal, "TOKEN_EXPIRED")) return "Your token has expired. No run was cancelled.";
  return hasToken() ? "The server no longer takes your token." : "This server needs a token.";
}

export function SignIn({ refusal, onSignedIn }: { refusal: unknown; onSignedIn: (may: Rights) => void }) {
  const action = useAction();
  const [typed, setTyped] = useState("");
  const [forEveryTab, setForEveryTab] = useState(false);
  const box = useRef<HTMLElement>(null);
  useEffect(() => box.current?.querySelector("input")?.focus(), []);
  // People paste the whole header's value, or a line with its end.
  const submit = async () => onSignedIn(await signIn(typed.trim().replace(/^Bearer\s+/i, ""), forEveryTab));
  return (
    <main ref={box} class="sign-in">
      <Form class="card stack loose" onSubmit={() => action.run(submit)}>
        <h1 class="brand">
          <img src="./console.svg" alt="" /> Tenter
        </h1>
        <p>{whyAsked(refusal)}</p>
        <TextField label="Token" type="password" required isCode value={typed} onChange={setTyped} />
        <Checkbox
          label="Remember it in this browser"
          hint="Otherwise it is kept only until this tab is closed."
          checked={forEveryTab}
          onChange={setForEveryTab}
        />
        <Problem error={action.error} />
        <button class="primary" aria-busy={action.isBusy}>
          Sign in
        </button>
      </Form>
    </main>
  );
}
