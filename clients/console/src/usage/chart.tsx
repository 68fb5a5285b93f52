import { type Measure, nameOfPeriod, type Unit } from "./series";

const LABELS = 6;

/** The least even number of 2, 4, 6, 8 or 10 times a power of ten that is not below `amount`, so that its half is round. */
function roundedUp(amount: number): number {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(amount, 2)));
  return Math.ceil(Math.max(amount, 2) / step) * step;
}

interface ChartProps {
  periods: number[];
  stacks: number[][];
  unit: Unit;
  measure: Measure;
}

/** Stacked bars. It is a list, so that a screen reader gets each period's total. */
export function Chart({ periods, stacks, unit, measure }: ChartProps) {
  const totals = stacks.map((stack) => stack.reduce((sum, amount) => sum + amount, 0));
  const top = roundedUp(Math.max(...totals));
  const labelEvery = Math.ceil(periods.length / (LABELS + 1));
  return (
    <div class="chart">
      <div class="chart-scale" aria-hidden="true">
        {[top, top / 2, 0].map((amount) => (
          <span key={amount}>{measure.format(amount)}</span>
        ))}
      </div>
      <ol class="chart-bars" aria-label={`${measure.label} by ${unit}`}>
        {periods.map((start, index) => {
          const words = `${nameOfPeriod(start, unit)}: ${measure.format(totals[index] ?? 0)}`;
          return (
            <li key={start} title={words} aria-label={words}>
              {stacks[index]?.map(
                (amount, colour) =>
                  amount > 0 && (
                    <span key={colour} class={`colour-${colour}`} style={{ height: `${(amount / top) * 100}%` }} />
                  ),
              )}
              {(periods.length - 1 - index) % labelEvery === 0 && (
                <small aria-hidden="true">{nameOfPeriod(start, unit)}</small>
              )}
            </li>
          );
        })}
      </ol>
    </div>
  );
}
