// A list of any length whose rows differ in height. It is cut into blocks, and only those near the screen are drawn.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** How far beyond the scrolling box a block is still drawn. */
const MARGIN = "1000px";

interface ListProps<T> {
  items: readonly T[];
  /** A guess, for the blocks that have never been drawn. */
  rowHeight: number;
  /** This row is always drawn, so that it can be scrolled to. */
  keep?: number | undefined;
  children: (item: T, index: number) => ComponentChildren;
}

export function LongList<T>({ items, rowHeight, keep = 0, children }: ListProps<T>) {
  const size = Math.ceil(1200 / rowHeight);
  const blocks = [];
  for (let start = 0; start < items.length; start += size) {
    const end = Math.min(start + size, items.length);
    blocks.push(
      <Block
        key={start}
        guess={(end - start) * rowHeight}
        isKept={items.length <= size * 2 || (keep >= start && keep < end)}
      >
        {() => items.slice(start, end).map((item, offset) => children(item, start + offset))}
      </Block>,
    );
  }
  return <>{blocks}</>;
}

function Block({ guess, isKept, children }: { guess: number; isKept: boolean; children: () => ComponentChildren }) {
  const element = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(false);
  const height = useRef<number | undefined>(undefined);
  useLayoutEffect(() => {
    const block = element.current;
    if (!block) return undefined;
    const note = (entries: IntersectionObserverEntry[]) => {
      if (block.hasChildNodes()) height.current = block.offsetHeight;
      // A block that has the focus stays, or the keyboard would lose its place.
      setNear(entries.at(-1)?.isIntersecting === true || block.contains(document.activeElement));
    };
    const observer = new IntersectionObserver(note, { root: scrollerOf(block), rootMargin: MARGIN });
    observer.observe(block);
    return () => observer.disconnect();
  }, []);
  const isDrawn = isNear || isKept;
  return (
    <div
      ref={element}
      class={isDrawn ? undefined : "undrawn"}
      style={{ height: isDrawn ? "" : `${height.current ?? guess}px` }}
    >
      {isDrawn && children()}
    </div>
  );
}

function scrollerOf(element: Element): HTMLElement | null {
  return element.closest<HTMLElement>(".scrolls");
}
