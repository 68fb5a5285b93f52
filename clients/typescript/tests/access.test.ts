import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";

import { Client, Worker } from "../src/index.js";
import { Proxy } from "./support/proxy.js";
import { Server, tempDir, WORKERS } from "./support/server.js";
import { startWorker } from "./support/worker.js";

const CALLER = "caller-0123456789abcdef";
const ATTACHER = "worker-0123456789abcdef";
const WRONG = "wrong-0123456789abcdef";

/** Makes ca, server and client, each as .pem and .key, and returns a function that gives their paths. */
function makeCertificates(): (file: string) => string {
  const cwd = tempDir();
  writeFileSync(join(cwd, "empty.cnf"), "[req]\ndistinguished_name = name\n[name]\n");
  const make = (name: string, ...extensions: string[]) => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const signer = name === "ca" ? "" : " -CA ca.pem -CAkey ca.key";
    const args = `req -config empty.cnf -x509 -days 2 ${key} -subj /CN=${name} -out ${name}.pem${signer}`.split(" ");
    execFileSync("openssl", [...args, ...extensions.flatMap((one) => ["-addext", one])], { cwd, stdio: "pipe" });
  };
  make("ca", "basicConstraints=critical,CA:TRUE");
  make("server", "subjectAltName=DNS:tenter.test,IP:127.0.0.1");
  make("client", "extendedKeyUsage=clientAuth");
  return (file) => join(cwd, file);
}

test("tokens admit callers and workers, and never show", async (t) => {
  const file = join(tempDir(), "tokens.yaml");
  const tokens = [
    { principal: "caller", token: CALLER, may: ["call"] },
    { principal: "worker", token: ATTACHER, may: ["attach"] },
  ];
  writeFileSync(file, JSON.stringify({ tokens }));
  const server = await Server.start(t, WORKERS, ["--tokens", file]);
  const { worker, log } = startWorker(t, { server: server.url, token: ATTACHER }, () => "Done.");
  const client = server.client({ token: `${CALLER}\n` });
  assert.equal((await client.run("Work")).output, "Done.");

  const shown: unknown[] = [client, worker, log];
  for (const [reason, call] of [
    ["BAD_TOKEN", () => server.client().run("Work")],
    ["BAD_TOKEN", () => server.client({ token: WRONG }).run("Work")],
    ["NOT_PERMITTED", () => server.client({ token: ATTACHER }).run("Work")],
    ["BAD_TOKEN", () => startWorker(t, { server: server.url, token: WRONG }, () => null).done],
    ["NOT_PERMITTED", () => startWorker(t, { server: server.url, token: CALLER }, () => null).done],
  ] as const) {
    const refused = call();
    await assert.rejects(refused, { reason });
    shown.push(await refused.catch((error: unknown) => error));
  }
  assert.doesNotMatch(inspect(shown, { depth: null, showHidden: true }), /0123456789abcdef/);
});

test("mutual TLS works from options and from the environment", async (t) => {
  const path = makeCertificates();
  const flags = ["--tls-cert", path("server.pem"), "--tls-key", path("server.key"), "--tls-client-ca", path("ca.pem")];
  const server = await Server.start(t, WORKERS, flags);
  const url = `https://${server.address}`;
  const tls = { ca: path("ca.pem"), clientCert: path("client.pem"), clientKey: path("client.key") };

  // The certificate does not cover this address, so the worker gets in only by the host's name.
  const { port } = await Proxy.start(t, server.port, "127.0.0.2");
  const lookup = () => Promise.resolve(["127.0.0.2"]);
  startWorker(t, { ...tls, server: `https://tenter.test:${port}`, lookup }, () => "Done.");
  await startWorker(t, { ...tls, server: `https://other.test:${port}`, lookup }, () => null).logs(/altnames/);

  for (const lacking of [{ ca: tls.ca }, { ...tls, ca: undefined }]) {
    const client = server.client({ ...lacking, server: url, patienceMs: 0 });
    await assert.rejects(client.listProfiles(), { name: "TenterError", reason: undefined });
  }

  const env = {
    TENTER_SERVER: url,
    TENTER_CA: tls.ca,
    TENTER_CLIENT_CERT: tls.clientCert,
    TENTER_CLIENT_KEY: tls.clientKey,
  };
  Object.assign(process.env, env);
  t.after(() => Object.keys(env).forEach((name) => Reflect.deleteProperty(process.env, name)));
  assert.equal((await server.client({ server: undefined }).run("Work")).output, "Done.");
});

test("PEM files may start with a byte-order mark", async (t) => {
  const path = makeCertificates();
  const flags = ["--tls-cert", path("server.pem"), "--tls-key", path("server.key"), "--tls-client-ca", path("ca.pem")];
  const server = await Server.start(t, WORKERS, flags);
  const marked = (file: string) => {
    writeFileSync(path(`marked-${file}`), `\ufeff${readFileSync(path(file), "utf8")}`);
    return path(`marked-${file}`);
  };
  const tls = { ca: marked("ca.pem"), clientCert: marked("client.pem"), clientKey: marked("client.key") };
  const client = server.client({ ...tls, server: `https://${server.address}`, patienceMs: 0 });
  assert.equal((await client.listProfiles()).root, "job");
});

test("bad settings are refused at once, without quoting a secret", () => {
  for (const [options, complaint] of [
    [{ server: "tenter.test:50051" }, /must be http/],
    [{ server: "https://me:secret@tenter.test" }, /must be http/],
    [{ server: "http://tenter.test", token: "sec\nsecret" }, /printable/],
    [{ server: "http://tenter.test", ca: "ca.pem" }, /https/],
    [{ server: "https://tenter.test", clientCert: "client.pem" }, /together/],
  ] as const) {
    const isFitting = (error: Error) => complaint.test(error.message) && !inspect(error).includes("secret");
    assert.throws(() => new Client(options), isFitting);
    assert.throws(() => new Worker("pool", options), isFitting);
  }
});
