import { readFileSync } from "node:fs";

import { type ChannelCredentials, credentials } from "@grpc/grpc-js";

import { Token, type TokenSource } from "../token.js";

/** How to reach a server. Each option defaults to the environment variable that is named. */
export interface ConnectionOptions {
  /** `TENTER_SERVER`, or else `http://127.0.0.1:50051`. `https://` means TLS. */
  server?: string | undefined;
  /** `TENTER_TOKEN`. Sent as a bearer token, with or without TLS. With a function, streams outlast their tokens. */
  token?: string | TokenSource | undefined;
  /** `TENTER_CA`. The path of the PEM certificates to trust instead of Node's. */
  ca?: string | undefined;
  /** `TENTER_CLIENT_CERT`. The path of a PEM certificate, for mutual TLS. */
  clientCert?: string | undefined;
  /** `TENTER_CLIENT_KEY`. The path of that certificate's PEM key. */
  clientKey?: string | undefined;
}

/** A server's address and what to present to it, checked once so that a mistake is never retried. */
export class Endpoint {
  /** Without the brackets of an IPv6 address. */
  readonly host: string;
  readonly port: string;
  readonly authority: string;
  readonly token: Token;
  // Private, so that logging an object that holds an endpoint shows no secret.
  readonly #credentials: ChannelCredentials;

  constructor(options: ConnectionOptions) {
    const url = parseServer(options.server ?? (process.env.TENTER_SERVER || "http://127.0.0.1:50051"));
    const isSecure = url.protocol === "https:";
    this.host = url.hostname.replace(/^\[|\]$/g, "");
    this.port = url.port || (isSecure ? "443" : "80");
    this.authority = `${url.hostname}:${this.port}`;
    this.#credentials = readCredentials(options, isSecure);
    this.token = new Token(options.token ?? process.env.TENTER_TOKEN ?? "");
  }

  get credentials(): ChannelCredentials {
    return this.#credentials;
  }
}

function parseServer(server: string): URL {
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url;
  // The address is not quoted, since it may hold a password.
  throw new TypeError("the server's address must be http://HOST:PORT or https://HOST:PORT");
}

function readCredentials(options: ConnectionOptions, isSecure: boolean): ChannelCredentials {
  // The environment's files are not meant for a plaintext server that the code names itself.
  const env = isSecure || options.server === undefined ? process.env : {};
  const ca = options.ca ?? env.TENTER_CA;
  const cert = options.clientCert ?? env.TENTER_CLIENT_CERT;
  const key = options.clientKey ?? env.TENTER_CLIENT_KEY;
  if (!isSecure) {
    if (ca || cert || key) throw new TypeError("TLS files are set, so the server's address must start with https://");
    return credentials.createInsecure();
  }
  if (!cert !== !key) throw new TypeError("a client certificate and its key must be set together");
  const read = (path?: string) => (path ? readFileSync(path) : null);
  return credentials.createSsl(read(ca), read(key), read(cert));
}
