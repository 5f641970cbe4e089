// The layout around every page, and the router from the URL fragment to a page.

import { hasKey } from './lib/api.js';
import { h, setText } from './lib/dom.js';
import { createChildController } from './lib/abort.js';
import { getWarnings, guardSession } from './lib/guard.js';
import { isAdmin } from './lib/permissions.js';
import { parseHash, saveLastURL } from './lib/route.js';
import { getImportWarning } from './lib/upload.js';
import { closeDialogs, confirmDiscard } from './components/dialog.js';
import { createNavigation } from './components/navigation.js';
import { createBrand, createButton, createHeading, createNotice } from './components/widgets.js';
import { findRoute, sections } from './routes.js';

/** @typedef {import('./lib/types.js').Session} Session */

export const openAttemptMessage =
  "A command that you sent may have run: check the device's calls before you repeat it.";

/** @param {Session} session */
export const hasOpenAttempt = (session) => session.attempts.isSending || session.attempts.hasDoubt;

/** @param {Session} session */
const getSignOutWarnings = (session) => [
  ...getWarnings('session'),
  ...(hasOpenAttempt(session) ? [openAttemptMessage] : []),
];

/**
 * @param {Session} session
 * @param {() => void} signOut
 */
export function showConsole(session, signOut) {
  const { key, monitor, signal } = session;
  const navigation = createNavigation(
    sections.filter((section) => !section.isAdminOnly || isAdmin(key)),
    signal,
  );
  const outage = h('p', { class: 'outage', role: 'alert' });
  const main = h('main', { tabindex: '-1' });
  const account = createAccount(key, async () => {
    const isConfirmed = await confirmDiscard('Sign out?', getSignOutWarnings(session), 'Sign out anyway');
    if (isConfirmed) signOut();
  });
  document.body.replaceChildren(
    h(
      'div',
      { class: 'shell' },
      h('header', { class: 'sidebar' }, createBrand(), navigation.element, account),
      h('div', { class: 'content' }, outage, main),
    ),
    h('div', { class: 'toasts', role: 'status' }),
  );
  startRouter(session, main, navigation.setCurrentSection);
  monitor.addEventListener('change', () =>
    setText(outage, monitor.errorText && `What you see may be out of date. ${monitor.errorText}`),
  );
  guardSession(signal, getImportWarning);
  addEventListener(
    'beforeunload',
    (event) => {
      // An attempt survives a reload, but the end of its request would withdraw a command that is still queued.
      if (session.attempts.isSending || getWarnings('session').length > 0) event.preventDefault();
    },
    { signal },
  );
}

/**
 * @param {import('./lib/types.js').Key} key
 * @param {() => void} signOut
 */
function createAccount(key, signOut) {
  const role = `${key.devices || key.labels || key.methods ? 'scoped ' : ''}${key.role} key`;
  const name = key.user?.name ?? key.user?.subject ?? key.name;
  const content = hasKey()
    ? [h('div', {}, h('strong', { title: name }, name), h('small', {}, role)), createButton('Sign out', signOut)]
    : [h('div', {}, h('strong', {}, 'Demo'), h('small', {}, 'No key, and nothing is kept'))];
  return h('div', { class: 'account' }, ...content);
}

/**
 * @param {Session} session
 * @param {HTMLElement} main
 * @param {(name: string) => void} setCurrentSection
 */
function startRouter(session, main, setCurrentSection) {
  let pageController = createChildController(session.signal);
  let isConfirming = false;

  function showPage() {
    pageController.abort();
    pageController = createChildController(session.signal);
    closeDialogs();
    const { path, query } = parseHash(location.hash);
    const { section, createPage } = findRoute(path);
    const { title = '', isAdminOnly } = sections.find(({ name }) => name === section) ?? {};
    setCurrentSection(section);
    main.replaceChildren(
      isAdminOnly && !isAdmin(session.key)
        ? h('div', { class: 'page' }, createHeading(title, ''), createNotice('plain', 'This page needs an admin key'))
        : createPage({ session, signal: pageController.signal, query }),
    );
    document.title = `${main.querySelector('h1')?.textContent} · Twoway`;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  /** @param {HashChangeEvent} event */
  async function handleHashChange({ oldURL }) {
    if (isConfirming) return;
    const warnings = getWarnings('page');
    if (warnings.length > 0) {
      isConfirming = true;
      const isConfirmed = await confirmDiscard('Leave this page?', warnings, 'Leave anyway');
      isConfirming = false;
      if (!isConfirmed) return history.pushState(null, '', oldURL);
    }
    saveLastURL(new URL(oldURL).hash);
    showPage();
  }

  showPage();
  addEventListener('hashchange', handleHashChange, { signal: session.signal });
}
