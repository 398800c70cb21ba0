// Making and changing elements. Whatever comes from a cart or a cause goes into the page as text, never as markup.

export const UNKNOWN = "unknown";

/** @param {string} id */
export const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** Leaves an element alone if it has the text already, so that a selection in it lasts. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} id @param {string} text */
export const show = (id, text) => setText(byId(id), text);

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Gives the parent one row for each key, in that order. A row stays with its key, and the one that has the focus is
 * never moved, since it would lose it.
 * @param {Element} parent @param {string[]} keys @param {(key: string) => HTMLElement} makeRow
 */
export function rowsFor(parent, keys, makeRow) {
  const known = new Map([.../** @type {HTMLCollectionOf<HTMLElement>} */ (parent.children)].map((row) => [row.dataset.key, row]));
  const rows = keys.map((key) => known.get(key) ?? makeRow(key));
  const wanted = new Set(rows);
  for (const row of known.values()) if (!wanted.has(row)) row.remove();
  let next = parent.firstElementChild;
  for (const [nth, row] of rows.entries()) {
    row.dataset.key = keys[nth];
    if (row === next || row.contains(document.activeElement)) next = row.nextElementSibling;
    else parent.insertBefore(row, next);
  }
  return rows;
}

/** @param {number | null} value */
export const number = (value) => (value === null ? UNKNOWN : Math.round(value).toLocaleString("en"));

/** @param {number | null} seconds */
export function span(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
