// The token, and the clients that carry it.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Client } from "tenter/web";

import { Rights } from "./rights";
import { SharedRunChanges } from "./run-changes";

const SERVER = new URL(".", location.href).href;
const TOKEN_KEY = `tenter.token ${SERVER}`;
/** Long enough for a restart, and short enough that a person who has pressed a button still waits. */
const COMMAND_PATIENCE_MS = 10_000;

export interface Session {
  /** It tries once, since the page repeats reads itself in order to say when it is out of date. */
  reader: Client;
  /** For what a button asks for. It repeats a call for some seconds, and a command under the same request id. */
  writer: Client;
  may: Rights;
  runChanges: SharedRunChanges;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("there is no session above this component");
  return session;
}

/** This tab's own copy, so that a sign-in in another tab does not change whom this one acts for. */
let token = sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY) ?? "";

export function hasToken(): boolean {
  return token !== "";
}

/** Its clients take each new token, so one that is replaced leaves the page as it is. */
export async function openSession(signal: AbortSignal): Promise<Session> {
  const reader = new Client({ server: SERVER, token: () => token, patienceMs: 0 });
  const writer = new Client({ server: SERVER, token: () => token, patienceMs: COMMAND_PATIENCE_MS });
  return {
    reader,
    writer,
    may: new Rights(await reader.getCaller({ signal })),
    runChanges: new SharedRunChanges(reader),
  };
}

/** Rejects if the server does not take the token. Otherwise it is kept for this tab alone, unless `forEveryTab`. */
export async function signIn(given: string, forEveryTab: boolean): Promise<Rights> {
  const caller = await new Client({ server: SERVER, token: given, patienceMs: 0 }).getCaller();
  forgetToken();
  (forEveryTab ? localStorage : sessionStorage).setItem(TOKEN_KEY, given);
  token = given;
  return new Rights(caller);
}

export function forgetToken(): void {
  sessionStorage.removeItem(TOKEN_KEY);
  localStorage.removeItem(TOKEN_KEY);
}
