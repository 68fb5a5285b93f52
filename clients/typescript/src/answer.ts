// Picks the text that is meant for the user out of a run's updates.
import type * as proto from "./proto.js";

const PARAGRAPH = "\n\n";
const REASONING_TAGS = ["think", "thinking", "reasoning"];
const encoder = new TextEncoder();

/** A user-facing model call that has no result yet. */
interface OpenCall {
  seq: bigint;
  attempt: number;
  /** This attempt's text, up to the first gap. */
  heard: string;
  heardBytes: number;
}

/** Each method returns the text that the user has not had yet, which may be none. */
export class AnswerText {
  #call: OpenCall | undefined;
  /** What the user has of the passage that is being written. It outlasts a failed call, which may be made again. */
  #given = "";
  /** The last passage that was finished. */
  #finished = "";
  /** The thread that finished it, until that goes on to call a tool or a model. */
  #answerer: string | undefined;
  #hasGiven = false;

  /** Whether `result` needs the text of this call. */
  follows(call: bigint): boolean {
    return call === this.#call?.seq;
  }

  note({ seq, threadId, kind }: proto.Event): void {
    if (kind.case === "llmCall" && kind.value.userFacing) {
      this.#call = { seq, attempt: 0, heard: "", heardBytes: 0 };
      this.#answerer = undefined;
    } else if (kind.case === "toolCall" && kind.value.name !== "check" && threadId === this.#answerer) {
      this.#answerer = undefined;
    }
  }

  delta({ call: seq, attempt, offset, text }: proto.Delta): string {
    const call = this.#call;
    if (call?.seq !== seq || attempt < call.attempt) return "";
    if (attempt > call.attempt) Object.assign(call, { attempt, heard: "", heardBytes: 0 });
    // Only the result can fill a gap. The feed has taken out any overlap.
    if (offset !== BigInt(call.heardBytes)) return "";
    call.heard += text;
    call.heardBytes += encoder.encode(text).length;
    return this.#advance(afterReasoning(call.heard));
  }

  /** Takes the whole text of the open call, which was answered. */
  result(threadId: string, whole: string): string {
    const text = afterReasoning(whole);
    const fresh = this.#advance(text);
    this.#call = undefined;
    this.#given = "";
    if (text) [this.#finished, this.#answerer] = [text, threadId];
    return fresh;
  }

  /** Takes the root's output. */
  end(output: string, isJson: boolean): string {
    // The server rewrites a JSON answer, so it cannot be told by its text.
    if (isJson && this.#answerer !== undefined) return "";
    if (this.#given) return this.#advance(output);
    if (this.#finished.trimEnd().endsWith(output.trim())) return "";
    if (output.startsWith(this.#finished)) this.#given = this.#finished;
    return this.#advance(output);
  }

  #advance(text: string): string {
    const given = this.#given;
    if (given.startsWith(text)) return "";
    const opening = this.#hasGiven ? PARAGRAPH : "";
    this.#given = text;
    this.#hasGiven = true;
    if (given && text.startsWith(given)) return text.slice(given.length);
    // Text cannot be taken back, so a second try that says something else goes on in a paragraph of its own.
    return opening + text.slice(sharedSentences(given, text));
  }
}

/** Some models reason in tags before they answer. The server leaves that out of the output too. */
function afterReasoning(said: string): string {
  const text = said.trimStart();
  for (const tag of REASONING_TAGS) {
    const [open, close] = [`<${tag}>`, `</${tag}>`];
    if (open.startsWith(text)) return "";
    if (!text.startsWith(open)) continue;
    const at = text.indexOf(close);
    return at < 0 ? "" : text.slice(at + close.length).trimStart();
  }
  return text;
}

/** The length of the whole sentences that both texts begin with. */
function sharedSentences(a: string, b: string): number {
  let shared = 0;
  while (shared < a.length && a[shared] === b[shared]) shared++;
  const last = [...a.slice(0, shared).matchAll(/[.!?]\s|[\n。！？]/g)].at(-1);
  return last ? last.index + last[0].length : 0;
}
