import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

/** Lives of tokens, in seconds. */
export const BRIEF = 0.5;
export const LASTING = 3600;
export const EXPIRED = -3600;

/** An OpenID issuer on the loopback address, which lasts as long as one test. */
export class Issuer {
  isDown = false;
  #url = "";
  readonly #keys = generateKeyPairSync("ed25519");

  static async start(t: TestContext): Promise<Issuer> {
    const issuer = new Issuer();
    const key = { ...issuer.#keys.publicKey.export({ format: "jwk" }), kid: "one", alg: "EdDSA", use: "sig" };
    const server = createServer((request, response) => {
      const discovery = { issuer: issuer.#url, jwks_uri: `${issuer.#url}/keys` };
      response.writeHead(issuer.isDown ? 503 : 200, { "content-type": "application/json", connection: "close" });
      response.end(JSON.stringify(request.url === "/keys" ? { keys: [key] } : discovery));
    }).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    issuer.#url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return issuer;
  }

  get flags(): string[] {
    return ["--oidc-issuer", this.#url, "--oidc-audience", "tenter"];
  }

  token(seconds: number): string {
    const claims = { iss: this.#url, aud: "tenter", sub: "eve", exp: Math.ceil(Date.now() / 1000 + seconds) };
    const parts = [{ alg: "EdDSA", typ: "JWT", kid: "one" }, claims];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `${signed}.${sign(null, Buffer.from(signed), this.#keys.privateKey).toString("base64url")}`;
  }
}
