import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import type { AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";

import type { Locator } from "playwright-core";

import { assertAccessible, newProfile, type Server, start } from "./support/console.js";
import { assertFitsWidth, begin, button, DESK, eventually, field, screenLink, toArray } from "./support/desk.js";

const PREFIX = "/tools/tenter";

/** A reverse proxy that has the server under `PREFIX`, and nothing at any other path. */
async function startProxy(t: TestContext, server: Server) {
  const seen = { origin: "", strays: [] as string[], bytes: 0 };
  const proxy = createServer((request, response) => {
    const { url = "", method, headers } = request;
    if (!url.startsWith(`${PREFIX}/`)) {
      seen.strays.push(url);
      response.writeHead(404).end();
      return;
    }
    const onward = forward(server.url + url.slice(PREFIX.length), { method, headers }, (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.headers);
      answer.on("data", (chunk: Buffer) => (seen.bytes += chunk.length)).pipe(response);
    });
    request.pipe(onward.on("error", () => response.destroy()));
    response.on("close", () => onward.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  seen.origin = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  return seen;
}

function focused(target: Locator): Promise<void> {
  return target.and(target.page().locator(":focus")).waitFor();
}

test("the theme follows the system until one is chosen, and the choice is kept", async (t) => {
  const { page } = await start(t, DESK, [], { colorScheme: "dark" });
  const background = () => page.evaluate<string>("getComputedStyle(document.body).backgroundColor");
  await page.goto("#/runs");
  await button(page, "Theme: system").waitFor();
  const dark = await background();
  await button(page, "Theme: system").click();
  await page.reload();
  await button(page, "Theme: light").waitFor();
  const light = await background();
  assert.notEqual(light, dark);

  await page.emulateMedia({ colorScheme: "light" });
  await button(page, "Theme: light").click();
  await eventually(background, dark);
  await button(page, "Theme: dark").click();
  await eventually(background, light);
});

test("the keyboard alone skips the top bar, starts a run, and opens and closes a dialog", async (t) => {
  const { page, client } = await start(t, DESK);
  const { keyboard } = page;
  const tabTo = async (target: Locator, key = "Tab") => {
    await target.waitFor();
    for (let presses = 0; (await target.and(page.locator(":focus")).count()) === 0; presses++) {
      assert.ok(presses < 40, `${key} does not reach ${target.toString()}`);
      await keyboard.press(key);
    }
  };
  await page.goto("#/runs");
  await page.getByText("No runs yet").waitFor();
  const skip = button(page, "Skip to the content");
  await tabTo(skip, "Shift+Tab");
  const { x, y, width } = (await skip.boundingBox()) ?? assert.fail();
  assert.ok(x >= 0 && y >= 0 && width > 50, "it shows while it has the focus");
  await keyboard.press("Enter");
  await keyboard.press("Tab");
  await focused(page.getByRole("link", { name: "New run" }));
  await keyboard.press("Enter");

  await tabTo(field(page, "Goal"));
  await keyboard.type("Hello.");
  await keyboard.press("Control+Enter");
  await tabTo(button(page, "Delete run"));
  await keyboard.press("Enter");
  await page.getByRole("dialog").locator(":focus").waitFor();
  await keyboard.press("Escape");
  await focused(button(page, "Delete run"));
  assert.equal((await toArray(client.listRuns()))[0]?.goal, "Hello.");
});

test("Back and Forward return to each screen with its filters, and an unknown address says so", async (t) => {
  const { page, client } = await start(t, DESK);
  await client.run("Hello.");
  const isAt = async (heading: string, title = heading) => {
    await page.getByRole("heading", { name: heading, level: 1 }).waitFor();
    await eventually(() => page.title(), `${title} · Tenter`);
  };
  await page.goto("");
  await field(page, "Outcome").selectOption("OK");
  await page.getByRole("link", { name: "Hello." }).click();
  await isAt("Hello.");
  await screenLink(page, "Inbox").click();
  await isAt("Inbox");
  await page.goBack();
  await isAt("Hello.");
  await page.goBack();
  await isAt("Runs");
  assert.equal(await field(page, "Outcome").inputValue(), "ok");
  await page.goForward();
  await page.goForward();
  await isAt("Inbox");
  assert.equal(await screenLink(page, "Inbox").getAttribute("aria-current"), "page");

  await page.goto("#/no/such%page");
  await page.getByText("There is no page at this address").waitFor();
  await assertAccessible(page);
  await isAt("Not found");
  await page.getByRole("link", { name: "Go to the runs" }).click();
  await isAt("Runs");
});

test("no screen scrolls sideways on a phone", async (t) => {
  const phone = { viewport: { width: 375, height: 667 }, hasTouch: true };
  const fabric = { ...DESK.fabric, quotas: [{ per: "principal", window: "day", max_tokens: 1_000_000 }] };
  const { page, client } = await start(t, { ...DESK, fabric }, [], phone);
  await begin(client, "Ask which colour the new brochure should have.", { labels: { team: "marketing" } });
  await begin(client, "Write a note about the meeting.", { conversationId: "c" });
  for (const [address, content] of [
    ["#/runs?time=between", page.getByRole("table")],
    ["#/runs/new", page.getByText("More settings")],
    ["#/inbox", button(page, "Allow")],
    ["#/usage?range=month", page.getByRole("table")],
    ["#/chat", page.getByText("More settings")],
    ["#/agents", page.getByRole("navigation", { name: "Agents" })],
    ["#/chat/c", button(page, "Allow")],
  ] as const) {
    await page.goto(address);
    await content.waitFor();
    if (await page.getByText("More settings").isVisible()) await content.click();
    await assertFitsWidth(page);
  }
  await assertAccessible(page);
  await page.getByRole("link", { name: "All chats" }).click();
  await page.getByRole("link", { name: "New chat" }).waitFor();
  await assertFitsWidth(page);
  await assertAccessible(page);
});

test("under a proxy's path prefix the console loads in under 250 KB, and works", async (t) => {
  const { server, client } = await start(t, DESK);
  const proxy = await startProxy(t, server);
  const page = await (await newProfile(t, proxy.origin)).newPage();
  await page.goto(`${PREFIX}/`);
  await page.getByText("No runs yet").waitFor();
  assert.ok(proxy.bytes > 10_000 && proxy.bytes < 250_000, `${proxy.bytes} bytes were sent`);

  await begin(client, "Ask.");
  await page.getByRole("link", { name: "Ask." }).click();
  await button(page, "Red").click();
  await page.getByText("Ended: OK").waitFor();
  assert.ok(page.url().startsWith(`${proxy.origin}${PREFIX}/#/runs/`));
  assert.deepEqual(proxy.strays, []);
});
