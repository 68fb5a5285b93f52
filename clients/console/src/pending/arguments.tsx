// A tool call's arguments. A string is shown as the tool gets it, with real line ends, and not in JSON's escapes.
import { useMemo } from "preact/hooks";
import { stringifyJson } from "tenter/web";

import { indented, revealed, revealedName } from "../format";
import { LongText } from "../ui/text";
import { objectIn } from "./edit";

const SUMMARY_CHARS = 200;
/** The arguments that say most about a call of a built-in tool. */
const TELLING = ["command", "agent", "pattern", "path", "query", "key"];

interface Argument {
  name: string;
  text: string;
  /** So that the string `false` is not taken for the value. */
  isString: boolean;
}

/** Unset if the model wrote no JSON object. */
function named(json: string): Argument[] | undefined {
  try {
    return Object.entries(objectIn(json)).map(([name, value]) =>
      typeof value === "string" && value
        ? { name, text: value, isString: true }
        : { name, text: indented(stringifyJson(value)), isString: false },
    );
  } catch {
    return undefined;
  }
}

export function summaryOfArguments(json: string): string {
  const all = named(json) ?? [{ name: "", text: json }];
  const telling = TELLING.flatMap((key) => all.filter(({ name }) => name === key));
  const texts = (telling.length > 0 ? telling : all).map(({ text }) => text.slice(0, SUMMARY_CHARS));
  return revealed(texts.join(" · ").slice(0, SUMMARY_CHARS));
}

export function Arguments({ json, isWhole }: { json: string; isWhole?: boolean }) {
  const all = useMemo(() => named(json), [json]);
  if (!all) return <LongText text={json} isCode isWhole={isWhole} />;
  if (all.length === 0) return <p class="muted">No arguments.</p>;
  return (
    <dl class="arguments">
      {all.map(({ name, text, isString }) => (
        <div key={name}>
          <dt>
            {revealedName(name)}
            {!isString && " (JSON)"}
          </dt>
          <dd>
            <LongText text={text} isCode isWhole={isWhole} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
