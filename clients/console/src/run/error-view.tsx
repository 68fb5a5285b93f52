import type { proto } from "tenter/web";

import { Bullets } from "../ui/facts";
import { LongText } from "../ui/text";

/** Why work failed. Shows nothing if it did not. */
export function ErrorView({ error }: { error: proto.Error | undefined }) {
  if (!error) return null;
  const causes = error.details
    .filter(({ msg, hint }) => hint || !error.message.includes(msg))
    .map(({ loc, msg, hint }) => [loc && `${loc}:`, msg, hint && `(${hint})`].filter(Boolean).join(" "));
  return (
    <div class={error.category === "cancelled" ? "notice" : "notice bad"}>
      <div class="grow">
        <code>{error.code}</code>
        <LongText text={error.message} />
        <Bullets items={causes} />
      </div>
    </div>
  );
}
