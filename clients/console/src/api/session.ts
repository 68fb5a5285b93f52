// The token, and the clients that carry it.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Client } from "tenter/web";

import { Rights } from "./rights";
import { RunChanges } from "./run-changes";

const SERVER = new URL(".", location.href).href;
const TOKEN_KEY = `tenter.token ${SERVER}`;
/** Long enough for a restart, and short enough that a person who has pressed a button still waits. */
const COMMAND_PATIENCE_MS = 10_000;

export interface Session {
  /** It tries once, since the page repeats reads itself in order to say when it is out of date. */
  reader: Client;
  /** For commands, which it repeats under the same request id. */
  writer: Client;
  may: Rights;
  runChanges: RunChanges;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("there is no session above this component");
  return session;
}

/** Rejects if the server does not take the token. A server that has no tokens takes any. */
export async function openSession(token: string, signal?: AbortSignal): Promise<Session> {
  const reader = new Client({ server: SERVER, token, patienceMs: 0 });
  const writer = new Client({ server: SERVER, token, patienceMs: COMMAND_PATIENCE_MS });
  return { reader, writer, may: new Rights(await reader.getCaller({ signal })), runChanges: new RunChanges(reader) };
}

export function savedToken(): string {
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY) ?? "";
}

/** Keeps it for this tab alone, unless `forEveryTab`. */
export function saveToken(token: string, forEveryTab: boolean): void {
  forgetToken();
  (forEveryTab ? localStorage : sessionStorage).setItem(TOKEN_KEY, token);
}

export function forgetToken(): void {
  sessionStorage.removeItem(TOKEN_KEY);
  localStorage.removeItem(TOKEN_KEY);
}
