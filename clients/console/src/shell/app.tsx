import { tokenRefusal } from "../api/connection";
import type { Rights } from "../api/rights";
import { openSession, SessionContext } from "../api/session";
import { useLoad } from "../api/use-load";
import { useStore } from "../store";
import { Loaded } from "../ui/states";
import { NoRights, Screens } from "./screens";
import { SignIn } from "./sign-in";
import { OutOfDate } from "./top-bar";

export function App() {
  const opened = useLoad((signal) => openSession(signal), []);
  const refusal = useStore(tokenRefusal);
  const session = opened.value;
  const onSignedIn = (may: Rights) => {
    // Nothing that was read or typed under other rights may stay on the page.
    if (session && !session.may.equals(may)) location.reload();
    else tokenRefusal.set(undefined);
  };
  const asksForToken = refusal !== undefined;
  return (
    <>
      {asksForToken && <SignIn refusal={refusal} onSignedIn={onSignedIn} />}
      {session ? (
        // Only hidden while a new token is asked for, so that what was being typed is still there afterwards.
        <div class="shell" hidden={asksForToken}>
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
