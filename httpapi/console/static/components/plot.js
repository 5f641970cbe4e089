// A plot of a few series over the last minutes. The pointer and the arrow keys select earlier values.

import { setChildren, h, createSVGElement } from '../lib/dom.js';
import { formatTime } from '../lib/format.js';
import { maxSampleInterval } from '../lib/monitor.js';
import { createCard } from './widgets.js';

/** @typedef {import('../lib/monitor.js').Sample} Sample */
/** @typedef {{name: string, color: string, value: (sample: Sample) => number | undefined}} Series */

/** In SVG user units. The drawing is scaled to its container. */
const viewBoxSize = 1000;

/**
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {Series[]} series
 */
export function createPlot(title, format, series) {
  const legend = h('div', { class: 'legend' });
  const scale = h('div', { class: 'scale', 'aria-hidden': 'true' });
  const times = h('div', { class: 'times', 'aria-hidden': 'true' });
  const drawing = createSVGElement('svg', {
    viewBox: `0 0 ${viewBoxSize} ${viewBoxSize}`,
    preserveAspectRatio: 'none',
    'aria-hidden': 'true',
  });
  const canvas = h('div', { class: 'canvas', tabindex: '0', role: 'img', 'aria-label': `${title} over time` }, drawing);
  /** @type {Sample[]} */
  let samples = [];
  let from = 0;
  let span = 1;
  /** @type {number | undefined} The selected position, from 0 to 1. */
  let cursor;

  function render() {
    const axisMaximum = getAxisMaximum(
      Math.max(0, ...series.flatMap(({ value }) => samples.map((sample) => value(sample) ?? 0))),
    );
    const getX = (/** @type {Sample} */ { at }) => Math.round((viewBoxSize * (at - from)) / span);
    const getCursorDistance = (/** @type {Sample} */ sample) => Math.abs(getX(sample) - viewBoxSize * (cursor ?? 1));
    const [selected] = [...samples].sort((a, b) => getCursorDistance(a) - getCursorDistance(b));
    setChildren(
      drawing,
      createSVGElement('path', {
        class: 'grid',
        d: `M0 0H${viewBoxSize}M0 ${viewBoxSize / 2}H${viewBoxSize}M0 ${viewBoxSize}H${viewBoxSize}`,
      }),
      ...series
        .map(({ color, value }) => {
          const segments = splitIntoSegments(samples, value).map((segment) =>
            segment.map((sample) => [getX(sample), Math.round(viewBoxSize * (1 - (value(sample) ?? 0) / axisMaximum))]),
          );
          return createSVGElement(
            'g',
            { class: color },
            createSVGElement('path', {
              class: 'area',
              d: segments
                .map((segment) => `M${segment[0][0]} ${viewBoxSize}L${segment.join(' ')}V${viewBoxSize}Z`)
                .join(''),
            }),
            createSVGElement('path', {
              class: 'line',
              d: segments.map((segment) => `M${segment.join(' ')}h0`).join(''),
            }),
          );
        })
        .reverse(),
      cursor !== undefined &&
        selected &&
        createSVGElement('path', { class: 'cursor', d: `M${getX(selected)} 0V${viewBoxSize}` }),
    );
    setChildren(scale, ...[axisMaximum, axisMaximum / 2, 0].map((value) => h('span', {}, format(value))));
    setChildren(times, ...[0, 0.5, 1].map((fraction) => h('span', {}, formatTime(from + fraction * span))));
    setChildren(
      legend,
      cursor !== undefined && selected && h('span', {}, formatTime(selected.at)),
      ...series.map(({ name, color, value }) => {
        const number = selected && value(selected);
        return h('span', { class: `key ${color}` }, name, h('b', {}, number === undefined ? '–' : format(number)));
      }),
    );
  }

  /** @param {number | undefined} position */
  function setCursor(position) {
    cursor = position === undefined ? position : Math.min(1, Math.max(0, position));
    render();
  }
  canvas.addEventListener('pointermove', (event) =>
    setCursor((event.clientX - canvas.getBoundingClientRect().left) / canvas.clientWidth),
  );
  canvas.addEventListener('pointerleave', () => setCursor(undefined));
  canvas.addEventListener('blur', () => setCursor(undefined));
  canvas.addEventListener('keydown', ({ key }) => {
    if (key === 'ArrowLeft' || key === 'ArrowRight') setCursor((cursor ?? 1) + (key === 'ArrowLeft' ? -1 : 1) / 60);
  });

  return {
    element: createCard(title, legend, h('div', { class: 'plot' }, scale, canvas, times)),
    /**
     * @param {Sample[]} newSamples
     * @param {number} start
     * @param {number} milliseconds
     */
    show(newSamples, start, milliseconds) {
      samples = newSamples;
      from = start;
      span = milliseconds;
      render();
    },
  };
}

/**
 * Splits samples where a value is missing, so that no line is drawn across a gap in the data.
 * @param {Sample[]} samples
 * @param {Series['value']} value
 */
function splitIntoSegments(samples, value) {
  /** @type {Sample[][]} */
  const segments = [];
  for (const [i, sample] of samples.entries()) {
    if (value(sample) === undefined) continue;
    const previous = samples[i - 1];
    if (previous && value(previous) !== undefined && sample.at - previous.at <= maxSampleInterval) {
      segments[segments.length - 1].push(sample);
    } else {
      segments.push([sample]);
    }
  }
  return segments;
}

/**
 * Rounds value up to a number whose half is also round.
 * @param {number} value
 */
function getAxisMaximum(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
