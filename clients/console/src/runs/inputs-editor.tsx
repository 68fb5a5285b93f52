import type { Input } from "tenter/web";

import { bytes, revealed } from "../format";
import { TextField } from "../ui/form";
import { Icon } from "../ui/icon";
import { AttachButton } from "../values/attach";
import { inputNameOf, inputOf } from "../values/files";

/** An input as it is being filled in: typed text, or a file. */
export interface Draft {
  id: number;
  name: string;
  content: string | File;
}

export function draft(name: string, content: string | File): Draft {
  return { id: Math.random(), name, content };
}

/** A field that was left empty is no input. */
export async function inputsOf(drafts: Draft[]): Promise<Record<string, Input>> {
  const inputs = new Map<string, Input>();
  for (const { name, content } of drafts.filter(({ content }) => content !== "")) {
    if (!name.trim()) throw new Error("Each input needs a name.");
    if (inputs.has(name.trim())) throw new Error(`Two inputs are named ${name}.`);
    inputs.set(name.trim(), typeof content === "string" ? content : await inputOf(content));
  }
  return Object.fromEntries(inputs);
}

/** A file takes the place of an empty field, since that has a name which the profile reads. */
export function withFiles(drafts: Draft[], files: File[]): Draft[] {
  return files.reduce((all, file) => {
    const name = inputNameOf(
      file,
      all.filter(({ content }) => content !== "").map((taken) => taken.name),
    );
    const empty = all.filter((field) => field.content === "" && field.name);
    const place = empty.find((field) => field.name === name) ?? empty[0];
    return place
      ? all.map((field) => (field === place ? { ...field, content: file } : field))
      : [...all, draft(name, file)];
  }, drafts);
}

export function InputsEditor({ drafts, onChange }: { drafts: Draft[]; onChange: (drafts: Draft[]) => void }) {
  const change = (id: number, part: Partial<Draft>) =>
    onChange(drafts.map((one) => (one.id === id ? { ...one, ...part } : one)));
  return (
    <fieldset class="stack">
      <legend>Inputs</legend>
      {drafts.map(({ id, name, content }) => (
        <div key={id} class="input-row">
          <TextField label="Name" isCode value={name} onChange={(typed) => change(id, { name: typed })} />
          {typeof content === "string" ? (
            <TextField label="Text" rows={1} value={content} onChange={(typed) => change(id, { content: typed })} />
          ) : (
            <p class="attached clip">
              <Icon name="file" /> {revealed(content.name)} <span class="muted">{bytes(content.size)}</span>
            </p>
          )}
          <button
            type="button"
            class="plain"
            aria-label={`Remove the input ${name}`}
            onClick={() => onChange(drafts.filter((one) => one.id !== id))}
          >
            <Icon name="close" />
          </button>
        </div>
      ))}
      <div class="buttons">
        <AttachButton label="Add files" onFiles={(files) => onChange(withFiles(drafts, files))} />
        <button type="button" onClick={() => onChange([...drafts, draft("", "")])}>
          <Icon name="plus" /> Add text
        </button>
        <small>Text, JSON, CSV, XLSX, Parquet, images and PDFs.</small>
      </div>
    </fieldset>
  );
}
