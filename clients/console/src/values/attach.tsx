import { useRef } from "preact/hooks";

import { Icon } from "../ui/icon";

/** A button that asks for files. The browser's own control cannot be styled, and cannot add to an earlier choice. */
export function AttachButton({ label, onFiles }: { label: string; onFiles: (files: File[]) => void }) {
  const chooser = useRef<HTMLInputElement>(null);
  return (
    <>
      <button type="button" onClick={() => chooser.current?.click()}>
        <Icon name="file" /> {label}
      </button>
      <input
        ref={chooser}
        type="file"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          onFiles([...(currentTarget.files ?? [])]);
          currentTarget.value = "";
        }}
      />
    </>
  );
}
