// The busiest groups, as bars and over time.

import { byId, make, number, rowsFor, setText, show } from "./dom.js";
import { chosenIndex, chosenKey, keyAsShown, latest, reports } from "./state.js";

/** @typedef {import("./state.js").Index} Index */

const COLOURS = 8;
const CHART = { width: 600, height: 200, leastMs: 10_000 };

/** @type {Map<string, number>} */
let colours = new Map();

/** Gives each key a colour, which it keeps for as long as it is among the busiest. @param {Index} index */
function assignColours(index) {
  const keys = index.busiest.map(({ key }) => key);
  colours = new Map([...colours].filter(([key]) => keys.includes(key)));
  const free = [...Array(COLOURS).keys()].filter((colour) => ![...colours.values()].includes(colour));
  for (const key of keys) if (!colours.has(key)) colours.set(key, free.shift() ?? 0);
}

/** @param {Index} index */
function drawBars(index) {
  const counts = new Map(index.busiest.map(({ key, count }) => [key, count]));
  const top = Math.max(1, ...counts.values());
  const keys = [...counts.keys()];
  // One that drops out stays for as long as the keyboard is on it.
  const focused = /** @type {HTMLElement | null} */ (document.querySelector("#busiest :focus-visible"))?.dataset.key;
  if (focused !== undefined && !counts.has(focused)) keys.push(focused);

  /** @param {string} key */
  const newBar = (key) => make("button", "", make("span", "", keyAsShown(key)), make("b", ""), make("i", ""));
  for (const [nth, row] of rowsFor(byId("busiest"), keys, newBar).entries()) {
    const [, figure, bar] = /** @type {HTMLElement[]} */ ([...row.children]);
    const count = counts.get(keys[nth]);
    setText(figure, count === undefined ? "…" : number(count));
    bar.style.width = `${(100 * (count ?? 0)) / top}%`;
    bar.style.background = `var(--c${colours.get(keys[nth])})`;
    row.ariaPressed = `${keys[nth] === chosenKey()}`;
  }
}

/** Returns its caption. @param {Index} index */
function drawChart(index) {
  const now = reports[reports.length - 1].at;
  const millis = Math.max(CHART.leastMs, now - reports[0].at);
  /** @param {string} key */
  const samplesOf = (key) =>
    reports.flatMap(({ at, report }) => chosenIndex(report).busiest.flatMap((group) => (group.key === key ? [[at, group.count]] : [])));
  const series = index.busiest.map(({ key }) => ({ key, samples: samplesOf(key) }));
  const top = Math.max(1, ...series.flatMap(({ samples }) => samples.map(([, count]) => count)));
  const lines = series.map(({ key, samples }) => {
    const points = samples.map(([at, count]) => [CHART.width * (1 - (now - at) / millis), CHART.height * (1 - (0.99 * count) / top)]);
    const line = document.createElementNS("http://www.w3.org/2000/svg", "polyline");
    line.setAttribute("points", points.join(" "));
    line.style.stroke = `var(--c${colours.get(key)})`;
    return line;
  });
  byId("chart").replaceChildren(...lines);
  return lines.length ? `The last ${Math.round(millis / 1000)} s, from 0 to ${number(top)}` : "";
}

/** @param {Index} index @param {string} sought */
function whyNoBars({ groups, name }, sought) {
  if (groups === null) return "Unknown until the pod has loaded.";
  return sought ? `No active ${name} has “${sought}” in its name.` : "Nothing is active.";
}

export function drawGroups() {
  const index = chosenIndex(latest());
  show("busiest-title", index.groups === null ? `Busiest by ${index.name}` : `Busiest of ${number(index.groups)}, by ${index.name}`);
  byId("key").placeholder = `Find a ${index.name} by part of its name`;
  byId("key").ariaLabel = byId("key").placeholder;
  assignColours(index);
  drawBars(index);
  show("chart-note", drawChart(index));
  show("busiest-note", index.busiest.length ? "" : whyNoBars(index, byId("key").value));
}

export function drawIndexChoice() {
  const { indexes } = latest();
  byId("index").replaceChildren(...indexes.map(({ name }) => new Option(name)));
  byId("index").value = chosenIndex(latest()).name;
  byId("index").hidden = indexes.length < 2;
}
