import type { BaseClient } from "./client.js";
import type { ConversationCallOptions, ListMessagesOptions } from "./options.js";
import type { OutputOptions, TypedResult } from "./output.js";
import type * as proto from "./proto.js";
import { Reply } from "./reply.js";
import type { SpawnOptions } from "./requests.js";
import type { Result } from "./thread.js";

/** Each replaces the conversation's default. `variables` and `labels` do so key by key. */
export type SendOptions = Omit<SpawnOptions, "conversationId" | "parentThreadId" | "deltas">;

/** The defaults of every message. */
export type ConversationOptions = Omit<
  SendOptions,
  "afterRunId" | "fromStart" | "discardChange" | "history" | "inputs" | "requestId"
>;

type MaybeTyped = Partial<OutputOptions<unknown>>;

/** A chain of runs, one for each message. The server keeps it, so any process can go on with it by its id. */
export class Conversation<R = Result> {
  readonly id: string;
  readonly #client: BaseClient;
  readonly #defaults: ConversationOptions & MaybeTyped;

  /** Use `Client.conversation`. */
  constructor(client: BaseClient, id: string, defaults: ConversationOptions & MaybeTyped) {
    // To the server an empty id means no conversation, so every message would start afresh.
    if (!id) throw new TypeError("a conversation needs an id");
    this.id = id;
    this.#client = client;
    this.#defaults = { ...defaults };
  }

  /** Sends a message, and resolves once its run exists. Read the reply to its end, or close it. */
  send<T>(text: string, options: SendOptions & OutputOptions<T>): Promise<Reply<TypedResult<T>>>;
  send(text: string, options?: SendOptions): Promise<Reply<R>>;
  async send(text: string, options: SendOptions & MaybeTyped = {}): Promise<Reply<unknown>> {
    const defaults = this.#defaults;
    const given = Object.fromEntries(Object.entries<unknown>(options).filter(([, value]) => value !== undefined));
    const merged = {
      ...defaults,
      // The default schema belongs to the default type.
      ...(options.output && { outputSchema: undefined }),
      ...(given as typeof options),
      variables: { ...defaults.variables, ...options.variables },
      labels: { ...defaults.labels, ...options.labels },
    };
    const isTyped = Boolean(merged.output ?? merged.outputSchema);
    const thread = await this.#client.spawn(text, { ...merged, conversationId: this.id, deltas: !isTyped });
    return new Reply(this.#client, thread, isTyped, merged.signal);
  }

  /** See `Client.listMessages`. */
  messages(options?: ListMessagesOptions): AsyncGenerator<proto.ConversationMessage, void> {
    return this.#client.listMessages(this.id, options);
  }

  /** See `Client.deleteConversation`. */
  delete(options?: ConversationCallOptions): Promise<void> {
    return this.#client.deleteConversation(this.id, options);
  }
}
