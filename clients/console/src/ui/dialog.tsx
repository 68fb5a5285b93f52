import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

import { tokenRefusal } from "../api/connection";
import { useAction } from "../api/use-action";
import { useStore } from "../store";
import { Form } from "./form";
import { Icon } from "./icon";
import { Problem } from "./states";

interface DialogProps {
  title: string;
  onClose: () => void;
  isWide?: boolean;
  children: ComponentChildren;
}

/** Open for as long as it is drawn. The browser keeps the focus inside, and gives it back afterwards. */
export function Dialog({ title, onClose, isWide, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  // An open dialog would keep the keyboard from the page that asks for a new token.
  const givesWay = useStore(tokenRefusal) !== undefined;
  useLayoutEffect(() => {
    const dialog = givesWay ? null : element.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>("textarea, input, select")?.focus();
    return () => dialog?.close();
  }, [givesWay]);
  return (
    <dialog ref={element} class={isWide ? "wide" : undefined} aria-labelledby={titleId} onCancel={onClose}>
      <div class="dialog-head">
        <h2 id={titleId}>{title}</h2>
        <button type="button" class="plain" aria-label="Close" onClick={onClose}>
          <Icon name="close" />
        </button>
      </div>
      <div class="dialog-body">{children}</div>
    </dialog>
  );
}

interface CommandProps extends Omit<DialogProps, "isWide"> {
  /** On the button that sends it. */
  verb: string;
  isDangerous?: boolean;
  send: () => Promise<unknown>;
}

/** Asks before it sends a command. If that is refused it stays open, with what was typed. */
export function CommandDialog({ title, verb, isDangerous, send, onClose, children }: CommandProps) {
  const action = useAction();
  return (
    <Dialog title={title} onClose={onClose}>
      <Form onSubmit={() => action.run(() => send().then(onClose))}>
        {children}
        <Problem error={action.error} />
        <div class="buttons end">
          <button type="button" onClick={onClose}>
            Back
          </button>
          <button class={isDangerous ? "danger" : "primary"} aria-busy={action.isBusy}>
            {verb}
          </button>
        </div>
      </Form>
    </Dialog>
  );
}
