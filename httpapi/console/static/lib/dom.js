// Builds elements. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function initElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  setChildren(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => initElement(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const createSVGElement = (tag, attributes, ...children) =>
  initElement(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function setChildren(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * Like setChildren, but keeps each unchanged child, so that polling disturbs no focus or selection.
 * If a focused link is replaced, an equal link gets the focus.
 * @param {Element} parent
 * @param {(Element | false | undefined)[]} children
 */
export function updateChildren(parent, ...children) {
  const focused = parent.querySelector('a:focus');
  const newChildren = children.flatMap((child) => child || []);
  for (const [i, child] of newChildren.entries()) {
    const oldChild = parent.children[i];
    if (!oldChild) parent.append(child);
    else if (!oldChild.isEqualNode(child)) oldChild.replaceWith(child);
  }
  while (parent.children.length > newChildren.length) parent.lastElementChild?.remove();
  if (focused && !focused.isConnected) {
    [...parent.querySelectorAll('a')].find((link) => link.isEqualNode(focused))?.focus({ preventScroll: true });
  }
}

/**
 * Sets text only if it differs, since a screen reader announces each change to a live region.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
