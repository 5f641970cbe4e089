// Focuses the first tab stop of the page, or of its topmost dialog, and follows each later Tab. A poll may replace
// controls meanwhile, so each step is compared with the document order at that time.
() => {
  const root = [...document.querySelectorAll('dialog[open]')].at(-1) ?? document.body;
  const listTabStops = () =>
    [...root.querySelectorAll('a[href], button, input, select, textarea, summary, [tabindex]')].filter(
      (element) => element.tabIndex >= 0 && element.checkVisibility() && !element.matches(':disabled'),
    );
  const describe = (element) => `${element?.localName} ${element?.ariaLabel ?? element?.textContent.slice(0, 50)}`;
  const controller = new AbortController();
  const options = { capture: true, signal: controller.signal };
  const traversal = { isComplete: false, problems: [], stop: () => controller.abort() };
  let previous = listTabStops()[0];
  previous.focus();

  addEventListener(
    'keydown',
    (event) => {
      traversal.isComplete ||= document.activeElement === listTabStops().at(-1);
      if (traversal.isComplete) event.preventDefault(); // the focus would leave the page
    },
    options,
  );
  addEventListener(
    'focusin',
    ({ target }) => {
      const tabStops = listTabStops();
      if (target === previous || !tabStops.includes(target)) return; // Chromium also stops at a scrollable element
      const expected = tabStops[tabStops.indexOf(previous) + 1];
      if (tabStops.includes(previous) && target !== expected) {
        traversal.problems.push(`Tab moves to ${describe(target)}, expected ${describe(expected)}`);
      }
      previous = target;
    },
    options,
  );
  window.tabTraversal = traversal;
}
