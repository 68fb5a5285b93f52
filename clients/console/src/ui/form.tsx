import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

interface FormProps {
  onSubmit: () => void;
  class?: string;
  /** Enter alone sends it from a text area too, as in a chat. Shift+Enter then makes a new line. */
  sendsOnEnter?: boolean;
  children: ComponentChildren;
}

/** Ctrl+Enter or Cmd+Enter sends it from any field. */
export function Form({ onSubmit, class: className = "stack", sendsOnEnter, children }: FormProps) {
  return (
    <form
      class={className}
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
      onKeyDown={(event) => {
        const isPlainEnter = sendsOnEnter && !event.shiftKey && event.target instanceof HTMLTextAreaElement;
        if (event.key !== "Enter" || event.isComposing || !(event.ctrlKey || event.metaKey || isPlainEnter)) return;
        event.preventDefault();
        event.currentTarget.requestSubmit();
      }}
    >
      {children}
    </form>
  );
}

interface FieldProps {
  label: string;
  hint?: string;
  value: string;
  onChange: (value: string) => void;
}

/** What ties a control to its label and its hint. */
interface Ties {
  id: string;
  "aria-describedby": string | undefined;
}

function Field(props: { label: string; hint?: string; children: (ties: Ties) => ComponentChildren }) {
  const id = useId();
  const hintId = props.hint && `${id}-hint`;
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      {props.children({ id, "aria-describedby": hintId })}
      {props.hint && <small id={hintId}>{props.hint}</small>}
    </div>
  );
}

function focus(control: HTMLElement | null): void {
  control?.focus();
}

interface TextProps extends FieldProps {
  type?: "text" | "password" | "datetime-local";
  /** Makes it a text area of at least so many lines. */
  rows?: number;
  required?: boolean;
  placeholder?: string;
  isCode?: boolean;
  /** Takes the focus when it appears. */
  isFocused?: boolean;
}

export function TextField({
  label,
  hint,
  value,
  onChange,
  type = "text",
  rows,
  isCode,
  isFocused,
  ...rest
}: TextProps) {
  const shared = {
    ...rest,
    ref: isFocused ? focus : undefined,
    value,
    class: isCode ? "code" : undefined,
    spellcheck: !isCode,
    autocomplete: "off",
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  return (
    <Field label={label} hint={hint}>
      {(ties) =>
        rows ? (
          <textarea {...shared} {...ties} rows={rows} style={{ minHeight: `${rows + 0.7}lh` }} />
        ) : (
          // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion -- Preact's types take no union here.
          <input {...shared} {...ties} type={type as "text"} />
        )
      }
    </Field>
  );
}

/** A value and its words, or one string for both. */
export type Choice = string | readonly [value: string, label: string];

export function Select({ label, hint, value, onChange, choices }: FieldProps & { choices: readonly Choice[] }) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? ([choice, choice] as const) : choice));
  // A URL may name what is no choice, and the field must not then show another value than the one in effect.
  if (!pairs.some(([known]) => known === value)) pairs.push([value, value]);
  return (
    <Field label={label} hint={hint}>
      {(ties) => (
        <select {...ties} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
          {pairs.map(([choice, words]) => (
            <option key={choice} value={choice}>
              {words}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function Checkbox(props: { label: string; hint?: string; checked: boolean; onChange: (on: boolean) => void }) {
  const id = useId();
  return (
    <div class="checkbox">
      <input
        type="checkbox"
        id={id}
        checked={props.checked}
        aria-describedby={props.hint && `${id}-hint`}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      <label for={id}>{props.label}</label>
      {props.hint && <small id={`${id}-hint`}>{props.hint}</small>}
    </div>
  );
}
