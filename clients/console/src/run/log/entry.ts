import type { proto } from "tenter/web";

export type Kind = proto.Event["kind"];
export type KindName = NonNullable<Kind["case"]>;
export type Payload<Name extends KindName> = Extract<Kind, { case: Name }>["value"];

/** Such as `approval requested`. */
export function wordsOfKind(kind: Kind): string {
  return (kind.case ?? "").replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
}

/** One item of a transcript: an event, with the later ones that belong to it, such as a call and its result. */
export class Entry {
  readonly events: proto.Event[];
  /** What has been written or printed so far, while the call is open. It is in no event. */
  live = "";
  /** Of a call whose result has other files than the thread had before it. */
  changedFiles = false;
  /** Rises with each change, so that an entry which has not changed is not drawn again. */
  version = 0;

  constructor(readonly first: proto.Event) {
    this.events = [first];
  }

  get seq(): number {
    return Number(this.first.seq);
  }

  get last(): proto.Event {
    return this.events.at(-1) ?? this.first;
  }

  /** The newest of its events of this kind. A fork may ask for an approval again. */
  get<Name extends KindName>(name: Name): Payload<Name> | undefined {
    return this.events.findLast(({ kind }) => kind.case === name)?.kind.value as Payload<Name> | undefined;
  }

  /** The approval or the question that its call waits for. */
  get waitsFor(): Extract<Kind, { case: "approvalRequested" | "questionAsked" }> | undefined {
    const { kind } = this.last;
    return kind.case === "approvalRequested" || kind.case === "questionAsked" ? kind : undefined;
  }
}
