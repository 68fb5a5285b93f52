// Inputs, outputs and artifacts: text, JSON, tables, images and PDFs.
import { useEffect, useMemo } from "preact/hooks";
import { Media, type proto, stringifyJson, TableFile } from "tenter/web";

import { hasReason } from "../api/errors";
import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { useLoad } from "../api/use-load";
import { bytes, indented, revealedName, withoutColours } from "../format";
import { AnswerText } from "../ui/answer-text";
import { Icon } from "../ui/icon";
import { Loaded, Problem } from "../ui/states";
import { download, LongText } from "../ui/text";
import { PREVIEW_ROWS, TableView } from "./table-view";

/** No SVG is among them, since that can hold a script. */
const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** An answer is laid out. Code is put in a box, and so is a tool's output, without a terminal's colour codes. */
export type Look = "answer" | "output" | "code";

/** The text of a value that an event holds whole. */
export function textOf(value: proto.Value | undefined): string {
  return value?.kind.case === "text" || value?.kind.case === "json" ? value.kind.value : "";
}

export function ValueView({ value, look }: { value: proto.Value | undefined; look: Look }) {
  const kind = value?.kind;
  if (kind?.case === "reference") return <ReferenceView reference={kind.value} look={look} />;
  if (kind?.case === "json") return <JsonView json={kind.value} />;
  return kind?.case === "text" && kind.value ? <TextView text={kind.value} look={look} /> : null;
}

function JsonView({ json }: { json: string }) {
  return <LongText text={useMemo(() => indented(json), [json])} isCode />;
}

function TextView({ text, look }: { text: string; look: Look }) {
  if (look === "answer") return <AnswerText text={text} />;
  return <LongText text={look === "output" ? withoutColours(text) : text} isCode />;
}

export function ReferenceView({ reference, look = "code" }: { reference: proto.Reference; look?: Look }) {
  if (reference.mediaType === "application/pdf") return <FileButton reference={reference} />;
  return (
    <StoredValue runId={reference.runId} valueKey={reference.key} look={look} isMedia={Boolean(reference.mediaType)} />
  );
}

interface StoredProps {
  runId: string;
  valueKey: string;
  look: Look;
  isMedia?: boolean;
}

/** A reference does not say whether it is a table, so that is tried first: its file may be far larger than a page. */
export function StoredValue({ runId, valueKey, look, isMedia }: StoredProps) {
  const { reader } = useSession();
  const load = useLoad(
    async (signal) => {
      try {
        if (!isMedia) return { table: await reader.getTable(runId, valueKey, { maxRows: PREVIEW_ROWS, signal }) };
      } catch (error) {
        if (!hasReason(error, "NOT_A_TABLE")) throw error;
      }
      const value = await reader.getValue(runId, valueKey, { signal });
      if (value instanceof TableFile) throw new Error("The table cannot be read under this server's limits.");
      if (value instanceof Media) return { media: value };
      return typeof value === "string" ? { text: value } : { json: stringifyJson(value) };
    },
    [reader, runId, valueKey, isMedia],
  );
  return (
    <Loaded load={load}>
      {({ table, media, text, json }) => (
        <>
          {table && <TableView runId={runId} valueKey={valueKey} first={table} />}
          {media && <MediaView media={media} />}
          {text !== undefined && <TextView text={text} look={look} />}
          {json !== undefined && <JsonView json={json} />}
        </>
      )}
    </Loaded>
  );
}

function MediaView({ media }: { media: Media }) {
  const name = media.name || "file";
  return (
    <figure class="media">
      {IMAGE_TYPES.includes(media.mediaType) && <Image media={media} />}
      <figcaption>
        <button type="button" class="plain small" onClick={() => download(name, media.data)}>
          <Icon name="down" /> {revealedName(name)} · {bytes(media.data.length)}
        </button>
      </figcaption>
    </figure>
  );
}

function Image({ media }: { media: Media }) {
  const url = useMemo(
    () => URL.createObjectURL(new Blob([media.data as BlobPart], { type: media.mediaType })),
    [media],
  );
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return <img src={url} alt={media.name ? `The image ${media.name}` : "An image"} />;
}

/** The page never opens a PDF, so it fetches one only to save it. */
function FileButton({ reference }: { reference: proto.Reference }) {
  const { writer } = useSession();
  const action = useAction();
  const name = reference.mediaName || "document.pdf";
  const save = async () => {
    const value = await writer.getValue(reference.runId, reference.key);
    if (value instanceof Media) download(name, value.data);
  };
  return (
    <div>
      <button type="button" class="small" aria-busy={action.isBusy} onClick={() => action.run(save)}>
        <Icon name="down" /> {revealedName(name)} · {bytes(reference.sizeBytes)}
      </button>
      <Problem error={action.error} />
    </div>
  );
}
