// Lays out the Markdown that models write: headings, lists, tables, emphasis and code. Only the lexer is used, and no
// HTML is ever made. Tags, links and images stay just as they were written, so nothing is hidden, run or fetched.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

import { indented } from "../format";
import { LongText } from "./text";

/** The lexer takes quadratic time on some texts, and recurses on nested quotes and lists. */
const MAX_CHARS = 12_000;

function laidOut(tokens: Token[] | undefined): ComponentChildren {
  return (tokens as MarkedToken[] | undefined)?.map(laidOutToken);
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
    case "escape":
      return token.text;
    case "strong":
      return <strong>{laidOut(token.tokens)}</strong>;
    case "em":
      return <em>{laidOut(token.tokens)}</em>;
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <LongText text={token.text} isCode />;
    case "blockquote":
      return <blockquote>{laidOut(token.tokens)}</blockquote>;
    case "hr":
      return <hr />;
    case "list": {
      const items = token.items.map((item, index) => <li key={index}>{laidOut(item.tokens)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return <AnswerTable table={token} />;
    default:
      return token.raw;
  }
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

function tryToLayOut(text: string): ComponentChildren {
  try {
    return text.length > MAX_CHARS ? undefined : laidOut(Lexer.lex(text));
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
