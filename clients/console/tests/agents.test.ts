import assert from "node:assert/strict";
import { test } from "node:test";

import { assertAccessible, start } from "./support/console.js";

const TEAM = {
  fabric: { root: "lead" },
  agents: {
    lead: { kind: "supervisor", backend: "tools", sub_agents: ["team", "writer"], handoffs: ["writer"] },
    team: { kind: "supervisor", backend: "tools", sub_agents: ["writer"] },
    writer: { kind: "llm", description: "Writes.", tools: ["grep"], budget: { max_llm_calls: 7 } },
  },
  replies: [{ path: "**", text: "Done." }],
};

test("the config is a tree, and each agent has its own address", async (t) => {
  const { page } = await start(t, TEAM);
  await page.goto("#/agents");
  const tree = page.getByRole("navigation", { name: "Agents" });
  await tree.getByRole("link", { name: "lead supervisor · root" }).waitFor();
  const below = tree.locator("li").first().locator("li").getByRole("link");
  assert.deepEqual(await below.locator(".clip").allTextContents(), ["team", "writer", "writer"]);

  await tree.getByRole("link", { name: "writer llm · handoff" }).click();
  await page.reload();
  const writer = page.getByRole("article", { name: "Agent" });
  await writer.getByText("You are writer.").waitFor();
  assert.match(await writer.innerText(), /Writes\.[^]*Tools offered\s+grep[^]*Model calls\s+7/);
  await assertAccessible(page);

  await writer.getByRole("link", { name: "New run" }).click();
  assert.equal(await page.getByLabel("Profile").inputValue(), "writer");
});

test("an agent that the config lacks is said to be missing", async (t) => {
  const { page } = await start(t, TEAM);
  await page.goto("#/agents/nobody");
  await page.getByText("The config has no such agent now").waitFor();
  await assertAccessible(page);
});
