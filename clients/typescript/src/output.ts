// Output types, by the Standard Schema and Standard JSON Schema interfaces, so that no schema library is a dependency.
import { deeplyPrintable, printable } from "./printable.js";
import type { Result } from "./thread.js";

export type JsonSchema = object;

/** A schema of Zod 4.2 or later, or of another library that has both standard interfaces. */
export interface OutputType<T> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validation<T> | Promise<Validation<T>>;
    /** Without it, give `outputSchema` too. */
    readonly jsonSchema?: { readonly input: (options: { readonly target: "draft-2020-12" }) => object };
  };
}

type Validation<T> = { readonly value: T; readonly issues?: undefined } | { readonly issues: readonly OutputIssue[] };

export interface OutputIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export interface OutputOptions<T> {
  /** The type of the root's answer. Its JSON Schema is sent, and it parses the output of a result that is `ok`. */
  output: OutputType<T>;
}

/** Once you have tested `ok`, `output` is a `T`. */
export type TypedResult<T> = (Omit<Result, "ok" | "output"> & { ok: true; output: T }) | (Result & { ok: false });

/** The answer fits the JSON Schema, and breaks a rule that only the output type knows, such as a refinement. */
export class OutputError extends Error {
  override readonly name = "OutputError";

  constructor(
    readonly issues: readonly OutputIssue[],
    /** With the output as it came. */
    readonly result: Result,
  ) {
    super(`the output does not fit its type: ${issues.map(describe).join("; ")}`);
    deeplyPrintable(printable(this));
  }
}

export function jsonSchemaOf(type: OutputType<unknown>): object {
  const converter = (type as Partial<typeof type>)["~standard"]?.jsonSchema;
  if (!converter) throw new TypeError("`output` gives no JSON Schema; use Zod 4.2 or later, or give `outputSchema`");
  // The model writes what the type reads, before any transform.
  return converter.input({ target: "draft-2020-12" });
}

export async function parseOutput<T>(type: OutputType<T>, result: Result): Promise<TypedResult<T>> {
  if (!result.ok) return printable({ ...result, ok: false });
  // The copy has no hidden `toJSON`, which a record of Zod 4.2 would take for one of its keys.
  const parsed = await type["~standard"].validate(structuredClone(result.output));
  if (parsed.issues) throw new OutputError(parsed.issues, result);
  return deeplyPrintable({ ...result, ok: true, output: parsed.value });
}

function describe({ message, path = [] }: OutputIssue): string {
  const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  return place ? `${place}: ${message}` : message;
}
