// What a view shows while it loads, when it has nothing, and when it fails.
import type { ComponentChildren } from "preact";

import { sentenceOf } from "../api/errors";
import type { Load } from "../api/use-load";
import { Icon, type IconName } from "./icon";

export function Loading() {
  return (
    <div class="loading" role="status">
      <Icon name="ring" /> Loading…
    </div>
  );
}

export function Empty({ icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <p class="empty-title">{title}</p>
      {children}
    </div>
  );
}

/** Shows nothing if there is no error. */
export function Problem({ error, retry }: { error: unknown; retry?: () => void }) {
  if (error === undefined) return null;
  return (
    <div class="notice bad" role="alert">
      <Icon name="alert" />
      <span class="grow">{sentenceOf(error)}</span>
      {retry && (
        <button type="button" class="small" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

export function Notice({ children }: { children: ComponentChildren }) {
  return (
    <div class="notice warn">
      <Icon name="alert" />
      <div class="grow">{children}</div>
    </div>
  );
}

export function Loaded<T>({ load, children }: { load: Load<T>; children: (value: T) => ComponentChildren }) {
  return (
    <>
      <Problem error={load.error} retry={load.reload} />
      {load.value !== undefined ? children(load.value) : load.error === undefined && <Loading />}
    </>
  );
}
