import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

const NEAR_END_PX = 24;

export interface FollowEnd {
  /** For the box that scrolls. Its first child holds the content. */
  scroller: RefObject<HTMLDivElement | null>;
  isFollowing: boolean;
  setFollowing: (isFollowing: boolean) => void;
}

/** Keeps a box scrolled to its end as that grows, until the reader scrolls up, and again once they are back. */
export function useFollowEnd(followsAtFirst: boolean): FollowEnd {
  const scroller = useRef<HTMLDivElement>(null);
  const [isFollowing, setFollowing] = useState(followsAtFirst);
  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box?.firstElementChild) return undefined;
    let top = box.scrollTop;
    let hasLeft = false;
    const onScroll = () => {
      const isAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_END_PX;
      if (isAtEnd ? box.scrollTop > top : box.scrollTop < top) {
        hasLeft = !isAtEnd;
        setFollowing(isAtEnd);
      }
      top = box.scrollTop;
    };
    const growth = new ResizeObserver(() => {
      if (!isFollowing || hasLeft) return;
      box.scrollTop = box.scrollHeight;
      top = box.scrollTop;
    });
    growth.observe(box);
    growth.observe(box.firstElementChild);
    box.addEventListener("scroll", onScroll, { passive: true });
    return () => {
      growth.disconnect();
      box.removeEventListener("scroll", onScroll);
    };
  }, [isFollowing]);
  return { scroller, isFollowing, setFollowing };
}
