import { createSVGElement } from '../lib/dom.js';

const paths = {
  overview: 'M3 12h4l3-7 4 14 3-7h4',
  devices:
    'M7 6h10a1 1 0 0 1 1 1v10a1 1 0 0 1-1 1H7a1 1 0 0 1-1-1V7a1 1 0 0 1 1-1z' +
    'M10 3v3M14 3v3M10 18v3M14 18v3M3 10h3M3 14h3M18 10h3M18 14h3',
  calls: 'M4 8h16l-4-4M20 16H4l4 4',
  limits: 'M4 7h9M17 7h3M4 17h3M11 17h9M13 7a2 2 0 1 0 4 0 2 2 0 0 0-4 0M7 17a2 2 0 1 0 4 0 2 2 0 0 0-4 0',
  jobs: 'M12 4l9 4.5-9 4.5-9-4.5zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5',
  schedules: 'M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0M12 7v5l3 2',
  keys: 'M3.5 16a4.5 4.5 0 1 0 9 0 4.5 4.5 0 0 0-9 0M11.2 12.8L20 4M16.5 7.5l3 3',
  webhooks: 'M21 3L3 10l7.5 3.5L14 21zM21 3L10.5 13.5',
  handlers: 'M14 4h6v16h-6M3 12h12M11 8l4 4-4 4',
  more: 'M4 7h16M4 12h16M4 17h16',
  plus: 'M12 5v14M5 12h14',
  good: 'M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0M8.5 12.5l2.5 2.5 4.5-5.5',
  warn: 'M12 4l9 16H3zM12 10v4M12 17v.1',
  bad: 'M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0M9 9l6 6M15 9l-6 6',
  plain: 'M3 12a9 9 0 1 0 18 0 9 9 0 0 0-18 0M12 11v5M12 8v.1',
  upload: 'M12 15V4M8 8l4-4 4 4M4 15v5h16v-5',
  download: 'M12 4v11M8 11l4 4 4-4M4 15v5h16v-5',
};

/** @typedef {keyof typeof paths} IconName */

/** @param {IconName} name */
export const createIcon = (name) =>
  createSVGElement(
    'svg',
    { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' },
    createSVGElement('path', { d: paths[name] }),
  );
