// A cart's JSON, as fields to show.

/** A number as it was written. */
class Digits {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

/** Keeps each number's digits, where the browser can. @param {string} json */
export function parseCarts(json) {
  /** @param {string} _ @param {any} value @param {{source: string}} [context] */
  const keepDigits = (_, value, context) => (typeof value === "number" ? new Digits(context?.source ?? `${value}`) : value);
  return JSON.parse(json, keepDigits);
}

/** @param {any} value */
const isObject = (value) => typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Whether it is a list of objects, such as a cart's items. @param {any} value */
export const isTable = (value) => Array.isArray(value) && value.length > 0 && value.every(isObject);

/** Each value that is no object, by its dotted path. @param {object} object @param {string} [prefix] @returns {[string, any][]} */
export function fieldsOf(object, prefix = "") {
  return Object.entries(object).flatMap(([name, value]) => (isObject(value) ? fieldsOf(value, `${prefix}${name}.`) : [[prefix + name, value]]));
}

/** @param {any} value @returns {string} */
export function textOf(value) {
  if (value instanceof Digits) return value.text;
  if (Array.isArray(value)) return `[${value.map(textOf).join(", ")}]`;
  if (!isObject(value)) return `${value}`;
  const members = fieldsOf(value).map(([path, inner]) => `${path}: ${textOf(inner)}`);
  return `{${members.join(", ")}}`;
}

/** As the API takes it. @param {any} value */
export const idAsText = (value) => (value instanceof Digits ? value.text.replace(/\.0+$/, "") : textOf(value));
