// The links to the sections. On a narrow screen, all but the first few are behind a button.

import { h } from '../lib/dom.js';
import { createIcon } from './icon.js';
import { createButton } from './widgets.js';

const primaryLinkCount = 4;

/**
 * @param {import('../routes.js').Section[]} sections
 * @param {AbortSignal} signal
 */
export function createNavigation(sections, signal) {
  const links = sections.map(({ name, title }) => h('a', { href: `#/${name}` }, createIcon(name), title));
  const moreButton = createButton('More', () => setExpanded(moreButton.ariaExpanded !== 'true'), { class: 'more' });
  moreButton.prepend(createIcon('more'));
  const setExpanded = (/** @type {boolean} */ isExpanded) =>
    moreButton.setAttribute('aria-expanded', String(isExpanded));
  const element = h(
    'nav',
    { 'aria-label': 'Sections' },
    ...links.slice(0, primaryLinkCount),
    moreButton,
    h('div', { class: 'secondary' }, ...links.slice(primaryLinkCount)),
  );
  element.addEventListener('keydown', (event) => {
    if (event.key !== 'Escape') return;
    setExpanded(false);
    moreButton.focus();
  });
  addEventListener(
    'click',
    (event) => {
      if (!event.composedPath().includes(moreButton)) setExpanded(false);
    },
    { signal },
  );

  /** @param {string} name */
  function setCurrentSection(name) {
    links.forEach((link, i) => link.setAttribute('aria-current', sections[i].name === name ? 'page' : 'false'));
    setExpanded(false);
  }
  return { element, setCurrentSection };
}
