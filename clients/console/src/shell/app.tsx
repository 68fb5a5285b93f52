import { useState } from "preact/hooks";

import { tokenRefusal } from "../api/connection";
import { openSession, savedToken, type Session, SessionContext } from "../api/session";
import { useLoad } from "../api/use-load";
import { useStore } from "../store";
import { Loaded } from "../ui/states";
import { NoRights, Screens } from "./screens";
import { SignIn } from "./sign-in";
import { OutOfDate } from "./top-bar";

export function App() {
  const opened = useLoad((signal) => openSession(savedToken(), signal), []);
  const [signedIn, setSignedIn] = useState<Session | undefined>(undefined);
  const refusal = useStore(tokenRefusal);
  const session = signedIn ?? opened.value;
  const onSession = (fresh: Session) => {
    setSignedIn(fresh);
    tokenRefusal.set(undefined);
  };
  const asksForToken = refusal !== undefined;
  return (
    <>
      {asksForToken && <SignIn refusal={refusal} onSession={onSession} />}
      {session ? (
        // Only hidden while a new token is asked for, so that what was being typed is still there afterwards.
        <div key={session.may.caller.principal} class="shell" hidden={asksForToken}>
          <SessionContext value={session}>{session.may.read ? <Screens /> : <NoRights />}</SessionContext>
        </div>
      ) : (
        !asksForToken && (
          <main>
            <OutOfDate />
            <Loaded load={opened}>{() => null}</Loaded>
          </main>
        )
      )}
    </>
  );
}
