import type { Input } from "tenter/web";

import { bytes, revealedName } from "../format";
import { TextField } from "../ui/form";
import { Icon } from "../ui/icon";
import { AttachButton } from "../values/attach";
import { inputNameOf, inputOf } from "../values/files";

/** An input as it is being filled in: typed text, or a file. */
export interface InputField {
  id: number;
  name: string;
  content: string | File;
}

export function inputField(name: string, content: string | File): InputField {
  return { id: Math.random(), name, content };
}

/** A field that was left empty is no input. */
export async function inputsOf(fields: InputField[]): Promise<Record<string, Input>> {
  const inputs = new Map<string, Input>();
  for (const { name, content } of fields.filter(({ content }) => content !== "")) {
    if (!name.trim()) throw new Error("Each input needs a name.");
    if (inputs.has(name.trim())) throw new Error(`Two inputs are named ${name}.`);
    inputs.set(name.trim(), typeof content === "string" ? content : await inputOf(content));
  }
  return Object.fromEntries(inputs);
}

/** A file takes the place of an empty field, since that has a name which the profile reads. */
export function withFiles(fields: InputField[], files: File[]): InputField[] {
  return files.reduce((all, file) => {
    const name = inputNameOf(
      file,
      all.filter(({ content }) => content !== "").map((taken) => taken.name),
    );
    const empty = all.filter((field) => field.content === "" && field.name);
    const place = empty.find((field) => field.name === name) ?? empty[0];
    return place
      ? all.map((field) => (field === place ? { ...field, content: file } : field))
      : [...all, inputField(name, file)];
  }, fields);
}

export function InputsEditor({ fields, onChange }: { fields: InputField[]; onChange: (fields: InputField[]) => void }) {
  const change = (id: number, part: Partial<InputField>) =>
    onChange(fields.map((one) => (one.id === id ? { ...one, ...part } : one)));
  return (
    <fieldset class="stack">
      <legend>Inputs</legend>
      {fields.map(({ id, name, content }) => (
        <div key={id} class="input-row">
          <TextField label="Name" isCode value={name} onChange={(typed) => change(id, { name: typed })} />
          {typeof content === "string" ? (
            <TextField label="Text" rows={1} value={content} onChange={(typed) => change(id, { content: typed })} />
          ) : (
            <p class="attached clip">
              <Icon name="file" /> {revealedName(content.name)} <span class="muted">{bytes(content.size)}</span>
            </p>
          )}
          <button
            type="button"
            class="plain"
            aria-label={`Remove the input ${name}`}
            onClick={() => onChange(fields.filter((one) => one.id !== id))}
          >
            <Icon name="close" />
          </button>
        </div>
      ))}
      <div class="buttons">
        <AttachButton label="Add files" onFiles={(files) => onChange(withFiles(fields, files))} />
        <button type="button" onClick={() => onChange([...fields, inputField("", "")])}>
          <Icon name="plus" /> Add text
        </button>
        <small>Text, JSON, CSV, XLSX, Parquet, images and PDFs.</small>
      </div>
    </fieldset>
  );
}
