import type { proto } from "tenter/web";

import { dollars, revealed, whole } from "../format";
import { Meter, Section } from "../ui/facts";
import { Notice } from "../ui/states";
import { RelativeTime } from "../ui/time";

const QUOTAS_SHOWN = 60;

function metersOf({ costMicroUsd, tokens, liveRuns }: proto.QuotaStatus) {
  const amounts = [
    { label: "Cost", amount: costMicroUsd, format: dollars },
    { label: "Tokens", amount: tokens, format: whole },
    { label: "Live runs", amount: liveRuns, format: whole },
  ];
  return amounts.flatMap(({ amount, ...rest }) =>
    amount ? { ...rest, used: Number(amount.used), max: Number(amount.max) } : [],
  );
}

function fullness(quota: proto.QuotaStatus): number {
  return Math.max(...metersOf(quota).map(({ used, max }) => (max > 0 ? used / max : 1)));
}

export function Quotas({ usage: { quotas, quotasCut } }: { usage: proto.GetUsageResponse }) {
  const fullestFirst = quotas.toSorted((one, other) => fullness(other) - fullness(one));
  return (
    <Section level={2} title="Quotas">
      {quotas.length === 0 && <p class="muted">No quota applies.</p>}
      <div class="cards">
        {fullestFirst.slice(0, QUOTAS_SHOWN).map((quota, index) => (
          <div key={index} class="card stack">
            <div>
              <h3 class="clip">{revealed(quota.value) || "Runs without the label"}</h3>
              <p class="muted small-print">
                For each {quota.per.replace(/^label\./, "")}
                {quota.resetTime && (
                  <>
                    {" "}
                    and {quota.window}. It resets <RelativeTime time={quota.resetTime} />
                  </>
                )}
                .
              </p>
            </div>
            {metersOf(quota).map((meter) => (
              <Meter key={meter.label} {...meter} />
            ))}
          </div>
        ))}
      </div>
      {(quotas.length > QUOTAS_SHOWN || quotasCut) && (
        <Notice>
          These are the fullest {QUOTAS_SHOWN} of {quotasCut && "the first "}
          {whole(quotas.length)}. <code>tenter usage</code> lists the others.
        </Notice>
      )}
    </Section>
  );
}
