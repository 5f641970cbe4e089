// Returns what makes the page, or its topmost dialog, hard to use: one problem on each line.
(/** @type {string[]} */ ...checkNames) => {
  const root = [...document.querySelectorAll('dialog[open]')].at(-1) ?? document.body;
  const elements = [...root.querySelectorAll('*')].filter(
    (element) => element.checkVisibility() && !element.closest('.visually-hidden, svg'),
  );
  const controlSelector = 'a[href], button, input, select, textarea, summary';
  const controls = elements.filter((element) => element.matches(controlSelector));
  const listTextNodes = (element) => [...element.childNodes].filter((node) => node instanceof Text && node.data.trim());
  const describe = (problem, matches) =>
    matches.map((match) => `${problem}: ${match.localName}.${match.className} ${match.textContent.slice(0, 50)}`);

  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  /** Returns the relative luminance of colors that are painted over each other. */
  function computeLuminance(colors) {
    for (const color of colors) {
      canvas.fillStyle = color;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }
  const listBackgrounds = (element) =>
    element ? [...listBackgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  function computeContrast(element) {
    const backgrounds = listBackgrounds(element);
    const luminances = [backgrounds, [...backgrounds, getComputedStyle(element).color]].map(computeLuminance);
    return (Math.max(...luminances) + 0.05) / (Math.min(...luminances) + 0.05);
  }
  const hasLowContrast = (element) => computeContrast(element) < 4.5;

  const overflows = (element) => element.scrollWidth > element.clientWidth + 1;
  function isCutOff(element) {
    const range = new Range();
    range.selectNodeContents(element);
    const { right } = range.getBoundingClientRect();
    for (let box = element; box; box = box.parentElement) {
      const isBoundary = getComputedStyle(box).overflowX !== 'visible' || box.matches('td, .card');
      if (isBoundary && right > box.getBoundingClientRect().right + 1) return true;
    }
    return false;
  }
  /** Whether a narrow column breaks the text every few characters. */
  const isSqueezed = (element) =>
    listTextNodes(element).some((node) => {
      const range = new Range();
      range.selectNode(node);
      const lineCount = new Set([...range.getClientRects()].map(({ top }) => Math.round(top))).size;
      return lineCount > 1 && range.getBoundingClientRect().width < 48;
    });

  const hasName = (control) =>
    control.ariaLabel?.trim() ||
    control.ariaLabelledByElements?.length ||
    [...(control.labels ?? [])].some((label) => label.textContent.trim()) ||
    (control.matches('a, button, summary') && control.textContent.trim());
  // The label filter is the keyboard equivalent of a label's link.
  const isSkipped = (control) => control.tabIndex < 0 && !control.matches('.label');
  // The navigation is fixed to an edge of the window, so it has no position in the page's reading order.
  const tabStops = elements.filter(
    (element) => element.matches(`${controlSelector}, [tabindex]`) && element.tabIndex >= 0 && !element.closest('nav'),
  );
  /** Whether the control is above the previous tab stop in its column, or before it on its line. */
  function precedesPreviousStop(control, index) {
    if (index === 0 || control.closest('main') !== tabStops[index - 1].closest('main')) return false;
    const [previous, current] = [tabStops[index - 1], control].map((element) => element.getBoundingClientRect());
    if (current.bottom <= previous.top) return current.left < previous.right;
    return current.top < previous.bottom && current.right <= previous.left;
  }
  const isClickable = (element) => getComputedStyle(element).cursor === 'pointer';
  const apiWording = /query parameter|curl -d|\d{4} bytes|\b(GET|POST|PATCH|DELETE) \/|undefined|NaN|\[object /;
  const texts = elements.filter((element) => listTextNodes(element).length > 0);
  const uncutElements = elements.filter((element) => element.matches('.id, h1, .badge, .button'));
  const hasFocus = root.contains(document.activeElement) && document.activeElement !== document.body;

  const checks = {
    layout: () => [
      ...describe('scrolls sideways', [root === document.body ? document.documentElement : root].filter(overflows)),
      ...describe('is cut off', uncutElements.filter(isCutOff)),
      ...describe('is squeezed', texts.filter(isSqueezed)),
    ],
    contrast: () =>
      describe(
        'has a contrast below 4.5',
        texts.filter((element) => !element.closest('[aria-disabled=true], :disabled')).filter(hasLowContrast),
      ),
    controls: () => [
      ...describe('has no accessible name', controls.filter((control) => !hasName(control))),
      ...describe('is skipped by Tab', controls.filter(isSkipped)),
      ...describe('is out of reading order', tabStops.filter(precedesPreviousStop)),
      ...describe(
        'needs a pointer',
        elements
          .filter(isClickable)
          .filter((element) => !element.closest(`${controlSelector}, label, tr:has(a, button), li:has(a, button)`)),
      ),
      ...describe('has lost the focus', hasFocus ? [] : [root]),
    ],
    wording: () =>
      describe(
        'has API wording',
        texts.filter((element) => !element.closest('pre, code') && apiWording.test(element.textContent)),
      ),
  };
  return [...new Set(checkNames.flatMap((name) => checks[name]()))].join('\n');
}
