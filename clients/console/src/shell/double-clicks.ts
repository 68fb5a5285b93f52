/**
 * A command often takes its button away at once, and the next of its kind moves under the pointer. The second half of a
 * double click would then allow another call, unread. So it counts only on the button that got the first half.
 */
export function keepDoubleClicksToOneButton(): void {
  let first: Element | null = null;
  const check = (click: MouseEvent) => {
    const button = click.target instanceof Element ? click.target.closest("button") : null;
    if (click.detail <= 1) first = button;
    if (button === null || button === first) return;
    click.preventDefault();
    click.stopPropagation();
  };
  document.addEventListener("click", check, { capture: true });
}
