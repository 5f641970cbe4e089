// Previous and Next for a list that the gateway pages by cursor.

import { h, setText } from '../lib/dom.js';
import { parseHash, updateQuery } from '../lib/route.js';
import { createButton, setDisabled } from './widgets.js';

/**
 * The URL holds the current cursor, and sessionStorage the earlier ones. Without those, Previous opens the first page.
 * @param {URLSearchParams} query
 * @param {() => void} onChange
 */
export function createPager(query, onChange) {
  const storageKey = `twoway.cursors.${parseHash(location.hash).path}`;
  const summary = h('span', { role: 'status' });
  const previousButton = createButton('Previous', () => {
    const cursor = cursors[pager.pageIndex - 1];
    turnPage(cursor ? pager.pageIndex - 1 : 0, cursor ?? '');
  });
  const nextButton = createButton('Next', () => turnPage(pager.pageIndex + 1, nextCursor));
  const pager = {
    element: h('footer', {}, summary, h('div', { class: 'actions' }, previousButton, nextButton)),
    cursor: query.get('after') ?? '',
    pageIndex: query.get('after') ? Math.max(1, Number.parseInt(query.get('page') ?? '', 10) - 1 || 1) : 0,
    /**
     * @param {string | null} next The cursor of the next page, if there is one.
     * @param {string} summaryText
     */
    update(next, summaryText) {
      nextCursor = next ?? '';
      setDisabled(previousButton, pager.pageIndex === 0);
      setDisabled(nextButton, !nextCursor);
      setText(summary, summaryText);
    },
    reset: () => setPage(0, ''),
  };
  let nextCursor = '';
  /** @type {Record<number, string | undefined>} By page index. */
  let cursors = JSON.parse(sessionStorage.getItem(storageKey) ?? '{}');
  if (cursors[pager.pageIndex] !== pager.cursor) cursors = { [pager.pageIndex]: pager.cursor };

  /**
   * @param {number} pageIndex
   * @param {string} cursor
   */
  function setPage(pageIndex, cursor) {
    Object.assign(pager, { pageIndex, cursor });
    cursors = { ...(pageIndex > 0 && cursors), [pageIndex]: cursor };
    sessionStorage.setItem(storageKey, JSON.stringify(cursors));
    updateQuery({ after: cursor, page: pageIndex > 0 ? String(pageIndex + 1) : '' });
    pager.update(null, '');
  }

  /** @type {typeof setPage} */
  function turnPage(pageIndex, cursor) {
    setPage(pageIndex, cursor);
    const list = pager.element.parentElement;
    if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView();
    onChange();
  }

  pager.update(null, '');
  return pager;
}
