import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { tempDir } from "../../../typescript/tests/support/process.js";

/** A Markdown file with this frontmatter. JSON is YAML too. */
export function markdown(frontmatter: object, body = ""): string {
  return `---\n${JSON.stringify(frontmatter)}\n---\n${body}\n`;
}

export interface Project {
  /** The frontmatter of fabric.md. */
  fabric?: { llm?: object; [key: string]: unknown };
  /** The frontmatter of each agent. */
  agents: Record<string, object>;
  /** Scripted replies, which stand in for a model. */
  replies?: object[];
  /** Any other files, such as those of a workspace. */
  files?: Record<string, string | Uint8Array>;
}

/** Writes a config to a temporary folder, and returns that. */
export function writeProject({ fabric = {}, agents, replies, files }: Project): string {
  const folder = tempDir();
  const all = {
    "fabric.md": markdown({ ...fabric, llm: { ...fabric.llm, script: replies && "replies.yaml" } }),
    ...Object.fromEntries(
      Object.entries(agents).map(([name, agent]) => [`agents/${name}/AGENT.md`, markdown(agent, `You are ${name}.`)]),
    ),
    ...(replies && { "replies.yaml": JSON.stringify({ replies }) }),
    ...files,
  };
  for (const [path, content] of Object.entries(all)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}
