// Lays out the Markdown that models write: headings, lists, tables, emphasis and code. Only the lexer is used, and no
// HTML is ever made. Tags, links and images stay just as they were written, so nothing is hidden, run or fetched.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

import { indented, revealed } from "../format";
import { LongText } from "./text";

/** The lexer takes quadratic time on some texts, and recurses on nested quotes and lists. */
const MAX_CHARS = 12_000;
/** It fills each row of a table up to the header's width, so a short text could make millions of cells. */
const MAX_CELLS = 20_000;

function laidOut(tokens: Token[] | undefined): ComponentChildren {
  return (tokens as MarkedToken[] | undefined)?.map((token, index, all) => {
    // `__init__` and `2*3*4` are no emphasis, and their marks must stay.
    const isInWord = token.raw.startsWith("_") || /[\p{L}\p{N}/.]$/u.test(all[index - 1]?.raw ?? "");
    return (token.type === "strong" || token.type === "em") && isInWord ? token.raw : laidOutToken(token);
  });
}

function laidOutToken(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "space":
      return null;
    case "paragraph":
      return <p>{laidOut(token.tokens)}</p>;
    // Not a real heading, which would become a part of the page's own outline.
    case "heading":
      return <p class="heading">{laidOut(token.tokens)}</p>;
    case "text":
      return token.tokens ? laidOut(token.tokens) : token.raw;
    case "strong":
      return <strong>{laidOut(token.tokens)}</strong>;
    case "em":
      return <em>{laidOut(token.tokens)}</em>;
    case "codespan":
      return <code>{revealed(token.text)}</code>;
    case "code":
      return (
        <div class="part">
          {token.lang && <span class="part-name">{token.lang}</span>}
          <LongText text={token.text} isCode />
        </div>
      );
    case "blockquote":
      return <blockquote>{laidOut(token.tokens)}</blockquote>;
    case "hr":
      return <hr />;
    case "list": {
      const items = token.items.map(({ raw, tokens }, index) => (
        <li key={index} value={token.ordered ? parseInt(raw) : undefined}>
          {laidOut(tokens)}
        </li>
      ));
      return token.ordered ? <ol>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return hasAllItsText(token) ? <AnswerTable table={token} /> : <LongText text={token.raw.trim()} isCode />;
    case "def":
      return <p>{token.raw.trim()}</p>;
    default:
      return token.raw;
  }
}

/** The lexer drops the cells that a row has beyond its header's, as after a `|` in a command. */
function hasAllItsText({ raw, header, rows }: Tokens.Table): boolean {
  const content = (text: string) => text.replace(/[\s|:\\-]/g, "");
  return content(raw) === content([header, ...rows].flatMap((row) => row.map((cell) => cell.text)).join(""));
}

function AnswerTable({ table }: { table: Tokens.Table }) {
  const cells = (Cell: "th" | "td", row: Tokens.TableCell[]) =>
    row.map((cell, index) => (
      <Cell key={index} class={cell.align === "right" ? "number" : undefined}>
        {laidOut(cell.tokens)}
      </Cell>
    ));
  return (
    <div class="table-box" tabIndex={0} role="group" aria-label="Table">
      <table>
        <thead>
          <tr>{cells("th", table.header)}</tr>
        </thead>
        <tbody>
          {table.rows.map((row, index) => (
            <tr key={index}>{cells("td", row)}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function isTooLarge(text: string): boolean {
  if (text.length > MAX_CHARS) return true;
  const lines = text.split(/[\r\n]/);
  return Math.max(...lines.map((line) => line.split("|").length)) * lines.length > MAX_CELLS;
}

function tryToLayOut(text: string): ComponentChildren {
  try {
    return isTooLarge(text) ? undefined : laidOut(Lexer.lex(text));
  } catch {
    return undefined;
  }
}

export function AnswerText({ text }: { text: string }) {
  return useMemo(() => {
    const json = /^\s*[[{]/.test(text) ? indented(text) : text;
    if (json !== text) return <LongText text={json} isCode />;
    const content = tryToLayOut(text);
    return content ? <div class="prose">{content}</div> : <LongText text={text} />;
  }, [text]);
}
