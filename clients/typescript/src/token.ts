/** Gives the current token. It is asked for each call, so it should keep a token until shortly before it expires. */
export type TokenSource = () => string | Promise<string>;

/** A bearer token, or the function that gives one. */
export class Token {
  // Private, so that logging an object that holds a token shows no secret.
  readonly #given: string | TokenSource;

  constructor(given: string | TokenSource) {
    this.#given = typeof given === "function" ? given : check(given);
  }

  get hasSource(): boolean {
    return typeof this.#given === "function";
  }

  async headers(): Promise<Record<string, string>> {
    const given = this.#given;
    const token = typeof given === "function" ? check(await given()) : given;
    return token ? { authorization: `Bearer ${token}` } : {};
  }
}

function check(token: unknown): string {
  if (typeof token !== "string") throw new TypeError("the token must be a string, or a function that gives one");
  // gRPC and `fetch` would refuse it too, but quote it in the error.
  if (/[^ -~]/.test(token.trim())) throw new TypeError("the token must be printable ASCII");
  return token.trim();
}
