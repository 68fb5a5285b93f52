// Our client, while its connection or its server goes away.
import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";

import { open } from "./support/browser.js";
import { LIVE, Proxy, Server, startModel, startWithPage, until } from "./support/server.js";
import { Site } from "./support/site.js";

/** Sends a message, and reads both its text and its events. */
async function send(page: Page, server: string | undefined) {
  const reading = await page.evaluateHandle(async (server) => {
    const client = new app.tenter.Client({ server });
    const reply = app.read(await client.conversation("c1").send("Go."));
    return { reply, log: app.follow(client.watch(reply.runId)) };
  }, server);
  return {
    runId: await reading.evaluate(({ reply }) => reply.runId),
    hasRead: (text: string) =>
      until(async () => (await reading.evaluate(({ reply }) => reply.pieces.join(""))) === text),
    /** Also wants each event once, in order. */
    async finish() {
      const { text, seqs, kinds } = await reading.evaluate(async ({ reply, log }) => {
        await log.ended;
        return { text: await reply.whole, seqs: log.seqs, kinds: log.kinds };
      });
      assert.deepEqual(
        seqs,
        seqs.map((_, i) => i + 1),
      );
      assert.equal(kinds.at(-1), "ended");
      return { text, kinds };
    },
  };
}

test("a dropped connection loses and repeats no text or event", async (t) => {
  const model = await startModel(t);
  const { server, page } = await startWithPage(t, LIVE, ["--llm-url", model.url]);
  const proxy = await Proxy.start(t, server.port);
  const reply = await send(page, proxy.url);
  const call = await model.nextCall();
  call.say("Één. ");
  await reply.hasRead("Één. ");

  proxy.isDeaf = true;
  call.say("Lost. ");
  await until(() => proxy.dropped.includes("Lost. "));
  proxy.cut();
  await reply.hasRead("Één. Lost. ");

  proxy.isDeaf = true;
  call.say("End.");
  call.finish();
  await server.client().watch(reply.runId).result();
  proxy.cut();
  assert.equal((await reply.finish()).text, "Één. Lost. End.");
});

test("nor does a server that is killed and started again", async (t) => {
  const model = await startModel(t);
  const { server, page } = await startWithPage(t, LIVE, ["--llm-url", model.url]);
  const reply = await send(page, server.url);
  (await model.nextCall()).say("One. Tw");
  await reply.hasRead("One. Tw");

  await server.crash();
  const again = await model.nextCall();
  again.say("One. Two. ");
  await reply.hasRead("One. Two. ");
  again.say("Three.");
  again.finish();
  const { text, kinds } = await reply.finish();
  assert.deepEqual([text, kinds.includes("resumed")], ["One. Two. Three.", true]);
});

test("nor does that behind a proxy at the page's own origin, which answers 502 meanwhile", async (t) => {
  const model = await startModel(t);
  const server = await Server.start(t, LIVE, ["--llm-url", model.url]);
  const site = await Site.start(t, server);
  const reply = await send(await open(t, site.origin), undefined);
  (await model.nextCall()).say("One. Tw");
  await reply.hasRead("One. Tw");

  await server.crash(() => until(() => site.statuses.includes(502)));
  const again = await model.nextCall();
  again.say("One. Two.");
  again.finish();
  const { text, kinds } = await reply.finish();
  assert.deepEqual([text, kinds.includes("resumed")], ["One. Two.", true]);
});
