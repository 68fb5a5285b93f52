import { Token, type TokenSource } from "../token.js";

/** How to reach a server. No environment variable is read. */
export interface ConnectionOptions {
  /** In a page, the default is the page's origin. It may have a path, for a proxy that takes that off. */
  server?: string | undefined;
  /** Sent as a bearer token, with or without TLS. With a function, streams outlast their tokens. */
  token?: string | TokenSource | undefined;
  /** A call that hears nothing for this long counts as broken. Default 60,000: four of the server's heartbeats. */
  silenceMs?: number | undefined;
}

/** A server's address and what to present to it, checked once so that a mistake is never retried. */
export class Endpoint {
  /** With no slash at its end. */
  readonly url: string;
  readonly token: Token;
  readonly silenceMs: number;

  constructor(options: ConnectionOptions) {
    const { server = pageOrigin(), token = "", silenceMs = 60_000 } = options;
    // A bundler may pick this client for code that was checked against the types of Node's.
    for (const name of ["ca", "clientCert", "clientKey"]) {
      if (Reflect.get(options, name))
        throw new TypeError(`\`${name}\` cannot be set for \`fetch\`, which has its own TLS`);
    }
    if (!(silenceMs > 0)) throw new RangeError("silenceMs must be above 0");
    this.url = parseServer(server);
    this.token = new Token(token);
    this.silenceMs = silenceMs;
  }
}

function pageOrigin(): string {
  const origin = (globalThis as { location?: { origin: string } }).location?.origin;
  if (!origin?.startsWith("http")) throw new TypeError("`server` must be set, except in a page that came over HTTP");
  return origin;
}

function parseServer(server: string): string {
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname)
    return url.href.replace(/\/$/, "");
  // The address is not quoted, since it may hold a password.
  throw new TypeError("the server's address must be http://HOST:PORT or https://HOST:PORT, with or without a path");
}
