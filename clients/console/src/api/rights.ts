import type { proto } from "tenter/web";

/** What to offer a caller. The server decides; this only keeps the page from offering what it would refuse. */
export class Rights {
  constructor(readonly caller: proto.GetCallerResponse) {}

  get read(): boolean {
    return this.inspect || this.start;
  }

  /** Prompts, patches, policy and instructions. */
  get inspect(): boolean {
    return this.#has("call", "approve", "see_all", "control_all");
  }

  get start(): boolean {
    return this.#has("call", "converse");
  }

  /** Labels, checks, budgets and the other settings of a run. */
  get configure(): boolean {
    return this.#has("call");
  }

  get approve(): boolean {
    return this.#has("approve");
  }

  get seeOthers(): boolean {
    return this.caller.authenticated && this.#has("see_all", "control_all");
  }

  /** Steer, Cancel, Answer and Delete, on a run of this principal's. */
  steer(principal: string): boolean {
    return this.start && this.#controls(principal);
  }

  /** Accept, Revert, Fork and Rerun, and Steer and Cancel below the root. */
  operate(principal: string): boolean {
    return this.configure && this.#controls(principal);
  }

  /** Whether it stands for the same principal, with the same rights and scopes. */
  equals({ caller }: Rights): boolean {
    const lasting = (one: proto.GetCallerResponse) => JSON.stringify({ ...one, expireTime: undefined });
    return lasting(caller) === lasting(this.caller);
  }

  /** Whether it can settle what waits. */
  settle({ kind, principal }: proto.Pending): boolean {
    return kind.case === "approval" ? this.approve : this.steer(principal);
  }

  #controls(principal: string): boolean {
    return principal === this.caller.principal || (this.caller.authenticated && this.#has("control_all"));
  }

  #has(...rights: string[]): boolean {
    return rights.some((right) => this.caller.rights.includes(right));
  }
}
