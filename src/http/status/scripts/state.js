// What the pod last reported, and what the user has chosen.

/**
 * @typedef {{key: string, count: number}} Group
 * @typedef {{name: string, parameters: string[], groups: number | null, busiest: Group[]}} Index
 * @typedef {{name: string, total: number, unit: string, backlog: string}} Stage
 * @typedef {object} Report
 * @property {string} about
 * @property {string | null} upstream
 * @property {string} list_name
 * @property {string} id
 * @property {string} id_parameter
 * @property {number | null} carts
 * @property {string} window
 * @property {number | null} staleness
 * @property {number} max_staleness
 * @property {number | null} newest_event_age
 * @property {{stage: string, why: string} | null} behind
 * @property {{cause: string, stops_whole_window: boolean, detail: string}[]} holes
 * @property {Stage[]} stages
 * @property {Index[]} indexes
 * @property {number | null} dead_letters
 * @property {number} refused_posts
 * @property {{cause: string, count: number}[] | null} causes
 */

/** What stands between the values of a key that has several: in a report, and on the page. */
export const JOINT = "\0";
const SHOWN_JOINT = " / ";
const HISTORY_SECONDS = 120;

/** Oldest first. All have the same stages and indexes. @type {{at: number, report: Report}[]} */
export const reports = [];

export const latest = () => reports[reports.length - 1].report;

/** Returns whether it is of another shape than the last, as after a restart with other settings. @param {Report} report */
export function addReport(report) {
  /** @param {Report} each */
  const shape = (each) => JSON.stringify([each.stages.length, each.indexes.map(({ name, parameters }) => [name, parameters])]);
  const isNewShape = !reports.length || shape(latest()) !== shape(report);
  if (isNewShape) reports.length = 0;
  const now = performance.now();
  reports.push({ at: now, report });
  while (reports[0].at < now - HISTORY_SECONDS * 1000) reports.shift();
  return isNewShape;
}

/** A choice is kept in the address, so that it outlasts a reload and can be sent to others. @param {"index" | "key"} name */
export const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

/** @param {string} index @param {string | null} key */
export function choose(index, key) {
  history.replaceState(null, "", `#${new URLSearchParams(key === null ? { index } : { index, key })}`);
}

/** Unless the user has chosen one that is there, it is the first with a key of one field. @param {Report} report */
export function chosenIndex({ indexes }) {
  return indexes.find(({ name }) => name === chosen("index")) ?? indexes.find(({ parameters }) => parameters.length === 1) ?? indexes[0];
}

export const chosenKey = () => (chosenIndex(latest()).name === chosen("index") ? chosen("key") : null);

/** @param {string} key */
export const keyAsShown = (key) => key.replaceAll(JOINT, SHOWN_JOINT);

/** @param {string} text */
export const keyAsTyped = (text) => (chosenIndex(latest()).parameters.length > 1 ? text.replaceAll(SHOWN_JOINT, JOINT) : text);
